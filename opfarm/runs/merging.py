"""What a case's standing results say together, from every runner and card. A pass never erases a failure."""

from collections.abc import Sequence

from opfarm.outcome import Outcome, Reason
from opfarm.runs.run import Result, Side, is_future

_WORST_FIRST = {outcome: rank for rank, outcome in enumerate(Outcome)}


def merged(sides: Sequence[Side]) -> Result:
    """One result for a case's standing results under one definition. It is `flaky` while they disagree."""
    kinds: dict[object, Side] = {}  # in the order of their newest, each by its most wrong
    latest: dict[tuple[str, str], Side] = {}
    for side in sorted((side for side in sides if not _is_made_up_for(side, sides)), key=_recency, reverse=True):
        result = side.result
        if result.card or not any(runner == side.runner for runner, _ in latest):  # format 1 names no card
            latest.setdefault(side.source, side)
        if not result.works or latest.get(side.source) is side:  # a later result replaces a pass
            kind = side.source, result.outcome, result.failure, result.reason
            kinds[kind] = side if kind not in kinds or result.excess > kinds[kind].result.excess else kinds[kind]
    standing = list(kinds.values())
    failures = [side.result.as_failed for side in standing if not side.result.works]
    if len(standing) == 1 or not failures:
        return standing[0].result
    worst = min(failures, key=lambda result: result.severity)._replace(sides=tuple(standing))
    if not any(side.result.ever_works for side in latest.values()):
        return worst
    return worst._replace(outcome=Outcome.FLAKY, failure=worst.outcome.value, detail=naming(standing) + worst.detail)


def naming(sides: Sequence[Side]) -> str:
    """How the detail of a disagreement starts."""
    return ", ".join(f"{side.result.outcome} on {_place(side)} ({side.started[:10]})" for side in sides[::-1]) + ": "


def _recency(side: Side) -> tuple[object, ...]:
    """A pass that claims to be from the future is taken for the oldest. The rest only settles ties."""
    result = side.result
    time = "" if result.works and is_future(side.started) else side.started
    return time, -_WORST_FIRST[result.outcome], side.source, result.excess, result.detail


def _is_made_up_for(side: Side, sides: Sequence[Side]) -> bool:
    """A part that was missing says nothing once that runner has it."""
    others = (other for other in sides if other.result.reason != Reason.MISSING_PART)
    is_missing = side.result.reason == Reason.MISSING_PART
    return is_missing and any(other.runner == side.runner and other.started > side.started for other in others)


def _place(side: Side) -> str:
    return f"{side.runner} card {side.result.card}" if side.result.card else side.runner
