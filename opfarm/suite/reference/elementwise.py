"""Elementwise steps of a reference."""

from __future__ import annotations

import math
from functools import partial
from typing import Any, Callable

import numpy as np

from opfarm.suite.reference.dtypes import FINITE_FLOAT8, FORMATS, Array, rounded
from opfarm.suite.reference.estimate import RULES, Estimate, constant, implements, promoted, value_of, variance_of
from opfarm.suite.reference.rounding import ARITHMETIC, LIBRARY, SIGMAS, SINGLE, finer, step_variance

Slope = Callable[..., Array]  # a partial derivative, from the result and the operands


def smooth(
    function: Callable[..., Array], *slopes: Slope, noise: float = ARITHMETIC, floor: Slope | None = None
) -> Any:
    """The rule for a differentiable function. `floor` is an error that does not shrink with the result."""

    def rule(*operands: Array) -> Estimate:
        values = [value_of(x) for x in operands]
        value, dtype = function(*values), promoted(operands)
        variance = step_variance(value, dtype, noise)
        if floor:
            variance = variance + np.square(floor(value, *values) * finer(dtype))
        for x, slope in zip(operands, slopes):
            if variance_of(x) is not None:
                variance = variance + np.square(slope(value, *values)) * x.variance
        held = Estimate(value, dtype, variance)

        def pull(slope: Slope, gradient: Array) -> Array:
            factor = slope(held, *map(constant, operands))
            return gradient if isinstance(factor, int) and factor == 1 else gradient * factor

        return Estimate(value, dtype, held.variance, zip(operands, (partial(pull, slope) for slope in slopes)))

    return rule


def _erf(x: Array) -> Array:
    return np.fromiter(map(math.erf, np.ravel(x).tolist()), np.float64).reshape(np.shape(x))


def logistic(x: Array) -> Array:
    return 1 / (1 + np.exp(-x))


def _unit_floor(y: Array, x: Array) -> float:
    """Functions of order one are approximated to an absolute error, also where they cross zero."""
    return ARITHMETIC


def _exponent_floor(y: Array, x: Array) -> Array:
    """Kernels take exp2 of a rounded x / ln 2."""
    return SINGLE * x * y


erf = smooth(_erf, lambda y, x: np.exp(-x * x) * (2 / math.sqrt(math.pi)), noise=LIBRARY, floor=_unit_floor)
sigmoid = smooth(logistic, lambda y, x: y * (1 - y), noise=LIBRARY, floor=_unit_floor)

RULES.update(
    {
        np.add: smooth(np.add, lambda y, a, b: 1, lambda y, a, b: 1),
        np.subtract: smooth(np.subtract, lambda y, a, b: 1, lambda y, a, b: -1),
        np.multiply: smooth(np.multiply, lambda y, a, b: b, lambda y, a, b: a),
        np.divide: smooth(np.divide, lambda y, a, b: 1 / b, lambda y, a, b: -y / b),
        np.remainder: smooth(np.remainder, lambda y, a, b: 1, lambda y, a, b: -np.floor(value_of(a) / value_of(b))),
        np.square: smooth(np.square, lambda y, x: 2 * x),
        np.sqrt: smooth(np.sqrt, lambda y, x: 0.5 / y),
        np.power: smooth(np.power, lambda y, a, b: b * a ** (b - 1), lambda y, a, b: y * np.log(a), noise=LIBRARY),
        np.exp: smooth(np.exp, lambda y, x: y, noise=LIBRARY, floor=_exponent_floor),
        np.expm1: smooth(np.expm1, lambda y, x: y + 1, noise=LIBRARY, floor=_exponent_floor),
        np.log: smooth(np.log, lambda y, x: 1 / x, noise=LIBRARY, floor=_unit_floor),
        np.log1p: smooth(np.log1p, lambda y, x: 1 / (1 + x), noise=LIBRARY),
        np.sin: smooth(np.sin, lambda y, x: np.cos(x), noise=LIBRARY, floor=_unit_floor),
        np.cos: smooth(np.cos, lambda y, x: -np.sin(x), noise=LIBRARY, floor=_unit_floor),
        np.tanh: smooth(np.tanh, lambda y, x: 1 - y * y, noise=LIBRARY, floor=_unit_floor),
    }
)


def _on_values(function: Callable[..., Array], *args: Any, **kwargs: Any) -> Array:
    return function(*map(value_of, args), **kwargs)


def _stepwise(function: Callable[..., Array], x: Estimate) -> Estimate:
    return Estimate(function(x.value), x.dtype)


_TESTS = (np.less, np.less_equal, np.greater, np.greater_equal, np.equal, np.not_equal, np.isnan, np.isinf, np.isfinite)
_POSITIONS = (np.argmax, np.argmin, np.argsort, np.nonzero, np.searchsorted)
RULES.update({function: partial(_on_values, function) for function in (*_TESTS, *_POSITIONS)})
RULES.update({function: partial(_stepwise, function) for function in (np.floor, np.ceil, np.rint, np.trunc, np.sign)})


@implements(np.negative)
def _negative(x: Estimate) -> Estimate:
    return Estimate(-x.value, x.dtype, x.variance, [(x, _negative)])


@implements(np.absolute)
def _absolute(x: Estimate) -> Estimate:
    def pull(gradient: Estimate) -> Array:
        """At zero, frameworks give anything from -1 to 1."""
        doubt = np.square(gradient.value * (x.value == 0) * (1.02 / SIGMAS))
        inherited = 0.0 if gradient.variance is None else gradient.variance
        return Estimate(gradient.value * np.sign(x.value), gradient.dtype, doubt + inherited)

    return Estimate(np.abs(x.value), x.dtype, x.variance, [(x, pull)])


def shared(gradient: Estimate, wins: Array, ties: Array) -> Estimate:
    """An operand's part of a maximum's gradient. At a tie frameworks give it all, none or a share: each is right."""
    share = np.where(ties, 0.5, wins)
    doubt = np.square(gradient.value * ties * (0.51 / SIGMAS))
    inherited = 0.0 if gradient.variance is None else gradient.variance * (share > 0)
    return Estimate(gradient.value * share, gradient.dtype, doubt + inherited)


def _extreme(function: Callable[..., Array], a: Array, b: Array) -> Estimate:
    value = function(value_of(a), value_of(b))
    spread = sum(x.variance for x in (a, b) if variance_of(x) is not None)
    ties = np.square(value_of(a) - value_of(b)) <= SIGMAS**2 * spread
    wins = [(x, value == value_of(x)) for x in (a, b)]
    variance = sum(x.variance * (won | ties) for x, won in wins if variance_of(x) is not None)
    return Estimate(value, promoted((a, b)), variance, [(x, partial(shared, wins=won, ties=ties)) for x, won in wins])


RULES.update({function: partial(_extreme, function) for function in (np.maximum, np.minimum)})


@implements(np.clip)
def _clip(x: Array, low: Array, high: Array) -> Array:
    return np.minimum(np.maximum(x, low), high)


def cast(x: Array, dtype: str) -> Array:
    """`x` as a kernel holds it in `dtype`. Steps on the result round to that dtype."""
    if isinstance(x, Estimate) and x.dtype == FINITE_FLOAT8 and (np.abs(x.value) > FORMATS[x.dtype].largest).any():
        raise ValueError(f"it goes on with a value past the range of {x.dtype}, where frameworks differ")
    if dtype not in FORMATS:
        return np.asarray(value_of(x)).astype(dtype)
    back = [(x, lambda gradient: cast(gradient, x.dtype))]
    if dtype == "float64" and not isinstance(x, Estimate) and np.asarray(x).dtype.kind == "f":
        return Estimate(x, dtype, step_variance(np.asarray(x), dtype))  # the reference's own arithmetic has rounded it
    if variance_of(x) is None:
        nearest = rounded(value_of(x), dtype)
        if dtype == FINITE_FLOAT8:  # the verdict must tell an overflow, and its sign, from a NaN
            nearest = np.where(np.isnan(nearest), np.multiply(value_of(x), np.inf), nearest)
        return Estimate(nearest, dtype, None, back)
    lossless = dtype in (x.dtype, "float64") or (dtype == "float32" and x.dtype != "float64")
    return Estimate(x.value, dtype, x.variance if lossless else x.variance + step_variance(x.value, dtype), back)


def computed(values: Array) -> Estimate:
    """Numbers that a kernel works out for itself in fp32, such as coordinates."""
    return Estimate(values, "float32", step_variance(np.asarray(values, np.float64), "float32"))
