"""What a device kind says about its compiler, so that Jittor can be built with no card."""

import glob
import hashlib
import os
import re
import shutil
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import ClassVar, NamedTuple

from opfarm.errors import Unavailable
from opfarm.stacks.host import Host

_SYSTEM_HEADERS = Path("/usr/include")


class Found(NamedTuple):
    path: str
    version: str


class DeviceCompiler(ABC):
    name: ClassVar[str]  # the program, and the stack part that holds its version
    architecture: ClassVar[str]  # an example of what it compiles for
    version_pattern: ClassVar[str]  # group 1, in the output of --version
    toolkit_headers: ClassVar[tuple[str, ...]]  # included first; a toolkit that cannot compile these is broken
    stand_ins: ClassVar[Mapping[str, str]] = {}  # CUDA's header names, each with the toolkit's own for it
    environment: ClassVar[Mapping[str, str]] = {}
    header_prefixes: ClassVar[tuple[str, ...]]  # how the vendor's files and folders start, among a system's headers

    def on(self, host: Host) -> Host:
        """`host` as the compiler must see it, with its messages in English."""
        return replace(host, environ={**host.environ, **self.environment, "LC_ALL": "C"})

    def find(self, host: Host) -> Found | None:
        for path in self.candidates(host):
            if version := re.search(self.version_pattern, host.run(path, "--version")[1]):
                return Found(path, version[1])
        return None

    def require(self, host: Host) -> Found:
        if not (found := self.find(self.on(host))):
            raise Unavailable(f"there is no working {self.name}; install it, or activate its toolkit")
        return found

    def locate(self, path: str, host: Host) -> str:
        """Its place in its toolkit, from which Jittor finds the rest."""
        return shutil.which(path, path=host.environ.get("PATH")) or path

    def include_folders(self, path: str, host: Host) -> list[Path]:
        """The toolkit's, then the system's."""
        toolkit = Path(self.locate(path, host)).parent.parent
        return [
            toolkit / "include",
            *toolkit.glob("*/include"),
            *toolkit.glob("targets/*/include"),
            _SYSTEM_HEADERS,
            *_SYSTEM_HEADERS.glob("*-gnu"),
        ]

    def headers_digest(self, path: str, host: Host) -> str:
        """Changes when a vendor's library is replaced. Jittor reuses a build while its own headers are the same."""
        toolkit = Path(host.resolve(self.locate(path, host))).parent.parent
        folders = *self.include_folders(path, host), toolkit / "include", toolkit.parent / "include"  # as in dtk/hip
        tops = {
            top
            for folder in folders
            for top in glob.glob(f"{glob.escape(str(folder))}/*")
            if not folder.is_relative_to(_SYSTEM_HEADERS) or os.path.basename(top).startswith(self.header_prefixes)
        }
        below = (os.path.join(folder, name) for top in tops for folder, _, names in os.walk(top) for name in names)
        files = sorted(filter(os.path.isfile, {*tops, *below}))
        stamps = [(file, os.path.getsize(file), os.path.getmtime(file)) for file in files]
        return hashlib.sha256(repr(stamps).encode()).hexdigest()

    @abstractmethod
    def variables(self, path: str, architecture: str, host: Host) -> dict[str, str]:
        """Those with which Jittor takes this compiler, and builds for this architecture with no card to ask."""

    @abstractmethod
    def candidates(self, host: Host) -> list[str]:
        """Where it may be, best first."""

    @abstractmethod
    def flags(self, architecture: str) -> list[str]:
        """Those that Jittor gives it for a kernel."""

    @abstractmethod
    def companions(self, path: str, host: Host) -> dict[str, str]:
        """The versions of the other parts that take part in a compile."""
