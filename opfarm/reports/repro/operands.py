"""The lines of a script that draw a case's inputs and output gradients."""

import math

from opfarm.cases.case import Case
from opfarm.reports.repro.excerpt import Excerpts, literal
from opfarm.suite.inputs import DISTRIBUTIONS, INDEX, Input
from opfarm.suite.reference.dtypes import COMPLEX, FLOAT8, FORMATS, rounded, to_bfloat16, to_float8


def drawing_lines(case: Case, variables: dict[str, str], excerpts: Excerpts) -> list[str]:
    """They leave each input in its variable, as a NumPy array."""
    lines = [line for name, x in case.inputs.items() for line in _drawn(variables[name], x, case.dtype, excerpts)]
    if all(x.distribution == "cycle" for x in case.inputs.values()):
        return lines
    return ["random = " + _generator(repr(f"{case.id} inputs"), excerpts), *lines]


def output_gradient(name: str, case: Case, dtype: str, excerpts: Excerpts) -> str:
    """The definition of a function that gives what the backward pass starts from."""
    if case.sample.unspecified:
        return f"def {name}(position, shape):\n    return {_rounded('np.ones(shape)', dtype, excerpts)}"
    generator = _generator(f"f'{case.id} {{position}}'", excerpts)
    draws, values = "random.uniform(-1, 1, shape)", "np.asarray(draws + np.copysign(0.5, draws))"
    if dtype in COMPLEX:
        draws, values = "random.uniform(-1, 1, (*shape, 2))", f"{values}.view(complex)[..., 0]"
    return (
        f"def {name}(position, shape):\n"
        f"    random = {generator}\n"
        f"    draws = {draws}\n"
        f"    return {_rounded(values, dtype, excerpts)}"
    )


def _generator(key: str, excerpts: Excerpts) -> str:
    excerpts.imports.add("import zlib")
    return f"np.random.RandomState(zlib.crc32({key}.encode()))"


def _drawn(variable: str, recipe: Input, dtype: str, excerpts: Excerpts) -> list[str]:
    dtype, parameters = recipe.dtype or dtype, recipe.parameters
    if recipe.distribution == "cycle" and dtype in FORMATS:
        largest = FORMATS[dtype].largest
        parameters = (tuple(max(-largest, min(x, largest)) if math.isfinite(x) else x for x in parameters[0]),)
    arguments = map(literal, (recipe.shape, *parameters))
    values = excerpts.inline(DISTRIBUTIONS[recipe.distribution], "random", *arguments)
    if dtype in COMPLEX and recipe.distribution != "cycle":
        values = f"np.asarray({values} + 1j * {values})"
    if not (recipe.shape and values.endswith(")")):
        values = f"np.asarray({values})"
    lines = [f"{variable} = {_rounded(values, dtype, excerpts)}"]
    for where, value in recipe.planted:
        planted = rounded(value, dtype) if dtype in ("bfloat16", *FLOAT8) else value
        lines.append(f"{variable}[{literal(where)}] = {literal(planted)}")
    return lines


def _rounded(values: str, dtype: str, excerpts: Excerpts) -> str:
    if dtype == "bfloat16":
        return f"{excerpts.quote(to_bfloat16, 'to_bfloat16')}({values})"
    if dtype in FLOAT8:
        return f"{excerpts.quote(to_float8, 'to_float8')}({values}, *{tuple(FORMATS[dtype])})"
    return f"{values}.astype({'int64' if dtype == INDEX else dtype!r})"
