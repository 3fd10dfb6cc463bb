"""An array of exact values, with the variance of a right kernel's error and a record of how it was computed."""

from __future__ import annotations

from itertools import count
from typing import Any, Callable, Iterable, Sequence, Tuple, TypeVar

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from opfarm.suite.reference.dtypes import Array

Pullback = Callable[["Estimate"], "Estimate"]  # from a result's gradient to an operand's
Origin = Tuple[Any, Pullback]
Rule = TypeVar("Rule", bound=Callable[..., Any])

RULES: dict[Any, Callable[..., Any]] = {}
_serial = count()


def implements(*functions: Any) -> Callable[[Rule], Rule]:
    def register(rule: Rule) -> Rule:
        RULES.update(dict.fromkeys(functions, rule))
        return rule

    return register


def _method(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda self, *args, **kwargs: function(self, *args, **kwargs)


class Estimate(NDArrayOperatorsMixin):
    def __init__(
        self,
        value: Array,
        dtype: str,
        variance: Array = None,
        sources: Iterable[Origin] = (),
        *,
        leaf: bool = False,
    ) -> None:
        self.value: Array = np.asarray(value, np.float64)
        self.dtype = dtype  # what the kernel holds it in
        self.variance: Array = None if variance is None else _finite(variance, self.shape)  # None when exact
        self.sources = [(x, pull) for x, pull in sources if isinstance(x, Estimate) and x.differentiable]
        self.differentiable: bool = leaf or bool(self.sources)
        self.serial = next(_serial)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.value.shape)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return int(self.value.size)

    @property
    def T(self) -> Array:
        return self.transpose()

    sum, mean, max, min = _method(np.sum), _method(np.mean), _method(np.max), _method(np.min)
    swapaxes = _method(np.swapaxes)

    def reshape(self, *shape: Any) -> Array:
        return RULES[np.reshape](self, shape[0] if len(shape) == 1 else shape)

    def transpose(self, *axes: int) -> Array:
        return RULES[np.transpose](self, axes or None)

    def __getitem__(self, key: Any) -> Array:
        return RULES["index"](self, key)

    def __len__(self) -> int:
        return self.shape[0]

    def __array__(self, *args: Any, **kwargs: Any) -> Array:
        raise TypeError("a reference cannot turn its operands into plain arrays: their rounding would be lost")

    def __array_ufunc__(self, ufunc: Any, method: str, *args: Any, **kwargs: Any) -> Any:
        if method != "__call__" or kwargs:
            raise TypeError(f"a reference can only call np.{ufunc.__name__} plainly, and not in place")
        return self.__array_function__(ufunc, (), args, {})

    def __array_function__(self, function: Any, types: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        if function not in RULES:
            raise TypeError(f"a reference cannot use np.{function.__name__}; docs/ops.md lists what it can")
        return RULES[function](*args, **kwargs)


def _finite(variance: Array, shape: tuple[int, ...]) -> Array:
    """Infinities and NaNs are matched exactly, so they carry no variance."""
    variance = np.asarray(variance)
    if not np.isfinite(variance.sum()):
        variance = np.where(np.isfinite(variance), variance, 0.0)
    return variance if variance.shape == shape else np.broadcast_to(variance, shape)


def value_of(x: Array) -> Array:
    return x.value if isinstance(x, Estimate) else x


def variance_of(x: Array) -> Array:
    return x.variance if isinstance(x, Estimate) else None


def constant(x: Array) -> Array:
    """`x`, with no gradient flowing through it."""
    return Estimate(x.value, x.dtype, x.variance) if isinstance(x, Estimate) and x.differentiable else x


def promoted(operands: Iterable[Array]) -> str:
    """As in PyTorch, a 0-d operand does not widen one that has axes."""
    estimates = [x for x in operands if isinstance(x, Estimate)]
    dtypes = {x.dtype for x in estimates if x.ndim} or {x.dtype for x in estimates}
    return dtypes.pop() if len(dtypes) == 1 else "float64" if "float64" in dtypes else "float32"


def gradients(outputs: Sequence[Estimate], seeds: Sequence[Estimate], inputs: Sequence[Estimate]) -> list[Estimate]:
    """Reverse-mode differentiation. The gradients are Estimates too, so they come with their own allowance."""
    pending: dict[int, tuple[Estimate, Estimate]] = {}
    reached: dict[int, Estimate] = {}

    def send(node: Estimate, gradient: Any) -> None:
        earlier = pending.get(node.serial)
        pending[node.serial] = node, earlier[1] + gradient if earlier else gradient

    for output, seed in zip(outputs, seeds):
        send(output, seed)
    while pending:
        node, gradient = pending.pop(max(pending))  # the newest node has no consumer left
        if not node.sources:
            reached[node.serial] = gradient
        for operand, pull in node.sources:
            send(operand, _unbroadcast(pull(gradient), operand.shape))
    if any(x.serial not in reached for x in inputs):
        raise ValueError("one of its inputs has no gradient; mark that input .fixed()")
    return [reached[x.serial] for x in inputs]


def _unbroadcast(gradient: Array, shape: tuple[int, ...]) -> Array:
    if gradient.shape == shape:
        return gradient
    padded = (1,) * (gradient.ndim - len(shape)) + shape
    axes = tuple(axis for axis, size in enumerate(padded) if size != gradient.shape[axis])
    return (gradient.sum(axes) if axes else gradient).reshape(shape)
