"""Recipes for a sample's tensors. They are drawn only when a case runs."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Any, Callable, Collection, Iterable, Iterator, Mapping, Sequence

import numpy as np

from opfarm.suite.layouts import LAYOUTS, Layout, Strides, placed
from opfarm.suite.reference.dtypes import COMPLEX, DTYPES, FORMATS, Array, rounded

INDEX = "index"  # the framework's own dtype for positions


@dataclass(frozen=True)
class Input:
    shape: tuple[int, ...]
    distribution: str
    parameters: tuple[Any, ...] = ()
    dtype: str | None = None  # the case's, unless given
    layout: Layout = "contiguous"
    planted: tuple[tuple[Any, Any], ...] = ()
    differentiable: bool = True
    is_changed: bool = False  # the call is meant to write to it

    def __post_init__(self) -> None:
        check_names("distribution", [self.distribution], DISTRIBUTIONS)
        if self.distribution == "cycle" and not all(map(np.size, self.parameters)):
            raise ValueError("a cycle needs values")
        code = DISTRIBUTIONS[self.distribution].__code__
        if len(self.parameters) != len(wanted := code.co_varnames[2 : code.co_argcount]):
            raise ValueError(f"the values {self.distribution!r} take these parameters: {', '.join(wanted)}")
        check_names("dtype", {self.dtype} - {None, INDEX}, DTYPES)
        _check_counts("a shape", self.shape)
        if isinstance(self.layout, str):
            check_names("layout", [self.layout], LAYOUTS)
            if len(self.shape) < LAYOUTS[self.layout]:
                raise ValueError(f"an input of shape {self.shape} has too few axes to be {self.layout}")
        else:
            _check_counts("strides and an offset", (*self.layout.steps, self.layout.offset))
            if len(self.layout.steps) != len(self.shape):
                raise ValueError(f"an input of shape {self.shape} cannot have the strides {self.layout.steps}")

    def with_strides(self, *steps: int, offset: int = 0) -> Input:
        """Any layout, as `torch.as_strided` takes it."""
        return replace(self, layout=Strides(steps, offset))

    def transposed(self) -> Input:
        """Stored with its last two axes swapped."""
        return replace(self, layout="transposed")

    def strided(self) -> Input:
        """Every second element of longer rows."""
        return replace(self, layout="strided")

    def sliced(self) -> Input:
        """The middle of longer rows, so that neither its start nor its rows are aligned."""
        return replace(self, layout="sliced")

    def channels_last(self) -> Input:
        return replace(self, layout="channels-last")

    def heads_last(self) -> Input:
        """(batch, heads, tokens, width) stored by token, as a transformer's projections leave it."""
        return replace(self, layout="heads-last")

    def expanded(self) -> Input:
        """One entry of the first axis, repeated with a stride of zero."""
        return replace(self, layout="expanded")

    def typed(self, dtype: str) -> Input:
        """In `dtype`, whatever the case's."""
        return replace(self, dtype=dtype)

    def fixed(self) -> Input:
        """With no gradient, as a buffer or a mask."""
        return replace(self, differentiable=False)

    def turned(self) -> Input:
        """A matrix with its rows as columns, planted values included."""
        planted = tuple(((*np.index_exp[where], slice(None))[1::-1], value) for where, value in self.planted)
        return replace(self, shape=self.shape[::-1], planted=planted)

    def drawn_as(self, other: Input) -> Input:
        """With this shape and layout, and the values and dtype of `other`, whose shape is ignored."""
        return replace(other, shape=self.shape, layout=self.layout)

    def plant(self, where: Any, value: Any) -> Input:
        """With `value` at the NumPy index `where`."""
        return replace(self, planted=(*self.planted, (where, value)))

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def span(self) -> int:
        """How many elements its strides reach over."""
        if isinstance(self.layout, str):
            return self.size
        return self.layout.offset + 1 + sum(max(n - 1, 0) * step for n, step in zip(self.shape, self.layout.steps))

    @property
    def may_overlap(self) -> bool:
        """Whether two elements may share a place."""
        if isinstance(self.layout, str):
            return self.layout == "expanded"
        reach = 0
        for step, size in sorted(zip(self.layout.steps, self.shape)):
            if size > 1 and step <= reach:
                return True
            reach += step * max(size - 1, 0)
        return False

    @property
    def has_nan(self) -> bool:
        listed = self.parameters[0] if self.distribution == "cycle" else ()
        return any(np.isnan(value).any() for value in (listed, *(value for _, value in self.planted)))

    def draw(self, random: np.random.RandomState, dtype: str) -> Array:
        values = np.asarray(DISTRIBUTIONS[self.distribution](random, self.shape, *self.parameters))
        if dtype in COMPLEX and self.distribution != "cycle":
            values = np.asarray(values + 1j * DISTRIBUTIONS[self.distribution](random, self.shape, *self.parameters))
        for where, value in self.planted:
            values = values.astype(np.result_type(values, np.asarray(value)), copy=False)
            values[where] = value
        if values.dtype.kind not in ("biufc" if dtype in COMPLEX else "biuf"):
            raise ValueError(f"an input holds values that are no numbers of {dtype}")
        if self.may_overlap:
            placed(values, self.layout)  # makes the elements equal that share a place
        if dtype in FORMATS and self.distribution == "cycle":
            largest = FORMATS[dtype].largest
            values = np.where(np.isfinite(values), np.clip(values, -largest, largest), values)
        return rounded(values, "int64" if dtype == INDEX else dtype)


def check_names(what: str, names: Iterable[Any], known: Collection[str]) -> None:
    for name in names:
        if name not in known:
            raise ValueError(f"unknown {what} {name!r}; choose from {', '.join(known)}")


def _check_counts(what: str, numbers: tuple[int, ...]) -> None:
    if not all(isinstance(number, (int, np.integer)) and number >= 0 for number in numbers):
        raise ValueError(f"{what} must be whole numbers from 0 up, not {numbers}")


def inputs_in(arguments: Mapping[str, Any]) -> Iterator[tuple[str, Input]]:
    """By name. One in a list is named as in `xs[0]`."""
    for name, value in arguments.items():
        if isinstance(value, Input):
            yield name, value
        elif type(value) in (list, tuple):
            yield from inputs_in({f"{name}[{number}]": item for number, item in enumerate(value)})


def substituted(arguments: Mapping[str, Any], values: Mapping[str, Any]) -> dict[str, Any]:
    """The arguments, with `values` in place of the inputs of those names."""

    def filled(name: str, value: Any) -> Any:
        if type(value) in (list, tuple):
            return type(value)(filled(f"{name}[{number}]", item) for number, item in enumerate(value))
        return values.get(name, value)

    return {name: filled(name, value) for name, value in arguments.items()}


def flattened(result: Any) -> list[Any]:
    """What a call returns, as a list of outputs. None is no output."""
    if isinstance(result, (tuple, list)):
        return [output for item in result for output in flattened(item)]
    return [] if result is None else [result]


def normal(*shape: int, mean: float = 0.0, std: float = 1.0) -> Input:
    return Input(shape, "normal", (mean, std))


def uniform(*shape: int, low: float = 0.0, high: float = 1.0) -> Input:
    return Input(shape, "uniform", (low, high))


def cycle(*shape: int, of: Sequence[float]) -> Input:
    """The given values over and over. Finite ones are clipped to the dtype's range."""
    return Input(shape, "cycle", (tuple(of),))


def full(*shape: int, value: float = 1.0) -> Input:
    return cycle(*shape, of=[value])


def distinct(*shape: int, axis: int | None = -1, negative: bool = False) -> Input:
    """Up to 3,072 values with no ties in any float dtype: along `axis`, or anywhere if that is None."""
    return Input(shape, "distinct", (axis, negative))


def integers(*shape: int, low: int = -100, high: int = 100) -> Input:
    return Input(shape, "integers", (low, high))


def indices(*shape: int, below: int, low: int = 0) -> Input:
    return integers(*shape, low=low, high=below).typed(INDEX)


def permutation(*shape: int, below: int) -> Input:
    """Indices that do not repeat within a row."""
    return Input(shape, "permutation", (below,), INDEX)


def mask(*shape: int, share: float = 0.5) -> Input:
    return Input(shape, "mask", (share,), "bool")


def _permutation(random: np.random.RandomState, shape: tuple[int, ...], below: int) -> Array:
    rows = [random.permutation(below)[: shape[-1]] for _ in range(math.prod(shape[:-1]))]
    return np.array(rows, np.int64).reshape(shape)


def _distinct(random: np.random.RandomState, shape: tuple[int, ...], axis: int | None, negative: bool) -> Array:
    if axis is None:
        return _distinct(random, (math.prod(shape),), 0, negative).reshape(shape)
    # Eight significant bits and these exponents are exact in bfloat16 and in float16.
    magnitudes = np.outer(2.0 ** np.arange(-13, 11), 1 + np.arange(128) / 128).ravel()
    swapped = list(shape)
    swapped[axis], swapped[-1] = swapped[-1], swapped[axis]
    values = magnitudes[_permutation(random, tuple(swapped), len(magnitudes))].swapaxes(axis, -1)
    return -values if negative else values * random.choice([-1, 1], shape)


# RandomState, unlike Generator, promises the same stream in every NumPy release.
DISTRIBUTIONS: dict[str, Callable[..., Array]] = {
    "normal": lambda random, shape, mean, std: random.normal(mean, std, shape),
    "uniform": lambda random, shape, low, high: random.uniform(low, high, shape),
    "cycle": lambda random, shape, values: np.resize(np.array(values), shape),
    "integers": lambda random, shape, low, high: random.randint(low, high, shape, np.int64),
    "mask": lambda random, shape, share: random.random_sample(shape) < share,
    "permutation": _permutation,
    "distinct": _distinct,
}
