"""Starting opfarm as a user does, and what must hold after any run."""

import contextlib
import json
import os
import re
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import psutil

OPS = Path(__file__).resolve().parent / "ops"
OPFARM = (sys.executable, "-m", "opfarm")
PATIENCE = 900  # seconds; only so that a hang ends
EXPECTED = {"right": "pass", "wrong": "fail", "gate": "pass", "fallback": "fallback", "segfault": "crash"}
COMPILED = {"new-kernel": "pass", "tuned-kernel": "pass", "broken-kernel": "compile-error"}


def strain(framework: str, *without: str) -> tuple[list[str], dict[str, str]]:
    """The options that select the cases of ops/strain.py, and their outcomes."""
    samples = EXPECTED | (COMPILED if framework == "jittor" else {})
    outcomes = {f"strain/{name}/float32/forward": samples[name] for name in samples if name not in without}
    return [f"--framework={framework}", f"--ops={OPS}", "--op=strain", *(f"--case={c}" for c in outcomes)], outcomes


def eventually(condition: Callable[[], object], seconds: float = PATIENCE) -> bool:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.02)
    return True


class Place:
    """A scratch folder, and the environment of the runs in it. A new place makes the salted kernels new."""

    def __init__(self, folder: Path, cache: Path, **variables: str) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.folder, self.results = folder, folder / "results"
        self.environ = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")}
        self.environ.update(SCRATCH=str(folder), XDG_CACHE_HOME=str(cache), SALT=str(time.time_ns()))
        self.environ.update(variables, PYTHONUNBUFFERED="1")

    def run(self, *options: str) -> "Run":
        return Run(self, *options).finish()

    def show(self) -> tuple[dict[str, str], list[str]]:
        """The stored outcomes, and complaints about files that do not read."""
        command = [*OPFARM, "show", "--json", f"--results={self.results}"]
        shown = subprocess.run(command, capture_output=True, text=True, env=self.environ)
        complaints = [line for line in shown.stderr.splitlines() if "holds no runs" not in line]
        rows = list(map(json.loads, shown.stdout.splitlines()))
        return {row["case"]: row["outcome"] for row in rows if row["case"]}, complaints

    def litter(self) -> Iterator[str]:
        """Once every run has ended and the last was undisturbed, there are only run files, of one stack."""
        if len(stacks := sorted(folder.name for folder in self.results.glob("*"))) > 1:
            yield f"one stack is filed as {' and '.join(stacks)}"
        yield from (f"{path.name} is left over" for path in self.results.glob("*/*") if path.suffix != ".run")


class Run:
    """One `opfarm run`. Every process that it starts inherits its mark, whoever the parent comes to be."""

    def __init__(self, place: Place, *options: str) -> None:
        self.mark = os.urandom(8).hex()
        self._out, self._err = place.folder / f"{self.mark}.out", place.folder / f"{self.mark}.err"
        command = [*OPFARM, "run", "--json", f"--results={place.results}", *options]
        environ = {**place.environ, "ENDURANCE_RUN": self.mark}
        with self._out.open("w") as out, self._err.open("w") as err:
            self.process = psutil.Popen(command, stdin=subprocess.DEVNULL, stdout=out, stderr=err, env=environ)
        self.started = time.monotonic()
        self.status: int | None = None

    @property
    def is_live(self) -> bool:
        return self.process.poll() is None and time.monotonic() < self.started + PATIENCE

    def finish(self) -> "Run":
        eventually(lambda: not self.is_live)
        self.status, self.seconds = self.process.poll(), time.monotonic() - self.started
        eventually(lambda: not self.processes(), 10)
        self.survivors = []
        for process in self.processes():
            with contextlib.suppress(psutil.Error):
                self.survivors.append(process.name())
                process.kill()
        return self

    def processes(self) -> list[psutil.Process]:
        found = []
        for process in psutil.process_iter():
            with contextlib.suppress(psutil.Error):
                if process.environ().get("ENDURANCE_RUN") == self.mark:
                    found.append(process)
        return found

    @property
    def said(self) -> str:
        return self._err.read_text(errors="replace")

    @property
    def reported(self) -> int:
        """How many cases the user has seen finish."""
        return sum(map(len, re.findall(r"^[.Fs]+(?= +\[|$)", self.said, re.M)))

    @property
    def rows(self) -> list[dict[str, Any]]:
        return [json.loads(line) for line in self._out.read_text().splitlines(keepends=True) if line.endswith("\n")]

    @property
    def outcomes(self) -> dict[str, str]:
        return {row["case"]: row["outcome"] for row in self.rows if row["case"]}

    def untidy(self) -> Iterator[str]:
        """What no run may do, whatever was done to it."""
        if self.status is None:
            yield f"it hung after saying {self.said[-300:]!r}"
        elif self.survivors:
            yield f"it left {', '.join(self.survivors)} running"
        if re.search(r"Traceback \(most recent|INTERNALERROR", self.said):
            yield f"it printed a traceback: {self.said[-1500:]}"

    def unlike(self, clean: Mapping[str, str]) -> Iterator[str]:
        """How it differs from a complete run with these outcomes."""
        yield from self.untidy()
        if self.status:
            yield f"it ended with status {self.status}: {self.said[-400:]}"
        details = {row["case"]: row["detail"] for row in self.rows}
        yield from differences(self.outcomes, clean, details=details)


def differences(
    got: Mapping[str, str], clean: Mapping[str, str], partial: bool = False, details: Mapping[str, str] | None = None
) -> Iterator[str]:
    """A `partial` run may lack evidence, but what it has must be right."""
    for case in sorted({*got, *clean}):
        if got.get(case) != clean.get(case) and not (partial and got.get(case, "not-run") == "not-run"):
            detail = (details or {}).get(case, "")
            yield f"{case} is {got.get(case, 'missing')}, not {clean.get(case, 'absent')} {detail[:200]}".rstrip()


def evidence(outcomes: Mapping[str, str]) -> int:
    return sum(outcome != "not-run" for outcome in outcomes.values())


def during(what: str, violations: Iterable[str]) -> Iterator[str]:
    return (f"{what}: {violation}" for violation in violations)
