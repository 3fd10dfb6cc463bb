"""Going on without a vendor's library that this machine lacks, where Jittor's import would stop.

A case that would use the library stops instead. It must not go on with another kernel than a card would be given.
"""

from __future__ import annotations

import ast
import ctypes
import importlib.machinery
import sys
from pathlib import Path
from typing import Any, Callable

from opfarm.worker.jittor.no_card import Absent, NoCardHooks

NEEDS = "opfarm: it needs the library"  # followed by Jittor's name for it

_REGISTER = """#include "ops/op_register.h"
extern "C" void opfarm_register(const char* name) { jittor::op_registe({name, "", ""}); }
"""


class Libraries:
    """Made before the import, in which it finds the module that builds the libraries' ops."""

    def __init__(self, hooks: NoCardHooks) -> None:
        self.hooks = hooks
        self.module, _, self.function = hooks.library_builder.rpartition(".")
        self.absent: dict[str, str] = {}  # by Jittor's name for the library, what is not here
        sys.meta_path.insert(0, self)

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        spec: Any = importlib.machinery.PathFinder.find_spec(name, path) if name == self.module else None
        if spec:
            spec.loader.exec_module = self._execute
        return spec

    def _execute(self, module: Any) -> None:
        """Statement by statement, since the module may call the function that it has just defined."""
        for statement in ast.parse(Path(module.__file__).read_bytes()).body:
            exec(compile(ast.Module([statement], []), module.__file__, "exec", dont_inherit=True), vars(module))
            if isinstance(statement, ast.FunctionDef) and statement.name == self.function:
                setattr(module, self.function, self._sparing(getattr(module, self.function)))

    def _sparing(self, build: Callable[..., None]) -> Callable[..., None]:
        def build_if_present(*arguments: Any, **options: Any) -> None:
            try:
                self.hooks.build_library(build, *arguments, **options)
            except Absent as absent:
                self.absent[absent.library] = str(absent)
                for name in (absent.library, f"{absent.library}_ops"):
                    setattr(sys.modules["jittor.compile_extern"], name, _Refusal(absent.library))
                _register_empty_ops(absent.library)

        return build_if_present


class _Refusal:
    """In place of a library's Python module."""

    def __init__(self, library: str) -> None:
        self._library = library

    def __getattr__(self, name: str) -> Any:
        raise (AttributeError if name.startswith("__") else RuntimeError)(f"{NEEDS} {self._library}")


def _register_empty_ops(library: str) -> None:
    """Jittor's core then chooses them as usual, and fails with `constructor NAME ... not found`."""
    compiler: Any = sys.modules["jittor.compiler"]
    source, output = (Path(compiler.cache_path, f"opfarm_register{suffix}") for suffix in (".cc", ".so"))
    source.write_text(_REGISTER)
    compiler.compile(compiler.cc_path, compiler.cc_flags, [str(source)], str(output))
    for header in Path(compiler.jittor_path, "extern", "cuda", library).rglob("*_op.h"):
        ctypes.CDLL(str(output)).opfarm_register(header.name[: -len("_op.h")].encode())
