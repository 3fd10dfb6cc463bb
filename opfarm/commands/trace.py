"""`opfarm trace`: a PyTorch program's ops as a workload file."""

import argparse
import json
import os
import shlex
import sys
from dataclasses import asdict
from pathlib import Path

from opfarm.cases.catalogue import Catalogue
from opfarm.cases.trace.coverage import Coverage, coverage_of
from opfarm.cases.trace.program import trace_program
from opfarm.cases.workload import is_replaceable, workload_text
from opfarm.errors import UsageError


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [--out FILE] [--ops DIR] [--json] -- python my_model.py [ARGUMENT ...]"
    add = parser.add_argument
    add("--out", type=Path, default=Path("workload.json"), metavar="FILE", help="default: workload.json")
    add("--ops", type=Path, action="append", default=[], metavar="DIR", help="also take ops from this folder")
    add("--json", action="store_true", help="print the report as JSON; the program's output goes to standard error")
    add("program", nargs=argparse.REMAINDER, help="the command to trace")


def main(args: argparse.Namespace) -> int:
    """The program's own exit status."""
    command = args.program[1:] if args.program[:1] == ["--"] else args.program
    if not command:
        raise UsageError("name the program to trace: opfarm trace -- python my_model.py")
    if args.out.is_dir() or not os.access(args.out if args.out.exists() else args.out.parent, os.W_OK):
        raise UsageError(f"cannot write {args.out}: --out needs a file in a folder that exists and is writable")
    if not is_replaceable(args.out):
        raise UsageError(f"{args.out} is not as `opfarm trace` wrote it, so it is kept; delete it, or use --out FILE")
    catalogue = Catalogue(args.ops)
    status, kernel_calls = trace_program(command, sys.stderr if args.json else None)
    coverage = coverage_of(kernel_calls, catalogue)
    if not (coverage.covered or coverage.missing):
        reasons = "It must compute with PyTorch, in a Python on this machine that reads PYTHONPATH (no -I, -E or -S)."
        print(f"opfarm: the program called no op, so {args.out} was not written. {reasons}", file=sys.stderr)
        return status or 2
    if not is_replaceable(args.out):  # the program has written it meanwhile
        args.out = args.out.with_stem(f"{args.out.stem}-{os.urandom(3).hex()}")
    try:
        args.out.write_text(workload_text(coverage.calls, coverage.uncovered, status), encoding="utf-8")
    except OSError as error:
        raise UsageError(f"cannot write {args.out}: {error.strerror}") from error
    if args.json:
        workload = {"calls": [call._asdict() for call in coverage.calls], "uncovered": coverage.uncovered}
        print(json.dumps({**asdict(coverage), **workload, "out": str(args.out), "status": status}))
    else:
        print(_report(coverage, status, args.out), file=sys.stderr)
    return status


def _report(coverage: Coverage, status: int, out: Path) -> str:
    total = len(coverage.covered) + len(coverage.missing)
    lines = [f"opfarm: the suite covers {len(coverage.covered)} of the {total} compute ops that the program called"]
    gaps = {"not covered": coverage.missing, "not covered in this dtype": coverage.other_dtypes}
    lines += [f"  {title}: {', '.join(names)}" for title, names in gaps.items() if names]
    lines += [f"  the program ended with status {status}, so this trace is not enough for a verdict"] * bool(status)
    return "\n".join([*lines, f"  test them with: opfarm run --workload {shlex.quote(str(out))}"])
