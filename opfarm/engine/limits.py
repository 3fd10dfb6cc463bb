"""What a stack does not have at all. A case that needs it is no kernel's fault, and says so."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import reduce

import numpy as np

from opfarm.cases.case import Case, Operand, cases_of
from opfarm.cases.verdict.expectation import Expectation
from opfarm.cases.verdict.judge import Returned, Verdict, judge
from opfarm.outcome import Outcome, Reason
from opfarm.stacks.stack import INF_NAN, lacking
from opfarm.suite import capabilities
from opfarm.suite.reference.dtypes import COMMON, FORMATS, Array, rounded

_HALF_LARGEST = FORMATS["float16"].largest
_SATURATED_LEAST = _HALF_LARGEST**0.5  # later steps, such as a norm's root, may shrink a number that saturated


def observe(tried: Callable[[Case], Verdict], may_saturate: bool) -> dict[str, bool]:
    """Only a refusal or an exact saturation takes a capability away: a wrong answer is for a case to find."""
    calls = list(cases_of(capabilities.any_kernel))
    found = {
        dtype: any(tried(case).outcome is not Outcome.UNSUPPORTED for case in calls if case.dtype == dtype)
        for dtype in COMMON
    }
    saturates = may_saturate and all(tried(case).actual == _HALF_LARGEST for case in cases_of(capabilities.overflow))
    return {**found, INF_NAN: not saturates}


def lacking_dtype(case: Case, has: Mapping[str, bool]) -> Verdict | None:
    named = [case.dtype, *map(case.dtype_of, case.inputs), *case.arguments.values()]
    lacks = (name for name in named if isinstance(name, str) and not has.get(name, True))
    return next((_limit(f"this stack has no {lacking(name)}") for name in lacks), None)


class Judge:
    """The one rule, and then the question whether a limit of the stack explains a failure."""

    def __init__(self, has: Mapping[str, bool], precision: Mapping[str, int], has_scalars: bool) -> None:
        self.saturates, self.precision, self.has_scalars = not has.get(INF_NAN, True), precision, has_scalars

    def __call__(self, expectation: Expectation, outputs: Sequence[Returned]) -> Verdict:
        verdict = judge(expectation, outputs, self.has_scalars)
        if verdict.reason == Reason.VALUES and self.saturates:
            rest = judge(expectation, _mended(expectation, outputs), self.has_scalars)
            verdict = rest if rest.outcome is Outcome.FAIL else _limit(f"this stack has no {lacking(INF_NAN)}")
        if verdict.reason == Reason.VALUES and "some" in self.precision and expectation.case.dtype == "float32":
            verdict = self._lowering(expectation, outputs, verdict)
        return verdict

    def _lowering(self, expectation: Expectation, outputs: Sequence[Returned], verdict: Verdict) -> Verdict:
        """The stack may run an op that has no float32 kernel in float16, and says which only by the values it gives."""
        lowered = Expectation(expectation.case, {**self.precision, "all": self.precision["some"]})
        fits = judge(lowered, _mended(lowered, outputs, "float16"), self.has_scalars).outcome is Outcome.PASS
        floats = [values for values, dtype in outputs if dtype == "float32"]
        if fits and all(np.array_equal(x, rounded(x, "float16"), equal_nan=True) for x in floats):
            return _limit("this stack ran float32 as float16, as its settings allow")
        hint = "; a step in float16, which the settings allow, would explain it"
        return replace(verdict, detail=verdict.detail + hint * fits)


def _mended(expectation: Expectation, outputs: Sequence[Returned], narrowed_to: str = "") -> list[Returned]:
    """With the right value in each element that saturating can change. The others must be right as they are."""
    if expectation.case.sample.unspecified:  # the answer for a NaN, and nothing else
        return [Returned(np.zeros_like(values), dtype) for values, dtype in outputs]
    mended = [Returned(values.copy(), dtype) for values, dtype in outputs]
    readings = list(map(expectation.on, _saturated_operands(expectation, narrowed_to)))
    for expected, *others in zip(expectation, *readings, strict=True):
        values = mended[expected.output].values.reshape(expected.shape)[(*expected.where, ...)]
        values = getattr(values, expected.part or "real")
        right, changed = expected.values, np.zeros(np.shape(expected.values), bool)
        read = [other.values if other.shape == expected.shape else np.nan for other in others]
        with np.errstate(all="ignore"):
            for other in read:
                gap = np.abs(np.subtract(other, right, dtype=np.float64))
                changed |= ~(gap <= np.asarray(0 if expected.allowance is None else expected.allowance / 2))
            if expected.dtype in FORMATS:
                right = rounded(right, expected.dtype)
                overflows = np.isinf(rounded(right, narrowed_to or expected.dtype))
                changed = np.where(overflows, _stands_for_inf(values, np.sign(right), read), changed | np.isnan(right))
        np.copyto(values, right, "unsafe", where=changed)
    return mended


def _stands_for_inf(values: Array, sign: Array, readings: Sequence[Array]) -> Array:
    """Large and of its sign, as far as the reference is so on saturated inputs: log(Inf) is read as 11."""
    least = reduce(np.minimum, (sign * reading / 2 for reading in readings), _SATURATED_LEAST)
    return (sign * values >= least) | ~np.greater(least, 0)


def _saturated_operands(expectation: Expectation, narrowed_to: str) -> Iterator[dict[str, Operand]]:
    """Each way in which a chip may read the inputs: what is too large as the largest number, a NaN as that or as 0."""
    floats = {name: x for name, x in expectation.operands.items() if x.dtype in FORMATS}
    largest = {name: FORMATS[narrowed_to or x.dtype].largest for name, x in floats.items()}
    beyond = {name: x for name, x in floats.items() if not (np.abs(x.values) <= largest[name]).all()}
    has_nan = any(np.isnan(x.values).any() for x in beyond.values())
    for sign in (0, 1, -1) if has_nan else (0,) if beyond else ():
        read = {
            name: x._replace(
                values=np.nan_to_num(x.values, nan=sign * largest[name]).clip(-largest[name], largest[name])
            )
            for name, x in beyond.items()
        }
        yield expectation.operands | read


def _limit(detail: str) -> Verdict:
    return Verdict(Outcome.UNSUPPORTED, detail, reason=Reason.LIMIT)
