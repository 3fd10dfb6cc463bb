"""What a compile-only stack compiles: Jittor's import, its device headers, and the kernels of the suite's cases."""

import hashlib
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import PurePosixPath

from opfarm.case_id import COMPILE, CaseId
from opfarm.cases.case import Case
from opfarm.cases.catalogue import Catalogue
from opfarm.cases.selection import Selection
from opfarm.errors import require
from opfarm.stacks.compiler import DeviceCompiler
from opfarm.suite.op import TIERS

WORKLOAD = "gaugan"  # the incident that the header cases catch

_RECIPE_VERSION = 1  # raise it when a change to the flags or to the stand-ins could change an outcome


def _fingerprint(subject: str) -> str:
    return hashlib.sha256(f"{_RECIPE_VERSION} {subject}".encode()).hexdigest()[:8]


@dataclass(frozen=True)
class HeaderCase:
    path: str  # under Jittor's src/
    dtype: str
    cuda_only: bool = False  # Jittor rewrites it for other toolkits, so what they say of the original means nothing

    @property
    def name(self) -> str:
        return PurePosixPath(self.path).stem

    @property
    def id(self) -> CaseId:
        return CaseId(self.name, "header", self.dtype, COMPILE)

    @property
    def fingerprint(self) -> str:
        return _fingerprint(self.path)


@dataclass(frozen=True)
class ImportCase:
    part: str
    name = "import"

    @property
    def id(self) -> CaseId:
        return CaseId(self.name, self.part, "any", COMPILE)

    @property
    def fingerprint(self) -> str:
        return _fingerprint(self.id)


BuildCase = HeaderCase | ImportCase
AnyCase = Case | BuildCase

IMPORT, LIBRARIES = ImportCase("jittor"), ImportCase("libraries")
HEADER_CASES = (
    HeaderCase("type/fp16_compute.h", "float16"),
    HeaderCase("misc/cuda_atomic.h", "float32", cuda_only=True),
)
BUILD_CASES: tuple[BuildCase, ...] = (IMPORT, LIBRARIES, *HEADER_CASES)


def select_builds(selection: Selection) -> list[BuildCase]:
    """They are in every tier, and the import is in every workload."""
    takes_headers = (selection.workload or WORKLOAD).lower() == WORKLOAD
    cases = [case for case in BUILD_CASES if takes_headers or isinstance(case, ImportCase)]
    cases = [case for case in cases if not selection.ops or case.name in selection.ops]
    return [case for case in cases if not selection.cases or case.id in selection.cases]


def suite_part(selection: Selection, catalogue: Catalogue) -> Selection | None:
    """Without the names of the import and the headers. None if it names nothing else."""
    require("op", selection.ops, {*catalogue.ops, *(case.name for case in BUILD_CASES)})
    ops = [name for name in selection.ops if name in catalogue.ops]
    cases = [name for name in selection.cases if all(name != case.id for case in BUILD_CASES)]
    require("case", (name for name in cases if name.endswith(COMPILE)), [case.id for case in BUILD_CASES])
    require("tier", filter(None, [selection.tier]), TIERS)
    is_left_empty = (selection.ops and not ops) or (selection.cases and not cases)
    return None if is_left_empty else replace(selection, ops=ops, cases=cases)


def select_compiles(
    selection: Selection, catalogue: Catalogue, compiler: DeviceCompiler, headers_only: bool = False
) -> list[AnyCase]:
    builds = [case for case in select_builds(selection) if _applies(case, compiler, headers_only)]
    own = suite_part(selection, catalogue)
    kernels = own.of(catalogue) if own else []
    if not (selection.ops or selection.cases or selection.workload or selection.tier):
        kernels = _one_for_each_op(kernels)
    return [*builds, *([] if headers_only else kernels)]


def _applies(case: BuildCase, compiler: DeviceCompiler, headers_only: bool) -> bool:
    return not (case.cuda_only and compiler.stand_ins) if isinstance(case, HeaderCase) else not headers_only


def _one_for_each_op(cases: list[Case]) -> list[Case]:
    """A kernel takes seconds to compile. It is in float16 that toolkits differ most."""
    bound = (case for case in cases if case.binding("jittor", ()))
    by_op = groupby((case for case in bound if case.mode == "forward"), lambda case: case.op)
    return [min(own, key=lambda case: (case.tier != "quick", case.dtype != "float16")) for _, own in by_op]
