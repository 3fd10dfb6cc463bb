"""The header compiles, each a case of its own."""

import hashlib
from dataclasses import dataclass
from pathlib import PurePosixPath

from opfarm.cases.selection import Selection
from opfarm.errors import UsageError, require
from opfarm.stacks.compiler import DeviceCompiler
from opfarm.suite.op import TIERS

WORKLOAD = "gaugan"  # the incident that these cases catch

_RECIPE_VERSION = 1  # raise it when a change to the flags or to the stand-ins could change an outcome


@dataclass(frozen=True)
class HeaderCase:
    path: str  # under Jittor's src/
    dtype: str
    cuda_only: bool = False  # Jittor rewrites it for other toolkits, so what they say of the original means nothing

    @property
    def name(self) -> str:
        return PurePosixPath(self.path).stem

    @property
    def id(self) -> str:
        return f"{self.name}/header/{self.dtype}/compile"

    @property
    def fingerprint(self) -> str:
        return hashlib.sha256(f"{_RECIPE_VERSION} {self.path}".encode()).hexdigest()[:8]


HEADER_CASES = (
    HeaderCase("type/fp16_compute.h", "float16"),
    HeaderCase("misc/cuda_atomic.h", "float32", cuda_only=True),
)


def select_headers(selection: Selection, compiler: DeviceCompiler) -> list[HeaderCase]:
    """They are in every tier."""
    known = [case for case in HEADER_CASES if not (case.cuda_only and compiler.stand_ins)]
    require("tier", filter(None, [selection.tier]), TIERS)
    require("header", selection.ops, [case.name for case in known])
    require("compile-only case", selection.cases, [case.id for case in known])
    if (selection.workload or WORKLOAD).lower() != WORKLOAD:
        raise UsageError(f"a compile-only stack has cases for the workload {WORKLOAD} alone, not {selection.workload}")
    cases = [case for case in known if not selection.ops or case.name in selection.ops]
    return [case for case in cases if not selection.cases or case.id in selection.cases]
