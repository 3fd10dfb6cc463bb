"""Every command but the suite's run, at the usual size and at ten times it: python benchmarks/commands.py [WORD]...

With words, only the rows that hold one of them. A row shows its quickest of up to five runs, from start to exit.
"""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

from history import CHECK, make_farm, nights_until_now, record

from opfarm.runs.listing import Listing
from opfarm.runs.suite_index import shipped_suite

ROOT = Path(__file__).parent.parent
NIGHTS = 36  # of one machine, which has six stacks
VERDICTS = 0, 1, 3
CASE = "silu/odd-tail/float16/forward"
FRAME = '  File "/srv/venv/lib/python3.11/site-packages/torch/nn/modules/module.py", line 1518, in _call_impl\n'
TRACEBACK = "Traceback (most recent call last):\n" + (FRAME + "    return forward_call(*args)\n") * 15
NO_KERNEL = "RuntimeError: \"slow_conv2d_cpu\" not implemented for 'Half'\n"  # names an op, so triage reads the runs
PROGRAM = "import torch\nx = torch.ones(8, 8)\nfor _ in range({}): (x @ x).softmax(0).sum()"
OWN_OP = """
@op(samples=[Sample(f"n{{n}}", x=normal(n + 1)) for n in range(10)], dtypes=["float32", "float16"])
def own{0}(x):
    return x + {0}

own{0}.bind(torch=lambda torch, x: x + {0})
"""
# A child's peak memory starts at its parent's, so a small process stands between.
STOPWATCH = """
import os, sys, time
start = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ), 0)
print(time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024, file=sys.stderr)
sys.exit(os.waitstatus_to_exitcode(status))
"""


class Cost(NamedTuple):
    wall: float
    cpu: float  # with that of its children
    mib: float  # of the largest process

    def __str__(self) -> str:
        return f"{self.wall:6.2f} s {self.cpu:6.2f} s {self.mib:5.0f} MiB"


class Command(NamedTuple):
    words: Sequence[object]  # after `python -m`
    folder: Path
    statuses: Sequence[int] = (0,)
    cache: Path | str = ""  # instead of the usual one
    says: str = ""  # somewhere in its output

    def once(self) -> Cost:
        environment = os.environ | ({"XDG_CACHE_HOME": str(self.cache)} if self.cache else {})
        for name in ("PYTHONDONTWRITEBYTECODE", "PYTHONUNBUFFERED"):  # as an installed opfarm is run
            environment.pop(name, None)
        words = [sys.executable, "-IS", "-c", STOPWATCH, sys.executable, "-m", *map(str, self.words)]
        output = subprocess.PIPE if self.says else subprocess.DEVNULL
        done = subprocess.run(words, cwd=self.folder, env=environment, stdout=output, stderr=subprocess.PIPE, text=True)
        if done.returncode not in self.statuses or "Traceback" in done.stderr or self.says not in (done.stdout or ""):
            sys.exit(f"{self.words} exited with {done.returncode}\n{done.stdout or ''}{done.stderr}")
        return Cost(*map(float, done.stderr.splitlines()[-1].split()))


def best(run: Callable[[], Cost]) -> Cost:
    costs = [run()]
    while len(costs) < 5 and sum(cost.wall for cost in costs) < 1.5:
        costs.append(run())
    return min(costs)


def in_a_farm(farm: Path) -> Iterator[tuple[str, Callable[[], Cost]]]:
    """The commands that read a farm's repository."""

    def opfarm(*words: object) -> Callable[[], Cost]:
        return Command(["opfarm", *words], farm, VERDICTS if words[0] == "check" else (0,)).once

    def with_no_cache() -> Cost:
        with tempfile.TemporaryDirectory() as empty:
            return Command(["opfarm", *CHECK], farm, VERDICTS, empty).once()

    calls = [{"op": op, "dtype": "float32", "mode": "forward"} for op in sorted(shipped_suite().ops)]
    (farm / "workload.json").write_text(json.dumps({"calls": calls}))
    (farm / "error.log").write_text(TRACEBACK + NO_KERNEL)
    yield "check", opfarm(*CHECK)
    yield "check --workload NAME", opfarm(*CHECK, "--workload=baichuan2-7b")
    yield "check --workload FILE", opfarm(*CHECK, "--workload=workload.json")
    yield "check, no such run", opfarm("check", "jittor==1.3.11.0", "jittor==1.4")
    yield "check, empty cache", with_no_cache
    yield "triage, with runs", opfarm("triage", "error.log")
    yield "show", opfarm("show")
    yield "show --op", opfarm("show", "--op=silu")
    yield "show --json", opfarm("show", "--json")
    yield "repro", opfarm("repro", CASE, "--framework=torch")
    yield "runner list", opfarm("runner", "list")
    yield "night plan", opfarm("night", "plan")
    yield "night verdict", opfarm("night", "verdict")
    yield "night export", opfarm("night", "export", "runs.parcel", "--results=results")
    yield "publish", opfarm("publish")


class Bench:
    """Each method makes what a command needs at `scale` times the usual size."""

    def __init__(self, scratch: Path) -> None:
        self.scratch, self.farm = scratch, cache(self._farm)

    def _farm(self, machines: int, nights: int) -> dict[str, Callable[[], Cost]]:
        folder = self.scratch / f"farm-{machines}-{nights}"
        make_farm(folder, machines, nights)
        return dict(in_a_farm(folder))

    def stacks(self, name: str, scale: int) -> Callable[[], Cost]:
        return self.farm(scale, NIGHTS)[name]

    def nights(self, name: str, scale: int) -> Callable[[], Cost]:
        return self.farm(1, NIGHTS * scale)[name]

    def triage(self, scale: int) -> Callable[[], Cost]:
        steps = "".join(f"step {step:5} loss {1 / step:.6f}\n" for step in range(1, 2000 * scale))
        (self.scratch / "error.log").write_text(steps + TRACEBACK + NO_KERNEL)
        return Command(["opfarm", "triage", "error.log"], self.scratch).once

    def trace(self, scale: int) -> Callable[[], Cost]:
        return Command(["opfarm", "trace", "--", sys.executable, "-c", PROGRAM.format(1000 * scale)], self.scratch).once

    def prune(self, scale: int) -> Callable[[], Cost]:
        folder = self.scratch / f"prune-{scale}"
        for number in range(10_000 * scale):
            path = folder / f"opfarm/environments/{number // 5000}/{number // 50}/{number}"
            path.parent.mkdir(parents=True, exist_ok=True)
            path.touch()
        (folder / "farm.yaml").write_text("name: synthetic")
        return Command(["opfarm", "night", "prune"], folder, cache=folder).once

    def collect(self, scale: int) -> Callable[[], Cost]:
        folder, count = self.scratch / f"ops{scale}", len(shipped_suite().tiers["default"]) * (scale - 1) // 40
        folder.mkdir()
        ops = "".join(map(OWN_OP.format, range(count)))
        (folder / "own.py").write_text(f"from opfarm.suite import Sample, normal, op\n{ops}")
        return self._pytest("--collect-only", f"--ops={folder}", "ops", folder).once

    def baseline(self, scale: int) -> Callable[[], Cost]:
        """One real case, so the time is mostly PyTorch's start."""
        folder = self.scratch / f"baseline-{scale}"
        self._pytest(f"--case={CASE}").once()
        record(folder, Listing(self.scratch / "runs").runs[0].header.stack, nights_until_now(NIGHTS * scale))
        return self._pytest(f"--case={CASE}", f"--baseline={folder}").once

    def _pytest(self, *words: object) -> Command:
        options = "-q", "-m", "cpu", "-p", "no:cacheprovider", "--framework=torch", f"--results={self.scratch}/runs"
        return Command(["pytest", *options, *words], ROOT)

    def rows(self) -> Iterator[tuple[str, str, Callable[[int], Callable[[], Cost]]]]:
        """A command, what grows, and how to run it at a scale."""
        yield "--help", "", lambda _: Command(["opfarm", "--help"], self.scratch).once
        yield "probe", "", lambda _: Command(["opfarm", "probe"], self.scratch).once
        yield "triage", "50 KB of log", self.triage
        for name in self.farm(1, NIGHTS):
            yield name, f"{NIGHTS} nights", partial(self.nights, name)
            yield name, "6 stacks", partial(self.stacks, name)
        yield "night prune", "10,000 files", self.prune
        yield "trace", "3,000 calls", self.trace
        yield "pytest --collect-only", "the suite", self.collect
        yield "pytest --baseline", f"{NIGHTS} nights", self.baseline


def main(words: Sequence[str]) -> None:
    titles = f"{'wall':>8} {'CPU':>8} {'memory':>9}"
    print(f"{'':<23}{'':<14}{'at the usual size':>27}  {'at ten times it':>27}  {'growth':>14}")
    print(f"{'command':<23}{'usual size':<14}{titles}  {titles}  {'CPU':>6} {'memory':>7}")
    with tempfile.TemporaryDirectory() as scratch:
        os.environ.update(XDG_CACHE_HOME=f"{scratch}/cache", XDG_STATE_HOME=f"{scratch}/state")
        measured = cache(best)  # two rows share the usual farm
        for name, size, prepare in Bench(Path(scratch)).rows():
            if not words or any(word in name for word in words):
                line = f"{name:<23}{size:<14}{(usual := measured(prepare(1)))}"
                if size:
                    large = best(prepare(10))
                    line += f"  {large}  {large.cpu / usual.cpu:5.1f}x {large.mib / usual.mib:6.1f}x"
                print(line, flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
