"""Quoting live functions in a script, with the helpers, constants and imports that they name."""

import ast
import builtins
import inspect
import math
import pickle
import sys
from collections.abc import Callable, Iterable, Mapping
from functools import cache
from typing import Any

import numpy as np

from opfarm.cases.fingerprint.code import nodes_of
from opfarm.suite.op import Op


class Unquotable(Exception):
    """A function needs something that a script cannot hold."""


class Code(str):
    """Source text among plain values, which `literal` leaves as it is."""


def literal(value: object) -> str:
    """Source text for a plain value."""
    if isinstance(value, Code):
        return value
    if type(value) is complex:
        return f"complex({literal(value.real)}, {literal(value.imag)})"
    if isinstance(value, np.generic):
        return literal(value.item())
    if isinstance(value, np.ndarray):
        return f"np.array({literal(value.tolist())}, {value.dtype.name!r})"
    if isinstance(value, float) and not math.isfinite(value):
        return "-" * (math.copysign(1, value) < 0) + ("np.nan" if math.isnan(value) else "np.inf")
    if isinstance(value, list | tuple):
        items = ", ".join(map(literal, value))
        return f"[{items}]" if isinstance(value, list) else f"({items}{',' * (len(value) == 1)})"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{literal(key)}: {literal(item)}" for key, item in value.items()) + "}"
    if value is None or value is ... or isinstance(value, int | float | str | slice | range):
        return repr(value)
    raise Unquotable(f"{value!r} is neither a plain value nor a plain function")


def syntax_of(function: Callable[..., Any]) -> Any:
    """A copy of the function's `def` or `lambda`."""
    code, nodes = function.__code__, nodes_of(function)
    if len(nodes) != 1:
        raise Unquotable(f"the function at {code.co_filename}:{code.co_firstlineno} needs a line of its own")
    return pickle.loads(_pickled(nodes[0]))  # several times faster than deepcopy


@cache
def _pickled(node: ast.AST) -> bytes:
    return pickle.dumps(node)


class Excerpts:
    """The imports and definitions of one script."""

    def __init__(self, reserved: Iterable[str], stand_ins: Mapping[Any, Callable[..., Any] | None]) -> None:
        """A function in `stand_ins` is quoted as its value, or refused if that is None."""
        self.imports = {"import numpy as np"}
        self.definitions: list[str] = []
        self._stand_ins = {id(function): stand_in for function, stand_in in stand_ins.items()}
        self._taken = {*reserved, *vars(builtins)}
        self._names: dict[int, str] = {}

    def free_name(self, wish: str) -> str:
        while wish in self._taken:
            wish += "_"
        self._taken.add(wish)
        return wish

    def quote(self, value: Any, name: str) -> str:
        """An expression for `value`. A function is defined once, under `name` if that is free."""
        value = value.reference if isinstance(value, Op) else self._stand_ins.get(id(value), value)
        if inspect.ismodule(value) and not _is_ours(value.__name__):
            self.imports.add(f"import {value.__name__}" + f" as {name}" * (name != value.__name__))
            return name
        if inspect.isbuiltin(value) or isinstance(value, np.ufunc) or _is_library_function(value):
            module = getattr(value, "__module__", "numpy")
            self.imports.add(f"import {module}")
            return f"{module}.{value.__name__}"
        if not inspect.isfunction(value):
            return literal(value)
        if id(value) not in self._names:
            self._names[id(value)] = self.free_name(name)
            self.definitions.append(self._definition(value))
        return self._names[id(value)]

    def inline(self, function: Callable[..., Any], *arguments: str) -> str:
        """A call of `function`: for a lambda, its body with the arguments in place."""
        node = syntax_of(function)
        if not isinstance(node, ast.Lambda):
            return f"{self.quote(function, function.__name__)}({', '.join(arguments)})"
        given = dict(zip((parameter.arg for parameter in node.args.args), arguments, strict=True))
        return self.rewritten(node.body, function, given)

    def rewritten(self, node: ast.AST, function: Callable[..., Any], given: Mapping[str, str]) -> str:
        """The text of a part of `function`, with each name from outside it quoted or `given`."""
        cells = (cell.cell_contents for cell in function.__closure__ or ())
        scope = {**function.__globals__, **dict(zip(function.__code__.co_freevars, cells, strict=True))}
        parts = list(ast.walk(node))
        own = {part.arg for part in parts if isinstance(part, ast.arg)}
        own |= {part.id for part in parts if isinstance(part, ast.Name) and isinstance(part.ctx, ast.Store)}
        self._taken |= own
        scope = {name: scope[name] for name in scope.keys() - own}
        return ast.unparse(_Rewriter(self, scope, given).visit(node))

    def refuses(self, value: object) -> bool:
        return self._stand_ins.get(id(value), value) is None and value is not None

    def _definition(self, function: Callable[..., Any]) -> str:
        node, name = syntax_of(function), self._names[id(function)]
        if isinstance(node, ast.Lambda):
            template: Any = ast.parse("def f(): return 0").body[0]
            template.args, template.body[0].value = node.args, node.body
            node = template
        node.name, node.decorator_list = name, []
        return self.rewritten(node, function, {})


class _Rewriter(ast.NodeTransformer):
    def __init__(self, excerpts: Excerpts, scope: Mapping[str, Any], given: Mapping[str, str]) -> None:
        self.excerpts, self.scope, self.given = excerpts, scope, given

    def visit_Name(self, node: ast.Name) -> ast.AST:
        if node.id in self.given:
            return ast.parse(self.given[node.id], mode="eval").body
        return self._quoted(self.scope[node.id], node.id) if node.id in self.scope else node

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        owner = self.scope.get(node.value.id) if isinstance(node.value, ast.Name) else None
        if inspect.ismodule(owner) and _is_ours(owner.__name__):
            return self._quoted(getattr(owner, node.attr), node.attr)
        return self.generic_visit(node)

    def visit_arg(self, node: ast.arg) -> ast.AST:
        return ast.arg(node.arg)

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        node.returns = None
        return self.generic_visit(node)

    def visit_AnnAssign(self, node: ast.AnnAssign) -> ast.AST | None:
        return node.value and self.generic_visit(ast.Assign([node.target], node.value, lineno=0))

    def visit_Subscript(self, node: ast.Subscript) -> ast.AST:
        """`ast.unparse` writes x[*a, b], which Python 3.8 does not read."""
        self.generic_visit(node)
        if isinstance(node.slice, ast.Tuple) and any(isinstance(item, ast.Starred) for item in node.slice.elts):
            node.slice = ast.Name(ast.unparse(node.slice))
        return node

    def _quoted(self, value: object, name: str) -> ast.AST:
        if self.excerpts.refuses(value):
            raise Unquotable(f"{name} needs opfarm")
        return ast.parse(self.excerpts.quote(value, name), mode="eval").body


def _is_ours(module: str) -> bool:
    return module.startswith("opfarm")  # also the packages made of a user's folders


def _is_library_function(value: object) -> bool:
    package = str(getattr(value, "__module__", "")).partition(".")[0]
    return callable(value) and hasattr(value, "__name__") and package in (*sys.stdlib_module_names, "numpy")
