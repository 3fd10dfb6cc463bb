"""Finding ops: the shipped suite, and the user's own folders."""

import importlib
import json
import re
import sys
import traceback
from collections.abc import Iterable
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING

from opfarm.errors import UsageError, require, require_type

if TYPE_CHECKING:
    from opfarm.cases.case import Case
    from opfarm.suite.op import Op, Sample

CASE_LIMIT = 16 << 20  # characters of JSON
SUITE = Path(importlib.import_module("opfarm.ops").__path__[0])


def op_files(folder: Path) -> list[Path]:
    return sorted(path for path in folder.glob("[!.]*.py") if path.name != "__init__.py")


def op_names() -> list[str]:
    """The shipped ops' names, read from the source for commands that have no time to import NumPy."""
    sources = (path.read_text(encoding="utf-8") for path in op_files(SUITE))
    return sorted(name for source in sources for name in re.findall(r"^@op\(.*?^def (\w+)", source, re.M | re.S))


class Catalogue:
    def __init__(self, own_folders: Iterable[Path | str] | Path | str = ()) -> None:
        own_folders = [own_folders] if isinstance(own_folders, Path | str) else own_folders
        self.packages = {"opfarm.ops": SUITE}
        for folder in dict.fromkeys(Path(folder).resolve() for folder in own_folders):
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

    def case(self, op: str, sample: "Sample", dtype: str, mode: str = "forward") -> "Case":
        """A call that need not be among the op's own samples."""
        from opfarm.cases.case import Case
        from opfarm.suite.op import Sample

        require("op", [op], self.ops)
        try:
            require_type("the sample", sample, Sample)
            return _checked(Case(self.ops[op], sample, dtype, mode))
        except (TypeError, ValueError) as error:
            raise UsageError(str(error)) from error

    def read_case(self, text: str | bytes) -> "Case":
        """The inverse of `Case.as_json`."""
        from opfarm.cases.case import Case

        try:
            if len(text) > CASE_LIMIT:
                raise ValueError(f"it is larger than {CASE_LIMIT >> 20} MiB")
            data = json.loads(text.encode() if isinstance(text, str) else text)  # as bytes, it may start with a BOM
            require_type("a case", data, dict)
            require("op", [str(data["op"])], self.ops)
            return _checked(Case.from_data(data, self.ops[data["op"]]))
        except KeyError as error:
            raise UsageError(f"this is no case: the key {error} is missing") from error
        except (TypeError, ValueError, AttributeError, OverflowError, RecursionError) as error:
            raise UsageError(f"this is no case: {error}") from error


def _checked(case: "Case") -> "Case":
    """For mistakes that a stack would otherwise be blamed for."""
    from opfarm.suite.inputs import check_names

    case.as_data()  # raises unless its arguments are plain
    check_names("framework", filter(None, [case.sample.only]), ("torch", "jittor"))
    for name, value in case.arguments.items():
        if name not in case.inputs and hasattr(value, "shape") and value.shape and name in case.op.fitted[0].inputs:
            raise TypeError(f"{name} must be an input, such as normal(3) or cycle(3, of=[1, 2, 3]), and no NumPy array")
    return case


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
