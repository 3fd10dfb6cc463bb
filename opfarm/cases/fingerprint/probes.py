"""What the engine does, read from its answers to small fixed questions, so that only a change in behaviour shows.

Each step that a reference can take has a probe. An op depends on the probes of the steps that its code names.
"""

import hashlib
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache
from itertools import product
from math import inf, nan
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from opfarm import suite
from opfarm.cases.case import Case
from opfarm.cases.fingerprint.code import ANY_STEP
from opfarm.cases.verdict.expectation import Expectation, Expected, Made
from opfarm.cases.verdict.judge import Returned, judge
from opfarm.errors import SuiteError
from opfarm.suite import Input, Sample, cycle, normal
from opfarm.suite.layouts import Strides, placed
from opfarm.suite.op import Op
from opfarm.suite.reference.dtypes import COMPLEX, FLOATS, FORMATS, Array

Formula = Callable[[Array, Array], Array]

_X = normal(3, 11).plant((0, slice(5)), (0, 5, 5, -5, -5)).plant((1, 1), 3e-7).plant((2, 2), 3e-39)  # ties, and tiny
_Y = normal(3, 11).plant((0, 1), 5)  # a tie
_PLACES = np.arange(33).reshape(3, 11) % 3
_LONG = 2_000, 70_000  # terms: enough to drift, and so many that no order of summation excuses more
_BITS = 16  # of each number that count, so that NumPy's last bits do not


def _of_x(function: Callable[..., Array], *arguments: Any) -> Formula:
    return lambda x, y: function(x, *arguments)


_UNARY = (
    "absolute ceil cos exp expm1 floor isfinite isinf isnan log log1p negative rint sign sin sqrt square tanh trunc"
)
_BINARY = "add divide equal greater greater_equal less less_equal maximum minimum multiply not_equal remainder subtract"
_ALONG = "argmax argmin cumsum flip max mean min"
STEPS: dict[str, Formula] = {
    **{name: _of_x(getattr(np, name)) for name in [*_UNARY.split(), "transpose", "tril", "triu", "diagonal"]},
    **{name: getattr(np, name) for name in _BINARY.split()},
    **{name: _of_x(getattr(np, name), 1) for name in _ALONG.split()},
    **{name: _of_x(getattr(suite, name)) for name in ("constant", "erf", "sigmoid")},
    **{name: _of_x(getattr(np, name), 2) for name in ("repeat", "roll", "tile")},
    "argsort": lambda x, y: np.argsort(x[1:], 1),  # without the ties, whose order differs between processors
    "broadcast_to": _of_x(np.broadcast_to, (2, 3, 11)),
    "cast": lambda x, y: np.stack([suite.cast(x, dtype) for dtype in FLOATS]),
    "clip": _of_x(np.clip, 0, 0.5),
    "computed": lambda x, y: suite.computed(_PLACES / 7),
    "concatenate": lambda x, y: np.concatenate([x, y], 1),
    "index": lambda x, y: x[_PLACES[0]],
    "matmul": lambda x, y: x @ y.T,
    "nonzero": lambda x, y: np.nonzero(x)[1],
    "pad": lambda x, y: np.pad(np.pad(x, 1, "reflect"), 1, constant_values=2),
    "power": lambda x, y: np.absolute(x) ** y,
    "reshape": _of_x(np.reshape, -1),
    "scatter_sum": _of_x(suite.scatter_sum, _PLACES, 4),
    "searchsorted": lambda x, y: np.searchsorted(np.sort(x[0]), y),
    "sliding_window_view": _of_x(sliding_window_view, (2, 2)),
    "sort": lambda x, y: np.sort(x[1:], 1),
    "stack": lambda x, y: np.stack([x, y], 1),
    "sum": lambda x, y: np.concatenate([x.sum(1), *(np.broadcast_to(y[0, 0], (1, n)).sum(1) for n in _LONG)]),
    "swapaxes": _of_x(np.swapaxes, 0, 1),
    "take": _of_x(np.take, _PLACES),
    "take_along_axis": _of_x(np.take_along_axis, _PLACES, 1),
    "where": lambda x, y: np.where(_PLACES > 0, x, y),
}
_SYNONYMS = {  # Python's operators, and NumPy's other names
    **{"Add": "add", "Sub": "subtract", "Mult": "multiply", "Div": "divide", "Mod": "remainder", "Pow": "power"},
    **{"Lt": "less", "LtE": "less_equal", "Gt": "greater", "GtE": "greater_equal", "Eq": "equal", "NotEq": "not_equal"},
    **{"MatMult": "matmul", "USub": "negative", "Subscript": "index", "T": "transpose", "abs": "absolute"},
    **{
        "amax": "max",
        "amin": "min",
        "mod": "remainder",
        "pow": "power",
        "true_divide": "divide",
        "concat": "concatenate",
    },
}
_SUMMING = {"cumsum", "matmul", "mean", "scatter_sum"}  # only the probe of `sum` is long

_drawn: dict[str, str] = {}


class _Answer(NamedTuple):
    digest: str
    rounds: bool


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()


def steps_named(words: frozenset[str]) -> frozenset[str]:
    steps = STEPS.keys() if ANY_STEP in words else STEPS.keys() & {_SYNONYMS.get(word, word) for word in words}
    return frozenset([*steps, *(["sum", "add"] if steps & {"sum", *_SUMMING} else [])])


@cache
def allowances(steps: frozenset[str], dtype: str, products: str | None, backward: bool) -> str:
    """The values and allowances that these steps give in a float dtype."""
    if not backward and not any(_probe(step, dtype, products, "exact").rounds for step in steps):
        return digest([_probe(step, dtype, products, "exact") for step in sorted(steps)])
    steps |= {"multiply"}  # it shows the rounding of tiny results
    steps |= {"sum", "add", "scatter_sum"} if backward else set()  # gradients meet where an element was used twice
    kinds = "exact", "backward" if backward else "inexact"
    dtypes = dtype, "float32"  # a half dtype's own rounding would hide a change in what it shares with float32
    return digest(_median(), [_probe(s, d, products, kind) for s, d, kind in product(sorted(steps), dtypes, kinds)])


@cache
def demotion() -> str:
    """How allowances widen on a stack that runs float32 as float16."""
    everywhere = [_answer(STEPS[step], "float32", "forward", {"all": 10}) for step in ("add", "exp", "matmul", "sum")]
    reach = [("matmul", "matmul"), ("mean", "matmul"), ("mean", "pool")]
    return digest(everywhere, [_answer(STEPS[step], "float32", "forward", {"half": 10}, kind) for step, kind in reach])


@cache
def handling(dtype: str, mode: str) -> str:
    """How inputs are rounded and handed over, and which outputs the judge accepts."""
    extremes = cycle(9, of=[1e39, -7e4, 1 + 2**-8, 1 + 2**-11, 1e-7, -inf] if dtype in FORMATS else [0, 1, 100])
    case = _case(np.add, dtype, mode, x=extremes.plant(8, 3), y=normal(9).fixed())
    operands = [
        (_exactly(x.values), x.dtype, case.inputs[name].layout, x.differentiable) for name, x in case.draw().items()
    ]
    return digest(operands, case.widened, _judging(COMPLEX.get(dtype, dtype)))


def drawing(recipe: Input) -> str:
    """How a recipe is drawn and laid out, on a few elements of each axis."""
    layout = recipe.layout if isinstance(recipe.layout, str) else Strides((2,) * len(recipe.shape), 1)
    small = replace(recipe, shape=tuple(min(size, 3) for size in recipe.shape), planted=(), layout=layout)
    if (key := repr(small)) not in _drawn:  # by its text, as -0.0 equals 0.0
        values = small.draw(_ANY_CASE.seeded("probe"), small.dtype or "float32")
        _drawn[key] = digest(_exactly(values), _exactly(placed(values, small.layout)[0]))
    return _drawn[key]


def _probe(step: str, dtype: str, products: str | None, kind: str) -> _Answer:
    return _probed(step, dtype, products if step == "matmul" else None, kind)


@cache
def _probed(step: str, dtype: str, products: str | None, kind: str) -> _Answer:
    def inexact(x: Array, y: Array) -> Array:
        return STEPS[step](x * 1.1, y * 1.1)

    def differentiable(x: Array, y: Array) -> Array:
        return inexact(x, y), x, y

    formula = {"exact": STEPS[step], "inexact": inexact, "backward": differentiable}[kind]
    mode = "backward" if kind == "backward" else "forward"
    precisions: list[dict[str, int]] = [{}, {products: 10}] if products else [{}]
    answers = [_answer(formula, dtype, mode, precision, products) for precision in precisions]
    return _Answer(digest(answers), answers[0].rounds)


@cache
def _median() -> _Answer:
    """Of an array that is too long for all of it to be sampled."""
    return _answer(lambda x, y: np.tile(x, 260) * np.linspace(1, 9, 2860), "float32", "forward", {})


def _answer(
    formula: Formula, dtype: str, mode: str, precision: dict[str, int], products: str | None = "matmul"
) -> _Answer:
    outputs = list(Expectation(_case(formula, dtype, mode, products, x=_X, y=_Y), precision))
    numbers = [(x.dtype, x.shape, _roughly(x.values), x.allowance is None or _roughly(x.allowance)) for x in outputs]
    return _Answer(digest(numbers), any(x.allowance is not None for x in outputs))


def _case(formula: Formula, dtype: str, mode: str, products: str | None = None, **inputs: Any) -> Case:
    def probe(x: Array, y: Array) -> Array:
        return formula(x, y)

    op = Op(probe, [Sample("probe", **inputs)], (), (), products)
    return Case(op, op.fitted[0], dtype, mode)


_ANY_CASE = _case(np.add, "float32", "forward", x=_X, y=_Y)


@cache
def _judging(dtype: str) -> list[str]:
    values = np.array([1, 0, 65500, inf, nan] if dtype in FORMATS else [1, 0, 1 << 60])
    expected = Expected(0, "output", values.shape, dtype, values, np.abs(values) / 64 if dtype in FORMATS else None)
    expectation = Expectation(_ANY_CASE, {}, Made({}, {}, [expected]))
    try:
        return [judge(expectation, [output]).outcome.value for output in _attempts(values, dtype)]
    except SuiteError:  # a judge that refuses this question is another judge
        return []


def _attempts(values: Array, dtype: str) -> Iterator[Returned]:
    yield from (Returned(values, other) for other in (*FLOATS, "float64", dtype))
    yield from (Returned(changed, dtype) for changed in (values[None], values.astype(np.float64)))
    near = [1 + sign * share / 64 for sign in (1, -1) for share in (0.999, 1.001)]
    for position, value in enumerate(values.tolist()):
        for other in [*(value * factor for factor in near), 1e-30, inf, -inf, nan] if dtype in FORMATS else [value + 1]:
            yield Returned(np.where(np.arange(values.size) == position, other, values), dtype)


def _exactly(values: Array) -> tuple[object, ...]:
    return values.dtype.name, values.shape, values.tolist()


def _roughly(values: Array) -> bytes:
    """Scaled first, so that no round number lies where a last bit decides how it rounds."""
    finite = np.nan_to_num(np.asarray(values, np.float64), nan=1e300, posinf=1e290, neginf=-1e290)
    fractions, exponents = np.frexp(finite * np.pi)
    return hashlib.sha256((np.ldexp(np.rint(np.ldexp(fractions, _BITS)), exponents) + 0.0).tobytes()).digest()
