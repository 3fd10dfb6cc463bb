"""What a stack does not have at all. A case that needs it is no kernel's fault, and says so."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from opfarm.cases.case import Case, cases_of
from opfarm.outcome import Outcome, Reason
from opfarm.reference.dtypes import DTYPES, FORMATS, rounded
from opfarm.stacks.stack import INF_NAN, lacking
from opfarm.suite import capabilities
from opfarm.verdict.expectation import Expectation
from opfarm.verdict.judge import Returned, Verdict, judge


def observe(tried: Callable[[Case], Verdict]) -> dict[str, bool]:
    """Only a refusal or an exact saturation takes a capability away: a wrong answer is for a case to find."""
    calls = list(cases_of(capabilities.any_kernel))
    found = {
        dtype: any(tried(case).outcome is not Outcome.UNSUPPORTED for case in calls if case.dtype == dtype)
        for dtype in DTYPES
    }
    (overflow,) = cases_of(capabilities.overflow)
    return {**found, INF_NAN: not found["float16"] or tried(overflow).actual != FORMATS["float16"].largest}


def lacking_dtype(case: Case, has: Mapping[str, bool]) -> Verdict | None:
    named = [case.dtype, *(getattr(value, "dtype", value) for value in case.arguments.values())]
    lacks = (name for name in named if isinstance(name, str) and not has.get(name, True))
    return next((_limit(f"this stack has no {lacking(name)}") for name in lacks), None)


class Judge:
    """The one rule, and then the question whether a limit of the stack explains a failure."""

    def __init__(self, has: Mapping[str, bool], precision: Mapping[str, int], has_scalars: bool) -> None:
        self.saturates, self.precision, self.has_scalars = not has.get(INF_NAN, True), precision, has_scalars

    def __call__(self, expectation: Expectation, outputs: Sequence[Returned]) -> Verdict:
        verdict = judge(expectation, outputs, self.has_scalars)
        if verdict.reason == Reason.VALUES and self.saturates:
            verdict = self._saturating(expectation, outputs)
        if verdict.reason == Reason.VALUES and "some" in self.precision and expectation.case.dtype == "float32":
            verdict = self._lowering(expectation, outputs, verdict)
        return verdict

    def _saturating(self, expectation: Expectation, outputs: Sequence[Returned]) -> Verdict:
        """With finite inputs, every element that should be finite must still be right."""
        limit = _limit(f"this stack has no {lacking(INF_NAN)}")
        if not all(np.isfinite(operand.values).all() for operand in expectation.operands.values()):
            return limit
        mended = [Returned(values.copy(), dtype) for values, dtype in outputs]
        for expected in (each for each in expectation if each.dtype in FORMATS):
            values = mended[expected.output].values.reshape(expected.shape)[(*expected.where, ...)]
            right = rounded(expected.values, expected.dtype)
            np.copyto(values, right, "unsafe", where=~np.isfinite(right))
        rest = judge(expectation, mended, self.has_scalars)
        return rest if rest.outcome is Outcome.FAIL else limit

    def _lowering(self, expectation: Expectation, outputs: Sequence[Returned], verdict: Verdict) -> Verdict:
        """The stack may run an op that has no float32 kernel in float16, and says which only by the values it gives."""
        lowered = Expectation(expectation.case, {**self.precision, "all": self.precision["some"]})
        if judge(lowered, outputs, self.has_scalars).outcome is not Outcome.PASS:
            return verdict
        if all(np.array_equal(x, rounded(x, "float16"), equal_nan=True) for x, dtype in outputs if dtype == "float32"):
            return _limit("this stack ran float32 as float16, as its settings allow")
        return replace(
            verdict, detail=f"{verdict.detail}; a step in float16, which the settings allow, would explain it"
        )


def _limit(detail: str) -> Verdict:
    return Verdict(Outcome.UNSUPPORTED, detail, reason=Reason.LIMIT)
