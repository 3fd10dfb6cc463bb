"""The conditions that kernel bugs turn on, as samples of one input `x`. An op takes those that apply to it."""

from __future__ import annotations

from math import inf, nan
from typing import Any, Sequence

from opfarm.suite.inputs import cycle, full, integers, normal, uniform
from opfarm.suite.op import BACKWARD, FORWARD, Sample
from opfarm.suite.reference.dtypes import INTEGERS


def given(*kinds: Sequence[Sample], prefix: str = "", **arguments: Any) -> list[Sample]:
    """The samples of `kinds`, with the op's other arguments. An argument that is a function is called with `x`.

    `prefix` renames them, so that a kind can be taken twice, and `modes` replaces their own.
    """
    return [sample.given(prefix, **arguments) for kind in kinds for sample in kind]


def on_first_axis(*kinds: Sequence[Sample]) -> list[Sample]:
    """Each condition again, along `dim=0`: kernels for the last axis and for the others share little."""
    return given(*kinds, prefix="first-axis", x=lambda x: x.turned(), dim=0)


def _signed(*magnitudes: float) -> list[float]:
    return [sign * magnitude for magnitude in magnitudes for sign in (1, -1)]


# Shapes
ODD = [Sample("odd-tail", x=normal(5, 257))]
SINGLE = [Sample("size-1", x=full(1, 1, value=0.75))]
SCALAR = [Sample("0-d", x=full(value=0.75), modes=FORWARD)]
EMPTY = [Sample("empty", x=normal(0, 5), modes=FORWARD)]
LONG = [Sample("long-row", x=normal(2, 70001))]  # past 2^16
TALL = [Sample("many-rows", x=normal(66001, 3))]  # past the 65,535 blocks of a grid's second axis
ALIGNED = [Sample("aligned", x=normal(16, 2048), training=True)]  # whole vectors and blocks: a kernel's fast path
EXPANDED = [Sample("expanded", x=normal(7, 67).expanded(), dtypes=["float32"])]
LAYOUTS = [
    Sample("transposed", x=normal(33, 65).transposed()),
    Sample("strided", x=normal(7, 67).strided()),
    Sample("unaligned", x=normal(8, 64).sliced(), modes=FORWARD),
]

LONG_STRIDED = [Sample("long-strided", x=normal(2, 20011).strided(), modes=FORWARD)]

# Values
TINY = [Sample("tiny", x=normal(5, 257, std=1e-3))]
LARGE = [Sample("large", x=normal(5, 257, std=300))]  # squares overflow float16
WIDE = [Sample("wide", x=uniform(5, 257, low=-12, high=12))]  # the tails of activations
FAR = [Sample("far", x=cycle(3, 37, of=_signed(0.3, 0.7, 1.3, 1.9, 2.6, 17, 25, 60, 95)))]  # exp overflows
EXTREME = [Sample("extreme", x=cycle(3, 37, of=_signed(1e-30, 1e-6, 0.5, 3, 800, 4e4, 1e10, 1e30)), modes=FORWARD)]
TAILS = [  # each of one magnitude, so that no large neighbour's rounding hides a small result
    Sample("tail", x=uniform(5, 257, low=-9, high=-6), modes=FORWARD),
    Sample("far-tail", x=uniform(5, 257, low=-60, high=-18), dtypes=["float32", "bfloat16"], modes=FORWARD),
]
NEGATIVE = [Sample("all-negative", x=uniform(5, 257, low=-9, high=-3))]
CONSTANT = [Sample("constant", x=full(2, 8200, value=0.1), modes=FORWARD)]  # every rounding of a sum leans one way
POSITIVE = [Sample("long-positive", x=uniform(2, 20011, low=0.5, high=1.5))]  # a short accumulator stalls
OFFSET = [
    Sample("offset", x=normal(8, 129, mean=1000), dtypes=["float32"]),
    Sample("offset-4096", x=normal(4, 4096, mean=1000), dtypes=["float32"], modes=FORWARD),
]
ZEROS = [Sample("zeros", x=cycle(3, 37, of=[0, 1.5, -0.0, -2.5]))]
NAN = [Sample("nan", x=normal(5, 41).plant((0, 0), nan).plant((1, 17), nan).plant((2, 40), nan), modes=FORWARD)]
NAN += [Sample("nan-in-long-row", x=normal(3, 4099).plant((0, 1), nan).plant((1, 2500), nan), modes=FORWARD)]
INFINITE = [Sample("infinite", x=normal(5, 41).plant((0, 3), inf).plant((1, 40), -inf), modes=FORWARD)]
MASKED = [Sample("masked", x=normal(5, 257).plant((0, slice(200)), -inf).plant((1, slice(9, None)), -inf))]
NAN_GRADIENT = [Sample("nan-gradient", x=full(1, 41, value=nan), modes=BACKWARD, unspecified=True)]
WHOLE = [
    Sample("integers", x=integers(5, 257), dtypes=INTEGERS),
    Sample("past-2-24", x=integers(3, 37, low=1 << 24, high=1 << 25), dtypes=INTEGERS),  # wrong if taken through fp32
    Sample("past-2-32", x=integers(3, 37, low=-(1 << 36), high=1 << 36), dtypes=["int64"]),
]

# What nearly every op of a sort takes
ELEMENTWISE = [*ODD, *SINGLE, *SCALAR, *EMPTY, *LONG, *ALIGNED, *LAYOUTS, *EXPANDED]
ROWS = [*ODD, *LONG, *TALL, *ALIGNED, *LAYOUTS, *EXPANDED, *LONG_STRIDED]
