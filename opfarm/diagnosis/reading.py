"""A second opinion on a pasted log whose signatures say little: its complaining lines, judged by their words."""

import re
from collections.abc import Iterator
from dataclasses import replace

from opfarm.diagnosis.builtin.families import FAMILIES
from opfarm.diagnosis.log import Log
from opfarm.diagnosis.matching import Hit, is_source_code, is_warning
from opfarm.diagnosis.signature import Rank
from opfarm.outcome import Outcome

REACH = 1 << 15  # characters read on either side of the vague message, or before the end of the log
MAX_LINES = 100
MAX_BARE_MESSAGE = 1000  # a single line that is pasted alone is taken for a complaint

_REPORT = re.compile(
    r"(?:Error|Exception|ERROR|FATAL)\b|\b(?:error|exception):|what\(\):|\[FUNC:|\bE[A-Z\d]\d{4}\b|[Rr]eason\]?:"
    r"|: (?:command )?not found|报错|错误"
)
_ANY_COMPLAINT = re.compile(rf"{_REPORT.pattern}|\b(?:error|[Ff]ailed|FAILED|timed out|died|exhausted|OOM)\b|失败")
_ANY_TEXT = re.compile(r"\S")
_EXCEPTION = re.compile(r"[\w.]{0,80}(?:Error|Exception)(?::|$)")
_NO_FAILURE = re.compile(
    r'File "|frame #|Possible Cause|Solution|Note:|For debugging|Compile with|Search for|Since the operator'
    r"|.{0,200}(?:\bINFO\b|\bDEBUG\b|might be asynchronously|(?i:falling back|retrying|ignored|\b0 failed))|\[i \d"
)
_FOLDERS = re.compile(r"[/\\](?!aten/)[\w.+-]{1,80}(?=[/\\])[/\\]?(?:[\w.+-]{1,80}[/\\]){0,30}")


def reconsider(log: Log, hit: Hit | None) -> Hit | None:
    """`hit`, unless it is vague and the words of a line near it say more."""
    if hit and not _is_vague(hit):
        return hit
    if hit and hit.rank < Rank.WARNING:
        own = _read(log, hit.position)
        if own and not own.signature.outcome:  # the caller's mistake, in words that look like the stack's
            hit = replace(hit, signature=own.signature)
        positions = _complaints(log, hit.position, _ANY_COMPLAINT if hit.signature.outcome else _REPORT)
    else:
        bare_message = len(log.text) < MAX_BARE_MESSAGE and "\n" not in log.text.strip()
        positions = _complaints(log, len(log.text), _ANY_TEXT if bare_message else _ANY_COMPLAINT)
    readings = [reading for position in positions if (reading := _read(log, position)) and reading.signature.outcome]
    best = min(readings, key=lambda reading: FAMILIES.index(reading.signature), default=None)
    if hit and best and hit.signature.outcome and best.signature.outcome in (hit.signature.outcome, Outcome.ERROR):
        return hit
    return best or hit


def _is_vague(hit: Hit) -> bool:
    return hit.rank >= Rank.GUESS or (hit.rank >= Rank.SYMPTOM and hit.signature.outcome is Outcome.ERROR)


def _complaints(log: Log, centre: int, complaint: re.Pattern[str]) -> Iterator[int]:
    """A position in each line that reports a failure, once for a line that repeats."""
    start = max(0, centre - REACH)
    seen: set[str] = set()
    above = ""
    for raw in log.text[start : centre + REACH].split("\n"):
        if len(seen) < MAX_LINES and (match := complaint.search(raw)):
            line = log.line_at(start + match.start())
            quoted = is_source_code(line) or ('File "' in above and not _EXCEPTION.match(line))
            if not (quoted or line in seen or is_warning(line) or _NO_FAILURE.match(line)):
                seen.add(line)
                yield start + match.start()
        start += len(raw) + 1
        above = raw.strip() or above


def _read(log: Log, position: int) -> Hit | None:
    words = _FOLDERS.sub("", log.line_at(position)).lower()
    for family in FAMILIES:
        if any(re.search(pattern, words) for pattern in family.patterns):
            return Hit(family, family.rank, position)
    return None
