"""What an op's code means, as text that no name, comment, annotation or Python version changes."""

import ast
import gc
import hashlib
import importlib.util
import inspect
import linecache
import math
import re
import sys
from collections import ChainMap, defaultdict
from collections.abc import Callable, Iterator, Mapping
from enum import Enum, EnumMeta
from functools import cache, partial
from itertools import count
from pathlib import Path
from types import FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple

import numpy as np

from opfarm import suite
from opfarm.suite.op import Op

ANY_STEP = "*"

_OUR_STEPS = {
    id(getattr(suite, name)): name for name in ("cast", "computed", "constant", "erf", "scatter_sum", "sigmoid")
}
_COSMETIC = {"annotation", "returns", "type_comment", "ctx", "kind", "simple"}
_SCOPES = (ast.FunctionDef, ast.Lambda, ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
_OPERATORS = (ast.operator, ast.unaryop, ast.cmpop, ast.Subscript)
_PLAIN = (bool, int, float, str, bytes)
_LOCAL = object()


class Meaning(NamedTuple):
    text: str
    words: frozenset[str]  # every operator, method and library function in it, by which its steps are found


def meaning(value: object) -> Meaning:
    reader = _Reader()
    return Meaning(repr(reader.value(value)), frozenset(reader.words))


def meaning_of_code(function: Callable[..., Any], defaults: bool) -> Meaning:
    """Of a reference or a binding, which get their arguments by position. A reference's defaults are among those."""
    reader = _Reader()
    described = reader.function(function, defaults) if type(function) is FunctionType else reader.value(function)
    return Meaning(repr(described), frozenset(reader.words))


def nodes_of(function: Callable[..., Any]) -> list[ast.AST]:
    """Its `def` or `lambda`. Lambdas with the same parameters on one line cannot be told apart."""
    code = function.__code__
    return _functions_in(code.co_filename)[code.co_firstlineno, code.co_name, code.co_varnames[: code.co_argcount]]


@cache
def _functions_in(filename: str) -> dict[tuple[int, str, tuple[str, ...]], list[ast.AST]]:
    found: dict[tuple[int, str, tuple[str, ...]], list[ast.AST]] = defaultdict(list)
    for node in ast.walk(ast.parse("".join(linecache.getlines(filename)))):
        if isinstance(node, ast.FunctionDef | ast.Lambda):
            first_line = min(part.lineno for part in [node, *getattr(node, "decorator_list", [])])
            parameters = tuple(arg.arg for arg in [*node.args.posonlyargs, *node.args.args])
            found[first_line, getattr(node, "name", "<lambda>"), parameters].append(node)
    return found


class _Reader:
    """Puts in the place of each name what it stands for: a helper's code, a constant's value, a variable's number."""

    def __init__(self) -> None:
        self.words: set[str] = set()
        self._entered: list[int] = []

    def value(self, value: Any) -> object:
        if type(value) is float and math.isnan(value) and math.copysign(1, value) < 0:
            return "-nan"
        return value if value is None or type(value) in _PLAIN else self.once(self._object, value)

    def once(self, read: Callable[[Any], object], value: object) -> object:
        """A helper that calls itself is not read again."""
        if id(value) in self._entered:
            return "again", self._entered.index(id(value))
        self._entered.append(id(value))
        described = read(value)
        self._entered.pop()
        return described

    def _object(self, value: Any) -> object:
        if isinstance(value, _Dotted):
            return "library", str(value)
        if isinstance(value, np.generic):
            return value.dtype.name, value.item()
        if isinstance(value, np.ndarray):
            return value.dtype.name, value.shape, hashlib.sha256(repr(value.tolist()).encode()).hexdigest()
        if isinstance(value, tuple | list):
            return [isinstance(value, tuple), *map(self.value, value), *getattr(value, "_fields", ())]
        if isinstance(value, Mapping):
            return "mapping", [(self.value(key), self.value(item)) for key, item in value.items()]
        if isinstance(value, set | frozenset):
            return "set", sorted(repr(self.value(item)) for item in value)
        if isinstance(value, slice | range):
            return type(value).__name__, self.value((value.start, value.stop, value.step))
        if isinstance(value, Op):
            return self.value(value.reference)
        if isinstance(value, partial):
            return "partial", self.value((value.func, value.args, value.keywords))
        if isinstance(value, MethodType):
            return "method", self.value((value.__func__, value.__self__))
        if isinstance(value, Enum):
            return "member", value.name, self.value(value.value), self.value(type(value))
        if isinstance(value, EnumMeta):
            return self.value({name: x for name, x in vars(value).items() if _is_written(x)}), self.value(list(value))
        if isinstance(value, np.vectorize):
            return "vectorize", self.value(value.pyfunc), value.otypes
        if isinstance(value, np.ufunc) and "(vectorized)" in value.__name__:  # from np.frompyfunc
            return "ufunc", [self.value(x) for x in gc.get_referents(value) if callable(x)]
        if isinstance(value, property):
            return self.value(value.fget)
        if isinstance(value, ModuleType):
            self.words.add(ANY_STEP)  # it is passed around whole, so any of it may be used
            return self._members(value) if _is_own(value.__name__) else value.__name__
        if name := _OUR_STEPS.get(id(value)) or _library_name(value):
            self.words.add(name.rpartition(".")[2])
            return "library", name
        if isinstance(value, FunctionType):  # whoever is handed it may call it with keywords
            parameters = list(inspect.signature(value, follow_wrapped=False).parameters)
            return self.function(value), parameters, self._members(value)
        if isinstance(value, type):
            return self.value(value.__bases__), self._members(value)
        if hasattr(value, "__wrapped__"):
            return self.value(value.__wrapped__)
        if hasattr(value, "__dict__") or _is_own(type(value).__module__):
            return self.value(type(value)), self._members(value)
        return re.sub(r" at 0x\w+", "", repr(value))

    def _members(self, owner: object) -> object:
        """Without those that Python adds."""
        slots = {name: getattr(owner, name, None) for name in getattr(type(owner), "__slots__", ())}
        members = (slots | dict(getattr(owner, "__dict__", {}))).items()
        return [(name, self.value(x)) for name, x in members if not name.startswith(("__", "_abc_")) or _is_written(x)]

    def function(self, function: FunctionType, defaults: bool = True) -> object:
        code = function.__code__
        cells = (cell.cell_contents for cell in function.__closure__ or ())
        outside = ChainMap(dict(zip(code.co_freevars, cells, strict=True)), function.__globals__)
        trees = [_Body(self, outside).outermost(node) for node in nodes_of(function)] or [code.co_code, code.co_names]
        return trees, defaults and self.value((function.__defaults__, [*(function.__kwdefaults__ or {}).values()]))


class _Body:
    """The syntax tree of one function."""

    def __init__(self, reader: _Reader, outside: Mapping[str, Any]) -> None:
        self._reader, self._outside = reader, dict(outside)
        self._variables: ChainMap[str, int] = ChainMap()
        self._numbers = count()
        self._keywords: set[str | None] = set()

    def outermost(self, node: Any) -> object:
        self._keywords = {part.arg for part in ast.walk(node) if isinstance(part, ast.keyword)}
        self._enter(node)
        given = node.args
        return [len(given.posonlyargs + given.args), len(given.kwonlyargs), bool(given.vararg)], self._tree(node.body)

    def _enter(self, scope: ast.AST) -> None:
        names = dict.fromkeys(_bound_in(scope))
        self._variables = self._variables.new_child({name: next(self._numbers) for name in names})

    def _tree(self, node: Any) -> object:
        if isinstance(node, list):
            return [self._tree(item) for item in node if not _is_prose(item)]
        if not isinstance(node, ast.AST):
            return node
        if (named := self._named(node)) is not _LOCAL:
            return self._reader.value(named)
        if isinstance(node, ast.Name):
            self._reader.words.update({node.id}.difference(self._variables))  # one of Python's own, such as abs
            return self._variables.get(node.id, node.id)
        if isinstance(node, ast.arg):  # of an inner function, which a keyword may name
            return self._variables[node.arg], node.arg if self._keywords & {node.arg, None} else None
        if isinstance(node, ast.ImportFrom) and (node.level or str(node.module).startswith("opfarm.")):
            return self._imported(node)
        if isinstance(node, ast.Import | ast.ImportFrom):
            modules = [node.module or ""] if isinstance(node, ast.ImportFrom) else [x.name for x in node.names]
            return self._fields(node), [_source_of(module.partition(".")[0]) for module in modules]
        if isinstance(node, ast.Call) and (call := self._call_of_helper(node)):
            return call
        if isinstance(node, ast.AnnAssign) and node.value:
            return self._tree(ast.Assign([node.target], node.value))
        if isinstance(node, _OPERATORS):
            self._reader.words.add(type(node).__name__)
        if isinstance(node, ast.Attribute):
            self._reader.words.add(node.attr)
        if not isinstance(node, _SCOPES):
            return self._fields(node)
        name = self._variables.get(getattr(node, "name", ""))
        is_function = isinstance(node, ast.FunctionDef | ast.Lambda)
        outer = self._tree(vars(node)["args"].defaults if is_function else vars(node)["generators"][0].iter)
        self._enter(node)
        tree = self._fields(node, "name")
        self._variables = self._variables.parents
        return name, outer, tree

    def _fields(self, node: ast.AST, *skipped: str) -> object:
        fields = [(name, x) for name, x in ast.iter_fields(node) if name not in _COSMETIC and name not in skipped]
        return type(node).__name__, [(name, self._tree(x)) for name, x in fields if x is not None and x != []]

    def _named(self, node: ast.AST) -> Any:
        """What a name from outside the function stands for, also through modules, as in `helpers.twice`."""
        if isinstance(node, ast.Name) and node.id not in self._variables:
            return self._outside.get(node.id, _LOCAL)
        if not (isinstance(node, ast.Attribute) and isinstance(owner := self._named(node.value), ModuleType | _Dotted)):
            return _LOCAL
        if isinstance(owner, ModuleType) and _is_own(owner.__name__):
            return getattr(owner, node.attr, _LOCAL)
        self._reader.words.add(node.attr)
        return _Dotted(f"{getattr(owner, '__name__', owner)}.{node.attr}")

    def _imported(self, node: ast.ImportFrom) -> object:
        module = importlib.__import__(node.module or "", self._outside, {}, [x.name for x in node.names], node.level)
        self._outside.update({x.asname or x.name: getattr(module, x.name, None) for x in node.names})
        return "import"

    def _call_of_helper(self, node: ast.Call) -> object:
        """With each argument in its place, so that the names of the helper's parameters do not count."""
        helper = self._named(node.func)
        helper = helper.reference if isinstance(helper, Op) else helper
        if not isinstance(helper, FunctionType) or id(helper) in _OUR_STEPS or _library_name(helper):
            return None
        parameters = list(inspect.signature(helper, follow_wrapped=False).parameters)
        if not all(keyword.arg in parameters for keyword in node.keywords):
            return None
        keywords = [(parameters.index(str(keyword.arg)), self._tree(keyword.value)) for keyword in node.keywords]
        arguments = [*enumerate(map(self._tree, node.args)), *sorted(keywords)]
        return self._reader.once(self._reader.function, helper), arguments


class _Dotted(str):
    """A name in a library, such as `numpy.exp`. It is not looked up, since that differs between releases."""


def _bound_in(scope: ast.AST) -> Iterator[str]:
    for node in ast.iter_child_nodes(scope):
        if isinstance(node, ast.arg):
            yield node.arg
        elif isinstance(node, ast.FunctionDef):
            yield node.name
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            yield node.id
        elif not isinstance(node, _SCOPES):
            yield from _bound_in(node)


def _is_written(member: object) -> bool:
    return (
        isinstance(member, FunctionType) and _is_own(member.__module__ or "") and member.__code__.co_filename[0] != "<"
    )


def _source_of(package: str) -> list[str]:
    """All of it, if it is the user's own. It is not imported, since it may import a framework."""
    is_foreign = package in sys.stdlib_module_names or package.startswith(("torch", "jittor", "opfarm"))
    spec = None if is_foreign else importlib.util.find_spec(package)
    places = (spec.submodule_search_locations or [spec.origin or ""]) if spec else []
    paths = [Path(place) for place in places if "-packages/" not in place]
    files = sorted(file for path in paths for file in ([path] if path.is_file() else path.rglob("*.py")))
    return [file.read_text(encoding="utf-8-sig", errors="replace") for file in files]


def _is_prose(node: object) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def _library_name(value: object) -> str | None:
    if isinstance(value, np.ufunc):
        return f"numpy.{value.__name__}"
    module, name = getattr(value, "__module__", None), getattr(value, "__name__", None)
    if module and name and not _is_own(module):
        return f"{module.partition('.')[0]}.{name}"
    return None


@cache
def _is_own(module: str) -> bool:
    """Code that may be edited with an op, unlike Python's own and an installed package's."""
    if module.startswith("opfarm"):  # also the packages made of a user's folders
        return True
    file = getattr(sys.modules.get(module), "__file__", None) or "-packages/"
    return module.partition(".")[0] not in sys.stdlib_module_names and "-packages/" not in file
