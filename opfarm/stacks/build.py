"""Which build of a framework an interpreter has. Two builds with one version number are two stacks."""

import re
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from opfarm.errors import Unavailable
from opfarm.stacks.host import Host
from opfarm.stacks.stack import BUILD, Stack

_PACKAGES = {"torch": ("torch", "torch_npu"), "jittor": ("jittor", "jittor_utils")}
_SECONDS = 1800  # gigabytes, on a cluster's shared disk
_TRIES = 3


class Build(NamedTuple):
    digest: str
    is_released: bool  # it came from a package index, and no file has changed since

    def name(self, stack: Stack) -> Stack:
        """A released build goes by its version alone."""
        return stack if self.is_released else with_build(stack, self.digest)


def with_build(stack: Stack, digest: str) -> Stack:
    return replace(stack, versions=dict(sorted({**stack.versions, BUILD: digest}.items())))


def build_of(framework: str, python: str, host: Host) -> Build:
    script = Path(__file__).with_name("build_digest.py").read_text(encoding="utf-8")
    for _ in range(_TRIES):  # it may be killed from outside, as a worker may
        output = host.run(python, "-c", script, *_PACKAGES[framework], seconds=_SECONDS)[1]
        if found := re.search(r"opfarm-build:(\w+) (\w+)", output):
            return Build(found[1], found[2] == "released")
    raise Unavailable(f"the files of {framework} cannot be read", output)
