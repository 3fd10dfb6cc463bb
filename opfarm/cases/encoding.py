"""A call's arguments as JSON. What JSON lacks is an object with one key, its kind, as in {"tuple": [1, 2]}."""

from __future__ import annotations

import math
from typing import Any, Callable

import numpy as np

from opfarm.suite.inputs import Input
from opfarm.suite.layouts import Strides


def encoded(value: Any) -> Any:
    """Exact types alone, since a subclass would arrive as something else."""
    kind = type(value)
    if value is None or kind in (bool, int, str) or (kind is float and math.isfinite(value)):
        return value
    if kind is list:
        return [encoded(item) for item in value]
    if kind is Input:
        return {"tensor": _tensor_fields(value)}
    if kind is float:
        return {"float": "-" * (math.copysign(1, value) < 0) + str(abs(value))}
    if kind is np.ndarray or isinstance(value, np.generic):
        dtype = value.dtype.name if value.dtype.kind in "biufc" else value.dtype.str
        fields = [dtype, list(value.shape), value.ravel().tolist()]
        return {"array" if kind is np.ndarray else "scalar": encoded(fields)}
    if kind not in _ITEMS:
        raise TypeError(f"{value!r} is no plain value")
    return {kind.__name__: encoded(list(_ITEMS[kind](value)))}


def decoded(data: Any) -> Any:
    if isinstance(data, list):
        return [decoded(item) for item in data]
    if not isinstance(data, dict):
        return data
    if len(data) != 1 or next(iter(data)) not in (*_MAKERS, "tensor"):
        raise ValueError(f"an object among the arguments needs one key of: tensor, {', '.join(_MAKERS)}")
    ((kind, content),) = data.items()
    return _tensor(**content) if kind == "tensor" else _MAKERS[kind](decoded(content))


def _tensor_fields(x: Input) -> dict[str, Any]:
    """Without those that have their default."""
    fields: dict[str, Any] = {"shape": list(map(int, x.shape)), "values": encoded([x.distribution, *x.parameters])}
    if not isinstance(x.layout, str):
        fields.update(strides=list(map(int, x.layout.steps)), offset=int(x.layout.offset))
    elif x.layout != "contiguous":
        fields["layout"] = x.layout
    more = {"dtype": x.dtype, "planted": encoded(list(map(list, x.planted)))}
    more.update(fixed=not x.differentiable, changed=x.is_changed)
    return {**fields, **{name: value for name, value in more.items() if value}}


def _tensor(
    *,
    shape: list[int],
    values: list[Any],
    dtype: str | None = None,
    layout: str = "contiguous",
    strides: list[int] | None = None,
    offset: int = 0,
    planted: list[Any] | None = None,
    fixed: bool = False,
    changed: bool = False,
) -> Input:
    if (strides is None and offset) or (strides is not None and layout != "contiguous"):
        raise ValueError("a tensor has either a layout, or strides and an offset")
    distribution, *parameters = decoded(values)
    placing = layout if strides is None else Strides(tuple(strides), offset)
    plants = tuple((where, value) for where, value in decoded(planted or []))
    return Input(tuple(shape), distribution, tuple(parameters), dtype, placing, plants, not fixed, changed)


def _array(fields: list[Any]) -> Any:
    dtype, shape, values = fields
    return np.array(values, dtype).reshape(shape)


_ITEMS: dict[type, Callable[[Any], Any]] = {
    tuple: iter,
    bytes: iter,
    **dict.fromkeys((set, frozenset), lambda value: sorted(value, key=repr)),
    dict: lambda value: map(list, value.items()),
    complex: lambda value: (value.real, value.imag),
    slice: lambda value: (value.start, value.stop, value.step),
    range: lambda value: (value.start, value.stop, value.step),
    type(...): lambda value: (),
}
_MAKERS: dict[str, Callable[[Any], Any]] = {
    **{kind.__name__: kind for kind in (tuple, bytes, set, frozenset, dict, float)},
    "complex": lambda items: complex(*items),
    "slice": lambda items: slice(*items),
    "range": lambda items: range(*items),
    "ellipsis": lambda items: ...,
    "array": _array,
    "scalar": lambda fields: _array(fields)[()],
}
