"""The lines of a script that judge `got`, the outputs as NumPy arrays."""

import copy
import decimal

from opfarm import suite
from opfarm.cases.case import Case
from opfarm.cases.verdict.judge import fair_dtypes
from opfarm.reports.repro import runtime
from opfarm.reports.repro.bounds import Limits
from opfarm.reports.repro.excerpt import Code, Excerpts, Unquotable, literal
from opfarm.reports.repro.syntax import Syntax
from opfarm.suite.inputs import flattened, substituted
from opfarm.suite.reference.dtypes import COMPLEX, FORMATS
from opfarm.suite.reference.elementwise import logistic

# The op API on plain arrays. What `cast` does depends on the error so far, which plain arrays do not carry.
PLAIN = {
    suite.erf: runtime.erf,
    suite.sigmoid: logistic,
    suite.scatter_sum: runtime.scatter_sum,
    suite.constant: runtime.unchanged,
    suite.computed: runtime.unchanged,
    suite.cast: None,
    suite.Complex: None,
}
_WIDEST = dict.fromkeys(FORMATS, ".astype(float)") | dict.fromkeys(COMPLEX, ".astype(complex)")


def checking_lines(
    case: Case, outputs: list[Limits], variables: dict[str, str], syntax: Syntax, excerpts: Excerpts
) -> list[str]:
    if not outputs:
        return []
    check = excerpts.quote(runtime.check, "check")
    is_plain = outputs[0].shape is not None and not any(limits.part for limits in outputs)
    reference = _reference_call(case, variables, excerpts) if is_plain else None
    lines = ["np.seterr(all='ignore')"]
    if reference:
        lines.append(f"expected = {excerpts.quote(flattened, 'flattened')}({reference})")
    aimed = [limits for limits in outputs if limits.recorded]
    for limits in aimed or outputs:
        name, expected = limits.name, f"expected[{limits.position}]"
        got = ".".join(filter(None, [f"got[{limits.position}]", limits.part]))
        largest = f", {FORMATS[limits.dtype].largest:.5g}" if limits.dtype in FORMATS else ""
        lines += [] if aimed else _form_checks(limits, syntax)
        if case.sample.unspecified:
            lines.append(f"{check}({name!r}, {got}, np.full_like({got}, {got}.flat[-1]))  # any value, but only one")
            continue
        if reference:
            growth = f" + {_above(limits.relative, 2)} * np.abs(np.nan_to_num({expected}, posinf=0, neginf=0))"
            allowed = _above(limits.absolute, 2) + growth * bool(limits.relative)
            lines.append(f"{check}({name!r}, {got}, {expected}, {allowed}{largest})")
        spots = limits.recorded or ([] if reference else limits.spots)
        lines += ["# By element: the float64 reference's value, and the error that rounding explains"] * bool(spots)
        for index, value, allowance in spots:
            at = str(list(index) or "")
            lines.append(f"{check}({name + at!r}, {got}{at}, {literal(value)}, {_above(allowance, 4)}{largest})")
    return lines


def _form_checks(limits: Limits, syntax: Syntax) -> list[str]:
    if limits.shape is None:
        return []
    output = f"outputs[{limits.position}]"
    shape, dtype = f"got[{limits.position}].shape", f"{output}.dtype"
    shapes = literal(syntax.shapes(limits.shape))
    lines = [f"assert {shape} in {shapes}, f'{limits.name} has shape {{{shape}}}, expected {limits.shape}'"]
    if limits.dtype in FORMATS:
        fair = literal(fair_dtypes(limits.dtype, bool(limits.part)))
        is_fair = f"str({dtype}).split('.')[-1] in {fair}"
        lines.append(f"assert np.isscalar({output}) or {is_fair}, f'{limits.name} is {{{dtype}}}'")
    return lines


def _reference_call(case: Case, variables: dict[str, str], excerpts: Excerpts) -> str | None:
    """None where plain NumPy will not do: it has no gradients, and a chunked reference does not fit in memory."""
    if case.mode == "backward" or case.sample.chunks or case.sample.unspecified:
        return None
    try:
        copy.deepcopy(excerpts).quote(case.op, "reference")
    except Unquotable:
        return None
    arrays = {name: Code(variables[name] + _WIDEST.get(case.dtype_of(name), "")) for name in case.inputs}
    arguments = ", ".join(map(literal, substituted(case.arguments, arrays).values()))
    return f"{excerpts.quote(case.op, 'reference')}({arguments})"


def _above(limit: float, digits: int) -> str:
    return literal(float(decimal.Context(digits, decimal.ROUND_UP).create_decimal(limit)))
