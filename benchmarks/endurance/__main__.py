"""opfarm under abuse, through its command line alone. Run: python benchmarks/endurance [TRIAL]...

Each trial prints what it did and every violation. The exit status is 1 if there is any.
"""

import argparse
import importlib
import sys
import tempfile
import time
from pathlib import Path

TRIALS = ("together", "kills", "disks", "noise", "repeats", "growth")
FRAMEWORKS = ("torch", "jittor")


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python benchmarks/endurance", description=__doc__)
    parser.add_argument("trials", nargs="*", metavar="TRIAL", help=f"of {', '.join(TRIALS)}; default: all")
    parser.add_argument("--seed", type=int, default=0, help="of victims, moments, orders and garbage")
    parser.add_argument("--framework", choices=FRAMEWORKS, help="default: both, and Jittor for the kills")
    parser.add_argument("--cache", type=Path, metavar="DIR", help="an XDG_CACHE_HOME to keep; default: an empty one")
    parser.add_argument("--kills", type=int, default=200, metavar="N", help="default: 200")
    parser.add_argument(
        "--build-kills", type=int, default=8, metavar="N", help="while Jittor builds its core; default: 8"
    )
    parser.add_argument("--repeats", type=int, default=20, metavar="N", help="of the quick tier; default: 20")
    parser.add_argument("--op", action="append", default=[], metavar="NAME", help="repeat only this op's quick tier")
    parser.add_argument("--cases", type=int, default=4000, metavar="N", help="of the one long run; default: 4000")
    options = parser.parse_args()
    if unknown := set(options.trials) - set(TRIALS):
        parser.error(f"there is no trial {min(unknown)!r}")
    options.frameworks = [options.framework] if options.framework else FRAMEWORKS
    return options


def main() -> int:
    options, violations = parse(), 0
    sys.stdout.reconfigure(line_buffering=True)
    with tempfile.TemporaryDirectory(prefix="endurance-") as scratch:
        options.cache = (options.cache or Path(scratch, "cache")).resolve()
        for name in options.trials or TRIALS:
            started, folder = time.monotonic(), Path(scratch, name)
            print(f"{name}:")
            for violation in importlib.import_module(name).trial(folder, options):
                violations += 1
                print(f"  VIOLATION {violation}")
            print(f"  took {time.monotonic() - started:.0f} s")
    print(f"{violations} violations, with seed {options.seed}")
    return int(violations > 0)


if __name__ == "__main__":
    sys.exit(main())
