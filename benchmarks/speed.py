"""opfarm against the plain pytest file in baseline.py, in turn, on the same cases. Run: python benchmarks/speed.py"""

import argparse
import json
import os
import random
import re
import resource
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from opfarm.cases.catalogue import Catalogue
from opfarm.cases.selection import Selection
from opfarm.stacks.stack import Stack
from opfarm.worker.hooks import Hooks
from opfarm.worker.jittor.adapter import DOWNLOAD_FLAGS

BASELINE = Path(__file__).with_name("baseline.py")
XDIST = {"plain pytest": [], "pytest -n 2": ["-n2", "--max-worker-restart=1000"]}
OFFLINE = dict.fromkeys([*DOWNLOAD_FLAGS, "use_mpi", "use_nccl", "FIX_TORCH_ERROR"], "0")
OFFLINE |= {**Hooks().jittor_environment(), "gdb_path": ""}


class Timing(NamedTuple):
    seconds: float
    outcomes: dict[str, str]


class Side:
    """A home of its own, so that it starts with no cache."""

    def __init__(self, home: Path, framework: str, cases: list[str], **variables: str) -> None:
        self.home, self.framework, self.cases = home, framework, cases
        (home / "tmp").mkdir(parents=True)
        own = {"HOME": home, "XDG_CACHE_HOME": home / ".cache", "TMPDIR": home / "tmp"}
        self.environ = {**os.environ, **{name: str(path) for name, path in own.items()}, **variables}

    def python(self, label: str, *arguments: str) -> tuple[float, str]:
        before, started = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
        done = subprocess.run([sys.executable, *arguments], cwd=self.home, env=self.environ, capture_output=True)
        seconds, after = time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN)
        cpu = sum(after[:2]) - sum(before[:2])
        print(f"  {self.framework}, {label}: {seconds:.1f} s, {cpu:.1f} s of CPU", flush=True)
        (self.home / "output.log").write_bytes(done.stdout + done.stderr)
        return seconds, done.stdout.decode(errors="replace")

    def baseline(self, name: str) -> Timing:
        """A crash ends a session without xdist, so it is started again on the cases that are left."""
        job, log = self.home / "job.json", self.home / "outcomes"
        log.write_text("")
        self.environ |= {"BASELINE_JOB": str(job), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
        total, outcomes = 0.0, {}
        while left := [case for case in self.cases if case not in outcomes]:
            job.write_text(json.dumps({"framework": self.framework, "cases": left, "outcomes": str(log)}))
            options = ["-c", os.devnull, f"--rootdir={self.home}", "--noconftest", "-p", "xdist.plugin", "-q"]
            seconds, output = self.python(name, "-m", "pytest", *options, *XDIST[name], str(BASELINE))
            total, outcomes = total + seconds, dict(line.split() for line in log.read_text().splitlines())
            if not outcomes.keys() & left:
                sys.exit(f"the baseline ran no case:\n{output}")
        return Timing(total, outcomes)

    def opfarm(self, *selection: str) -> Timing:
        seconds, output = self.python(
            "opfarm", "-m", "opfarm", "run", "--json", f"--framework={self.framework}", *selection
        )
        return Timing(seconds, {row["case"]: row["outcome"] for row in map(json.loads, output.splitlines())})

    def forget(self, *patterns: str) -> None:
        for pattern in patterns:
            for folder in list(self.home.glob(pattern)):
                shutil.rmtree(folder)


Rows = dict[str, dict[str, Timing]]


def jittor(folder: Path, seed: int, count: int) -> Rows:
    stack = Stack("jittor", "cpu", "", "", {}, {})
    bound = [case.id for case in Selection().of(Catalogue()) if case.binding(stack.framework, stack.versions)]
    cases = random.Random(seed).sample(bound, count)
    plain = Side(folder / "plain-jittor", "jittor", cases, **OFFLINE)
    first_import, later_import = (plain.python(f"import {n}", "-c", "import jittor")[0] for n in (1, 2))
    cold = {}
    for name in XDIST:
        for kernel in list(plain.home.glob(".cache/jittor/**/jit/*")):
            kernel.unlink()
        cold[name] = plain.baseline(name)
    fresh = {
        name: Timing(first_import - later_import + seconds, outcomes) for name, (seconds, outcomes) in cold.items()
    }
    farm, selection = Side(folder / "opfarm-jittor", "jittor", cases), [f"--case={case}" for case in cases]
    fresh["opfarm"] = farm.opfarm(*selection)
    farm.forget(".cache/opfarm/jittor/**/kernels", ".cache/opfarm/references")
    cold["opfarm"] = farm.opfarm(*selection)
    compare_kernels(plain, farm)
    return {"Jittor, core built, no kernels": cold, "Jittor, fresh install": fresh}


def compare_kernels(plain: Side, farm: Side) -> None:
    """No aid may change the code under test."""

    def machine_code(library: Path) -> bytes:
        copy = plain.home / "sections"
        subprocess.run(["objcopy", "-Obinary", "-j.text", "-j.rodata", library, copy], check=True)
        return copy.read_bytes() or sys.exit(f"{library} has no code")

    def is_stock(name: str) -> bool:
        code = machine_code(aided[name])
        if own_path := re.search(rb"(/[^\0]*)/%b\.cc" % re.escape(stock[name].stem.encode()), code):
            # Its assertions name its source file, so the stock one is built again under that name.
            command = Path(f"{stock[name]}.key").read_text().splitlines()[0]
            renaming = shlex.quote(f"-fmacro-prefix-map={stock[name].parent}={os.fsdecode(own_path[1])}")
            subprocess.run(f"{command} {renaming}", shell=True, env=plain.environ, check=True, capture_output=True)
        return code == machine_code(stock[name])

    stock, aided = ({path.name: path for path in side.home.glob(".cache/**/jit/*.so")} for side in (plain, farm))
    both = stock.keys() & aided.keys()
    if len(both) < len(stock) / 2:
        sys.exit(f"only {len(both)} of the baseline's {len(stock)} kernels can be compared")
    if changed := sorted(name for name in both if not is_stock(name)):
        sys.exit("\n".join(["these kernels differ from the stock ones:", *changed]))
    print(f"  {len(both)} of the baseline's {len(stock)} kernels were built by opfarm too, to the same machine code")


def torch(folder: Path, seed: int, count: int) -> Rows:
    cases = [case.id for case in Selection().of(Catalogue())]
    first, rerun = {}, {}
    for number, name in enumerate(XDIST):
        plain = Side(folder / f"plain-torch-{number}", "torch", cases)
        first[name], rerun[name] = plain.baseline(name), plain.baseline(name)
    farm = Side(folder / "opfarm-torch", "torch", cases)
    first["opfarm"], rerun["opfarm"] = farm.opfarm(), farm.opfarm()
    return {"PyTorch, first run": first, "PyTorch, nightly rerun": rerun}


def disagreements(sides: dict[str, Timing]) -> list[str]:
    cases = sorted({case for timing in sides.values() for case in timing.outcomes})
    found = {case: {name: timing.outcomes.get(case) for name, timing in sides.items()} for case in cases}
    return [f"{case}: {outcomes}" for case, outcomes in found.items() if len(set(outcomes.values())) > 1]


def main() -> int:
    works = {"jittor": jittor, "torch": torch}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--framework", choices=works, help="default: both")
    parser.add_argument("--seed", type=int, default=1, help="draws Jittor's cases")
    parser.add_argument("--cases", type=int, default=300, help="how many of Jittor's")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="a new folder that keeps the caches and the logs")
    args = parser.parse_args()
    rows: Rows = {}
    with tempfile.TemporaryDirectory() as scratch:
        for name in [args.framework] if args.framework else works:
            rows |= works[name]((args.keep or Path(scratch)).resolve(), args.seed, args.cases)
    print(f"\n{'seconds':32}{'cases':>6}{''.join(f'{name:>14}' for name in (*XDIST, 'opfarm'))}{'ratio':>8}")
    for work, sides in rows.items():
        ratio = min(sides[name].seconds for name in XDIST) / sides["opfarm"].seconds
        times = "".join(f"{timing.seconds:14.1f}" for timing in sides.values())
        print(f"{work:32}{len(sides['opfarm'].outcomes):6}{times}{ratio:7.2f}x")
    different = [f"{work}: {line}" for work, sides in rows.items() for line in disagreements(sides)]
    print("\n".join(different) or "every outcome agrees")
    return bool(different)


if __name__ == "__main__":
    sys.exit(main())
