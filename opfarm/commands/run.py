"""`opfarm run`: the suite, from any folder."""

import argparse
import contextlib
import sys
from pathlib import Path

from opfarm.commands import run_options
from opfarm.reports.terminal import json_lines, printable
from opfarm.stacks.device import device_kinds


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--device", type=str.lower, choices=list(device_kinds()), help="default: cpu, or the stack's")
    run_options.declare(add)
    add("-n", dest="workers", type=_count, metavar="N", help="how many workers (default: one per core or card)")
    add("--json", action="store_true", help="print a line of JSON for each case")


def main(args: argparse.Namespace) -> int:
    from opfarm.commands.run_request import engine_settings, plan_of
    from opfarm.reports.running import findings, run_aloud

    plan = plan_of(args, [args.device] if args.device else [])
    with contextlib.redirect_stdout(sys.stderr if args.json else sys.stdout):
        status, runs = run_aloud(plan, args.workers, args.farm_shuffle, **engine_settings(args, Path("results")))
    if args.json:
        sys.stdout.writelines(f"{line}\n" for run in runs for line in json_lines(run.header, run.results))
    else:
        sys.stdout.writelines(f"{printable(line)}\n" for line in findings(runs))
    return status


def _count(text: str) -> int | str:
    if not (text.isdecimal() or text in ("auto", "logical")):
        raise argparse.ArgumentTypeError(f"{text} is neither a number of workers nor auto")
    return int(text) if text.isdecimal() else "auto"
