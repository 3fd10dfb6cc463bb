"""Steps of a reference that only move elements, and so add no error."""

from __future__ import annotations

from functools import partial
from typing import Any, Callable, Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from opfarm.suite.reference.dtypes import Array
from opfarm.suite.reference.estimate import RULES, Estimate, Pullback, implements, promoted, value_of, variance_of
from opfarm.suite.reference.reductions import scatter_sum


def _moved(move: Callable[..., Array], operands: Sequence[Array], undo: Pullback | None = None) -> Estimate:
    """Apply `move` to values and variances alike. Without `undo`, moving element numbers shows where gradients go."""

    def pull(operand: int, gradient: Estimate) -> Array:
        x = operands[operand]
        numbers = [np.zeros(np.shape(value_of(other)), np.int64) for other in operands]
        numbers[operand] = np.arange(1, x.size + 1).reshape(x.shape)  # 0 marks what came from elsewhere
        return scatter_sum(gradient, move(*numbers), x.size + 1)[1:].reshape(x.shape)

    variance = None
    if any(variance_of(x) is not None for x in operands):
        variance = move(*(np.zeros(np.shape(value_of(x))) if variance_of(x) is None else x.variance for x in operands))
    sources = [(x, undo or partial(pull, operand)) for operand, x in enumerate(operands)]
    return Estimate(move(*map(value_of, operands)), promoted(operands), variance, sources)


def _rearranged(function: Callable[..., Array], x: Estimate, *args: Any, **kwargs: Any) -> Estimate:
    return _moved(lambda array: function(array, *args, **kwargs), [x])


def _joined(function: Callable[..., Array], operands: Sequence[Array], axis: int = 0) -> Estimate:
    return _moved(lambda *arrays: function(arrays, axis), operands)


_REARRANGEMENTS = (np.flip, np.roll, np.repeat, np.tile, np.take, np.take_along_axis, np.tril, np.triu, np.diagonal)
RULES.update({function: partial(_rearranged, function) for function in (*_REARRANGEMENTS, sliding_window_view)})
RULES.update({function: partial(_joined, function) for function in (np.concatenate, np.stack)})


@implements("index")
def _index(x: Estimate, key: Any) -> Estimate:
    return _moved(lambda array: array[key], [x])


@implements(np.where)
def _where(condition: Array, a: Array, b: Array) -> Estimate:
    return _moved(partial(np.where, condition), [a, b])


@implements(np.pad)
def _pad(x: Estimate, widths: Any, mode: Any = "constant", constant_values: float = 0.0) -> Estimate:
    if mode != "constant":
        return _rearranged(np.pad, x, widths, mode)
    return _moved(lambda array, fill: np.pad(array, widths, constant_values=fill), [x, constant_values])


@implements(np.sort)
def _sort(x: Estimate, axis: int = -1) -> Estimate:
    return _rearranged(np.take_along_axis, x, np.argsort(x.value, axis), axis)


@implements(np.reshape)
def _reshape(x: Estimate, shape: Any) -> Estimate:
    return _moved(lambda array: array.reshape(shape), [x], lambda gradient: _reshape(gradient, x.shape))


@implements(np.transpose)
def _transpose(x: Estimate, axes: Sequence[int] | None = None) -> Estimate:
    order = [axis % x.ndim for axis in axes or range(x.ndim)[::-1]]
    inverse = np.argsort(order).tolist()
    return _moved(lambda array: array.transpose(order), [x], lambda gradient: _transpose(gradient, inverse))


@implements(np.swapaxes)
def _swapaxes(x: Estimate, first: int, second: int) -> Estimate:
    order = list(range(x.ndim))
    order[first], order[second] = order[second], order[first]
    return _transpose(x, order)


@implements(np.broadcast_to)
def _broadcast_to(x: Estimate, shape: Any) -> Estimate:
    return _moved(lambda array: np.broadcast_to(array, shape), [x], lambda gradient: gradient)
