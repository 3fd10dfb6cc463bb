"""What the executor needs from a framework. `<framework>/adapter.py` has a subclass named ADAPTER."""

from __future__ import annotations

import hashlib
import os
import re
import signal
import subprocess
import sys
from abc import ABC, abstractmethod
from importlib import metadata
from pathlib import Path
from typing import Any, Callable

from opfarm.cache import cache_dir
from opfarm.suite.inputs import flattened
from opfarm.suite.layouts import Layout
from opfarm.worker.hooks import Hooks, Observed
from opfarm.worker.processes import POLITE_SIGNALS

POISON = 0x7E007E00  # NaN in float16, and huge in the rest. As an integer, since a chip may turn a NaN into zero.


class Unengaged(Exception):
    """The stack lacks the case's mode or dtype."""


class Defect(Exception):
    """The op's definition is at fault, not the stack."""


class Adapter(ABC):
    has_scalars = True  # false if the framework gives shape (1,) where others give ()
    has_views = True  # false if a slice of a tensor is a copy

    def __init__(self, config: dict[str, Any], hooks: Hooks) -> None:
        self.config, self.hooks = config, hooks
        self.settings: dict[str, bool] = config["settings"]

    def cache_folder(self, *keys: object) -> Path:
        """For what this stack compiles. Frameworks leave the toolkit out of their own cache keys."""
        folder = cache_dir() / str(self.config["framework"]) / digest(self.config["toolkit"], *keys)
        folder.mkdir(parents=True, exist_ok=True)
        os.utime(folder)
        return folder

    def give_toolkit_a_cache(self, *packages: str) -> None:
        """One for each stack: a kernel that another release, chip or setting compiled must not stand in."""
        if self.hooks.cache_variables:
            versions = [found.version for name in packages for found in metadata.distributions(name=name)]
            folder = self.cache_folder(sys.prefix, versions, self.config["chip"], sorted(self.settings.items()))
            os.environ.update(dict.fromkeys(self.hooks.cache_variables, str(folder)))

    @abstractmethod
    def load(self) -> None:
        """Import the framework, and run no op."""

    @abstractmethod
    def start(self) -> Observed:
        """Open the device and apply the settings."""

    @abstractmethod
    def dtype(self, name: str) -> Any: ...

    @abstractmethod
    def tensor(self, array: Any, dtype: str) -> Any:
        """A copy of `array` on the device."""

    @abstractmethod
    def leaf(self, tensor: Any, differentiable: bool) -> Any: ...

    @abstractmethod
    def is_tensor(self, value: Any) -> bool: ...

    @abstractmethod
    def array(self, tensor: Any) -> tuple[Any, str]:
        """A copy on the host, with bfloat16 and 8-bit floats widened to float32, and the tensor's dtype."""

    @abstractmethod
    def run(self, call: Callable[..., list[Any]], arguments: list[Any], mode: str, dtype: str) -> list[Any]: ...

    @abstractmethod
    def gradients(self, outputs: list[Any], seeds: list[Any], leaves: list[Any]) -> list[Any]: ...

    @abstractmethod
    def sync(self, tensors: list[Any]) -> None:
        """Finish all work, so that a lazy or asynchronous error is raised now."""

    @abstractmethod
    def prepare(self, input_bytes: int) -> None:
        """Before a case: see that the memory which it will be given holds nothing that could pass."""

    def first_tensor(self, outputs: list[Any]) -> Any:
        """Its dtype shows whether autocast has engaged."""
        for output in filter(self.is_tensor, flattened(outputs)):
            return output
        raise Defect("its binding returned no tensor, so it has no autocast mode")

    def layout(self, asked: Layout) -> Layout:
        """The one in which an input is handed over."""
        return asked

    @abstractmethod
    def fallback(self, outputs: list[Any]) -> str:
        """What was left to the CPU, as far as the framework can be asked; empty if nothing was."""

    def peak_bytes(self) -> int | None:
        return None

    def resident_bytes(self) -> int:
        """What stays on the card between cases, such as a library's workspace. Earlier cases decide its size."""
        return 0

    def spoil(self, outputs: list[Any]) -> None:  # noqa: B027 (optional)
        """Overwrite outputs that have been read."""

    def release(self) -> None:  # noqa: B027 (optional)
        """After a case, however it ended."""


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


def compiler_version(path: str) -> str | None:
    try:
        done = subprocess.run([path, "--version"], capture_output=True, text=True, errors="replace")
    except OSError:
        return None
    if -done.returncode in (signal.SIGKILL, *POLITE_SIGNALS):
        done.check_returncode()  # or the run would be filed under another stack
    output = done.stdout
    version = re.search(r"\d+\.\d+\.\d+", re.sub(r"\(.*?\)", "", output))
    return version and f"{'clang' if 'clang' in output else 'gcc'}-{version.group()}"
