"""Choosing the message that explains a failure."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from opfarm.diagnosis import registry
from opfarm.diagnosis.log import Log
from opfarm.diagnosis.signature import Rank, Signature
from opfarm.outcome import Outcome

# Both apply to a line, or to its part before a match.
_SOURCE_CODE = re.compile(r"""^(?:if|elif|assert|return|with|def) |\b(?:raise|except) [\w., (]{0,80}(?:\(f?['"]|$)""")
_WARNING = re.compile(
    r"Warning(?:: | \[(?!Build))|\bwarning: |\bWARN(?:ING)?\b|^\[[Ww][ \d]|^W\d{4} |^W \w{1,20}/|\bwarn\("
)
_NEW_EXCEPTION = re.compile(r"(?<!direct cause of the following exception:\n\n)Traceback \(most recent call last\)")


@dataclass(frozen=True)
class Diagnosis:
    outcome: Outcome
    cause: str  # the line that holds the real cause
    advice: str
    poisons: bool  # the process cannot be trusted afterwards
    silent: bool  # the call failed even if it returned
    is_machines: bool
    is_absence: bool


@dataclass(frozen=True)
class Hit:
    """A signature, where it matched."""

    signature: Signature
    rank: Rank
    position: int


def diagnose(text: str, *, silent_only: bool = False) -> Diagnosis | None:
    """What a case's output and traceback mean; None if they show no known failure of a stack.

    `silent_only` is for a call that returned: it considers only the messages that mean failure even so.
    """
    log = Log(text)
    hits = find_hits(log, silent_only=silent_only)
    best = explanation([hit for hit in hits if hit.rank < Rank.WARNING or hit.signature.poisons])
    if not best or not best.signature.outcome:
        return None
    raised = _NEW_EXCEPTION.split(text)[-1]  # with its direct causes; one that was handled is no absence
    return Diagnosis(
        best.signature.outcome,
        cause=log.line_at(best.position),
        advice=best.signature.advice,
        poisons=any(hit.signature.poisons for hit in hits if hit is best or not hit.signature.is_catch_all),
        silent=best.signature.silent,
        is_machines=best.signature.is_machines,
        is_absence=best.signature.outcome is Outcome.SETUP_ERROR
        and any(words in raised for hit in hits if hit.rank <= best.rank for words in hit.signature.absences),
    )


def find_hits(log: Log, *, silent_only: bool = False) -> list[Hit]:
    """The known messages in `log`, the nearest to the cause first."""
    signatures = [signature for signature in registry.signatures() if signature.silent or not silent_only]
    hits = [hit for signature in signatures for hit in _hits_of(signature, log)]
    return sorted(hits, key=lambda hit: (hit.rank, hit.position))


def explanation(hits: Sequence[Hit]) -> Hit | None:
    """The hit that gives the outcome, at the position of the cause."""
    if not hits:
        return None
    best = hits[0]
    if best.signature.outcome is None:  # the caller's own mistake must not hide a spoilt process
        return next((hit for hit in hits if hit.signature.poisons), best)
    if best.rank is Rank.PHASE:
        cause = next((hit for hit in hits if Rank.PHASE < hit.rank < Rank.WARNING), best)
        if cause.signature.outcome is best.signature.outcome:
            return cause
        return replace(best, position=cause.position)
    return best


def is_warning(text: str) -> bool:
    return bool(_WARNING.search(text))


def is_source_code(text: str) -> bool:
    return bool(_SOURCE_CODE.search(text))


def _hits_of(signature: Signature, log: Log) -> Iterator[Hit]:
    for pattern in signature.patterns:
        for match in log.matches(pattern):
            lead = "" if signature.silent else log.line_before(match.start())
            if is_warning(lead):
                yield Hit(signature, Rank.WARNING, match.start())
            elif not is_source_code(lead):  # which a traceback quotes though it was never printed
                yield Hit(signature, signature.rank, match.start())
                break
