"""What an interpreter has installed, found without importing any of it."""

import json
from dataclasses import dataclass

from opfarm.errors import UsageError
from opfarm.stacks.host import Host

FRAMEWORKS = ("torch", "jittor")
PACKAGES = (*FRAMEWORKS, "numpy", "torch_npu")  # torch_npu's version explains a torch that will not import

_MARK = "opfarm-interpreter:"
_SCRIPT = f"""
import sys
sys.dont_write_bytecode = True
sys.path[:] = filter(None, sys.path)
import json, platform
from importlib import metadata, util
packages, folders = {{}}, {{}}
for name in sys.argv[1:]:
    spec = util.find_spec(name)
    if spec:
        folders[name] = next(iter(spec.submodule_search_locations or ()), "")
        try:
            packages[name] = metadata.version(name)
        except metadata.PackageNotFoundError:
            packages[name] = "unknown"
print({_MARK!r} + json.dumps([platform.python_version(), packages, folders]))
"""


@dataclass(frozen=True)
class Interpreter:
    version: str
    packages: dict[str, str]
    folders: dict[str, str]  # of the packages


class NoPython(UsageError):
    def __init__(self, message: str, output: str) -> None:
        super().__init__(message)
        self.output = output


def inspect_python(python: str, host: Host | None = None) -> Interpreter:
    status, output = (host or Host()).run(python, "-c", _SCRIPT, *PACKAGES)
    _, found, answer = output.partition(_MARK)
    if not found:
        cause = output.strip().splitlines()[-1] if output.strip() else f"exit status {status}"
        raise NoPython(f"{python} does not run as Python 3.8 or newer: {cause}", output)
    return Interpreter(*json.loads(answer.splitlines()[0]))
