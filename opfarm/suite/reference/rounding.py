"""What a right kernel may round. Every constant of the verdict rule is here; docs/verdict.md gives the reasons."""

from __future__ import annotations

from contextvars import ContextVar
from typing import NamedTuple

import numpy as np

from opfarm.suite.reference.dtypes import FORMATS, Array, Format

SIGMAS = 4.0  # an allowance is this many standard deviations
SINGLE = FORMATS["float32"].roundoff
ARITHMETIC = 4 * SINGLE  # one fp32 step, with room for a kernel that orders its algebra otherwise
LIBRARY = 16 * SINGLE  # exp, tanh, erf and the like, which are polynomials and not correctly rounded
DRIFT = 0.35 * SINGLE / SIGMAS  # per term of a sum whose roundings all lean one way
SUM_CEILING = 1e-3 / SIGMAS  # no order of summation excuses more than this
STORED_ADDS = 8  # how many adds of a scatter or a scan may round to the stored dtype
WINOGRAD = 256 * SINGLE  # of the terms of a convolution, whose fast algorithms amplify rounding
DOUBLE = 2.0**-26  # scales the above for float64: its 29 more bits, less 3 for the reference's own rounding
HUGE, HUGE_SHARE = 1e150, 1e-11  # above this a variance overflows, and the allowance is this share of the value


class Precision(NamedTuple):
    """The fraction bits that a stack keeps of fp32 operands."""

    products: int = 23  # in this op's matrix products: fewer under TF32 and HF32
    everywhere: int = 23  # fewer where fp32 runs as fp16
    is_convolution: bool = False
    with_products: int = 23  # everywhere in an op that has a matrix product, whose bias goes through fp16 with it
    chunks: int = 1  # a reference computed in chunks sees sums that much shorter than the kernel's


class HasProducts(Exception):
    """Ends the evaluation of a reference, which must start again at its precision `with_products`."""


PRECISION = ContextVar("precision", default=Precision())  # noqa: B039 (a NamedTuple is immutable)


def effective_format(dtype: str) -> Format:
    demoted = dtype == "float32" and PRECISION.get().everywhere < 23
    return FORMATS["float16" if demoted else dtype]


def finer(dtype: str) -> float:
    """By how much a kernel's arithmetic in `dtype` errs less than fp32's."""
    return DOUBLE if dtype == "float64" else 1.0


def step_variance(value: Array, dtype: str, at_least: float = ARITHMETIC) -> Array:
    """From storing one step's result as `dtype`. A zero is exact."""
    form = effective_format(dtype)
    return np.square(value * max(form.roundoff, at_least * finer(dtype))) + (value != 0) * form.underflow**2


def sum_variance(total: Array, squares: Array, terms: Array, dtype: str) -> Array:
    """From adding up `terms` numbers in fp32, in any order; `squares` is the sum of their squares."""
    terms = terms * PRECISION.get().chunks
    total_squared = np.square(total)
    size = squares + total_squared
    wander = size * (terms * (SINGLE**2 / 2))
    drift = total_squared * np.square(terms * DRIFT)
    variance = np.minimum(wander + drift, size * SUM_CEILING**2)
    return variance * DOUBLE**2 if dtype == "float64" else variance
