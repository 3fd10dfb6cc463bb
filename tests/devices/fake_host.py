"""A machine made of strings, and the real samples where a checkout has them."""

import posixpath
from collections.abc import Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path

import pytest

from opfarm.stacks.host import Host

SHARED = Path(__file__).resolve().parents[3] / "shared"


@dataclass(frozen=True)
class FakeHost(Host):
    environ: Mapping[str, str] = field(default_factory=dict)
    files: Mapping[str, str] = field(default_factory=dict)
    tools: Mapping[str, str | tuple[int, str]] = field(default_factory=dict)  # by a glob of the command line

    def run(self, *command):
        for pattern, answer in self.tools.items():
            if fnmatchcase(" ".join(command), pattern):
                return (0, answer) if isinstance(answer, str) else answer
        return 127, "No such file or directory"

    def read(self, path):
        return self.files.get(self.resolve(path), "")

    def glob(self, pattern):
        return sorted(path for path in self.files if fnmatchcase(path, self.resolve(pattern)))

    def resolve(self, path):
        return posixpath.normpath(path)


def sample(name):
    if not SHARED.is_dir():
        pytest.skip("the real samples are not part of a clone")
    return (SHARED / name).read_text(encoding="utf-8")


def only(problems):
    assert len(problems) == 1, problems
    return problems[0]
