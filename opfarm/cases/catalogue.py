"""Finding ops: the shipped suite, and the user's own folders."""

import importlib
import re
import sys
import traceback
from collections.abc import Iterable
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING

from opfarm.errors import UsageError

if TYPE_CHECKING:
    from opfarm.suite.op import Op

SUITE = Path(importlib.import_module("opfarm.ops").__path__[0])


def op_files(folder: Path) -> list[Path]:
    return sorted(path for path in folder.glob("[!.]*.py") if path.name != "__init__.py")


def op_names() -> list[str]:
    """The shipped ops' names, read from the source for commands that have no time to import NumPy."""
    sources = (path.read_text(encoding="utf-8") for path in op_files(SUITE))
    return sorted(name for source in sources for name in re.findall(r"^@op\(.*?^def (\w+)", source, re.M | re.S))


class Catalogue:
    def __init__(self, own_folders: Iterable[Path] = ()) -> None:
        self.packages = {"opfarm.ops": SUITE}
        for folder in dict.fromkeys(folder.resolve() for folder in own_folders):
            if not op_files(folder):
                raise UsageError(f"{folder} is no folder of Python files")
            package = ModuleType("opfarm_ops_" + re.sub(r"\W", "_", str(folder)))
            package.__path__ = [str(folder)]
            sys.modules.setdefault(package.__name__, package)
            self.packages[package.__name__] = folder
        self.files = {
            path: _load(f"{package}.{path.stem}", path)
            for package, folder in self.packages.items()
            for path in op_files(folder)
        }
        self.ops: dict[str, Op] = {}
        for path, ops in self.files.items():
            for op in ops:
                if self.ops.setdefault(op.name, op) is not op:
                    raise UsageError(f"{path} defines {op.name}, and so does {self.ops[op.name].module}")


def _load(name: str, path: Path) -> "list[Op]":
    from opfarm.suite.op import Op

    try:
        module = importlib.import_module(name)
    except (Exception, SystemExit) as error:
        frames = [
            frame for frame in traceback.extract_tb(error.__traceback__) if Path(frame.filename).parent == path.parent
        ]
        place = f"{frames[-1].filename}:{frames[-1].lineno}" if frames else path
        raise UsageError(f"{place}: {type(error).__name__}: {error}") from error
    return [value for value in vars(module).values() if isinstance(value, Op) and value.module == name]
