"""What a worker may say. Framework code shares its process, so a well-framed message can still be no answer."""

from collections.abc import Mapping
from typing import Any

from opfarm.supervisor.connection import Lost
from opfarm.worker.wire import Message

_READY = {"end": "ready", "has_scalars": bool, "versions": {str: str}, "settings": {str: bool}, "precision": {str: int}}
_OUTPUTS = {"dtypes": [str], "fallback": str, "overwritten": [str], "peak": (int, None), "own": (int, None)}
_FIELDS: dict[str, Mapping[str, Any]] = {  # by how the request ended
    "returned": {},
    **{end: {"error": str} for end in ("raised", "unengaged", "defect", "wrong")},
    **{end: {"exit": str, "retired": True} for end in ("crashed", "killed", "time", "memory")},
    "output": {},
}


def check_ready(message: Message) -> None:
    _require(message, _READY)


def check_reply(request: Message, reply: Message, outputs: list[Any]) -> None:
    """Without the serial, one stray message would give every later case the answer to the one before."""
    _require(reply, {"serial": request["serial"], "end": tuple(_FIELDS), "log": str})
    _require(reply, _FIELDS[reply["end"]])
    if (request["do"], reply["end"]) == ("run", "returned"):
        _require(reply, _OUTPUTS)
        if len(reply["dtypes"]) != len(outputs):
            raise Lost("the worker's answer was garbled: its dtypes do not match its arrays")


def _require(message: Message, fields: Mapping[str, Any]) -> None:
    for name, form in fields.items():
        if name not in message or not _fits(message[name], form):
            raise Lost(f"the worker's answer was garbled: its field {name!r} is missing or wrong")


def _fits(value: object, form: Any) -> bool:
    """A form is a type, a value, a tuple of choices, or a list or dictionary of the one form that all items have."""
    if isinstance(form, tuple):
        return any(_fits(value, choice) for choice in form)
    if isinstance(form, list):
        return isinstance(value, list) and all(_fits(item, form[0]) for item in value)
    if isinstance(form, dict):
        return isinstance(value, dict) and all(_fits(item, form[str]) for item in value.values())
    return type(value) is form if isinstance(form, type) else bool(value == form)
