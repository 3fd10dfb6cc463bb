"""What a change means. Every command, page and badge asks here; docs/evidence.md has the same in a table."""

from enum import Enum
from math import inf, log

from opfarm.outcome import Outcome
from opfarm.runs.run import Result

TENFOLD = 9.5  # errors are stored to two digits

# How much a failure costs its user. Those of one rank are alike.
_HARM = {
    Outcome.FALLBACK: 1,  # slow, but the program runs
    Outcome.UNSUPPORTED: 2,
    Outcome.DTYPE_MISMATCH: 2,
    Outcome.FAIL: 3,
    Outcome.COMPILE_ERROR: 4,
    Outcome.ERROR: 4,
    Outcome.OOM: 4,
    Outcome.SETUP_ERROR: 4,
    Outcome.TIMEOUT: 5,
    Outcome.CRASH: 5,
}


class Change(Enum):
    NONE = "none"
    FIXED = "fixed"
    REMAINING = "remaining"  # a finding that is no worse than it was
    REGRESSION = "regression"
    NEW = "new"  # a finding with no earlier result under its definition
    LOST = "lost"  # there should be evidence, and there is none

    @property
    def is_safe(self) -> bool:
        return self in (Change.NONE, Change.FIXED, Change.REMAINING)


def change(was: Result | None, now: Result | None, origin: Result | None = None) -> Change:
    """From one body of evidence for a case to another. None is no evidence.

    `origin` is the stack's first wrong result, by which an error that creeps up night by night is caught.
    """
    was = None if was and was.outcome is Outcome.NOT_RUN else was
    if not now or now.outcome is Outcome.NOT_RUN:
        return Change.LOST if was or (now and now.is_interrupted) else Change.NONE
    if was and _is_worse(was, now):  # also under another definition, or changing the suite would excuse anything
        return Change.REGRESSION
    if was and has_crept(origin, was, now):
        return Change.REGRESSION
    if not was or was.fingerprint != now.fingerprint:
        return Change.NEW if now.is_finding else Change.NONE
    return Change.REMAINING if now.is_finding else Change.FIXED if was.is_finding and now.works else Change.NONE


def never_works(was: Result | None, now: Result) -> bool:
    """An op whose every case is so cannot break, and its lack of regressions says nothing."""
    return not (now.ever_works or (was and was.ever_works))


def _is_worse(was: Result, now: Result) -> bool:
    if now.works:
        return False
    if (was.ever_works and not now.ever_works) or (now.is_finding and not was.is_finding):
        return True
    known = _failures(was)
    if not all(any(_excuses(old, new) for old in known) for new in _failures(now)):
        return True
    before, after = _cards(was), _cards(now)
    if any(old.works and not after.get(card, old).works for card, old in before.items()):
        return True
    return was.ever_works and _never_working(after) > _never_working(before)


def _failures(result: Result) -> list[Result]:
    return [each.as_failed for each in [side.result for side in result.sides] or [result] if not each.works]


def _cards(result: Result) -> dict[tuple[str, str], Result]:
    """The newest result of each."""
    return {side.source: side.result for side in reversed(result.sides)}


def _never_working(cards: dict[tuple[str, str], Result]) -> int:
    return sum(not result.ever_works for result in cards.values())


def _excuses(old: Result, new: Result) -> bool:
    """Whether someone who could live with the old failure can live with the new one."""
    if new.outcome is not Outcome.FAIL:
        return _HARM[new.outcome] <= _HARM[old.outcome]
    if old.outcome is not Outcome.FAIL or (old.reason and new.reason and old.reason != new.reason):
        return False  # nothing announces wrong values, so no other failure prepares for them
    return old.fingerprint != new.fingerprint or not has_grown(old, new)


def has_grown(old: Result, new: Result) -> bool:
    if not (old.allowance and new.allowance) and old.error and new.error:  # one of them had to be exact
        return new.error >= TENFOLD * old.error
    return 0 < old.excess < new.excess and new.excess >= TENFOLD * old.excess


def has_crept(origin: Result | None, was: Result, now: Result) -> bool:
    """Whether the error has just reached another power of ten times its first size."""
    if not (origin and not (was.works or now.works) and 0 < origin.excess <= was.excess < now.excess < inf):
        return False
    return int(log(now.excess / origin.excess, TENFOLD)) > int(log(was.excess / origin.excess, TENFOLD))
