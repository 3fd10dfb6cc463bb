"""What the harness adds to an empty pytest case, and what a crash costs. Run: python benchmarks/overhead.py"""

import contextlib
import io
import os
import tempfile
import time
from collections.abc import Generator
from pathlib import Path

import psutil
import pytest

CASES, CRASHING_CASES, ROUNDS = 1000, 10, 3
CRASHES = 2 * CRASHING_CASES  # each is confirmed on a second process

EMPTY_TESTS = f"""
import pytest

@pytest.mark.parametrize("number", range({CASES}))
def test_nothing(number):
    pass
"""
OPS = f"""
import ctypes
from opfarm.suite import FORWARD, Sample, normal, op

@op([Sample(str(number), x=normal(1)) for number in range({CASES})], ["float32"], FORWARD)
def nothing(x):
    return x

@op([Sample(str(number), x=normal(1)) for number in range({CRASHING_CASES})], ["float32"], FORWARD)
def crashing(x):
    return x

nothing.bind(torch=lambda torch, x: x)
crashing.bind(torch=lambda torch, x: ctypes.string_at(0))
"""


def clocks() -> tuple[float, float]:
    """Wall time, and the CPU time of this process with all its descendants."""
    processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
    return time.perf_counter(), sum(sum(process.cpu_times()[:4]) for process in processes)


class Meter:
    """Collection and the cases. Starting the stack, which happens once, is left out."""

    def pytest_collection(self) -> None:
        self.start = clocks()

    @pytest.hookimpl(wrapper=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Generator[None, object, object]:
        result = yield
        self.seconds = [end - start for start, end in zip(self.start, clocks(), strict=True)]
        self.counts = session.testscollected, session.testsfailed
        return result


def milliseconds(folder: Path, arguments: list[str], counts: tuple[int, int], per: int) -> list[float]:
    meter = Meter()
    with contextlib.redirect_stdout(io.StringIO()) as output:
        pytest.main(["-c", os.devnull, f"--rootdir={folder}", "-q", "-p", "no:cacheprovider", *arguments], [meter])
    assert getattr(meter, "counts", None) == counts, output.getvalue()
    return [1000 * seconds / per for seconds in meter.seconds]


def main() -> None:
    os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "ops").mkdir()
        (folder / "ops/trivial.py").write_text(OPS)
        (folder / "test_empty.py").write_text(EMPTY_TESTS)
        farm = ["-p", "opfarm.session.plugin", "--framework=torch"]
        farm += [f"--ops={folder}/ops", f"--results={folder}/results", f"{folder}/ops"]
        sides = {
            "an empty pytest case": ([f"{folder}/test_empty.py"], (CASES, 0), CASES),
            "an empty opfarm case": ([*farm, "--op=nothing"], (CASES, 0), CASES),
            "a crash, and a proven worker": ([*farm, "--op=crashing"], (CRASHING_CASES, CRASHING_CASES), CRASHES),
        }
        rounds = [[milliseconds(folder, *side) for side in sides.values()] for _ in range(ROUNDS)]
    plain, farmed, crash = ([min(clock) for clock in zip(*side, strict=True)] for side in zip(*rounds, strict=True))
    rows = dict(zip(sides, (plain, farmed, crash), strict=True))
    rows["added by the harness"] = [ours - theirs for ours, theirs in zip(farmed, plain, strict=True)]
    print(f"{f'best of {ROUNDS}, load {os.getloadavg()[0]:.1f}':30}{'wall ms':>9}{'CPU ms':>9}")
    for label, (wall, cpu) in rows.items():
        print(f"{label:30}{wall:9.2f}{cpu:9.2f}")


if __name__ == "__main__":
    main()
