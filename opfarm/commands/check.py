"""`opfarm check`: what an upgrade breaks and fixes."""

import argparse
import contextlib
import json
import sys
from dataclasses import replace
from pathlib import Path

from opfarm.case_id import CaseId
from opfarm.commands import collecting_rarely
from opfarm.errors import UsageError, require
from opfarm.reports.check.answer import Question, Source, answer
from opfarm.reports.check.pairing import candidates
from opfarm.reports.check.remedy import Remedies
from opfarm.reports.check.render import as_json, as_markdown, as_text
from opfarm.reports.check.report import EXIT_STATUS
from opfarm.reports.check.rule import Evidence
from opfarm.reports.check.selector import Selector, parse_selector
from opfarm.reports.terminal import printable, warn_of
from opfarm.runs.listing import Listing
from opfarm.runs.matrix import Archive
from opfarm.runs.scope import scope_of
from opfarm.runs.suite_index import SuiteIndex, index_suite, shipped_suite
from opfarm.stacks.device import device_kinds
from opfarm.stacks.host import Host
from opfarm.stacks.interpreter import FRAMEWORKS


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Exit status: 0 no regressions, 1 regressions, 3 not enough evidence."
    add = parser.add_argument
    add("old", metavar="FROM", help="PART==VERSION, several joined by commas, or a stack's name or id")
    add("new", metavar="TO", help="the same, such as jittor==1.3.11.0 or cann==8.2.RC1,jit_compile=off")
    add("--device", metavar="KIND", type=str.lower, help="only stacks on this kind of device")
    add("--chip", metavar="NAME", help="only stacks on this chip or family, such as 310P")
    add("--workload", metavar="NAME", help="only one model's cases, or those of a workload file")
    add("--tier", metavar="NAME", type=str.lower, help="only this tier's cases")
    add("--op", metavar="NAME", action="append", default=[], help="only this op; repeatable")
    add(
        "--results",
        metavar="DIR|URL",
        default="results",
        help="a results folder or a published site (default: results)",
    )
    add("--all", action="store_true", help="list every case")
    suite = parser.add_mutually_exclusive_group().add_argument
    suite("--ops", metavar="DIR", action="append", default=[], type=Path, help="also require this folder's ops")
    suite("--run", action="store_true", help="first build and run what this machine has no results for")
    form = parser.add_mutually_exclusive_group().add_argument
    form("--json", action="store_true", help="print one JSON object")
    form("--markdown", action="store_true", help="print Markdown, for a CI summary")


def main(args: argparse.Namespace) -> int:
    with contextlib.nullcontext() if args.run else collecting_rarely():
        return _check(args)


def _check(args: argparse.Namespace) -> int:
    is_file = bool(args.workload) and (args.workload.endswith(".json") or Path(args.workload).expanduser().is_file())
    workload = args.workload if is_file else args.workload and args.workload.lower()
    source, suite = _open(args, workload if is_file else None)
    stacks = [header.stack for header in source.headers]
    if args.device and not any(stack.device == args.device for stack in stacks):
        require("device kind", [args.device], device_kinds())
    sides = parse_selector(args.old, stacks), parse_selector(args.new, stacks)
    question = Question(*sides, scope_of(suite, workload, args.tier, args.op), args.device, args.chip)
    if args.run:
        question = _on_this_machine(question)
        for side in sides:
            try:
                with contextlib.redirect_stdout(sys.stderr):
                    _run_what_lacks(side, question, Path(args.results), suite)
            except UsageError as error:  # the answer then says what is missing
                print(f"opfarm: {error}", file=sys.stderr)
        source = Archive(Listing(Path(args.results)), suite)
    options = [f"--ops={folder}" for folder in args.ops]
    if args.results != "results":
        options.append(f"--results={args.results}")
    report = answer(question, source, suite, Remedies(options))
    if isinstance(source, Archive):
        warn_of(source.damaged.values(), source.listing.warnings)
    if args.markdown:  # it goes into a summary, and old runs hold more than today's do
        from opfarm.runs.privacy import Scrubber

        report = report.rewritten(Scrubber())
    if args.json:
        print(json.dumps(as_json(report, question.scope)))
    else:
        lines = (as_markdown if args.markdown else as_text)(report, question.scope, args.all)
        print(printable("\n".join(lines).lstrip()))
    return EXIT_STATUS[report.verdict]


def _open(args: argparse.Namespace, workload_file: str | None) -> tuple[Source, SuiteIndex]:
    own = index_suite(args.ops) if args.ops else None
    if workload_file:
        own = (own or shipped_suite()).with_workload(workload_file)
    if args.results.startswith(("http://", "https://", "file://")):
        from opfarm.reports.check.published import Site

        if args.run:
            raise UsageError("--run stores runs, so --results must be a folder")
        site = Site(args.results)
        return site, own or site.suite()
    folder = Path(args.results)
    if args.results != "results" and not (folder.is_dir() or (args.run and not folder.exists())):
        raise UsageError(f"--results {folder}: there is no such folder")
    suite = own or shipped_suite()
    return Archive(Listing(folder), suite), suite


def _on_this_machine(question: Question) -> Question:
    sides = question.old, question.new
    devices = {side.declared.device if side.declared else side.hardware.get("device") for side in sides} - {None}
    if any(side.stack_id for side in sides) or len(devices) > 1:
        raise UsageError("--run builds versions or listed stacks on one kind of device, as in jittor==1.3.11.0")
    device = question.device or next(iter(devices), None) or _device_with(question.new)
    require("device kind", [device], device_kinds())
    is_far = any(side.declared and side.declared.launcher for side in sides)
    cards = [] if is_far else device_kinds()[device].probe(Host()).cards  # an activation script may yet reveal one
    return replace(question, device=device, chip=question.chip or (cards[0].name if cards else None))


def _device_with(side: Selector) -> str:
    """The CPU, unless only other kinds have the part: `cann==8.2.RC1` means an NPU."""
    listed = [entry for entry in Remedies().declared if side.versions.keys() <= entry.versions.keys()]
    devices = sorted({entry.device for entry in listed})
    return devices[0] if len(devices) == 1 else "cpu"


def _run_what_lacks(side: Selector, question: Question, results: Path, suite: SuiteIndex) -> None:
    done: set[str] = set()
    for _ in range(2):  # the stack that gets built may be another than the one whose gaps were filled
        if lacking := [case for case in _lacking(side, question, results, suite) if case not in done]:
            _run(side, question, results, lacking)
            done.update(lacking)


def _lacking(side: Selector, question: Question, results: Path, suite: SuiteIndex) -> list[CaseId]:
    archive, cases = Archive(Listing(results), suite), question.scope.cases
    headers = sorted(candidates(side, question.headers(archive), is_target=True), key=lambda header: header.recency)
    working = [header for header in headers if not (header.setup_error or header.stack.is_compile_only)]
    due = [Evidence(archive.column(header.stack), suite).due(cases) for header in working]
    return cases if not due else due[-1] if all(due) else []


def _run(side: Selector, question: Question, results: Path, lacking: list[CaseId]) -> None:
    from opfarm.cases.selection import Selection
    from opfarm.engine.plan import RunPlan
    from opfarm.reports.running import run_aloud
    from opfarm.stacks.installation import available
    from opfarm.stacks.matrix_file import load_specs, named, names_with

    scope = question.scope
    print(f"opfarm: running {len(lacking)} cases on {side.text}")
    if side.declared:
        specs = available([side.declared], side.text, print)
    elif side.versions:
        listed, part = load_specs(), min(side.versions, key=lambda part: part not in FRAMEWORKS)
        names = names_with(listed, part, side.versions[part], str(question.device))
        specs = available([named(listed, name) for name in names], f"{side.text} on {question.device}", print)
    else:
        raise UsageError(f"--run cannot build {side.text}: name a version too, as in torch==2.13.0,{side.text}")
    is_whole = len(lacking) == len(scope.cases) and not (scope.tier or scope.ops)
    run_aloud(
        RunPlan(specs, Selection(workload=scope.workload) if is_whole else Selection(cases=lacking)), results=results
    )
