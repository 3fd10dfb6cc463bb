"""Steps of a reference that combine many elements. A right kernel accumulates in fp32 or better."""

from __future__ import annotations

from functools import partial
from typing import Any, Callable

import numpy as np

from opfarm.suite.reference.dtypes import Array
from opfarm.suite.reference.elementwise import shared
from opfarm.suite.reference.estimate import RULES, Estimate, constant, implements, promoted, value_of, variance_of
from opfarm.suite.reference.rounding import (
    PRECISION,
    STORED_ADDS,
    WINOGRAD,
    HasProducts,
    effective_format,
    finer,
    step_variance,
    sum_variance,
)


def _total(x: Estimate, add_up: Callable[[Array], Array], terms: Array) -> tuple[Array, Array]:
    value = add_up(x.value)
    variance = step_variance(value, x.dtype) + sum_variance(value, add_up(np.square(x.value)), terms, x.dtype)
    return value, variance if x.variance is None else variance + add_up(x.variance)


def _stored_adds(squares: Array, terms: Array, dtype: str) -> Array:
    return step_variance(np.sqrt(squares), dtype) * np.minimum(terms, STORED_ADDS) / 2


def _restored(reduced: Array, x: Estimate, axis: Any) -> Array:
    """`reduced`, spread back over the shape of `x`."""
    axes = range(x.ndim) if axis is None else np.atleast_1d(axis) % x.ndim
    return np.broadcast_to(reduced.reshape([1 if i in axes else n for i, n in enumerate(x.shape)]), x.shape)


def _terms(x: Estimate, axis: Any) -> int:
    return x.size if axis is None else int(np.prod([x.shape[i] for i in np.atleast_1d(axis)]))


@implements(np.sum)
def _sum(x: Estimate, axis: Any = None, keepdims: bool = False) -> Estimate:
    value, variance = _total(x, partial(np.sum, axis=axis, keepdims=keepdims), _terms(x, axis))
    return Estimate(value, x.dtype, variance, [(x, lambda gradient: _restored(gradient, x, axis))])


@implements(np.mean)
def _mean(x: Estimate, axis: Any = None, keepdims: bool = False) -> Array:
    return _sum(x, axis, keepdims) / np.float64(_terms(x, axis))


@implements(np.cumsum)
def _cumsum(x: Estimate, axis: int) -> Estimate:
    def pull(gradient: Array) -> Array:
        return np.flip(np.cumsum(np.flip(gradient, axis), axis), axis)

    terms = np.cumsum(np.ones(x.shape), axis)
    value, variance = _total(x, partial(np.cumsum, axis=axis), terms)
    variance += _stored_adds(np.cumsum(np.square(x.value), axis), terms, x.dtype)  # the levels of a parallel scan
    return Estimate(value, x.dtype, variance, [(x, pull)])


def _extreme(function: Callable[..., Array], x: Estimate, axis: Any = None, keepdims: bool = False) -> Estimate:
    value = function(x.value, axis, keepdims=keepdims)
    wins = x.value == _restored(value, x, axis)

    def pull(gradient: Estimate) -> Estimate:
        return shared(_restored(gradient, x, axis), wins, wins & (wins.sum(axis, keepdims=True) > 1))

    variance = None if x.variance is None else np.max(x.variance * wins, axis, keepdims=keepdims)
    return Estimate(value, x.dtype, variance, [(x, pull)])


RULES.update({function: partial(_extreme, function) for function in (np.max, np.amax, np.min, np.amin)})


@implements(np.matmul)
def _matmul(a: Array, b: Array) -> Array:
    if b.ndim == 1:
        return (a @ b[:, None])[..., 0]
    if a.ndim == 1:
        return (a[None] @ b)[..., 0, :]
    dtype = promoted((a, b))
    if dtype == "float32" and PRECISION.get().with_products < PRECISION.get().everywhere:
        raise HasProducts
    value = value_of(a) @ value_of(b)
    a_squared, b_squared = (np.square(value_of(x), dtype=np.float64) for x in (a, b))
    squares = a_squared @ b_squared
    variance = step_variance(value, dtype) + sum_variance(value, squares, a.shape[-1], dtype)
    if variance_of(a) is not None:
        variance += a.variance @ b_squared
    if variance_of(b) is not None:
        variance += a_squared @ b.variance
    if dtype != "float32":  # cuBLAS by default splits a long product, and rounds the parts before it adds them
        variance += squares * (effective_format(dtype).roundoff ** 2 / 2)
    if PRECISION.get().is_convolution:
        variance += squares * (WINOGRAD * finer(dtype)) ** 2
    bits = PRECISION.get().products
    if dtype == "float32" and bits < 23:
        # Both operands are cut, and truncation leans one way, hence the total beside the squares.
        variance += (squares + np.square(value)) * 2 * 4.0 ** -(bits + 1)
    sources = [
        (a, lambda gradient: gradient @ constant(b).swapaxes(-1, -2)),
        (b, lambda gradient: constant(a).swapaxes(-1, -2) @ gradient),
    ]
    return Estimate(value, dtype, variance, sources)


def scatter_sum(x: Estimate, positions: Array, size: int) -> Estimate:
    """A vector of `size` in which each element of `x` is added at its position. A lone term is copied exactly."""
    flat = np.broadcast_to(positions, x.shape).ravel()

    def add_up(terms: Array) -> Array:
        return np.bincount(flat, terms.ravel(), size)

    terms = np.bincount(flat, minlength=size)
    value, variance = _total(x, add_up, terms)
    atomics = _stored_adds(add_up(np.square(x.value)), terms, x.dtype)
    variance = np.where(terms > 1, variance + atomics, 0.0 if x.variance is None else add_up(x.variance))
    return Estimate(value, x.dtype, variance, [(x, lambda gradient: gradient[flat.reshape(x.shape)])])
