"""A case as a standalone script."""

import textwrap
from functools import cache, partial

from opfarm.cases.case import Case, Operand
from opfarm.cases.fingerprint.digests import fingerprint
from opfarm.errors import SuiteError, UsageError, require
from opfarm.reports.repro import runtime
from opfarm.reports.repro.bounds import limits_for
from opfarm.reports.repro.checks import PLAIN, checking_lines
from opfarm.reports.repro.excerpt import Code, Excerpts, Unquotable, literal
from opfarm.reports.repro.opening import opening_lines
from opfarm.reports.repro.operands import drawing_lines, output_gradient
from opfarm.reports.repro.syntax import SYNTAXES, Syntax, Torch
from opfarm.runs.run import Result
from opfarm.stacks.stack import Stack
from opfarm.suite.inputs import flattened, substituted
from opfarm.suite.layouts import GAP, at_strides, laid_out
from opfarm.suite.reference.dtypes import bfloat16_bits

_SCRIPT_NAMES = (
    *("np", "os", "sys", "math", "zlib", "torch", "jt", "settings", "random"),
    *("stored", "view", "result", "outputs", "shapes", "roots", "seeds", "got", "expected", "on_cpu", "changed"),
)


def repro_script(case: Case, stack: Stack, result: Result | None = None) -> str:
    """Pass the `result` that the stack recorded: the script then aims at it, and no large reference is evaluated."""
    require("framework", [stack.framework], SYNTAXES)
    module = case.binding(stack.framework, stack.versions)
    if not module:
        raise UsageError(f"{case.id} has no binding for {stack.framework}")
    if result and result.fingerprint != fingerprint(case, module, stack.is_demoted):
        result = None  # of an older definition of the case
    try:
        return _heading(case, stack, result) + _program(case, stack, module, result)
    except (Unquotable, SuiteError) as error:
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
    syntax, excerpts = SYNTAXES[stack.framework](stack), Excerpts(_SCRIPT_NAMES, PLAIN)
    words = {name: name.replace("[", "_").replace("]", "") for name in case.inputs}
    variables = {name: excerpts.free_name(word) for name, word in words.items()}
    tensors = {name: Code(excerpts.free_name(f"{word}_{syntax.alias}")) for name, word in words.items()}
    limits, seeds = limits_for(case, stack, result)
    plugins = [module] * (module != stack.framework)
    versions = [f"{name}.__version__" for name in (syntax.alias, *plugins, "np")]
    labelled = (f"{name!r}, {x}" for name, x in zip([stack.framework, *plugins, "numpy"], versions, strict=True))
    opening = [*opening_lines(stack, excerpts), f"print({', '.join(labelled)}, 'python', sys.version.split()[0])"]
    inputs = [*drawing_lines(case, variables, excerpts), *_tensor_lines(case, variables, tensors, syntax, excerpts)]

    given = {**tensors, **({"dtype": Code(syntax.dtype(case.arguments["dtype"]))} if "dtype" in case.arguments else {})}
    arguments = [*(plugins or [syntax.alias]), *map(literal, substituted(case.arguments, given).values())]
    call = syntax.call(excerpts.quote(case.op.bindings[module], "call"), ", ".join(arguments), case.mode, case.dtype)
    call.append(f"outputs = {excerpts.quote(flattened, 'flattened')}(result)")
    gapped = [name for name in case.changed if syntax.layout(case.inputs[name].layout) != "contiguous"]
    if case.changed:
        viewed = {name: Code(f"{tensors[name]}_view({tensors[name]}_whole)") for name in gapped if syntax.has_views}
        call.append(f"changed = {literal([tensors[name] for name in case.changed])}")
        call.append("outputs = [y for y in outputs if not any(y is x for x in changed)]")
        call.append(f"outputs[:0] = {literal([viewed.get(name, tensors[name]) for name in case.changed])}")
    if case.mode == "autocast":
        call.append(f"assert {case.dtype!r} in str(outputs[0].dtype), 'autocast did not engage'")
    if case.mode == "backward":
        call += _seed_lines(case, seeds, syntax, excerpts)
        call.append(f"outputs = {syntax.gradients(literal([tensors[name] for name in case.leaves]))}")
    call += [*syntax.finishing(), f"got = [np.asarray(y) if np.isscalar(y) else {syntax.array('y')} for y in outputs]"]

    checks = checking_lines(case, limits, variables, syntax, excerpts)
    for name in case.inputs:
        if limits and result and result.tensor == f"input {name}":
            check = excerpts.quote(runtime.check, "check")
            got, kept = syntax.array(tensors[name]), variables[name]
            if name in gapped:
                got = f"{syntax.array(f'{tensors[name]}_whole')}[{tensors[name]}_gaps]"
                kept = f"np.full({tensors[name]}_gaps.sum(), {GAP}, {variables[name]}.dtype)"
            checks.append(f"{check}('input {name}', {got}, {kept})")
    checks += syntax.closing()
    checks.append("print('ok')" if limits else "print('ok: it ran; its values were not checked')")

    imports = [*sorted({"import sys", *excerpts.imports}), *syntax.loading(), *(f"import {x}" for x in plugins)]
    steps = "\n\n".join("\n".join(lines) for lines in (opening, inputs, call, checks))
    return "\n\n\n".join(["\n".join(imports), *excerpts.definitions, steps]) + "\n"


def _seed_lines(case: Case, seeds: dict[int, Operand], syntax: Syntax, excerpts: Excerpts) -> list[str]:
    @cache
    def drawing(dtype: str) -> str:
        name = excerpts.free_name("output_gradient")
        excerpts.definitions.append(output_gradient(name, case, dtype, excerpts))
        return f"{name}(i, shapes[i])"

    def seeds_for(positions: str, dtype: str) -> str:
        if syntax.layout(case.gradient_layout) == "contiguous":
            return f"[{syntax.tensor(drawing(dtype), dtype)} for i in {positions}]"
        stored = f"{excerpts.quote(laid_out, 'laid_out')}({drawing(dtype)}, {case.gradient_layout!r})"
        return f"[view({syntax.tensor('stored', dtype)}) for stored, view in ({stored} for i in {positions})]"

    known = literal({position: seed.values.shape for position, seed in seeds.items()})
    observed = f"{{i: tuple(y.shape) for i, y in enumerate(outputs) if {syntax.is_float}}}"
    dtypes = {seed.dtype for seed in seeds.values()} or {case.dtype}
    each = (seeds_for(f"[{position}]", seed.dtype) for position, seed in seeds.items())
    return [
        f"shapes = {known if seeds else observed}",
        "roots = [outputs[i] for i in shapes]",
        f"seeds = {seeds_for('shapes', *dtypes) if len(dtypes) == 1 else ' + '.join(each)}",
    ]


def _tensor_lines(
    case: Case, variables: dict[str, str], tensors: dict[str, Code], syntax: Syntax, excerpts: Excerpts
) -> list[str]:
    lines = []
    for name, recipe in case.inputs.items():
        dtype = "float32" if name in case.widened else case.dtype_of(name)
        upload = partial(syntax.tensor, dtype=dtype)
        if dtype == "bfloat16" and recipe.has_nan and isinstance(syntax, Torch):
            upload = partial(syntax.tensor_of_bits, bits=excerpts.quote(bfloat16_bits, "bfloat16_bits"))
        if (layout := syntax.layout(recipe.layout)) == "contiguous":
            lines.append(f"{tensors[name]} = {upload(variables[name])}")
        else:
            place, how = (laid_out, [layout]) if isinstance(layout, str) else (at_strides, list(layout))
            arguments = ", ".join([variables[name], *map(literal, how)])
            lines.append(f"stored, view = {excerpts.quote(place, place.__name__)}({arguments})")
            if recipe.is_changed:
                marked = ", ".join([f"np.ones({recipe.shape}, bool)", *map(literal, how)])
                lines.append(f"{tensors[name]}_gaps = ~{excerpts.quote(place, place.__name__)}({marked})[0]")
                lines.append(f"stored[{tensors[name]}_gaps] = {GAP}")
                lines.append(f"{tensors[name]}_whole, {tensors[name]}_view = {upload('stored')}, view")
            lines.append(
                f"{tensors[name]} = view({f'{tensors[name]}_whole' if recipe.is_changed else upload('stored')})"
            )
    return lines + [syntax.leaf(tensors[name]) for name in case.leaves]
