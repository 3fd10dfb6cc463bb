"""Whether Jittor's compile shim builds the stock kernels. Run: python benchmarks/shim.py RELEASE...

Each release runs the same cases without the shim and with it. Every outcome, and every kernel's machine code and
constants, must be equal. A release that passes may join SHIM_RELEASES in opfarm/worker/jittor/adapter.py.
"""

import argparse
import os
import random
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from opfarm.engine import Catalogue, Engine, Selection
from opfarm.stacks.matrix_file import load_specs, named, names_with

SLOT = re.compile(rb"/[0-9a-f]{16}-\d/jit/")  # in the path by which a kernel's assertions name its source


def machine_code(library: Path) -> bytes:
    with tempfile.NamedTemporaryFile() as copy:
        subprocess.run(["objcopy", "-Obinary", "-j.text", "-j.rodata", library, copy.name], check=True)
        return SLOT.sub(b"", Path(copy.name).read_bytes()) or sys.exit(f"{library} has no code")


def is_verified(release: str, cases: list, cache: Path) -> bool:
    spec = named(load_specs(), names_with(load_specs(), "jittor", release, "cpu")[0])
    sides, earlier = [], set()
    for has_shim in False, True:
        with Engine(compile_shim=has_shim) as engine:
            stack, started = engine.start(spec, workers=2), time.perf_counter()
            outcomes = {result.case: result.outcome for result in stack.run(cases)}
        built = set(cache.glob("opfarm/jittor/**/kernels/**/jit/*.so")) - earlier
        sides.append((outcomes, {path.name: machine_code(path) for path in built}, time.perf_counter() - started))
        earlier |= built
    (stock_outcomes, stock, stock_seconds), (outcomes, aided, seconds) = sides
    both = stock.keys() & aided.keys()
    different = [name for name in both if stock[name] != aided[name]]
    different += [case for case in outcomes if outcomes[case] != stock_outcomes[case]]
    print(f"jittor {release}: {len(both)} of {len(stock)} kernels compared, {len(different)} differences;", end=" ")
    print(f"{stock_seconds:.0f} s without the shim, {seconds:.0f} s with it", *different, sep="\n  ", flush=True)
    return len(both) > 0.9 * len(stock) and not different


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("releases", nargs="+", metavar="RELEASE")
    parser.add_argument("--seed", type=int, default=1, help="draws the cases")
    parser.add_argument("--cases", type=int, default=100, help="how many")
    args = parser.parse_args()
    bound = [case for case in Selection().of(Catalogue()) if case.binding("jittor", ())]
    cases, verified = random.Random(args.seed).sample(bound, args.cases), []
    for release in args.releases:
        with tempfile.TemporaryDirectory() as cache:
            os.environ["XDG_CACHE_HOME"] = cache
            verified.append(is_verified(release, cases, Path(cache)))
    return int(not all(verified))


if __name__ == "__main__":
    sys.exit(main())
