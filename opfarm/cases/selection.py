"""Which cases a run takes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from opfarm.errors import require

if TYPE_CHECKING:  # the night's commands name a selection, and have no time to import NumPy
    from opfarm.cases.case import Case
    from opfarm.cases.catalogue import Catalogue


@dataclass(frozen=True)
class Selection:
    ops: Sequence[str] = ()
    cases: Sequence[str] = ()
    workload: str | None = None
    tier: str | None = None  # the default tier, unless a workload or a case is named: then every tier

    def of(self, catalogue: "Catalogue") -> "list[Case]":
        from opfarm.cases.case import cases_of
        from opfarm.cases.workload import load_workload
        from opfarm.suite.op import TIERS

        if isinstance(self.ops, str) or isinstance(self.cases, str):
            raise TypeError("a selection's ops and cases are lists of names")
        require("op", self.ops, catalogue.ops)
        ops = [op for op in catalogue.ops.values() if not self.ops or op.name in self.ops]
        cases = [case for op in ops for case in cases_of(op)]
        if self.cases:
            require("case", named := set(self.cases), {case.id for case in cases})
            cases = [case for case in cases if case.id in named]
        if self.workload:
            members = {case.id for case in load_workload(self.workload, catalogue).cases}
            cases = [case for case in cases if case.id in members]
        tier = self.tier or ("large" if self.cases or self.workload else "default")
        require("tier", [tier], TIERS)
        return [case for case in cases if TIERS.index(case.tier) <= TIERS.index(tier)]
