"""A case as a standalone script."""

import textwrap
from functools import partial

from opfarm.cases.case import Case, Operand
from opfarm.errors import UsageError, require
from opfarm.fingerprint.case import fingerprint_on
from opfarm.reference.dtypes import bfloat16_bits
from opfarm.repro import runtime
from opfarm.repro.checks import PLAIN, checking_lines
from opfarm.repro.device import opening_lines
from opfarm.repro.dialects import DIALECTS, Dialect, Torch
from opfarm.repro.excerpt import Excerpts, Unquotable, literal
from opfarm.repro.limits import limits_for
from opfarm.repro.operands import drawing_lines, output_gradient
from opfarm.runs.run import Result
from opfarm.stacks.stack import Stack
from opfarm.supervisor.examiner import binding_module
from opfarm.worker.layouts import laid_out

_SCRIPT_NAMES = (
    *("np", "os", "sys", "math", "zlib", "torch", "jt", "settings", "random", "output_gradient"),
    *("stored", "view", "result", "outputs", "shapes", "roots", "seeds", "got", "expected", "on_cpu"),
)


def repro_script(case: Case, stack: Stack, result: Result | None = None) -> str:
    """Pass the `result` that the stack recorded: the script then aims at it, and no large reference is evaluated."""
    require("framework", [stack.framework], DIALECTS)
    module = binding_module(case, stack)
    if not module:
        raise UsageError(f"{case.id} has no binding for {stack.framework}")
    if result and result.fingerprint != fingerprint_on(stack, case, module):
        result = None  # of an older definition of the case
    try:
        return _heading(case, stack, result) + _program(case, stack, module, result)
    except Unquotable as error:
        raise UsageError(f"{case.id} cannot be written as a script: {error}") from error


def _heading(case: Case, stack: Stack, result: Result | None) -> str:
    parts = [stack.chip, *(f"{name} {version}" for name, version in stack.versions.items())]
    parts += [f"{name} {'on' if on else 'off'}" for name, on in stack.settings.items()]
    notes = [f"opfarm case {case.id}", f"Stack: {', '.join(filter(None, [stack.device, *parts]))}"]
    notes += [f"Recorded: {result.outcome}: {result.detail}"] if result and result.is_finding else []
    notes += ["Refusing operands of different dtypes is a fair answer too."] * (case.mode == "mixed")
    # Escaped, as run files come from other machines. They start on line 3, where no comment can set the encoding.
    escaped = (note.encode("unicode_escape").decode() for note in notes)
    lines = [line for note in escaped for line in textwrap.wrap(note, 118, subsequent_indent="  ", max_lines=6)]
    return "".join(f"# {line}".rstrip() + "\n" for line in ["Exits with 0 if the kernel is right.", "", *lines])


def _program(case: Case, stack: Stack, module: str, result: Result | None) -> str:
    dialect, excerpts = DIALECTS[stack.framework](stack), Excerpts(_SCRIPT_NAMES, PLAIN)
    variables = {name: excerpts.free_name(name) for name in case.inputs}
    tensors = {name: excerpts.free_name(f"{name}_{dialect.alias}") for name in case.inputs}
    limits, seeds = limits_for(case, stack, result)
    plugins = [module] * (module != stack.framework)
    versions = [f"{name}.__version__" for name in (dialect.alias, *plugins, "np")]
    labelled = (f"{name!r}, {x}" for name, x in zip([stack.framework, *plugins, "numpy"], versions, strict=True))
    opening = [*opening_lines(stack, excerpts), f"print({', '.join(labelled)}, 'python', sys.version.split()[0])"]
    inputs = [*drawing_lines(case, variables, excerpts), *_tensor_lines(case, variables, tensors, dialect, excerpts)]

    given = {**tensors, **({"dtype": dialect.dtype(case.arguments["dtype"])} if "dtype" in case.arguments else {})}
    arguments = [*(plugins or [dialect.alias]), *(given.get(k) or literal(x) for k, x in case.arguments.items())]
    call = dialect.call(excerpts.quote(case.op.bindings[module], "call"), ", ".join(arguments), case.mode, case.dtype)
    call.append("outputs = list(result) if isinstance(result, (tuple, list)) else [result]")
    if case.mode == "autocast":
        call.append(f"assert {case.dtype!r} in str(outputs[0].dtype), 'autocast did not engage'")
    if case.mode == "backward":
        call += _seed_lines(case, seeds, dialect, excerpts)
        call.append(f"outputs = {dialect.gradients('[' + ', '.join(tensors[name] for name in _leaves(case)) + ']')}")
    call += [*dialect.finishing(), f"got = [{dialect.array('y')} for y in outputs]"]

    checks = checking_lines(case, limits, variables, dialect, excerpts)
    for name in case.inputs:
        if limits and result and result.tensor == f"input {name}":
            check = excerpts.quote(runtime.check, "check")
            checks.append(f"{check}('input {name}', {dialect.array(tensors[name])}, {variables[name]})")
    checks += dialect.closing()
    checks.append("print('ok')" if limits else "print('ok: it ran; its values were not checked')")

    imports = [*sorted({"import sys", *excerpts.imports}), *dialect.loading(), *(f"import {x}" for x in plugins)]
    steps = "\n\n".join("\n".join(lines) for lines in (opening, inputs, call, checks))
    return "\n\n\n".join(["\n".join(imports), *excerpts.definitions, steps]) + "\n"


def _seed_lines(case: Case, seeds: dict[int, Operand], dialect: Dialect, excerpts: Excerpts) -> list[str]:
    dtype = next((seed.dtype for seed in seeds.values()), case.dtype)
    excerpts.definitions.append(output_gradient(case, dtype, excerpts))
    known = literal({position: seed.values.shape for position, seed in seeds.items()})
    observed = f"{{i: tuple(y.shape) for i, y in enumerate(outputs) if {dialect.is_float}}}"
    seed = f"{dialect.tensor('output_gradient(i, shapes[i])', dtype)} for i in shapes"
    if dialect.layout(case.gradient_layout) != "contiguous":
        stored = f"{excerpts.quote(laid_out, 'laid_out')}(output_gradient(i, shapes[i]), {case.gradient_layout!r})"
        seed = f"view({dialect.tensor('stored', dtype)}) for stored, view in ({stored} for i in shapes)"
    return [
        f"shapes = {known if seeds else observed}",
        "roots = [outputs[i] for i in shapes]",
        f"seeds = [{seed}]",
    ]


def _leaves(case: Case) -> list[str]:
    return [name for name in case.floats if case.needs_gradients and case.inputs[name].differentiable]


def _tensor_lines(
    case: Case, variables: dict[str, str], tensors: dict[str, str], dialect: Dialect, excerpts: Excerpts
) -> list[str]:
    lines = []
    for name, recipe in case.inputs.items():
        dtype = "float32" if name in case.widened else recipe.dtype or case.dtype
        upload = partial(dialect.tensor, dtype=dtype)
        if dtype == "bfloat16" and recipe.has_nan and isinstance(dialect, Torch):
            upload = partial(dialect.tensor_of_bits, bits=excerpts.quote(bfloat16_bits, "bfloat16_bits"))
        if dialect.layout(recipe.layout) == "contiguous":
            lines.append(f"{tensors[name]} = {upload(variables[name])}")
        else:
            lines.append(f"stored, view = {excerpts.quote(laid_out, 'laid_out')}({variables[name]}, {recipe.layout!r})")
            lines.append(f"{tensors[name]} = view({upload('stored')})")
    return lines + [dialect.leaf(tensors[name]) for name in _leaves(case)]
