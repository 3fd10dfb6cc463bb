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
from opfarm.suite.inputs import flattened, substituted
from opfarm.suite.reference.complex import Complex
from opfarm.suite.reference.dtypes import COMPLEX, FLOAT8, FORMATS, Array
from opfarm.suite.reference.elementwise import cast
from opfarm.suite.reference.estimate import Estimate, gradients
from opfarm.suite.reference.rounding import HUGE, HUGE_SHARE, PRECISION, SIGMAS, HasProducts, Precision, step_variance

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
    part: str = ""  # of a complex output: "real" or "imag"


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
            self.count = len({x.output for x in self._whole}) if self._whole is not None else self._plan_chunks()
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

    @property
    def has_float8(self) -> bool:
        return any(x.dtype in FLOAT8 for x in (*self.operands.values(), *(self._whole or ())))

    def _defect(self, error: Exception) -> SuiteError:
        return SuiteError(f"the reference of {self.case.id} failed: {type(error).__name__}: {error}")

    def _evaluate_whole(self) -> list[Expected]:
        results = self._evaluate(self.operands, (), 1)
        return [part for position, (name, x) in enumerate(results.items()) for part in _parts(position, name, x)]

    def _evaluate(self, operands: Mapping[str, Operand], where: tuple[slice, ...], chunks: int) -> dict[str, Array]:
        """The outputs by name, or in backward mode the inputs' gradients. `where` is their part of the output."""
        token = PRECISION.set(self._precision._replace(chunks=chunks))
        try:
            with np.errstate(all="ignore"):
                inputs = {name: self._estimate(operand) for name, operand in operands.items()}
                outputs = flattened(self._reference(inputs))
                if self.case.mode != "backward":
                    return dict(zip(output_names(self.case, len(outputs)), outputs, strict=True))
                roots = {i: x for i, x in enumerate(outputs) if getattr(_as_real(x), "differentiable", False)}
                leaves = {name: inputs[name] for name, operand in operands.items() if operand.differentiable}
                if not roots:
                    raise ValueError("it has no gradient; give the op modes=FORWARD")
                if not self.seeds:
                    self.seeds = {i: self.case.output_gradient(str(i), x.shape, x.dtype) for i, x in roots.items()}
                seeds = [self._estimate(seed._replace(values=seed.values[where])) for seed in self.seeds.values()]
                found = gradients(*([_as_real(x) for x in xs] for xs in (roots.values(), seeds, leaves.values())))
                return {f"gradient of {name}": _like(leaves[name], x) for name, x in zip(leaves, found, strict=True)}
        except HasProducts:
            self._precision = self._precision._replace(everywhere=self._precision.with_products)
            return self._evaluate(operands, where, chunks)
        finally:
            PRECISION.reset(token)

    def _reference(self, inputs: Mapping[str, Array]) -> Array:
        with contextlib.nullcontext() if self.case.is_shipped else _ONE_AT_A_TIME:
            return self.case.op.reference(**substituted(self.case.arguments, inputs))

    def _estimate(self, operand: Operand) -> Array:
        if operand.dtype in COMPLEX:
            pairs = np.stack([operand.values.real, operand.values.imag], -1)
            return Complex.of_pairs(self._estimate(operand._replace(values=pairs, dtype=COMPLEX[operand.dtype])))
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


def output_names(case: Case, count: int) -> list[str]:
    """The inputs that the call changes come first."""
    if (others := count - len(case.changed)) < 0:
        raise ValueError("it must return the new value of each input that the op changes")
    outputs = ["output"] if others == 1 else [f"output {i}" for i in range(others)]
    return [*(f"changed {name}" for name in case.changed), *outputs]


def _as_real(x: Array) -> Array:
    return x.pairs if isinstance(x, Complex) else x


def _like(leaf: Array, gradient: Array) -> Array:
    """A gradient has the dtype of its input."""
    dtype = _as_real(leaf).dtype
    gradient = gradient if gradient.dtype == dtype else cast(gradient, dtype)
    return Complex.of_pairs(gradient) if isinstance(leaf, Complex) else gradient


def _parts(position: int, name: str, result: Array) -> list[Expected]:
    if not isinstance(result, Complex):
        return [_expected(position, name, result)]
    pairs = _expected(position, name, result.pairs)  # together, since a kernel may mix their errors
    allowance = None if pairs.allowance is None else np.hypot.reduce(pairs.allowance, -1)
    return [
        Expected(position, f"{name}.{part}", result.shape, pairs.dtype, pairs.values[..., i], allowance, part=part)
        for i, part in enumerate(("real", "imag"))
    ]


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
    if x.dtype == "float64" and (huge := np.isfinite(x.value) & (np.abs(x.value) > HUGE)).any():
        rest = _allowance(Estimate(np.where(huge, 0, x.value), x.dtype, np.where(huge, 0, x.variance)))
        return np.where(huge, HUGE_SHARE * np.abs(x.value), 0 if rest is None else rest)
    inexact = x.variance > 0
    variances = x.variance[inexact]
    if not variances.size:
        return None
    few = np.sort(variances[:: variances.size // MEDIAN_SAMPLE | 1])
    return SIGMAS * np.sqrt(x.variance + inexact * few[(few.size - 1) // 2])
