"""`opfarm show`: the matrix in the terminal."""

import argparse
import sys
from pathlib import Path

from opfarm.commands import collecting_rarely
from opfarm.errors import UsageError
from opfarm.reports.check.rule import Evidence
from opfarm.reports.terminal import grid, json_lines, legend, printable, warn_of
from opfarm.runs.matrix import load_matrix
from opfarm.runs.suite_index import index_suite, shipped_suite


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--results", type=Path, default=Path("results"), metavar="DIR", help="default: results")
    parser.add_argument("--op", action="append", default=[], metavar="NAME", help="this op's cases and findings")
    own = "your own ops, whose outdated results then read as such"
    parser.add_argument("--ops", type=Path, action="append", default=[], metavar="DIR", help=own)
    parser.add_argument("--json", action="store_true", help="print a line of JSON for each stack and case")


@collecting_rarely()
def main(args: argparse.Namespace) -> int:
    suite = index_suite(args.ops) if args.ops else shipped_suite()
    matrix = load_matrix(args.results, args.op, suite)
    warn_of(matrix.damaged, matrix.warnings)
    if not (columns := matrix.columns):
        raise UsageError(f"{args.results} holds no runs; `opfarm run` makes one")
    for column in columns:
        column.cells = Evidence(column, suite).shown
    for op in args.op:
        if not any(result.op == op for column in columns for result in column.cells.values()):
            raise UsageError(f"no run holds an op named {op!r}")
    if args.json:
        for column in columns:
            lines = json_lines(column.newest, map(column.cells.__getitem__, sorted(column.cells)))
            sys.stdout.writelines(f"{line}\n" for line in lines)
        return 0
    text = [*grid(columns, by_case=bool(args.op)), "", *legend(columns)]
    for number, column in enumerate(columns if args.op else (), 1):
        findings = [result for result in column.cells.values() if result.is_finding and not result.is_limit]
        findings.sort(key=lambda result: (result.severity, result.case))
        text += [f"\n[{number}] {result.case}\n    {result.outcome}: {result.detail}" for result in findings]
    print(printable("\n".join(text)))
    return 0
