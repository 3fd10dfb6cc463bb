"""`opfarm bisect`: the release that broke or fixed a case."""

import argparse
import json
import sys
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from opfarm.cache import cache_dir
from opfarm.cases.catalogue import Catalogue
from opfarm.cases.selection import Selection
from opfarm.engine import Engine
from opfarm.engine.plan import RunPlan
from opfarm.errors import SetupError, UsageError, unknown
from opfarm.reports.bisect.compiles import bisect_compiles
from opfarm.reports.bisect.culprit import Culprit, Inconclusive, Tried, bisect
from opfarm.reports.terminal import printable
from opfarm.runs.run import Run
from opfarm.stacks.device import device_kinds
from opfarm.stacks.environment import releases
from opfarm.stacks.interpreter import FRAMEWORKS
from opfarm.stacks.matrix_file import load_specs, matrix_path, named, nearest
from opfarm.stacks.spec import StackSpec
from opfarm.stacks.versions import part_name, same_version

INCONCLUSIVE = 3


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("ends", nargs=2, metavar="RELEASE", help="the two ends, such as jittor==1.3.8.5 jittor==1.3.11.0")
    add("--case", metavar="ID", help="the case to follow")
    add("--op", metavar="NAME", help="or the one case of this op that differs between the ends")
    add("--workload", metavar="NAME", help="or the one case of this workload that differs")
    add("--stack", metavar="NAME", help="the entry of matrix.yaml to install each release as (default: the nearest)")
    add("--device", type=str.lower, choices=list(device_kinds()), help="default: cpu")
    add("--compile-only", type=str.lower, metavar="ARCH", help="take the compile-only entry for this architecture")
    add("--matrix", type=Path, metavar="FILE", help="default: ./matrix.yaml, or else the shipped one")
    add("--ops", action="append", default=[], metavar="DIR", help="also take ops from this folder; repeatable")
    add("--results", type=Path, metavar="DIR", help="where the trials are stored (default: in the cache)")
    add("--json", action="store_true", help="print the answer as JSON")


def main(args: argparse.Namespace) -> int:
    framework, ends = _ends(args.ends)
    entries = _entries(args, framework)
    if not (args.case or args.op or args.workload or entries[0].compile_only):
        raise UsageError("say what to follow, with --case, --op or --workload")

    catalogue = Catalogue(args.ops)
    selection = Selection([args.op] if args.op else [], [args.case] if args.case else [], args.workload)

    def trial(release: str, cases: Sequence[str], headers_only: bool = False) -> list[Run]:
        _say(f"trying {framework} {release}")
        spec = replace(nearest(entries, release).at(release), headers_only=headers_only)
        plan = RunPlan([spec], replace(selection, cases=[*selection.cases, *cases]), catalogue)
        with Engine(catalogue, results=args.results or cache_dir() / "bisect") as engine:
            list(engine.run_plan(plan))
        if engine.met_internal_error:
            raise RuntimeError(f"the run of {framework} {release} met a bug in opfarm")
        return engine.runs

    def report(step: Tried) -> None:
        _say(f"  {_line(step)}")

    try:
        between = _between(ends, releases(entries[0]))
        if entries[0].compile_only:
            change = bisect_compiles(between, selection, partial(trial, headers_only=True), trial, report)
        else:
            change = bisect(between, trial, report)
    except (Inconclusive, SetupError) as error:
        _say(f"opfarm: {error}")
        return INCONCLUSIVE
    print(_json(framework, change) if args.json else printable(_text(framework, change)))
    return 0


def _ends(texts: Sequence[str]) -> tuple[str, list[str]]:
    parts, marks, versions = zip(*(text.partition("==") for text in texts), strict=True)
    if not all(marks) or part_name(parts[0]) != part_name(parts[1]):
        raise UsageError("name two releases of one framework, such as jittor==1.3.8.5 jittor==1.3.11.0")
    if (framework := part_name(parts[0])) not in FRAMEWORKS:
        raise UsageError(unknown("framework", framework, FRAMEWORKS))
    return framework, list(versions)


def _entries(args: argparse.Namespace, framework: str) -> list[StackSpec]:
    """Entries of one kind of stack, of which each release takes the nearest."""
    listed = load_specs(args.matrix)
    entries = [named(listed, args.stack)] if args.stack else listed
    device = args.device or (None if args.stack or args.compile_only else "cpu")
    architecture = args.compile_only or (entries[0].compile_only if args.stack else "")
    wanted = [e for e in entries if (e.framework, e.compile_only) == (framework, architecture) and not e.interpreter]
    if not (wanted := [entry for entry in wanted if device in (None, entry.device)]):
        asked = " ".join(filter(None, [framework, device, architecture and f"compile-only {architecture}"]))
        raise UsageError(f"{args.stack or matrix_path(args.matrix)} gives no {asked} stack that opfarm can install")
    if len({(entry.device, entry.label) for entry in wanted}) > 1:
        raise UsageError(f"choose one with --stack: {', '.join(entry.name for entry in wanted)}")
    return wanted


def _between(ends: Sequence[str], listed: list[str]) -> list[str]:
    positions = []
    for end in ends:
        if not (found := [position for position, release in enumerate(listed) if same_version(end, release)]):
            raise UsageError(unknown("release", end, listed))
        positions.append(found[0])
    if positions[0] == positions[1]:
        raise UsageError("the two ends are the same release")
    return listed[min(positions) : max(positions) + 1]


def _text(framework: str, change: Culprit) -> str:
    culprits = " or ".join(step.release for step in (*change.skipped, change.after))
    lines = [f"{framework} {culprits} {change.verb} {change.case}"]
    lines += [f"  {_line(step)}" for step in (change.before, *change.skipped, change.after)]
    if change.verb == "changed":
        lines.append("That is neither a break nor a fix. To go on, bisect again with one of the two as an end.")
    return "\n".join([*lines, f"{len(change.steps)} releases were run. The others may hold further changes."])


def _json(framework: str, change: Culprit) -> str:
    steps = {name: [step._asdict() for step in getattr(change, name)] for name in ("skipped", "steps")}
    pair = {"before": change.before._asdict(), "after": change.after._asdict()}
    return json.dumps({"framework": framework, "case": change.case, "change": change.verb, **pair, **steps})


def _line(step: Tried) -> str:
    return f"{step.release}: {step.outcome}{': ' if step.detail else ''}{step.detail}"


def _say(text: str) -> None:
    print(printable(text), file=sys.stderr, flush=True)
