"""What the first page says of each stack."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from opfarm.outcome import Outcome
from opfarm.reports.site.badges import state_of
from opfarm.reports.site.content import SiteContent
from opfarm.reports.site.history import History
from opfarm.runs.gathering import NIGHT_GAP
from opfarm.runs.matrix import Archive, Column
from opfarm.runs.policy import Change, change
from opfarm.runs.run import is_future, moment
from opfarm.stacks.matrix_file import owners
from opfarm.stacks.spec import StackSpec

_CHANGES_LISTED = 40
_KINDS = {Change.REGRESSION: "regressions", Change.FIXED: "fixes", Change.REMAINING: "changed", Change.NEW: "redefined"}
_ORDER = list(_KINDS.values())


def stack_summary(content: SiteContent, number: int, history: History, declared: Sequence[StackSpec]) -> dict[str, Any]:
    side = content.sides[number]
    header, stack = side.header, side.stack
    default = () if stack.is_compile_only else content.suite.default
    return {
        "id": stack.id,
        **asdict(stack),
        "version": stack.framework_version,
        "variant": content.variant(stack),
        "names": [entry.name for entry in owners(stack, header.entries, declared)],
        "lineage": content.lineages[number],
        "started": header.started,
        "complete": header.complete,
        "setupError": header.setup_error,
        "setupLog": header.setup_log,
        "state": state_of(side, content.suite)[0],
        "isDoubted": bool(side.column.doubts),
        "isPartlyBroken": bool(side.column.breakdowns),
        "runners": history.runners or {header.runner: header.started},
        "runs": history.runs,
        "counts": content.counts(number),
        "limits": Counter(result.detail for result in side.results.values() if result.reason and result.is_limit),
        "missing": sum(case in side.bound and case not in side.column.cells for case in default),
    }


def changes(archive: Archive, now: Column) -> dict[str, Any] | None:
    """Since the night before its last run. None on a stack's first night."""
    evening = moment(now.newest.started) - NIGHT_GAP
    runs = (run for run in archive.runs[now.stack.id] if not (run.header.setup_error or is_future(run.header.started)))
    if not (earlier := [run for run in runs if moment(run.header.started) <= evening]):
        return None
    before, found = archive.only(earlier).column(now.stack).cells, []
    for case, result in now.cells.items():
        if (was := before.get(case)) and not (was.works and result.works) and was.outcome is not Outcome.NOT_RUN:
            verdict = change(was, result, archive.origin(now.stack, was, result))
            if verdict is Change.REGRESSION or was.outcome is not result.outcome:
                is_redefined = verdict is Change.NONE and was.fingerprint != result.fingerprint
                kind = _KINDS.get(verdict, "redefined" if is_redefined else "changed")
                found.append((kind, case, was.outcome.value, result.outcome.value))
    found.sort(key=lambda each: (_ORDER.index(each[0]), now.cells[each[1]].severity, each))
    counts = {kind: sum(each[0] == kind for each in found) for kind in _ORDER}
    return {"counts": {kind: count for kind, count in counts.items() if count}, "cases": found[:_CHANGES_LISTED]}


def planned(stacks: Sequence[dict[str, Any]], declared: Sequence[StackSpec]) -> list[dict[str, Any]]:
    """The stacks of matrix.yaml that have never run."""
    named = {name for stack in stacks for name in stack["names"]}
    return [{"name": entry.name, "device": entry.device} for entry in declared if entry.name not in named]
