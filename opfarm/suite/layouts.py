"""Layouts are made on the device, as views of a larger or permuted tensor, since copying there would lose them."""

from __future__ import annotations

from typing import Any, Callable, NamedTuple, Union

import numpy as np

# Each with the fewest axes that it needs.
LAYOUTS = {
    "contiguous": 0,
    "strided": 1,
    "sliced": 1,
    "expanded": 1,
    "transposed": 2,
    "channels-last": 3,
    "heads-last": 4,
}
GAP = 3  # between the elements of an input that the call changes: arithmetic would leave a NaN or a 0 as it is


class Strides(NamedTuple):
    """Any other layout, counted in elements."""

    steps: tuple[int, ...]
    offset: int = 0


Layout = Union[str, Strides]


def placed(array: Any, layout: Layout) -> tuple[Any, Callable[[Any], Any]]:
    """What to copy to the device, and how to view it there so that it holds `array`."""
    return laid_out(array, layout) if isinstance(layout, str) else at_strides(array, *layout)


def at_strides(array: Any, steps: tuple[int, ...], offset: int) -> tuple[Any, Callable[[Any], Any]]:
    places = offset + sum(grid * step for grid, step in zip(np.indices(array.shape, sparse=True), steps))
    whole = np.full(np.max(places, initial=offset) + 1, np.nan if array.dtype.kind in "fc" else 0, array.dtype)
    whole[places] = array
    array[...] = whole[places]  # elements that share a place are equal
    return whole, lambda tensor: tensor.as_strided(array.shape, steps, offset)


def laid_out(array: Any, layout: str) -> tuple[Any, Callable[[Any], Any]]:
    if layout == "contiguous" or not array.ndim:
        return array, lambda tensor: tensor
    if layout == "expanded":
        array[:] = array[:1]
        return array[:1], lambda tensor: tensor.expand(list(array.shape))
    if layout in ("transposed", "channels-last", "heads-last") and array.ndim > 1:
        axes = list(range(array.ndim))
        axes.insert(2 if layout == "heads-last" else array.ndim, axes.pop(-2 if layout == "transposed" else 1))
        return np.ascontiguousarray(array.transpose(axes)), lambda tensor: tensor.permute(np.argsort(axes).tolist())
    width = array.shape[-1]
    length, part = (2 * width, slice(0, None, 2)) if layout == "strided" else (width + 3, slice(1, width + 1))
    # A kernel that reads the gaps gets NaN, or for integers a valid index that is mostly the wrong one.
    whole = np.full((*array.shape[:-1], length), np.nan if array.dtype.kind in "fc" else 0, array.dtype)
    whole[..., part] = array
    return whole, lambda tensor: tensor[(*[slice(None)] * (array.ndim - 1), part)]
