"""What a script holds a result to. The verdict rule is too long to quote, so its numbers are worked out beforehand.

No limit is tighter than the rule's allowance, and at the element that a run found wrong it is that allowance.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from opfarm.cases.case import Case, Operand
from opfarm.cases.verdict.expectation import Expectation, Expected
from opfarm.outcome import Outcome
from opfarm.runs.run import Result
from opfarm.stacks.stack import Stack
from opfarm.suite.reference.dtypes import COMPLEX, FLOAT8, FORMATS, Array

CHEAP_ELEMENTS = 1 << 15  # of inputs whose reference takes milliseconds
SPOTS = 4  # elements of each output, where a script cannot compute the reference itself
_OUTPUTS = [f"output {position}" for position in range(100)]


class Spot(NamedTuple):
    place: tuple[int, ...]
    expected: float
    allowed: float


@dataclass
class Limits:
    """Of one output. Without a shape, nothing is known of it but its spots."""

    position: int
    name: str
    dtype: str
    shape: tuple[int, ...] | None = None
    part: str = ""  # of a complex one
    absolute: float = 0.0  # with `relative`, at least every element's allowance
    relative: float = 0.0
    recorded: list[Spot] = field(default_factory=list)
    spots: list[Spot] = field(default_factory=list)


def limits_for(case: Case, stack: Stack, result: Result | None) -> tuple[list[Limits], dict[int, Operand]]:
    """And the output gradients, if the reference was evaluated. A case that never returned has no values to check."""
    if result and result.is_finding and result.outcome not in (Outcome.FAIL, Outcome.FLAKY):
        # A backward pass may have raised because the output lacks the reference's shape.
        is_unclear = result.outcome is Outcome.ERROR or case.dtype in COMPLEX  # whose outputs may be real
        needs_shapes = is_unclear and case.mode == "backward" and case.tier != "large"
        return [], Expectation(case, stack.precision).seeds if needs_shapes else {}
    wrong = result if result and result.position is not None and result.expected is not None else None
    is_cheap = sum(x.size for x in case.inputs.values()) <= CHEAP_ELEMENTS
    if wrong and not is_cheap and (recorded := _as_recorded(case, wrong)):
        return [recorded], {}
    expectation = Expectation(case, stack.precision)
    found: dict[str, Limits] = {}
    for part in expectation:
        limits = found.setdefault(part.name, Limits(part.output, part.name, part.dtype, part.shape, part.part))
        if wrong and wrong.tensor == part.name:
            limits.recorded += _spots_at(part, [wrong.position or ()])
        if part.values.size and not limits.spots:
            limits.absolute, limits.relative = _envelope(part)
            spots = _spots_at(part, _telling_places(part))
            limits.spots = [spot for spot in spots if not _may_saturate(spot, part.dtype)]
    return list(found.values()), expectation.seeds


def _as_recorded(case: Case, result: Result) -> Limits | None:
    """The run's own numbers, unless the seven digits that format 1 kept of the expected value would hide the error."""
    names = [f"gradient of {name}" for name in case.leaves] if case.mode == "backward" else _OUTPUTS
    if case.changed or (result.tensor not in names and (case.mode == "backward" or result.tensor != "output")):
        return None
    expected = float(result.expected or 0)
    allowed = float(result.allowance or 0) + (5e-7 * abs(expected) if np.isfinite(expected) else 0)
    if result.error is not None and result.error <= allowed:
        return None
    position = names.index(result.tensor) if result.tensor in names else 0
    return Limits(position, result.tensor, case.dtype, recorded=[Spot(result.position or (), expected, allowed)])


def _may_saturate(spot: Spot, dtype: str) -> bool:
    return dtype in FLOAT8 and abs(spot.expected) > FORMATS[dtype].largest


def _allowances(part: Expected) -> Array:
    return np.zeros(part.values.shape) if part.allowance is None else np.asarray(part.allowance)


def _envelope(part: Expected) -> tuple[float, float]:
    """Of the lines `absolute + relative * |value|` above every allowance, about the lowest for a typical element."""
    finite = np.isfinite(part.values)
    if part.allowance is None or not finite.any():
        return 0.0, 0.0
    size, allowance = np.abs(part.values[finite]), _allowances(part)[finite]
    ratios = allowance[size > 0] / size[size > 0]
    slopes = [0.0, *(np.quantile(ratios, [0, 0.5, 0.9, 1]) if ratios.size else ())]
    lines = [(max(0.0, float((allowance - slope * size).max())), float(slope)) for slope in slopes]
    typical = np.median(size), size.max()
    return min(lines, key=lambda line: np.prod([line[0] + line[1] * value for value in typical]))


def _origin(part: Expected) -> Array:
    return np.array([cut.start or 0 for cut in part.where] + [0] * (part.values.ndim - len(part.where)), int)


def _telling_places(part: Expected) -> list[tuple[int, ...]]:
    """Spread from the first element to the last, and the largest."""
    flat = [*np.linspace(0, part.values.size - 1, SPOTS - 1).astype(int), np.abs(1.0 * part.values).argmax()]
    places = (np.array(np.unravel_index(at, part.values.shape), int) + _origin(part) for at in sorted(set(flat)))
    return [tuple(place.tolist()) for place in places]


def _spots_at(part: Expected, places: list[tuple[int, ...]]) -> list[Spot]:
    """For those of the whole output's `places` that lie in this chunk of it."""
    local = {place: np.array(place, int) - _origin(part) for place in places if len(place) == part.values.ndim}
    inside = {place: tuple(at) for place, at in local.items() if ((at >= 0) & (at < part.values.shape)).all()}
    return [Spot(place, part.values[at].item(), float(_allowances(part)[at])) for place, at in inside.items()]
