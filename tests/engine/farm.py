"""Runs opfarm as a user does, in processes of its own, and reads what it stored."""

import contextlib
import os
import random
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import psutil

from opfarm.runs.matrix import read

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
FAULTY_OPS, STAND_INS = HERE / "faulty_ops", HERE / "stand_ins"
OPFARM, PYTEST = (sys.executable, "-m", "opfarm"), (sys.executable, "-m", "pytest")
PATIENCE = 900  # seconds; only so that a hang ends


@dataclass
class Finished:
    status: int
    stdout: str
    output: str
    runs: list  # those that this command added

    @property
    def results(self):
        """By sample, which the faulty ops name after its fault."""
        return {result.case.sample: result for run in self.runs for result in run.results}

    @property
    def outcomes(self):
        return {sample: result.outcome.value for sample, result in self.results.items()}

    @property
    def setup_errors(self):
        return [run.header.setup_error for run in self.runs if run.header.setup_error]

    @property
    def header(self):
        (header,) = (run.header for run in self.runs if run.results)
        return header


class Farm:
    """A scratch folder with its own results and cache. The faulty ops leave notes in it for later processes."""

    def __init__(self, folder, stand_in=None, **variables):
        self.folder, self.results = folder, folder / "results"
        self.machine = str(random.randrange(10**7, 10**8))  # in its cards' addresses and its processes' environment
        self.environ = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")}
        self.environ.update(SCRATCH=str(folder), XDG_CACHE_HOME=str(folder / "cache"), MACHINE=self.machine)
        if stand_in:
            self.environ["PYTHONPATH"] = os.pathsep.join(map(str, (STAND_INS / stand_in, STAND_INS, ROOT)))
            self.environ["PATH"] = f"{STAND_INS / 'bin'}{os.pathsep}{os.environ['PATH']}"
        self.environ.update(variables)

    def command(self, program, op, *options, framework="torch"):
        selection = [f"--ops={FAULTY_OPS}", f"--op={op}", f"--framework={framework}"]
        return [*program, *selection, f"--results={self.results}", *options]

    def run(self, op, *options, **choice):
        return self.finish(self.start(self.command([*OPFARM, "run"], op, *options, **choice), self.folder))

    def pytest(self, op, *options):
        return self.finish(self.start(self.command(PYTEST, op, f"-ocache_dir={self.folder / 'pytest'}", *options)))

    def start(self, command, cwd=ROOT):
        self._earlier = self._run_files()
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        return subprocess.Popen(command, cwd=cwd, env=self.environ, start_new_session=True, **pipes)

    def finish(self, process):
        try:
            stdout, stderr = process.communicate(timeout=PATIENCE)
        finally:
            process.kill()
        print(stdout, stderr)  # shown if the test fails
        runs = [read(path) for path in sorted(self._run_files() - self._earlier)]
        return Finished(process.returncode, stdout, stdout + stderr, runs)

    def _run_files(self):
        return {path for path in self.results.glob("*/*") if path.suffix in (".run", ".journal")}

    def processes(self):
        """The names of all that this farm's commands started, whoever their parent is by now."""
        names = []
        for process in psutil.process_iter():
            with contextlib.suppress(psutil.Error):
                if process.environ().get("MACHINE") == self.machine:
                    names.append(process.name())
        return names


def eventually(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.1)
    return True


def only(*names):
    """Options that select these cases. A bare name is a sample of the op `faults`."""
    cases = [name if "/" in name else f"faults/{name}/float32/forward" for name in names]
    return [option for case in cases for option in (f"--op={case.partition('/')[0]}", f"--case={case}")]
