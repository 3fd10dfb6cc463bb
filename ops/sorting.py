"""Sorting and searching. Only a stable sort gets ties, since frameworks order them differently."""

from __future__ import annotations

from math import inf, nan

import numpy as np

from opfarm.suite import (
    FORWARD,
    INTEGERS,
    Array,
    Sample,
    cycle,
    distinct,
    given,
    integers,
    mask,
    normal,
    op,
    permutation,
)
from opfarm.suite.kinds import LAYOUTS, ODD, SINGLE

from .models import QWEN3, VOCABULARY

ORDERS = [
    *given(ODD, SINGLE, LAYOUTS, x=lambda x: x.drawn_as(distinct())),
    Sample("first-axis-descending", x=distinct(65, 5, axis=0).transposed(), dim=0, descending=True),
    Sample("past-2-32", x=integers(3, 37, low=-(1 << 36), high=1 << 36), dtypes=["int64"]),
    Sample("power-of-two", x=distinct(2, 1024)),
    Sample("infinite", x=distinct(3, 41).plant(np.s_[:, 3], inf).plant(np.s_[:, 9], -inf), modes=FORWARD),
    Sample("nan", x=distinct(3, 41).plant(np.s_[:, 7], nan), modes=FORWARD, only="torch"),  # PyTorch puts it last
    # With its sign bit set, as 0 * inf gives it on x86. A radix sort takes that for the smallest value.
    Sample("negative-nan", x=distinct(3, 41).plant(np.s_[:, 7], -nan), modes=FORWARD, only="torch"),
    Sample("stable", x=integers(5, 257, low=0, high=4), stable=True, only="torch"),
    Sample("stable-descending", x=integers(2, 4099, low=0, high=4), stable=True, descending=True, only="torch"),
    Sample("past-2048", x=distinct(2, 3001)),
    Sample("descending", x=distinct(5, 257, negative=True), descending=True),
    Sample("first-axis", x=distinct(65, 5, axis=0), dim=0),
    Sample("long-row", x=permutation(1, 70001, below=1 << 17).typed("float32"), dtypes=["float32"]),
    Sample("integers", x=permutation(3, 257, below=1000), dtypes=["int64"]),
]
LOGITS = normal(2, VOCABULARY).plant(np.s_[:, [VOCABULARY - 1, 70000, 2049, 3]], [9, 12, 10, 11])


@op(samples=ORDERS, modes=FORWARD)
def argsort(x: Array, dim: int = -1, descending: bool = False, stable: bool = False) -> Array:
    return np.argsort(-x if descending else x, dim, kind="stable")


argsort.bind(
    torch=lambda torch, x, dim, descending, stable: torch.argsort(x, dim=dim, descending=descending, stable=stable),
    jittor=lambda jt, x, dim, descending, stable: jt.argsort(x, dim, descending)[0],
)


@op(samples=ORDERS)
def sort(x: Array, dim: int = -1, descending: bool = False, stable: bool = False) -> Array:
    order = argsort(x, dim, descending)
    return np.take_along_axis(x, order, dim), order


sort.bind(
    torch=lambda torch, x, dim, descending, stable: torch.sort(x, dim=dim, descending=descending, stable=stable),
    jittor=lambda jt, x, dim, descending, stable: jt.sort(x, dim, descending),
)


@op(
    samples=[
        *given(ORDERS[:1], LAYOUTS, x=lambda x: x.drawn_as(distinct()), k=7),
        Sample("all-negative", x=distinct(5, 257, negative=True), k=50),
        Sample("smallest", x=distinct(2, 3001), k=300, largest=False),
        Sample("experts", x=distinct(33, 8), k=8),
        Sample("vocabulary", x=LOGITS, k=4, workloads=[QWEN3], modes=FORWARD),
        Sample(
            "smallest-positive",
            x=permutation(5, 200, below=256).typed("float32"),
            k=7,
            largest=False,
            dtypes=["float32"],
        ),
        Sample("one", x=distinct(5, 257), k=1),
        Sample("masked", x=distinct(3, 257).plant(np.s_[:, 9:], -inf), k=9, modes=FORWARD),
        Sample("first-axis", x=distinct(257, 5, axis=0), k=7, dim=0),
        Sample("past-1024", x=distinct(2, 3001), k=1500),
    ]
)
def topk(x: Array, k: int, largest: bool = True, dim: int = -1) -> Array:
    return [np.take(result, np.arange(k), dim) for result in sort(x, dim, largest)]


topk.bind(
    torch=lambda torch, x, k, largest, dim: torch.topk(x, k, dim, largest),
    jittor=lambda jt, x, k, largest, dim: jt.topk(x, k, dim, largest),
)


@op(
    samples=[
        Sample(name, edges=cycle(41, of=range(-40, 42, 2)), x=integers(257, low=-45, high=45), right=right)
        for name, right in [("left", False), ("right", True)]
    ],
    modes=FORWARD,
)
def searchsorted(edges: Array, x: Array, right: bool) -> Array:
    return np.searchsorted(edges, x, "right" if right else "left")


searchsorted.bind(
    torch=lambda torch, edges, x, right: torch.searchsorted(edges, x, right=right),
    jittor=lambda jt, edges, x, right: jt.searchsorted(edges, x, right),
)


@op(
    samples=[Sample("sparse", x=mask(5, 257, share=0.1)), Sample("long-row", x=mask(2, 70001, share=0.01))],
    dtypes=["bool"],
)
def nonzero(x: Array) -> Array:
    return np.argwhere(x)


nonzero.bind(torch=lambda torch, x: torch.nonzero(x), jittor=lambda jt, x: jt.nonzero(x))


@op(
    samples=[
        Sample("stop-tokens", x=integers(5, 257, low=151600, high=151700), among=integers(9, low=151600, high=151700))
    ],
    dtypes=INTEGERS,
)
def isin(x: Array, among: Array) -> Array:
    return np.isin(x, among)


isin.bind(torch=lambda torch, x, among: torch.isin(x, among), jittor=lambda jt, x, among: jt.isin(x, among))
