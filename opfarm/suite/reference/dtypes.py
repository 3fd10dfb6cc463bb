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
    "float64": Format(52, 1e-150, float(np.finfo(np.float64).max)),  # the variance of a smaller number would underflow
    "float8_e4m3fn": Format(3, 2.0**-9, 448.0),
    "float8_e5m2": Format(2, 2.0**-16, 57344.0),
}
FLOATS = ("float32", "float16", "bfloat16")
HALVES = ("float16", "bfloat16")
FINITE_FLOAT8 = "float8_e4m3fn"  # it has no infinity
FLOAT8 = (FINITE_FLOAT8, "float8_e5m2")
COMPLEX = {"complex64": "float32", "complex128": "float64"}  # each with the dtype of its two parts
INTEGERS = ("int32", "int64")
COMMON = (*FLOATS, *INTEGERS, "int8", "uint8", "bool")  # a run records which of these its stack has
DTYPES = (*COMMON, "int16", "float64", *FLOAT8, *COMPLEX)
NUMBER = "number"  # in place of a dtype, for an output that is no tensor


def rounded(values: Array, dtype: str) -> Array:
    """The nearest values of `dtype`. NumPy has no bfloat16 and no 8-bit floats, so those are held as float32."""
    with np.errstate(over="ignore", invalid="ignore"):
        if dtype in FLOAT8:
            return to_float8(values, *FORMATS[dtype])
        return to_bfloat16(values) if dtype == "bfloat16" else np.asarray(values).astype(dtype)


def to_bfloat16(values: Array) -> Array:
    single = np.asarray(values).astype(np.float32)
    bits = single.reshape(-1).view(np.uint32)
    nearest_even = (bits + (0x7FFF + ((bits >> 16) & 1))) & np.uint32(0xFFFF0000)
    return np.where(np.isnan(single), single, nearest_even.view(np.float32).reshape(single.shape))


def to_float8(values: Array, fraction_bits: int, smallest: float, largest: float) -> Array:
    """The format with three fraction bits has no infinity."""
    step = np.maximum(2.0 ** (np.frexp(values)[1] - 1 - fraction_bits), smallest)
    nearest = np.rint(values / step) * step
    beyond = np.nan if fraction_bits == 3 else np.copysign(np.inf, nearest)
    return np.where(np.abs(nearest) > largest, beyond, nearest).astype(np.float32)


def bfloat16_bits(values: Array) -> Array:
    """Of float32 values that are `rounded`, as int16. A framework's own cast may change a NaN's sign."""
    return np.asarray(values.view(np.uint32) >> 16).astype(np.int16)
