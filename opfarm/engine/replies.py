"""What a worker may say. Framework code shares its process, so a well-framed message can still be no answer."""

from collections.abc import Mapping
from typing import Any, Literal

import msgspec

from opfarm.engine.connection import Lost
from opfarm.worker.wire import Message

_READY = {
    "end": Literal["ready"],
    "has_scalars": bool,
    "versions": dict[str, str],
    "settings": dict[str, bool],
    "precision": dict[str, int],
}
_OUTPUTS = {"dtypes": list[str], "fallback": str, "overwritten": list[str], "peak": int | None, "own": int | None}
_FIELDS: dict[str, dict[str, Any]] = {  # by how the request ended
    **{end: {} for end in ("returned", "output")},
    **{end: {"error": str} for end in ("raised", "unengaged", "defect", "wrong")},
    **{end: {"exit": str, "retired": bool} for end in ("crashed", "killed", "time", "memory")},
}
_COMMON = {"serial": int, "end": Literal[tuple(_FIELDS)], "log": str}


def check_ready(message: Message) -> None:
    _require(message, _READY)


def check_reply(request: Message, reply: Message, outputs: list[Any]) -> None:
    """Without the serial, one stray message would give every later case the answer to the one before."""
    _require(reply, _COMMON)
    has_outputs = (request["do"], reply["end"]) == ("run", "returned")
    _require(reply, _OUTPUTS if has_outputs else _FIELDS[reply["end"]])
    if reply["serial"] != request["serial"] or (has_outputs and len(reply["dtypes"]) != len(outputs)):
        raise Lost("the worker's answer was garbled: its serial or its dtypes do not match")


def _require(message: Message, fields: Mapping[str, Any]) -> None:
    for name, form in fields.items():
        try:
            msgspec.convert(message[name], form)
        except (KeyError, msgspec.ValidationError, UnicodeError) as error:
            raise Lost(f"the worker's answer was garbled: its field {name!r} is missing or wrong") from error
