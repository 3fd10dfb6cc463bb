"""The outcomes of one stack on one runner at one time."""

from dataclasses import dataclass, field
from datetime import datetime, timezone
from typing import NamedTuple

from opfarm.outcome import INTERRUPTED, Outcome
from opfarm.stacks.stack import Stack


class Result(NamedTuple):
    case: str  # op/sample/dtype/mode
    fingerprint: str
    outcome: Outcome
    detail: str = ""
    error: float | None = None  # None also for a NaN or an infinity in the wrong place
    allowance: float | None = None
    log: str = ""
    peak_mib: int | None = None

    @property
    def op(self) -> str:
        return self.case.partition("/")[0]

    @property
    def dtype(self) -> str:
        return self.case.split("/")[2]

    @property
    def mode(self) -> str:
        return self.case.rpartition("/")[2]

    @property
    def is_finding(self) -> bool:
        return self.outcome.is_finding(self.mode)

    @property
    def is_interrupted(self) -> bool:
        return self.outcome is Outcome.NOT_RUN and self.detail.startswith(INTERRUPTED)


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


@dataclass(frozen=True)
class Run:
    header: Header
    results: list[Result]


def now() -> str:
    return datetime.now(timezone.utc).strftime("%Y-%m-%dT%H:%M:%S.%fZ")


def moment(text: str) -> datetime:
    """The inverse of `now`."""
    return datetime.fromisoformat(text.removesuffix("Z")).replace(tzinfo=timezone.utc)
