"""What the first page says of each stack."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from opfarm.compare.rule import movement
from opfarm.runs.run import Result
from opfarm.site.history import History, minute_of
from opfarm.site.record import Record
from opfarm.stacks.declared import Declared

_NIGHT_MINUTES = 12 * 60  # runs this close to the newest belong to its night
_CHANGES_LISTED = 40
_KINDS = "regressions", "fixes", "changed", "redefined"


def stack_summary(record: Record, number: int, history: History, declared: Sequence[Declared]) -> dict[str, Any]:
    side = record.sides[number]
    header, stack = side.header, side.stack
    default = () if stack.is_compile_only else record.suite.default
    return {
        "id": stack.id,
        **asdict(stack),
        "version": stack.framework_version,
        "variant": record.variant(stack),
        "names": [entry.name for entry in declared if entry.matches(stack)],
        "lineage": record.lineages[number],
        "started": header.started,
        "complete": header.complete,
        "setupError": header.setup_error,
        "setupLog": header.setup_log,
        "runners": history.runners or {header.runner: header.started},
        "runs": history.runs,
        "counts": record.counts(number),
        "missing": sum(case in side.bound and case not in side.column.cells for case in default),
        "outdated": len(side.outdated),
        "changes": _changes(history, minute_of(header.started) - _NIGHT_MINUTES),
    }


def _changes(history: History, evening: int) -> dict[str, Any] | None:
    """None on a stack's first night."""
    if not any(points and points[0].minute <= evening for points in history.points.values()):
        return None
    found = []
    for case, points in history.points.items():
        if points and points[0].minute <= evening < points[-1].minute:
            before = next(point for point in reversed(points) if point.minute <= evening)
            was, now = (Result(case, point.fingerprint, point.outcome) for point in (before, points[-1]))
            if was.outcome is not now.outcome:
                kind = movement(was, now) if was.fingerprint == now.fingerprint else "redefined"
                found.append((kind if kind in _KINDS else "changed", case, was.outcome.value, now.outcome.value))
    found.sort(key=lambda change: (_KINDS.index(change[0]), change))
    counts = {kind: sum(change[0] == kind for change in found) for kind in _KINDS}
    return {"counts": {kind: count for kind, count in counts.items() if count}, "cases": found[:_CHANGES_LISTED]}


def planned(record: Record, declared: Sequence[Declared]) -> list[dict[str, Any]]:
    """The stacks of matrix.yaml that have never run."""
    waiting = [entry for entry in declared if not any(entry.matches(side.stack) for side in record.sides)]
    return [{"name": entry.name, "device": entry.device} for entry in waiting]
