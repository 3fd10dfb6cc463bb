"""Comparing what a stack returned with what was expected."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from opfarm.cases.verdict.expectation import Expectation, Expected
from opfarm.errors import SuiteError
from opfarm.outcome import Outcome, Reason
from opfarm.suite.reference.dtypes import COMPLEX, FLOAT8, FORMATS, NUMBER, Array, rounded
from opfarm.suite.reference.rounding import DOUBLE

TEETH = 0.2  # somewhere the allowance must be under this share of the value, or 25% off would pass
_DOUBLES = "float64", "complex128"


class Returned(NamedTuple):
    values: Array
    dtype: str


@dataclass(frozen=True)
class Verdict:
    outcome: Outcome
    detail: str = ""
    error: float | None = None  # of the element that comes closest to its allowance, or exceeds it most
    allowance: float | None = None
    log: str = ""
    peak_mib: int | None = None
    reason: str = ""
    failure: str = ""  # the outcome that a flaky case had when it failed
    tensor: str = ""  # the output, gradient or input that is wrong
    position: tuple[int, ...] | None = None  # of its worst element
    expected: Any = None
    actual: Any = None
    own_mib: int | None = None

    @classmethod
    def interrupted(cls, cause: str, log: str = "") -> "Verdict":
        return cls(Outcome.NOT_RUN, f"interrupted: {cause}", log=log, reason=Reason.INTERRUPTED)


class _Worst(NamedTuple):
    ratio: float
    error: float
    allowance: float
    place: str
    element: dict[str, Any]  # the fields of a verdict that say where it is, and what it holds


def judge(expectation: Expectation, outputs: Sequence[Returned], has_scalars: bool = True) -> Verdict:
    """`has_scalars` is false for a framework that gives shape (1,) where others give ()."""
    case = expectation.case
    if len(outputs) != expectation.count:
        raise SuiteError(f"the binding of {case.id} returns {len(outputs)} outputs, its reference {expectation.count}")
    worst, note = _Worst(-1.0, 0.0, 0.0, "", {}), ""
    wrong = total = 0
    unjudged = ""  # why it cannot pass
    for expected in expectation:
        values, dtype = outputs[expected.output]
        if not has_scalars and expected.shape == () and values.shape == (1,):
            values = values.reshape(())
        if values.shape != expected.shape:
            return _misformed(expected, Reason.SHAPE, f"has shape {values.shape}, expected {expected.shape}")
        if not _is_fair(dtype, values, expected):
            wanted = fair_dtypes(expected.dtype, bool(expected.part))[0]
            return _misformed(expected, Reason.DTYPE, f"is {dtype}, expected {wanted}")
        if expected.part:
            values = getattr(values, expected.part)
        elif dtype not in (expected.dtype, NUMBER) and expected.dtype in FORMATS:
            note = f"{expected.name} is {dtype}, expected {expected.dtype}"
        if case.sample.unspecified:
            expected = expected._replace(values=np.full(values.shape, float(values.flat[-1])), allowance=None)
        if not has_teeth(expected):
            if expectation.has_float8:
                unjudged = "8-bit floats are too coarse to show that it is right"
            elif expectation.is_coarse:
                unjudged = "the stack's declared precision is too coarse to judge this case"
                continue  # the other outputs can still be wrong
            else:
                raise SuiteError(f"{case.id} would accept its {expected.name} 25% off: the sample is ill-conditioned")
        if expected.values.size:
            misses, candidate = _compare(expected, values[expected.where])
            wrong, total = wrong + misses, total + expected.values.size
            worst = max(worst, candidate, key=lambda element: element[:4])
    if unjudged and not wrong:
        return Verdict(Outcome.NOT_RUN, unjudged, reason=Reason.TOO_COARSE)
    if not wrong:
        return Verdict(Outcome.PASS, note, worst.error, worst.allowance)
    if case.dtype in _DOUBLES and worst.ratio < 1 / DOUBLE and not case.op.declares(case.dtype):
        detail = f"it is right to float32's precision, and the op's reference is not written for {case.dtype}"
        return Verdict(Outcome.NOT_RUN, detail, reason=Reason.TOO_COARSE)
    times = format(max(worst.ratio, 1.01), ",.0f" if 100 <= worst.ratio < 1e6 else ".3g")
    limit = f"{times} times the allowance of {worst.allowance:.2g}" if worst.allowance else "must be exact"
    by = f" (off by {worst.error:.2g}, {limit})" if np.isfinite(worst.error) else ""
    detail = f"{worst.place}{by}; {wrong} of {total} wrong"
    return Verdict(Outcome.FAIL, detail, worst.error, worst.allowance, reason=Reason.VALUES, **worst.element)


def _is_fair(dtype: str, values: Array, expected: Expected) -> bool:
    """An integer may come in any width."""
    if (values.dtype.kind == "c") != bool(expected.part):
        return False
    if expected.dtype not in FORMATS:
        return bool(values.dtype.kind != "f")
    return dtype in (NUMBER, *fair_dtypes(expected.dtype, bool(expected.part)))


def fair_dtypes(expected: str, is_complex: bool) -> list[str]:
    """In which a float output may come: its own, then float32 and float64 if they are wider."""
    fair = list(dict.fromkeys([expected, *["float32"] * (expected != "float64"), "float64"]))
    return [name for name, part in COMPLEX.items() if part in fair] if is_complex else fair


def _misformed(expected: Expected, reason: str, how: str) -> Verdict:
    return Verdict(Outcome.FAIL, f"{expected.name} {how}", reason=reason, tensor=expected.name)


def has_teeth(expected: Expected) -> bool:
    if expected.allowance is None:
        return True
    size = np.abs(expected.values)
    judged = np.isfinite(size) & (size > 0)
    return bool((judged & (expected.allowance < TEETH * size)).any() or not judged.any())


def _compare(expected: Expected, got: Array) -> tuple[int, _Worst]:
    """How many elements are wrong, and the worst one."""
    got, values = np.ravel(got), np.ravel(expected.values)
    allowance = np.zeros(values.shape) if expected.allowance is None else np.ravel(expected.allowance)
    with np.errstate(all="ignore"):
        error = np.abs(np.subtract(got, values, dtype=np.float64))
        if expected.dtype not in FORMATS:
            error = np.maximum(error, got != values)  # float64 cannot tell large integers apart
        elif not np.isfinite(error.sum()):
            # Infinity is also right for a value whose allowance reaches past the dtype's range.
            overflow = rounded(values + np.copysign(allowance, values), expected.dtype)
            same = (got == values) | (np.isnan(got) & np.isnan(values)) | (np.isinf(got) & (got == overflow))
            error = np.where(same, 0.0, np.where(np.isnan(error), np.inf, error))
        if expected.dtype in FLOAT8:  # past their range, a kernel may give the largest number, infinity or NaN
            largest = FORMATS[expected.dtype].largest
            is_beyond = (np.abs(values) + allowance > largest) & ~(np.abs(got) < largest) & ~(got * values < 0)
            error = np.where(is_beyond, 0.0, error)
        ratio = np.where(error == 0, 0.0, error / allowance)
    at = int(ratio.argmax())
    index = [int(i) for i in np.unravel_index(at, np.shape(expected.values))]
    for axis, part in enumerate(expected.where):
        index[axis] += part.start or 0
    style = ".7g" if expected.dtype in FORMATS else ""
    actual, right = got[at].item(), values[at].item()
    place = f"{expected.name}{index or ''} is {actual:{style}}, expected {right:{style}}"
    element = {"tensor": expected.name, "position": tuple(index), "expected": right, "actual": actual}
    worst = _Worst(float(ratio[at]), float(error[at]), float(allowance[at]), place, element)
    return int((error > allowance).sum()), worst
