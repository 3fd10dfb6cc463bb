"""A case's fingerprint: `SAMPLE.RULE`, two digests. The first is shared by a sample's cases, the second by an op's."""

from collections.abc import Iterable
from functools import cache, lru_cache
from typing import Any

from opfarm.cases.case import Case
from opfarm.cases.fingerprint import probes
from opfarm.cases.fingerprint.code import meaning, meaning_of_code
from opfarm.cases.fingerprint.probes import digest
from opfarm.cases.verdict.expectation import CHUNK_ELEMENTS
from opfarm.suite.inputs import Input, inputs_in
from opfarm.suite.op import Op, Sample
from opfarm.suite.reference.dtypes import COMPLEX, FLOATS, FORMATS

CALL_VERSION = 1  # raise it if the worker comes to call bindings in another way; that cannot be probed from here

_EXACT_NAN = "n"  # a bfloat16 NaN was uploaded with its own sign, which only an op that orders values can tell

_meaning_of_code = cache(meaning_of_code)
_for_recent_samples = lru_cache(maxsize=1 << 14)  # cases that are made as a run goes have no end


def fingerprint(case: Case, module: str | None, is_demoted: bool = False) -> str:
    """For the binding to `module`, on a stack that may run float32 as float16."""
    orders_nan = case.dtype == "bfloat16" and _orders_nan(case.op, case.sample)
    rule = _rule(case.op, case.dtype, case.mode) + _EXACT_NAN * orders_nan
    return f"{_sample(case.op, case.sample, module)}.{rule}{demotion_mark() if is_demoted else ''}"


def demotion_mark() -> str:
    """Ends the fingerprints of a stack that runs float32 as float16. No other's results depend on that rule."""
    return f".{probes.demotion()[:6]}"


@_for_recent_samples
def _sample(op: Op, sample: Sample, module: str | None) -> str:
    return digest(_code(op, module), _arguments(op, sample))[:8]


@_for_recent_samples
def _orders_nan(op: Op, sample: Sample) -> bool:
    return not _steps(op).isdisjoint(("sort", "argsort")) and any(x.has_nan for x in sample.inputs.values())


@cache
def _code(op: Op, module: str | None) -> str:
    binding = module and _meaning_of_code(op.bindings[module], defaults=True).text
    return digest(CALL_VERSION, _meaning_of_code(op.reference, defaults=False).text, binding)


@_for_recent_samples
def _arguments(op: Op, sample: Sample) -> str:
    given = [_argument(value) for value in sample.arguments.values()]
    names, chunks = [*sample.arguments, *sample.inputs], sample.chunks
    cuts = chunks and ([(names.index(name), axis) for name, axis in chunks.inputs.items()], chunks.output)
    own_dtypes = _floats_in({x.dtype for x in sample.inputs.values()})
    layout = sample.inputs and Case(op, sample, FLOATS[0]).gradient_layout
    options = sample.unspecified, sample.training, cuts, cuts and CHUNK_ELEMENTS, layout
    return digest(given, options, [_allowances(op, dtype, backward=True) for dtype in own_dtypes])


def _argument(x: Any) -> object:
    if isinstance(x, Input):
        plain = meaning((x.shape, x.parameters, x.dtype, x.layout, x.planted, x.differentiable)).text
        return plain, probes.drawing(x), *["changed"] * x.is_changed
    return [type(x).__name__, *map(_argument, x)] if any(inputs_in({"": x})) else meaning(x).text


def _floats_in(dtypes: Iterable[str | None]) -> list[str]:
    parts = {COMPLEX.get(dtype or "", dtype) for dtype in dtypes}
    return [dtype for dtype in FORMATS if dtype in parts]


@cache
def _rule(op: Op, dtype: str, mode: str) -> str:
    makes_floats = {"cast", "computed"} & _steps(op)
    dtypes = _floats_in([dtype, *(FLOATS if makes_floats else ())])
    return digest(probes.handling(dtype, mode), [_allowances(op, each, mode == "backward") for each in dtypes])[:6]


def _allowances(op: Op, dtype: str, backward: bool) -> str:
    return probes.allowances(_steps(op), dtype, op.products, backward)


@cache
def _steps(op: Op) -> frozenset[str]:
    return probes.steps_named(_meaning_of_code(op.reference, defaults=False).words)
