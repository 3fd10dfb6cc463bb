"""Runs of format 1 as today's: their fingerprints, and the fields that they hold only as English."""

import json
import re
from collections.abc import Sequence
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

from opfarm.case_id import CaseId
from opfarm.outcome import Outcome, Reason
from opfarm.runs.run import MACHINE, STACK

COLUMNS = "case", "fingerprint", "outcome", "detail", "error", "allowance", "log", "peak_mib"

_NOT_RUN = {
    "interrupted": Reason.INTERRUPTED,
    "no binding": Reason.NO_BINDING,
    "this release has no": Reason.NO_HEADER,
    "too large": Reason.TOO_LARGE,
    "the stack's declared precision is too coarse": Reason.TOO_COARSE,
}
_FLAKY = re.compile(rf"({'|'.join(Outcome)}), then pass: (.*)", re.S)
_VALUE = r"True|False|-?(?:inf|nan|\d{1,30}(?:\.\d+)?(?:e[-+]\d{1,3})?)"
_FAIL = re.compile(
    rf"(?P<tensor>output(?: \d+)?|gradient of \w+|input .*?)(?:(?P<position>\[\d{{1,12}}(?:, \d{{1,12}})*\])?"
    rf"(?P<{Reason.VALUES}> is (?P<actual>{_VALUE}), expected (?P<expected>{_VALUE})[ ;])"
    rf"|(?P<{Reason.SHAPE}> has shape)|(?P<{Reason.DTYPE}> is \w+, expected)"
    rf"|(?P<{Reason.OVERWRITTEN}> was overwritten))",
    re.ASCII,
)
_MACHINES_TROUBLE = re.compile(
    r"^(?:sourcing |there is no |refused, since |it needs Python |the launcher|an activation step |the interpreter "
    r"|could not \w+: (?:pip finds no|this machine's pip)|\S+ has no (?:torch|jittor)$)"
    r"|does not run as Python|cannot be built|cannot be written|No space left|messages go to standard error"
)


def setup_fault(cause: str | None) -> str:
    return "" if not cause else MACHINE if _MACHINES_TROUBLE.search(cause) else STACK


def fingerprints(cases: Sequence[CaseId], old: Sequence[str], is_demoted: bool) -> list[str]:
    """What the suite of format 1 has under today's way of making them. Those of other ops stay, and are outdated."""
    table, found = _table(), list(old)
    samples, rules, mark = table["samples"], table["rules"], table["demotion"] * is_demoted
    for row, case in enumerate(cases):
        if (sample := samples.get(old[row])) and (rule := rules.get(case.op, {}).get(f"{case.dtype}/{case.mode}")):
            found[row] = f"{sample}.{rule}{mark}"
    return found


@cache
def _table() -> Any:
    return json.loads(Path(__file__).with_suffix(".json").read_bytes())


@lru_cache(maxsize=1 << 14)
def fields_in(outcome: Outcome, detail: str) -> dict[str, Any]:
    if outcome is Outcome.NOT_RUN:
        return {"reason": next((reason for words, reason in _NOT_RUN.items() if detail.startswith(words)), "")}
    if outcome is Outcome.FLAKY and (flaky := _FLAKY.match(detail)) and flaky[1] != Outcome.FLAKY:
        return {**fields_in(Outcome(flaky[1]), flaky[2]), "failure": flaky[1]}
    if outcome is not Outcome.FAIL or not (match := _FAIL.match(detail)):
        return {}
    reason = next(name for name in (Reason.VALUES, Reason.SHAPE, Reason.DTYPE, Reason.OVERWRITTEN) if match[name])
    fields: dict[str, Any] = {"reason": reason, "tensor": match["tensor"]}
    if reason == Reason.VALUES:
        fields["position"] = tuple(map(int, re.findall(r"\d+", match["position"] or "")))
        fields.update({name: _number(match[name]) for name in ("expected", "actual")})
    return fields


def _number(text: str) -> float | str:
    if text in ("True", "False"):
        return int(text == "True")
    return int(text) if text.lstrip("-").isdecimal() else float(text) if abs(float(text)) < 1e308 else str(float(text))
