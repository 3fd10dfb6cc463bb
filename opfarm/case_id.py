"""The id of a case: `op/sample/dtype/mode`. It is joined here and read here, and nowhere else."""

from __future__ import annotations

from functools import lru_cache
from typing import Any

COMPILE = "compile"  # the mode of a compile-only stack's import and headers


class CaseId(str):
    """The text, with its four parts at hand."""

    __slots__ = ("dtype", "mode", "op", "sample")
    op: str
    sample: str
    dtype: str
    mode: str

    def __new__(cls, op: str, sample: str, dtype: str, mode: str) -> CaseId:
        made = super().__new__(cls, f"{op}/{sample}/{dtype}/{mode}")
        made.op, made.sample, made.dtype, made.mode = op, sample, dtype, mode
        return made

    def __reduce__(self) -> tuple[Any, ...]:
        return read_id, (str(self),)


@lru_cache(maxsize=None)
def read_id(text: str) -> CaseId:
    """For an id that comes from a file or a user. Runs share their ids, so each is read once."""
    parts = text.split("/")
    if len(parts) != 4:
        raise ValueError("a case id is not op/sample/dtype/mode")
    return CaseId(*parts)
