"""The dtypes of cases, and rounding to them."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

Array = Any  # an ndarray, or an Estimate that acts as one


class Format(NamedTuple):
    fraction_bits: int
    underflow: float  # what a kernel may lose near zero: a subnormal step, or all subnormals where they are flushed
    largest: float

    @property
    def roundoff(self) -> float:
        return 2.0 ** -(self.fraction_bits + 1)


FORMATS = {
    "float32": Format(23, 2.0**-126, (2 - 2.0**-23) * 2.0**127),
    "float16": Format(10, 2.0**-24, 65504.0),
    "bfloat16": Format(7, 2.0**-126, (2 - 2.0**-7) * 2.0**127),
}
FLOATS = tuple(FORMATS)
HALVES = ("float16", "bfloat16")
INTEGERS = ("int32", "int64")
DTYPES = (*FLOATS, *INTEGERS, "int8", "uint8", "bool")


def rounded(values: Array, dtype: str) -> Array:
    """The nearest values of `dtype`. NumPy has no bfloat16, so those are held as float32."""
    with np.errstate(over="ignore"):
        if dtype != "bfloat16":
            return np.asarray(values).astype(dtype)
        single = np.asarray(values).astype(np.float32)
        bits = single.reshape(-1).view(np.uint32)
        nearest_even = (bits + (0x7FFF + ((bits >> 16) & 1))) & np.uint32(0xFFFF0000)
        return np.where(np.isnan(single), single, nearest_even.view(np.float32).reshape(single.shape))


def bfloat16_bits(values: Array) -> Array:
    """Of float32 values that are `rounded`, as int16. A framework's own cast may change a NaN's sign."""
    return np.asarray(values.view(np.uint32) >> 16).astype(np.int16)
