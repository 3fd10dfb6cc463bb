"""`opfarm repro`: a standalone script for a case."""

import argparse
import sys
from pathlib import Path

from opfarm.case_id import COMPILE, CaseId
from opfarm.cases.catalogue import Catalogue
from opfarm.cases.selection import Selection
from opfarm.commands import collecting_rarely
from opfarm.errors import UsageError, require
from opfarm.outcome import Outcome
from opfarm.reports.repro.script import repro_script
from opfarm.reports.repro.syntax import SYNTAXES
from opfarm.reports.terminal import printable, warn_of
from opfarm.runs.matrix import Column, load_matrix
from opfarm.runs.run import Result
from opfarm.stacks.device import device_kinds
from opfarm.stacks.stack import Stack


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("case", metavar="CASE", help="such as silu/odd-tail/float16/forward")
    add("--framework", type=str.lower, choices=list(SYNTAXES), help="default: the one in which the case fails")
    add("--device", type=str.lower, choices=list(device_kinds()), help="default: the one on which it fails, or cpu")
    add("--stack", metavar="ID", help="a recorded stack, by the name of its folder of runs")
    add("--results", type=Path, default=Path("results"), metavar="DIR", help="default: results")
    add("--ops", type=Path, action="append", default=[], metavar="DIR", help="also take ops from this folder")
    add("--out", type=Path, metavar="FILE", help="default: standard output")


def main(args: argparse.Namespace) -> int:
    if args.case.endswith(f"/{COMPILE}"):
        raise UsageError("a case in `compile` mode has no script; use `opfarm run --stack NAME --case ID` to repeat it")
    (case,) = Selection(cases=[args.case]).of(Catalogue(args.ops))
    stack, result = _chosen(args, case.id)
    script = repro_script(case, stack, result)
    if not args.out:
        sys.stdout.write(script)
        return 0
    try:
        args.out.write_text(script, encoding="utf-8")
    except OSError as error:
        raise UsageError(f"cannot write {args.out}: {error.strerror}") from error
    return 0


@collecting_rarely()
def _chosen(args: argparse.Namespace, case: CaseId) -> tuple[Stack, Result | None]:
    """The newest run in which the case fails; without one, a stack of the framework that was named."""
    matrix = load_matrix(args.results, [case.op])
    warn_of(matrix.damaged)
    require("recorded stack", [args.stack] if args.stack else [], [column.stack.id for column in matrix.columns])
    columns = [column for column in matrix.columns if _fits(column, args)]
    columns.sort(key=lambda column: column.newest.recency, reverse=True)
    ran = [x for x in columns if case in x.cells and x.cells[case].outcome is not Outcome.NOT_RUN]
    failing = [column for column in ran if column.cells[case].is_finding]
    if len(failing) > 1:
        others = ", ".join(column.stack.id for column in failing[1:])
        _note(f"this is for {failing[0].stack.id}; it also fails in {others}, which --stack chooses")
    if failing:
        return failing[0].stack, failing[0].cells[case]
    if not (args.framework or args.stack):
        choices = " or ".join(f"--framework {name}" for name in SYNTAXES)
        raise UsageError(f"{case} fails in no stack recorded in {args.results}; for a script anyway, add {choices}")
    if args.stack and not columns:
        raise UsageError(f"{args.stack} does not match --framework or --device")
    _note(f"no failure of {case} is recorded for this stack in {args.results}")
    known = columns if args.stack else ran
    return (known[0].stack if known else Stack(args.framework, args.device or "cpu")), None


def _fits(column: Column, args: argparse.Namespace) -> bool:
    stack = column.stack
    wishes = [(args.framework, stack.framework), (args.device, stack.device), (args.stack, stack.id)]
    return all(wish in (None, actual) for wish, actual in wishes)


def _note(text: str) -> None:
    print(printable(f"opfarm: {text}"), file=sys.stderr)
