"""The outcomes of one stack on one runner at one time."""

from dataclasses import dataclass, field
from datetime import datetime, timedelta, timezone
from math import inf
from typing import NamedTuple

from opfarm.case_id import CaseId
from opfarm.outcome import Outcome, Reason
from opfarm.stacks.stack import Stack

STACK, MACHINE = "stack", "machine"  # whose fault a setup error is

_CLOCK_SLACK = timedelta(hours=1)
_WORKS = (Outcome.PASS, Outcome.COMPILED)
_LIMITS = (Reason.LIMIT, Reason.MISSING_PART)
_WORST_FIRST = {outcome: rank for rank, outcome in enumerate(Outcome)}
_NEAR = 0.01  # of a value that must be exact: such a miss is another rounding, and any larger one another number
_UNFINISHED = (Reason.INTERRUPTED, Reason.INTERNAL)


class Result(NamedTuple):
    case: CaseId
    fingerprint: str
    outcome: Outcome
    detail: str = ""  # for people; nothing is read from it
    error: float | None = None  # None also for a NaN or an infinity in the wrong place
    allowance: float | None = None
    log: str = ""
    peak_mib: int | None = None
    card: str = ""  # its label; empty on a CPU
    reason: str = ""  # one of `Reason`
    failure: str = ""  # the outcome that a flaky case had when it failed
    tensor: str = ""  # the output, gradient or input that is wrong
    position: tuple[int, ...] | None = None  # of its worst element
    expected: int | float | str | None = None  # there; "nan", "inf" and "-inf" are text
    actual: int | float | str | None = None
    own_mib: int | None = None  # the peak, less what stays on the card between cases
    sides: "tuple[Side, ...]" = ()  # never in a run: the results merged into this one, newest first

    @property
    def op(self) -> str:
        return self.case.op

    @property
    def is_finding(self) -> bool:
        return self.outcome.is_finding(self.case.mode)

    @property
    def is_limit(self) -> bool:
        """Whether the stack as a whole lacks what the case needs."""
        return self.reason in _LIMITS and self.outcome is Outcome.UNSUPPORTED

    @property
    def works(self) -> bool:
        return self.outcome in _WORKS

    @property
    def ever_works(self) -> bool:
        return self.outcome in _WORKS or self.outcome is Outcome.FLAKY

    @property
    def is_interrupted(self) -> bool:
        return self.outcome is Outcome.NOT_RUN and self.reason in _UNFINISHED

    @property
    def as_failed(self) -> "Result":
        """A flaky result as it was when it failed."""
        is_flaky = self.outcome is Outcome.FLAKY
        return self._replace(outcome=Outcome(self.failure or Outcome.FAIL), failure="") if is_flaky else self

    def then(self, later: "Result") -> "Result":
        """Of a case that one run holds twice, as when pytest repeats a test. A pass never erases a failure."""
        if Outcome.NOT_RUN in (self.outcome, later.outcome):
            return later if self.outcome is Outcome.NOT_RUN else self
        worst, other = sorted((self, later), key=lambda result: (result.works, result.severity))
        if worst.ever_works or not other.ever_works:
            return worst
        detail = f"{self.outcome}, then {later.outcome}: {worst.detail}"
        return worst._replace(outcome=Outcome.FLAKY, failure=worst.outcome.value, detail=detail)

    @property
    def excess(self) -> float:
        """How wrong its values are: in allowances, or plainly where they must be exact."""
        if self.error is None:
            return 0.0 if self.allowance is None else inf
        return self.error / (self.allowance or 1.0)

    @property
    def wrongness(self) -> float:
        """Of a `fail`, in allowances. A NaN, a wrong shape and a wrong index are as wrong as can be."""
        if self.as_failed.outcome is not Outcome.FAIL:
            return 0.0
        if self.error is None or self.allowance:
            return self.excess or inf
        return 1.0 if type(self.expected) is float and self.error < _NEAR * abs(self.expected) else inf

    @property
    def severity(self) -> tuple[bool, bool, int, float]:
        """Every list sorts by this: findings first, and garbage before a near miss."""
        return not self.is_finding, self.is_limit, _WORST_FIRST[self.outcome], -self.wrongness


COLUMNS: tuple[str, ...] = Result._fields[:-1]


class Side(NamedTuple):
    """What one card said of a case in one run."""

    runner: str
    started: str
    result: Result

    @property
    def source(self) -> tuple[str, str]:
        return self.runner, self.result.card


@dataclass(frozen=True)
class Header:
    stack: Stack
    runner: str
    started: str
    finished: str | None = None  # None if it was killed
    complete: bool = False  # every selected case got its outcome
    counts: dict[str, int] = field(default_factory=dict)
    setup_error: str | None = None
    setup_log: str = ""
    setup_fault: str = ""  # STACK or MACHINE
    cards: list[str] = field(default_factory=list)  # those that gave a result, or the one that did not start
    entries: list[str] = field(default_factory=list)  # the names in matrix.yaml under which it was run
    build: str = ""  # a digest of the framework's files
    log_file: str = ""  # with the full logs, in the runner's cache
    capabilities: dict[str, bool] = field(default_factory=dict)  # each dtype, and INF_NAN; empty if not observed

    @property
    def is_broken(self) -> bool:
        """Whether the stack itself did not start."""
        return bool(self.setup_error) and self.setup_fault != MACHINE

    @property
    def recency(self) -> str:
        """Sorts from old to new. A run that claims to be from the future comes first, so that it hides nothing."""
        return "" if is_future(self.started) and not self.is_broken else self.started


@dataclass(frozen=True)
class Run:
    header: Header
    results: list[Result]


def now() -> str:
    return datetime.now(timezone.utc).strftime("%Y-%m-%dT%H:%M:%S.%fZ")


def moment(text: str) -> datetime:
    """The inverse of `now`."""
    return datetime.fromisoformat(text.removesuffix("Z")).replace(tzinfo=timezone.utc)


def is_future(started: str) -> bool:
    return started > _LOADED and moment(started) > datetime.now(timezone.utc) + _CLOCK_SLACK


_LOADED = now()  # spares most runs a look at the clock
