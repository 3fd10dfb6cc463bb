"""A case: an op, a sample, a dtype and a mode."""

import threading
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from opfarm.reference.dtypes import FLOATS, HALVES, Array, rounded
from opfarm.suite.inputs import Input
from opfarm.suite.op import Op, Sample


class _PerThread(threading.local):
    def __init__(self) -> None:
        self.random = np.random.RandomState()  # reseeding one is twenty times cheaper than making another


_own = _PerThread()


class Operand(NamedTuple):
    """An input as drawn for one case."""

    values: Array
    dtype: str
    layout: str
    differentiable: bool


@dataclass(frozen=True)
class Case:
    op: Op
    sample: Sample
    dtype: str
    mode: str

    @cached_property
    def id(self) -> str:
        return f"{self.op.name}/{self.sample.name}/{self.dtype}/{self.mode}"

    @property
    def is_shipped(self) -> bool:
        return self.op.module.startswith("opfarm.ops.")

    @property
    def tier(self) -> str:
        tier = "quick" if self.sample is self.op.samples[0] else self.sample.tier
        costly = self.mode == "graph" or (self.mode == "backward" and self.dtype in HALVES)  # in kernels to compile
        return "default" if tier == "quick" and costly else tier

    @cached_property
    def arguments(self) -> dict[str, Any]:
        return self.op.arguments(self.sample, self.dtype)

    @property
    def inputs(self) -> dict[str, Input]:
        return {name: value for name, value in self.arguments.items() if isinstance(value, Input)}

    @property
    def floats(self) -> list[str]:
        return [name for name, recipe in self.inputs.items() if (recipe.dtype or self.dtype) in FLOATS]

    @property
    def widened(self) -> list[str]:
        """The inputs that its mode hands over as fp32. Their values fit the case's dtype, so no cast changes them."""
        return self.floats[:1] if self.mode == "mixed" else self.floats if self.mode == "autocast" else []

    @property
    def needs_gradients(self) -> bool:
        return self.mode == "backward" or (self.mode == "forward" and self.sample.training)

    @property
    def gradient_layout(self) -> str:
        """As awkward as the first input's. Where there is a choice it differs, so that one cannot serve for both."""
        first = next(iter(self.inputs.values())).layout
        return {"transposed": "strided", "strided": "transposed"}.get(first, first)

    def draw(self) -> dict[str, Operand]:
        """The same on every machine, and different for every case, so that no stale result can pass."""
        random = self.seeded("inputs")
        operands = {}
        for name, recipe in self.inputs.items():
            dtype = recipe.dtype or self.dtype
            differentiable = self.needs_gradients and recipe.differentiable and dtype in FLOATS
            operands[name] = Operand(recipe.draw(random, dtype), dtype, recipe.layout, differentiable)
        return operands

    def output_gradient(self, name: str, shape: tuple[int, ...], dtype: str) -> Operand:
        """What the backward pass starts from: of either sign, and never near zero."""
        draws = self.seeded(name).uniform(-1, 1, shape)
        values = np.ones(shape) if self.sample.unspecified else draws + np.copysign(0.5, draws)
        if self.gradient_layout == "expanded" and shape:
            values[:] = values[:1]
        return Operand(rounded(values, dtype), dtype, self.gradient_layout, False)

    def seeded(self, purpose: str) -> np.random.RandomState:
        _own.random.seed(zlib.crc32(f"{self.id} {purpose}".encode()))
        return _own.random


def cases_of(op: Op) -> Iterator[Case]:
    for sample in op.samples:
        for dtype in sample.dtypes or op.dtypes:
            for mode in op.modes:
                if _applies(op, sample, dtype, mode):
                    yield Case(op, sample, dtype, mode)


def _applies(op: Op, sample: Sample, dtype: str, mode: str) -> bool:
    if sample.modes is not None and mode not in sample.modes:
        return False
    if mode == "forward":
        return True
    if mode == "backward":
        return dtype in FLOATS
    # The other modes test a mechanism, not a shape: the first sample and the real models' are enough.
    if mode == "graph":
        return sample is op.samples[0]
    return dtype in HALVES and (sample is op.samples[0] or bool(sample.workloads))
