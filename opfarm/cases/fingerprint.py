"""A digest of what a case means. Two outcomes can be compared only if their fingerprints agree."""

import ast
import hashlib
import inspect
import linecache
from collections import defaultdict
from collections.abc import Callable
from functools import cache
from types import FunctionType
from typing import Any

from opfarm.cases.case import Case
from opfarm.reference.rounding import RULE_VERSION
from opfarm.suite.op import Op, Sample

_ENGINE = ("opfarm.reference", "opfarm.suite", "numpy")  # RULE_VERSION stands for these
_COSMETIC = {"annotation", "returns", "decorator_list", "type_comment", "ctx", "kind"}


def fingerprint(case: Case, module: str | None) -> str:
    """For the binding to `module`. The id holds the dtype and mode, so the cases of a sample share it."""
    return _fingerprint(case.op, case.sample, module)


@cache
def _fingerprint(op: Op, sample: Sample, module: str | None) -> str:
    return hashlib.sha256(f"({_op_text(op, module)}, {_sample_text(op, sample)})".encode()).hexdigest()[:8]


@cache
def _op_text(op: Op, module: str | None) -> str:
    binding = _meaning(op.bindings[module]) if module else None
    return f"{RULE_VERSION!r}, {_meaning(op.reference)!r}, {binding!r}, {op.products!r}"


@cache
def _sample_text(op: Op, sample: Sample) -> str:
    options = sample.unspecified, sample.training, sample.chunks
    return f"{op.arguments(sample, '')!r}, {options!r}"


@cache
def _meaning(function: Callable[..., Any]) -> str:
    return _describe(function, ())


def _describe(value: object, callers: tuple[object, ...]) -> str:
    """A function's syntax tree, with those of the helpers and the constants that it names."""
    if isinstance(value, Op):
        value = value.reference
    if not isinstance(value, FunctionType):
        return "" if callable(value) or inspect.ismodule(value) else repr(value)
    if value in callers or value.__module__.startswith(_ENGINE):
        return ""
    code = value.__code__
    nodes = functions_in(code.co_filename)[code.co_firstlineno, code.co_varnames[: code.co_argcount]]
    cells = (cell.cell_contents for cell in value.__closure__ or ())
    scope = {**value.__globals__, **dict(zip(code.co_freevars, cells, strict=True))}
    names: set[str] = set()
    trees = [_canonical(node, names) for node in nodes]
    used = [_describe(scope[name], (*callers, value)) for name in sorted(names - {*code.co_varnames}) if name in scope]
    return repr((trees, [description for description in used if description]))


@cache
def functions_in(filename: str) -> dict[tuple[int, tuple[str, ...]], list[ast.AST]]:
    """A file's functions, by first line and parameter names."""
    found: dict[tuple[int, tuple[str, ...]], list[ast.AST]] = defaultdict(list)
    for node in ast.walk(ast.parse("".join(linecache.getlines(filename)))):
        if isinstance(node, ast.FunctionDef | ast.Lambda):
            first_line = min(part.lineno for part in [node, *getattr(node, "decorator_list", [])])
            found[first_line, tuple(arg.arg for arg in [*node.args.posonlyargs, *node.args.args])].append(node)
    return found


def _canonical(node: object, names: set[str]) -> object:
    """Unlike `ast.dump`, the same in every Python, and without annotations and docstrings. Collects the names used."""
    if isinstance(node, list):
        kept = (item for item in node if not (isinstance(item, ast.Expr) and isinstance(item.value, ast.Constant)))
        return [_canonical(item, names) for item in kept]
    if not isinstance(node, ast.AST):
        return node
    if isinstance(node, ast.Name):
        names.add(node.id)
    fields = [(name, value) for name, value in ast.iter_fields(node) if name not in _COSMETIC]
    return type(node).__name__, [(name, _canonical(value, names)) for name, value in fields if value not in (None, [])]
