"""What a `signatures.py` is written in.

A pattern is a regular expression that starts with plain text, has no `|` outside a group and bounds every repeat.
It never relies on where a line starts, since launchers put ranks and times there.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntEnum

from opfarm.outcome import Outcome


class Rank(IntEnum):
    """How near a message is to the cause. The nearest explains a log; among equals, the first printed does."""

    ROOT = 0  # sets off other errors that look like causes: no memory, a device fault
    PHASE = 1  # says when it failed, which settles the outcome; the next message in rank is quoted as the cause
    CAUSE = 2
    SYMPTOM = 3  # tells the outcome, unless a cause is printed too
    WRAPPER = 4  # says little more than that the stack failed
    GUESS = 5  # no known message, but its words suggest an outcome
    EXCEPTION = 6  # says only that something was raised
    WARNING = 7  # the program went on


def exception_saying(*phrases: str) -> str:
    """A pattern for an exception whose message holds every one of `phrases`, in any order."""
    return "Error: " + "".join(rf"(?=[^\n]{{0,160}}?(?:{phrase}))" for phrase in phrases)


class Signature:
    """The wordings of one kind of failure. An outcome of None means that it is no problem of the stack."""

    def __init__(
        self,
        outcome: Outcome | None,
        *patterns: str,
        advice: str,
        rank: Rank = Rank.CAUSE,
        poisons: bool = False,
        silent: bool = False,
        is_machines: bool = False,
        absences: Sequence[str] = (),
        is_catch_all: bool = False,
        suspects: Sequence[str] = (),
    ) -> None:
        self.outcome = outcome
        self.patterns = patterns
        self.advice = advice
        self.rank = rank
        self.poisons = poisons  # the process cannot be trusted afterwards
        self.silent = silent  # the call failed even if it returned
        self.is_machines = is_machines  # a setup error that is the machine's own trouble, whatever the release
        self.absences = absences  # plain words which, beside it and inside a case, mean that a part is not installed
        self.is_catch_all = is_catch_all  # it follows refusals too, so it poisons only if nothing explains it
        self.suspects = suspects  # the ops to run when the log names none


@dataclass(frozen=True)
class Dialect:
    """How a vendor's or a framework's software shows itself in a log. Earlier patterns are trusted more."""

    name: str
    marks: Sequence[str]  # any of these patterns gives it away
    signatures: Sequence[Signature] = ()  # so does any of these, when it explains the log
    precedence: int = 0  # software that imitates another prints its words too, so the highest one seen wins
    kind: str | None = None  # a vendor's value of --device, if opfarm runs on it
    versions: Mapping[str, Sequence[str]] = field(default_factory=dict)  # by stack part; group 1 is the version
    dtypes: Sequence[str] = ()  # group 1 is the failed kernel's dtype
    ops: Mapping[str, str] = field(default_factory=dict)  # pattern to the failed op's name, as a `re` template
    calls: Sequence[str] = ()  # group 1 is the op that a traceback's source line calls
    op_aliases: Mapping[str, str] = field(default_factory=dict)  # a kernel's name, in snake case, to the op's
