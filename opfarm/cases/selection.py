"""Which cases a run takes."""

from collections.abc import Sequence
from dataclasses import dataclass

from opfarm.cases.case import Case, cases_of
from opfarm.cases.catalogue import Catalogue
from opfarm.cases.workload import load_workload
from opfarm.errors import require
from opfarm.suite.op import TIERS


@dataclass(frozen=True)
class Selection:
    ops: Sequence[str] = ()
    cases: Sequence[str] = ()
    workload: str | None = None
    tier: str | None = None  # the default tier, unless a workload or a case is named: then every tier

    def of(self, catalogue: Catalogue) -> list[Case]:
        require("op", self.ops, catalogue.ops)
        ops = [op for op in catalogue.ops.values() if not self.ops or op.name in self.ops]
        cases = [case for op in ops for case in cases_of(op)]
        if self.cases:
            require("case", self.cases, {case.id for case in cases})
            cases = [case for case in cases if case.id in self.cases]
        if self.workload:
            members = set(load_workload(self.workload, catalogue).cases)
            cases = [case for case in cases if case in members]
        tier = self.tier or ("large" if self.cases or self.workload else "default")
        require("tier", [tier], TIERS)
        return [case for case in cases if TIERS.index(case.tier) <= TIERS.index(tier)]
