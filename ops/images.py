"""Pooling, resizing and padding."""

from __future__ import annotations

from math import inf, nan
from typing import Any

import numpy as np

from opfarm.suite import (
    FORWARD,
    INTEGERS,
    Array,
    Sample,
    cast,
    computed,
    distinct,
    full,
    given,
    integers,
    normal,
    op,
    uniform,
)

from .models import GAUGAN
from .windows import windows

IMAGES = [Sample("odd-tail", x=normal(2, 3, 11, 13)), Sample("channels-last", x=normal(2, 5, 11, 13).channels_last())]


def _margins(padding: int) -> Any:
    return [(0, 0), (0, 0), (padding, padding), (padding, padding)]


def _overhung(padded: Array, kernel: int, stride: int, padding: int, ceil_mode: bool, fill: float) -> Array:
    """With room for the partial last window of `ceil_mode`, unless that window would start in the padding."""
    extras = [-(size - kernel) % stride * ceil_mode for size in padded.shape[2:]]
    extras = [extra * (extra - kernel < -padding) for extra in extras]
    return np.pad(padded, [(0, 0), (0, 0), *((0, extra) for extra in extras)], constant_values=fill)


@op(
    samples=[
        *given(IMAGES, x=lambda x: x.drawn_as(distinct(axis=None)), kernel=3, stride=2, padding=1),
        Sample("all-negative", x=distinct(2, 3, 11, 13, axis=None, negative=True), kernel=3, stride=1, padding=1),
        Sample("ceil-mode", x=distinct(2, 3, 11, 13, axis=None), kernel=2, stride=2, ceil_mode=True),
        Sample("large-plane", x=normal(1, 1, 261, 263), kernel=2, stride=2),
        Sample(
            "nan",
            x=normal(1, 2, 6, 6).plant((0, 0, 0, 0), nan).plant((0, 1, 3, 3), nan),
            kernel=2,
            stride=2,
            modes=FORWARD,
        ),
        Sample("dilated", x=distinct(2, 3, 11, 13, axis=None), kernel=3, stride=2, padding=1, dilation=2, only="torch"),
        Sample(
            "ceil-mode-padded",
            x=distinct(2, 3, 12, 11, axis=None, negative=True).channels_last(),
            kernel=3,
            stride=2,
            padding=1,
            ceil_mode=True,
        ),
        Sample(
            "ceil-mode-drops-window",
            x=distinct(2, 3, 5, 7, axis=None),
            kernel=2,
            stride=2,
            padding=1,
            ceil_mode=True,
            only="torch",
        ),
        Sample("masked", x=full(1, 2, 6, 6, value=-inf).plant((0, 0, 1, 1), -3), kernel=2, stride=2, modes=FORWARD),
        Sample("strided", x=distinct(2, 3, 11, 13, axis=None).strided(), kernel=3, stride=3, training=True),
        Sample(
            "channels-last-nan",
            x=normal(1, 2, 6, 6).plant((0, 1, 3, 3), nan).channels_last(),
            kernel=2,
            stride=2,
            modes=FORWARD,
        ),
    ]
)
def max_pool2d(
    x: Array, kernel: int, stride: int, padding: int = 0, ceil_mode: bool = False, dilation: int = 1
) -> Array:
    padded = _overhung(np.pad(x, _margins(padding), constant_values=-inf), kernel, stride, padding, ceil_mode, -inf)
    return windows(padded, (kernel, kernel), stride, 0, dilation).max(-1)


max_pool2d.bind(
    torch=lambda torch, x, kernel, stride, padding, ceil_mode, dilation: torch.nn.functional.max_pool2d(
        x, kernel, stride, padding, dilation, ceil_mode
    ),
    jittor=lambda jt, x, kernel, stride, padding, ceil_mode, dilation: jt.nn.max_pool2d(
        x, kernel, stride, padding, ceil_mode=ceil_mode
    ),
)


@op(
    samples=[
        *given(IMAGES, kernel=3, stride=2, padding=1),
        *given(IMAGES, prefix="pad-uncounted", kernel=3, stride=2, padding=1, count_pad=False),
        Sample("large-window", x=uniform(1, 3, 64, 64, low=0.5, high=1.5), kernel=64, stride=64),
        *[
            Sample(
                name,
                x=normal(2, 3, 12, 14),
                kernel=3,
                stride=2,
                padding=1,
                count_pad=counted,
                ceil_mode=True,
                only="torch",
            )
            for name, counted in [("ceil-mode", True), ("ceil-mode-uncounted", False)]
        ],
        Sample("strided", x=normal(2, 3, 11, 13).strided(), kernel=2, stride=3),
    ],
    products="pool",
)
def avg_pool2d(
    x: Array, kernel: int, stride: int, padding: int = 0, count_pad: bool = True, ceil_mode: bool = False
) -> Array:
    def sums(image: Array, fill: float) -> Array:
        padded = _overhung(
            np.pad(image, _margins(padding), constant_values=fill), kernel, stride, padding, ceil_mode, 0
        )
        return windows(padded, (kernel, kernel), stride, 0).sum(-1)

    return sums(x, 0) / sums(np.ones(x.shape), count_pad)


avg_pool2d.bind(
    torch=lambda torch, x, kernel, stride, padding, count_pad, ceil_mode: torch.nn.functional.avg_pool2d(
        x, kernel, stride, padding, ceil_mode, count_pad
    ),
    jittor=lambda jt, x, kernel, stride, padding, count_pad, ceil_mode: jt.nn.avg_pool2d(
        x, kernel, stride, padding, ceil_mode, count_pad
    ),
)


@op(
    samples=[
        *given(IMAGES, size=(1, 1)),
        Sample("even", x=normal(2, 3, 12, 14), size=(3, 7)),
        Sample("uneven", x=normal(2, 3, 11, 13), size=(4, 5)),
        Sample("large-plane", x=uniform(1, 3, 112, 112, low=0.5, high=1.5), size=(1, 1)),
        Sample("larger", x=normal(2, 3, 3, 4).channels_last(), size=(7, 7), only="torch"),
    ]
)
def adaptive_avg_pool2d(x: Array, size: tuple[int, int]) -> Array:
    rows, columns = ([slice(i * n // m, -(-(i + 1) * n // m)) for i in range(m)] for n, m in zip(x.shape[2:], size))
    means = [x[:, :, row, column].mean((2, 3)) for row in rows for column in columns]
    return np.stack(means, -1).reshape(*x.shape[:2], *size)


adaptive_avg_pool2d.bind(
    torch=lambda torch, x, size: torch.nn.functional.adaptive_avg_pool2d(x, size),
    jittor=lambda jt, x, size: jt.nn.AdaptiveAvgPool2d(size)(x),
)


def _tent(source: Array, length: int, dtype: str) -> Array:
    """The weights with which linear interpolation at each `source` coordinate reads `length` pixels."""
    return cast(np.maximum(0, 1 - np.abs(source[..., None] - np.arange(length))), dtype)


def _cubic(source: Array, length: int, dtype: str) -> Array:
    """Likewise for Keys' cubic with a = -0.75. Taps beyond the edge read the edge."""
    reach = np.arange(-2, length + 2)
    gap = np.abs(source[:, None] - reach)
    near, far = (1.25 * gap - 2.25) * gap * gap + 1, ((-0.75 * gap + 3.75) * gap - 6) * gap + 3
    weights = np.where(gap <= 1, near, np.where(gap < 2, far, 0.0))
    return cast(weights @ np.eye(length)[reach.clip(0, length - 1)], dtype)


def _resampling(old: int, new: int, step: float, mode: str, corners: bool, dtype: str) -> Array:
    steps = np.arange(new)
    source = computed(steps * (old - 1) / max(new - 1, 1)) if corners else computed((steps + 0.5) * step) - 0.5
    return _cubic(source, old, dtype) if mode == "bicubic" else _tent(np.clip(source, 0, old - 1), old, dtype)


@op(
    samples=[
        *given(IMAGES, size=(17, 29), mode="bilinear"),
        *given(IMAGES, prefix="nearest", size=(17, 29), mode="nearest"),
        Sample("corners", x=normal(2, 3, 11, 13), size=(17, 29), mode="bilinear", corners=True),
        Sample("smaller", x=normal(2, 3, 11, 13), size=(4, 5), mode="bilinear"),
        Sample("to-one-pixel", x=uniform(1, 3, 4, 4), size=(1, 1), mode="bilinear"),
        Sample("to-one-element", x=uniform(1, 1, 4, 4), size=(1, 1), mode="bilinear"),
        Sample("corners-to-one-pixel", x=uniform(1, 3, 4, 4), size=(1, 1), mode="bilinear", corners=True),
        Sample("wide", x=normal(1, 1, 2, 601), size=(3, 1000), mode="bilinear"),
        Sample("bicubic", x=normal(2, 3, 11, 13), size=(17, 29), mode="bicubic"),
        Sample("nearest-wide", x=normal(1, 1, 2, 2100), size=(4, 4200), mode="nearest"),
        Sample("nearest-double", x=normal(1, 128, 8, 16), size=(16, 32), mode="nearest", workloads=[GAUGAN]),
        *[
            Sample(f"{mode}-by-factor", x=normal(2, 3, 11, 13), size=None, mode=mode, factor=1.73, only="torch")
            for mode in ("nearest", "bilinear")
        ],
        Sample("nearest-smaller", x=normal(2, 3, 11, 13).strided(), size=(4, 5), mode="nearest"),
        Sample("bicubic-corners", x=normal(2, 3, 11, 13).channels_last(), size=(5, 29), mode="bicubic", corners=True),
        Sample("from-one-pixel", x=normal(2, 3, 1, 1), size=(4, 5), mode="bilinear", corners=True),
    ],
    products=None,
)
def interpolate(x: Array, size: Any, mode: str, corners: bool | None = None, factor: float | None = None) -> Array:
    """A `factor` sets the step between samples itself; the sizes' ratio differs from it by their rounding."""
    olds = x.shape[2:]
    news = size or [int(old * factor) for old in olds]
    steps = [1 / factor if factor else old / new for old, new in zip(olds, news)]
    if mode == "nearest":
        rows, columns = ((np.arange(new) * step + 1e-9).astype(int) for new, step in zip(news, steps))
        return x[:, :, rows[:, None], columns]
    rows, columns = (
        _resampling(old, new, step, mode, bool(corners), x.dtype) for old, new, step in zip(olds, news, steps)
    )
    return rows @ x @ columns.T


interpolate.bind(
    torch=lambda torch, x, size, mode, corners, factor: torch.nn.functional.interpolate(x, size, factor, mode, corners),
    jittor=lambda jt, x, size, mode, corners, factor: jt.nn.interpolate(x, size, factor, mode, bool(corners)),
)


@op(
    samples=[
        *[
            Sample(name, x=normal(2, 3, 5, 7), grid=uniform(2, 9, 11, 2, low=-1.2, high=1.2).fixed(), corners=corners)
            for name, corners in [("odd-tail", False), ("corners", True)]
        ],
        Sample(
            "border",
            x=normal(2, 3, 5, 7),
            grid=uniform(2, 9, 11, 2, low=-1.2, high=1.2),
            corners=False,
            padding="border",
            dtypes=["float32"],
        ),
    ],
    products=None,
)
def grid_sample(x: Array, grid: Array, corners: bool, padding: str = "zeros") -> Array:
    def weights(axis: int, length: int) -> Array:
        unit = (grid[..., axis].reshape(len(x), 1, -1) + 1) / 2
        source = unit * (length - 1) if corners else unit * length - 0.5
        return _tent(np.clip(source, 0, length - 1) if padding == "border" else source, length, x.dtype)

    sampled = (weights(1, x.shape[2]) @ x * weights(0, x.shape[3])).sum(-1)
    return sampled.reshape(*x.shape[:2], *grid.shape[1:3])


grid_sample.bind(
    torch=lambda torch, x, grid, corners, padding: torch.nn.functional.grid_sample(
        x, grid, padding_mode=padding, align_corners=corners
    ),
    jittor=lambda jt, x, grid, corners, padding: jt.nn.grid_sample(
        x, grid, padding_mode=padding, align_corners=corners
    ),
)


@op(
    samples=[
        *given(IMAGES, margins=(1, 2, 3, 0), value=-1.5),
        Sample("labels", x=integers(1, 1, 5, 257), margins=(0, 1, 0, 0), value=-100, dtypes=INTEGERS),
        *given(IMAGES, prefix="reflect", margins=(1, 4, 3, 2), mode="reflect"),
        *given(IMAGES[:1], prefix="replicate", margins=(1, 2, 2, 0), mode="replicate"),
        *given(IMAGES[:1], prefix="circular", margins=(1, 2, 3, 0), mode="circular"),
        Sample("cropping", x=normal(2, 3, 11, 13).strided(), margins=(-2, 3, 1, -4)),
        Sample("reflect-long", x=normal(1, 1, 2, 70001), margins=(200, 200, 0, 0), mode="reflect"),
        Sample("reflect-widest", x=normal(2, 3, 4, 5), margins=(4, 4, 3, 3), mode="reflect"),
    ]
)
def pad(x: Array, margins: tuple[int, ...], mode: str = "constant", value: float = 0) -> Array:
    left, right, top, bottom = np.maximum(0, np.negative(margins))
    x = x[:, :, top : x.shape[2] - bottom, left : x.shape[3] - right]
    widths = np.maximum(0, [(0, 0), (0, 0), margins[2:], margins[:2]])
    if mode == "constant":
        return np.pad(x, widths, constant_values=value)
    numpy_mode: Any = {"replicate": "edge", "circular": "wrap"}.get(mode, mode)
    return np.pad(x, widths, numpy_mode)


pad.bind(
    torch=lambda torch, x, margins, mode, value: torch.nn.functional.pad(x, margins, mode, value),
    jittor=lambda jt, x, margins, mode, value: jt.nn.pad(x, margins, mode, value),
)


@op(samples=[Sample("odd-tail", x=normal(2, 18, 5, 7)), Sample("channels-last", x=normal(2, 18, 5, 7).channels_last())])
def pixel_shuffle(x: Array) -> Array:
    batch, _, height, width = x.shape
    return (
        x.reshape(batch, -1, 3, 3, height, width).transpose(0, 1, 4, 2, 5, 3).reshape(batch, -1, 3 * height, 3 * width)
    )


pixel_shuffle.bind(
    torch=lambda torch, x: torch.nn.functional.pixel_shuffle(x, 3), jittor=lambda jt, x: jt.nn.PixelShuffle(3)(x)
)
