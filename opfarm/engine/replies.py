"""What a worker may say. Framework code shares its process, so a well-framed message can still be no answer."""

from typing import Any, Literal

import msgspec

from opfarm.engine.connection import Lost
from opfarm.worker.wire import Message


class _Ready(msgspec.Struct):
    end: Literal["ready"]
    has_scalars: bool
    versions: dict[str, str]
    settings: dict[str, bool]
    precision: dict[str, int]


class _Reply(msgspec.Struct):
    serial: int
    log: str


class _Outputs(_Reply):
    dtypes: list[str]
    fallback: str
    overwritten: list[str]
    peak: int | None
    own: int | None


class _Error(_Reply):
    error: str


class _Death(_Reply):
    exit: str
    retired: bool


_FORMS: dict[str, type[_Reply]] = {  # by how the request ended
    **dict.fromkeys(("returned", "output"), _Reply),
    **dict.fromkeys(("raised", "unengaged", "defect", "wrong"), _Error),
    **dict.fromkeys(("crashed", "killed", "time", "memory"), _Death),
}


def check_ready(message: Message) -> None:
    _require(message, _Ready)


def check_reply(request: Message, reply: Message, outputs: list[Any]) -> None:
    """Without the serial, one stray message would give every later case the answer to the one before."""
    if (end := str(reply.get("end"))) not in _FORMS:
        raise _garbled("its end is none that is known")
    has_outputs = (request["do"], end) == ("run", "returned")
    _require(reply, _Outputs if has_outputs else _FORMS[end])
    if reply["serial"] != request["serial"]:
        raise _garbled("its serial is another request's")
    if has_outputs and len(reply["dtypes"]) != len(outputs):
        raise _garbled("its dtypes do not match its arrays")


def _require(message: Message, form: type) -> None:
    try:
        msgspec.convert(message, form)
    except (msgspec.ValidationError, UnicodeError) as error:
        raise _garbled(error) from error


def _garbled(cause: object) -> Lost:
    return Lost(f"the worker's answer was garbled: {cause}")
