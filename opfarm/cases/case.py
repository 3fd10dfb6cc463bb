"""A case: one call, as plain data. Where it came from makes no difference to anything that takes it."""

from __future__ import annotations

import json
import threading
import zlib
from typing import Any, Container, Iterator, Mapping, NamedTuple

import numpy as np

from opfarm.case_id import CaseId
from opfarm.cases.encoding import check_fields, decoded, encoded
from opfarm.suite.inputs import check_names
from opfarm.suite.layouts import placed
from opfarm.suite.op import CASE_DTYPE, MODES, Chunks, Op, Sample
from opfarm.suite.reference.dtypes import COMPLEX, DTYPES, FLOATS, FORMATS, HALVES, Array, rounded

# Of a sample
_OPTIONS: dict[str, type] = {"only": str, "training": bool, "unspecified": bool, "expands_to": int, "chunks": list}


class _PerThread(threading.local):
    def __init__(self) -> None:
        self.random = np.random.RandomState()  # reseeding one is twenty times cheaper than making another


_own = _PerThread()


class Operand(NamedTuple):
    """An input as drawn for one case."""

    values: Array
    dtype: str
    differentiable: bool


class Case:
    def __init__(self, op: Op, sample: Sample, dtype: str, mode: str = "forward") -> None:
        check_names("dtype", [dtype], DTYPES)
        check_names("mode", [mode], MODES)
        self.op, self.dtype, self.mode = op, dtype, mode
        self.sample = sample if sample.op is op else op.fit(sample)
        self.id = CaseId(op.name, sample.name, dtype, mode)
        self.inputs = self.sample.inputs
        if obstacle := _obstacle(self.sample, dtype, mode):
            raise ValueError(f"there can be no case {self.id}: {obstacle}")

    def as_data(self) -> dict[str, Any]:
        """For JSON. It names the op, and leaves out the arguments and options that have their default."""
        parameters, arguments = self.op.signature.parameters, {}
        for name, value in self.sample.arguments.items():
            if value is not (CASE_DTYPE if name == "dtype" else parameters[name].default):
                arguments[name] = encoded(value)
        options = {name: value for name in _OPTIONS if (value := getattr(self.sample, name))}
        if self.sample.chunks:
            options["chunks"] = list(self.sample.chunks)
        naming = {"op": self.op.name, "sample": self.sample.name, "dtype": self.dtype, "mode": self.mode}
        return {**naming, "arguments": arguments, **options}

    @classmethod
    def from_data(cls, data: Mapping[str, Any], op: Op) -> Case:
        check_fields(
            "a case", data, {**dict.fromkeys(("op", "sample", "dtype", "mode"), str), "arguments": dict, **_OPTIONS}
        )
        options = {name: data[name] for name in _OPTIONS if name in data}
        if "chunks" in options:
            options["chunks"] = Chunks(*options["chunks"])
        sample = Sample(data["sample"], **options)
        sample.arguments = {name: decoded(value) for name, value in data["arguments"].items()}
        return cls(op, sample, data["dtype"], data.get("mode", "forward"))

    def as_json(self) -> str:
        return json.dumps(self.as_data())

    def __eq__(self, other: object) -> bool:
        if not (isinstance(other, Case) and self.id == other.id):
            return False
        return self.sample is other.sample or self.as_json() == other.as_json()

    def __hash__(self) -> int:
        return hash(self.id)

    def __repr__(self) -> str:
        return f"<Case {self.id}>"

    @property
    def is_shipped(self) -> bool:
        return self.op.module.startswith("opfarm.ops.")

    @property
    def tier(self) -> str:
        costly = self.mode == "graph" or (self.mode == "backward" and self.dtype in HALVES)  # in kernels to compile
        return "default" if self.sample.tier == "quick" and costly else self.sample.tier

    @property
    def arguments(self) -> dict[str, Any]:
        """In the reference's order."""
        return {name: self.dtype if value is CASE_DTYPE else value for name, value in self.sample.arguments.items()}

    def binding(self, framework: str, parts: Container[str]) -> str | None:
        """The module through which it runs on a stack: the framework itself, or a plugin among the stack's parts."""
        if ("torch" if self.mode == "graph" else self.sample.only) not in (None, framework):
            return None
        if framework in self.op.bindings:
            return framework
        return next((module for module in self.op.bindings if module in parts), None)

    def dtype_of(self, name: str) -> str:
        return self.inputs[name].dtype or self.dtype

    @property
    def changed(self) -> list[str]:
        return [name for name, recipe in self.inputs.items() if recipe.is_changed]

    @property
    def widened(self) -> list[str]:
        """The inputs that its mode hands over as fp32. Their values fit the case's dtype, so no cast changes them."""
        if self.mode not in ("mixed", "autocast"):
            return []
        floats = [name for name in self.inputs if self.dtype_of(name) in FLOATS]
        return floats[:1] if self.mode == "mixed" else floats

    @property
    def leaves(self) -> list[str]:
        """The inputs that need a gradient."""
        if not (self.mode == "backward" or (self.mode == "forward" and self.sample.training)):
            return []
        inexact = (name for name in self.inputs if self.dtype_of(name) in FORMATS or self.dtype_of(name) in COMPLEX)
        return [name for name in inexact if self.inputs[name].differentiable and not self.inputs[name].is_changed]

    @property
    def gradient_layout(self) -> str:
        """As awkward as the first input's. Where there is a choice it differs, so that one cannot serve for both."""
        first = next((recipe.layout for recipe in self.inputs.values()), "contiguous")
        if not isinstance(first, str):
            return "strided"
        return {"transposed": "strided", "strided": "transposed"}.get(first, first)

    def draw(self) -> dict[str, Operand]:
        """The same on every machine, and different for every case, so that no stale result can pass."""
        random, leaves = self.seeded("inputs"), self.leaves
        return {
            name: Operand(recipe.draw(random, self.dtype_of(name)), self.dtype_of(name), name in leaves)
            for name, recipe in self.inputs.items()
        }

    def output_gradient(self, name: str, shape: tuple[int, ...], dtype: str) -> Operand:
        """What the backward pass starts from: of either sign, and never near zero."""
        draws = self.seeded(name).uniform(-1, 1, (*shape, 2) if dtype in COMPLEX else shape)
        values = np.ones_like(draws) if self.sample.unspecified else np.asarray(draws + np.copysign(0.5, draws))
        if dtype in COMPLEX:
            values = np.asarray(values[..., 0] + 1j * values[..., 1])
        if self.gradient_layout == "expanded":
            placed(values, self.gradient_layout)
        return Operand(rounded(values, dtype), dtype, False)

    def seeded(self, purpose: str) -> np.random.RandomState:
        _own.random.seed(zlib.crc32(f"{self.id} {purpose}".encode()))
        return _own.random


def cases_of(op: Op) -> Iterator[Case]:
    for sample in op.fitted:
        for dtype in sample.dtypes or op.dtypes:
            for mode in op.modes:
                if _applies(op, sample, dtype, mode) and not _obstacle(sample, dtype, mode):
                    yield Case(op, sample, dtype, mode)


def _applies(op: Op, sample: Sample, dtype: str, mode: str) -> bool:
    if sample.modes is not None and mode not in sample.modes:
        return False
    if mode == "forward":
        return True
    if mode == "backward":
        return dtype in FORMATS or dtype in COMPLEX
    # The other modes test a mechanism, not a shape: the first sample and the real models' are enough.
    if mode == "graph":
        return sample is op.fitted[0]
    return sample is op.fitted[0] or bool(sample.workloads)


def _obstacle(sample: Sample, dtype: str, mode: str) -> str:
    """Why no stack could be asked for this; empty if any could."""
    changed = [x for x in sample.inputs.values() if x.is_changed]
    if mode in ("mixed", "autocast") and dtype not in HALVES:
        return f"{mode} mode is for float16 and bfloat16"
    if changed and mode in ("backward", "autocast"):
        return f"a call that changes its inputs has no {mode} mode"
    return "the elements of a changed input may not overlap" * any(x.may_overlap for x in changed)
