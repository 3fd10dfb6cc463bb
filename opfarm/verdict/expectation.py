"""What a case should return: the reference's values, and each element's allowance."""

import contextlib
import copy
import math
import threading
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from opfarm.cases.case import Case, Operand
from opfarm.errors import SuiteError
from opfarm.reference.dtypes import FORMATS, Array
from opfarm.reference.estimate import Estimate, gradients
from opfarm.reference.rounding import PRECISION, SIGMAS, HasProducts, Precision, step_variance

CHUNK_ELEMENTS = 1 << 21
MEDIAN_SAMPLE = 4096
_ONE_AT_A_TIME = threading.Lock()  # a user's reference may use global state, such as NumPy's seed


class Expected(NamedTuple):
    """One output, or one chunk of it."""

    output: int
    name: str
    shape: tuple[int, ...]  # of the whole output
    dtype: str
    values: Array
    allowance: Array  # None where nothing but the exact value will do
    where: tuple[slice, ...] = ()


class Made(NamedTuple):
    """All that is drawn and computed for a case that is judged whole."""

    operands: dict[str, Operand]
    seeds: dict[int, Operand]
    outputs: list[Expected]


def precision_of(case: Case, declared: Mapping[str, int]) -> Precision:
    products = case.op.products or ""
    half = declared.get("half", 23) if products else 23
    everywhere = declared.get("all", half if products == "pool" else 23)
    return Precision(declared.get(products, 23), everywhere, products == "conv", half)


class Expectation:
    """A case's drawn inputs and its reference. Iterating yields what is `Expected`."""

    def __init__(self, case: Case, declared: Mapping[str, int], made: Made | None = None) -> None:
        self.case = case
        self.seeds: dict[int, Operand] = {}  # output gradients, by the output's position
        self._precision = precision_of(case, declared)
        self._whole: list[Expected] | None
        try:
            if made:
                self.operands, self.seeds, self._whole = made
            else:
                self.operands = case.draw()
                self._whole = None if case.sample.chunks else self._evaluate_whole()
            self.count = len(self._whole) if self._whole is not None else self._plan_chunks()
        except Exception as error:
            raise self._defect(error) from error

    @property
    def made(self) -> Made:
        return Made(self.operands, self.seeds, list(self))

    def on(self, operands: dict[str, Operand]) -> "Expectation":
        """What the same call should return for other values."""
        other = copy.copy(self)
        other.operands = operands
        other._whole = None if self._whole is None else other._evaluate_whole()
        return other

    def __iter__(self) -> Iterator[Expected]:
        try:
            yield from self._whole if self._whole is not None else self._evaluate_chunks()
        except Exception as error:
            raise self._defect(error) from error

    @property
    def is_coarse(self) -> bool:
        """Whether the stack declares less than full fp32 precision for this case."""
        return min(self._precision.products, self._precision.everywhere) < 23

    def _defect(self, error: Exception) -> SuiteError:
        return SuiteError(f"the reference of {self.case.id} failed: {type(error).__name__}: {error}")

    def _evaluate_whole(self) -> list[Expected]:
        results = self._evaluate(self.operands, (), 1)
        return [_expected(position, name, result) for position, (name, result) in enumerate(results.items())]

    def _evaluate(self, operands: Mapping[str, Operand], where: tuple[slice, ...], chunks: int) -> dict[str, Array]:
        """The outputs by name, or in backward mode the inputs' gradients. `where` is their part of the output."""
        token = PRECISION.set(self._precision._replace(chunks=chunks))
        try:
            with np.errstate(all="ignore"):
                inputs = {name: self._estimate(operand) for name, operand in operands.items()}
                result = self._reference(inputs)
                outputs = list(result) if isinstance(result, tuple | list) else [result]
                if self.case.mode != "backward":
                    return {f"output {i}" if len(outputs) > 1 else "output": x for i, x in enumerate(outputs)}
                roots = {i: x for i, x in enumerate(outputs) if isinstance(x, Estimate) and x.differentiable}
                leaves = {name: inputs[name] for name, operand in operands.items() if operand.differentiable}
                if not roots:
                    raise ValueError("it has no gradient; give the op modes=FORWARD")
                if not self.seeds:
                    self.seeds = {i: self.case.output_gradient(str(i), x.shape, x.dtype) for i, x in roots.items()}
                seeds = [self._estimate(seed._replace(values=seed.values[where])) for seed in self.seeds.values()]
                found = gradients(list(roots.values()), seeds, list(leaves.values()))
                return {f"gradient of {name}": x for name, x in zip(leaves, found, strict=True)}
        except HasProducts:
            self._precision = self._precision._replace(everywhere=self._precision.with_products)
            return self._evaluate(operands, where, chunks)
        finally:
            PRECISION.reset(token)

    def _reference(self, inputs: Mapping[str, Array]) -> Array:
        with contextlib.nullcontext() if self.case.is_shipped else _ONE_AT_A_TIME:
            return self.case.op.reference(**{**self.case.arguments, **inputs})

    def _estimate(self, operand: Operand) -> Array:
        if operand.dtype not in FORMATS:
            return operand.values
        demoted = operand.dtype == "float32" and self._precision.everywhere < 23
        variance = step_variance(np.asarray(operand.values, np.float64), "float32") if demoted else None
        return Estimate(operand.values, operand.dtype, variance, leaf=operand.differentiable)

    def _plan_chunks(self) -> int:
        """Find the whole output's shape from a thin slice, and count the results."""
        chunks: Any = self.case.sample.chunks
        name, axis = next(iter(chunks.inputs.items()))
        self._length = self.operands[name].values.shape[axis]
        thin = {name: operand._replace(differentiable=False) for name, operand in self._cut(slice(1)).items()}
        output = self._reference({name: self._estimate(operand) for name, operand in thin.items()})
        shape = list(output.shape)
        shape[chunks.output] = self._length
        self._shape = tuple(shape)
        size = max(math.prod(shape), *(self.operands[name].values.size for name in chunks.inputs))
        self._step = max(1, self._length * CHUNK_ELEMENTS // size)
        if self.case.mode != "backward":
            return 1
        self.seeds = {0: self.case.output_gradient("0", self._shape, output.dtype)}
        return sum(operand.differentiable for operand in self.operands.values())

    def _cut(self, part: slice) -> dict[str, Operand]:
        chunks: Any = self.case.sample.chunks
        return {
            name: x._replace(values=x.values[_along(chunks.inputs[name], x.values.ndim, part)])
            if name in chunks.inputs
            else x
            for name, x in self.operands.items()
        }

    def _evaluate_chunks(self) -> Iterator[Expected]:
        chunks: Any = self.case.sample.chunks
        wholes = {f"gradient of {name}": (self.operands[name].values.shape, i) for name, i in chunks.inputs.items()}
        wholes["output"] = self._shape, chunks.output
        totals: dict[tuple[int, str], Array] = {}  # gradients of the inputs that every chunk shares
        starts = range(0, self._length, self._step)
        for start in starts:
            part = slice(start, start + self._step)
            where = _along(chunks.output, len(self._shape), part)
            results = self._evaluate(self._cut(part), where, len(starts) if self.seeds else 1)
            for position, (name, x) in enumerate(results.items()):
                if name in wholes:
                    shape, axis = wholes[name]
                    yield _expected(position, name, x)._replace(shape=shape, where=_along(axis, len(shape), part))
                else:
                    total = totals.get((position, name), Estimate(0.0, x.dtype, 0.0))
                    totals[position, name] = Estimate(total.value + x.value, x.dtype, total.variance + x.variance)
        for (position, name), total in totals.items():
            yield _expected(position, name, total)


def _along(axis: int, ndim: int, part: slice) -> tuple[slice, ...]:
    return (*[slice(None)] * (axis % ndim), part)


def _expected(position: int, name: str, result: Array) -> Expected:
    if isinstance(result, Estimate):
        return Expected(position, name, result.shape, result.dtype, result.value, _allowance(result))
    values = np.asarray(result)
    if values.dtype.kind not in "biu":
        raise TypeError(f"{name} does not come from the inputs; pass it through cast() to give it a dtype")
    return Expected(position, name, values.shape, values.dtype.name, values, None)


def _allowance(x: Estimate) -> Array:
    """An inexact element may also carry the array's typical error: kernels factor their algebra in many ways."""
    if x.variance is None or not x.value.any():
        return None
    inexact = x.variance > 0
    variances = x.variance[inexact]
    if not variances.size:
        return None
    few = np.sort(variances[:: variances.size // MEDIAN_SAMPLE | 1])
    return SIGMAS * np.sqrt(x.variance + inexact * few[(few.size - 1) // 2])
