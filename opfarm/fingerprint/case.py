"""A case's fingerprint: `SAMPLE.RULE`, two digests. The first is shared by a sample's cases, the second by an op's."""

from functools import cache

from opfarm.cases.case import Case
from opfarm.fingerprint import probes
from opfarm.fingerprint.code import meaning, meaning_of_code
from opfarm.fingerprint.probes import digest
from opfarm.reference.dtypes import FLOATS
from opfarm.stacks.stack import Stack
from opfarm.suite.inputs import Input
from opfarm.suite.op import Op, Sample
from opfarm.verdict.expectation import CHUNK_ELEMENTS

CALL_VERSION = 1  # raise it if the worker comes to call bindings in another way; that cannot be probed from here

_EXACT_NAN = "n"  # a bfloat16 NaN was uploaded with its own sign, which only an op that orders values can tell

_meaning_of_code = cache(meaning_of_code)


def fingerprint(case: Case, module: str | None) -> str:
    """For the binding to `module`."""
    orders_nan = case.dtype == "bfloat16" and _orders_nan(case.op, case.sample)
    return f"{_sample(case.op, case.sample, module)}.{_rule(case.op, case.dtype, case.mode)}{_EXACT_NAN * orders_nan}"


def fingerprint_on(stack: Stack, case: Case, module: str | None) -> str:
    return fingerprint(case, module) + (demotion_mark() if stack.is_demoted else "")


def demotion_mark() -> str:
    """Ends the fingerprints of a stack that runs float32 as float16. No other's results depend on that rule."""
    return f".{probes.demotion()[:6]}"


@cache
def _sample(op: Op, sample: Sample, module: str | None) -> str:
    return digest(_code(op, module), _arguments(op, sample))[:8]


@cache
def _orders_nan(op: Op, sample: Sample) -> bool:
    inputs = (x for x in sample.arguments.values() if isinstance(x, Input))
    return not _steps(op).isdisjoint(("sort", "argsort")) and any(x.has_nan for x in inputs)


@cache
def _code(op: Op, module: str | None) -> str:
    binding = module and _meaning_of_code(op.bindings[module], defaults=True).text
    return digest(CALL_VERSION, _meaning_of_code(op.reference, defaults=False).text, binding)


@cache
def _arguments(op: Op, sample: Sample) -> str:
    case = Case(op, sample, "the case's", "backward")
    given = [_input(x) if isinstance(x, Input) else meaning(x).text for x in case.arguments.values()]
    names, chunks = list(case.arguments), sample.chunks
    cuts = chunks and ([(names.index(name), axis) for name, axis in chunks.inputs.items()], chunks.output)
    own_dtypes = [dtype for dtype in FLOATS if any(x.dtype == dtype for x in case.inputs.values())]
    options = sample.unspecified, sample.training, cuts, cuts and CHUNK_ELEMENTS, case.inputs and case.gradient_layout
    return digest(given, options, [_allowances(op, dtype, backward=True) for dtype in own_dtypes])


def _input(x: Input) -> object:
    plain = meaning((x.shape, x.parameters, x.dtype, x.layout, x.planted, x.differentiable)).text
    return plain, probes.drawing(x)


@cache
def _rule(op: Op, dtype: str, mode: str) -> str:
    makes_floats = {"cast", "computed"} & _steps(op)
    dtypes = [each for each in FLOATS if each == dtype or makes_floats]
    return digest(probes.handling(dtype, mode), [_allowances(op, each, mode == "backward") for each in dtypes])[:6]


def _allowances(op: Op, dtype: str, backward: bool) -> str:
    return probes.allowances(_steps(op), dtype, op.products, backward)


@cache
def _steps(op: Op) -> frozenset[str]:
    return probes.steps_named(_meaning_of_code(op.reference, defaults=False).words)
