"""The small calls that show what a stack has at all. They are no part of the suite, and no run holds them."""

from __future__ import annotations

from typing import Any

from opfarm.suite.inputs import full
from opfarm.suite.op import FORWARD, Sample, op
from opfarm.suite.reference.dtypes import COMMON, Array

_CALLS = {"multiply": lambda x: x * x, "compare": lambda x: x == x, "add": lambda x: x + x}


@op([Sample(name, x=full(8), call=name) for name in _CALLS], COMMON, FORWARD)
def any_kernel(x: Array, call: str) -> Array:
    """A stack lacks a dtype only if it refuses all of these."""
    return _CALLS[call](x)


@op([Sample(name, x=full(8, value=6e4), call=name) for name in ("multiply", "add")], ["float16"], FORWARD)
def overflow(x: Array, call: str) -> Array:
    """It saturates only if both give the largest number."""
    return _CALLS[call](x)


def _binding(framework: Any, x: Any, call: str) -> Any:
    return _CALLS[call](x)


for each in any_kernel, overflow:
    each.bind(torch=_binding, jittor=_binding)
