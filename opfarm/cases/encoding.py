"""A call's arguments as JSON. What JSON lacks is an object with one key, its kind, as in {"tuple": [1, 2]}."""

from __future__ import annotations

import math
from typing import Any, Callable, Mapping

import numpy as np

from opfarm.suite.inputs import Input, check_names, inputs_in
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
    if (kind is np.ndarray or isinstance(value, np.generic)) and value.dtype.char not in "gG":  # no long doubles
        dtype = value.dtype.name if value.dtype.kind in "biufc" else value.dtype.str
        fields = [dtype, list(value.shape), value.ravel().tolist()]
        return {"array" if kind is np.ndarray else "scalar": encoded(fields)}
    if kind not in _ITEMS:
        raise TypeError(f"{value!r} is no plain value")
    if kind is dict and any(inputs_in({"": list(value.values())})):
        raise TypeError("a dict cannot hold inputs; use a list")
    return {kind.__name__: encoded(list(_ITEMS[kind](value)))}


def decoded(data: Any) -> Any:
    if isinstance(data, list):
        return [decoded(item) for item in data]
    if not isinstance(data, dict):
        return data
    if len(data) != 1 or next(iter(data)) not in (*_MAKERS, "tensor"):
        raise ValueError(f"an object among the arguments needs one key of: tensor, {', '.join(_MAKERS)}")
    ((kind, content),) = data.items()
    return _tensor(content) if kind == "tensor" else _MAKERS[kind](decoded(content))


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


def _tensor(fields: dict[str, Any]) -> Input:
    check_fields("a tensor", fields, _TENSOR)
    placing = fields.keys() & {"layout", "strides", "offset"}
    if placing not in ({"layout"}, {"strides", "offset"}, {"strides"}, set()):
        raise ValueError("a tensor has either a layout, or strides and an offset")
    layout = fields.get("layout", "contiguous")
    if "strides" in fields:
        layout = Strides(tuple(fields["strides"]), fields.get("offset", 0))
    distribution, *parameters = decoded(fields["values"])
    planted = tuple((where, value) for where, value in decoded(fields.get("planted", [])))
    marks = not fields.get("fixed"), fields.get("changed", False)
    return Input(tuple(fields["shape"]), distribution, tuple(parameters), fields.get("dtype"), layout, planted, *marks)


def check_fields(what: str, fields: Any, kinds: Mapping[str, type]) -> None:
    if not isinstance(fields, dict):
        raise TypeError(f"{what} must be an object")
    check_names("key", fields, kinds)
    for name, value in fields.items():
        if type(value) is not kinds[name]:
            raise TypeError(f"the {name} of {what} must be a {kinds[name].__name__}")


def _array(fields: list[Any]) -> Any:
    dtype, shape, values = fields
    return np.array(values, dtype).reshape(shape)


_TENSOR: dict[str, type] = {
    **dict.fromkeys(("shape", "values", "strides", "planted"), list),
    **dict.fromkeys(("dtype", "layout"), str),
    **dict.fromkeys(("fixed", "changed"), bool),
    "offset": int,
}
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
