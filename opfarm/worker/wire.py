"""Messages between opfarm and a worker: a JSON object, then the raw bytes of its arrays. Nothing is pickled."""

from __future__ import annotations

import json
import math
import re
import struct
from typing import Any, Callable, Dict, Sequence

import numpy as np

GREETING = b"\nopfarm worker 1\n"  # what a launcher or a login script prints before this is no message
_MAGIC = b"OPFM"
_PREFIX = struct.Struct("<4sI")
_HEADER_LIMIT = 1 << 29  # a header holds all that its case printed
_NUMBERS = re.compile(r"[<>|][biufc]\d\d?")

Message = Dict[str, Any]


class Garbled(Exception):
    """The stream holds something that is no message."""


def encode(message: Message, arrays: Sequence[Any] = ()) -> list[memoryview]:
    header = json.dumps({**message, "arrays": [(x.dtype.str, x.shape) for x in arrays]}).encode()
    return [memoryview(_PREFIX.pack(_MAGIC, len(header)) + header), *(_bytes(x) for x in arrays if x.size)]


def decode(fill: Callable[[memoryview], None], byte_limit: float = math.inf) -> tuple[Message, list[Any]]:
    """`fill` reads from the stream until the buffer that it is given is full."""
    prefix = bytearray(_PREFIX.size)
    fill(memoryview(prefix))
    magic, length = _PREFIX.unpack(prefix)
    if magic != _MAGIC or length > _HEADER_LIMIT:
        raise Garbled(f"a message starts with {bytes(prefix)!r}")
    header = bytearray(length)
    fill(memoryview(header))
    try:
        message = json.loads(header)
        layouts = [_layout(dtype, shape) for dtype, shape in message.pop("arrays")]
        if sum(dtype.itemsize * math.prod(shape) for dtype, shape in layouts) > byte_limit:
            raise ValueError("the arrays are too large")
        arrays = [np.empty(shape, dtype) for dtype, shape in layouts]
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError) as error:
        raise Garbled(f"a message's header is wrong: {error}") from error
    for array in arrays:
        if array.size:
            fill(_bytes(array))
    return message, arrays


def _layout(dtype: str, shape: list[int]) -> tuple[Any, list[int]]:
    if not _NUMBERS.fullmatch(dtype):
        raise ValueError("an array does not hold numbers")
    if not all(type(size) is int and size >= 0 for size in shape):
        raise ValueError("an array has no shape")
    return np.dtype(dtype), shape


def _bytes(array: Any) -> memoryview:
    return memoryview(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
