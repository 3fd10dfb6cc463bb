"""The cases that a check answers for."""

from collections.abc import Container, Sequence
from dataclasses import dataclass

from opfarm.case_id import CaseId
from opfarm.errors import require
from opfarm.runs.suite_index import SuiteIndex


@dataclass(frozen=True)
class Scope:
    cases: list[CaseId]  # each needs evidence from both stacks
    workload: str | None = None
    tier: str | None = None
    ops: Sequence[str] = ()
    uncovered: Sequence[str] = ()
    asked: Sequence[str] = ()  # the ops that were named, or that the workload needs of any stack

    @property
    def is_open(self) -> bool:
        """Whether other cases count too, where both stacks have run them."""
        return not (self.workload or self.tier)

    def untested(self, bound: Container[str]) -> list[str]:
        """What was asked for, and none of the `bound` cases tests."""
        tested = {case.op for case in self.cases if case in bound} if self.asked else ()
        return sorted({*self.uncovered, *(op for op in self.asked if op not in tested)})

    @property
    def title(self) -> str:
        tier = f"the {self.tier} tier" if self.tier else None
        return ", ".join(filter(None, [self.workload, tier, *self.ops])) or "the whole suite"


def scope_of(suite: SuiteIndex, workload: str | None = None, tier: str | None = None, ops: Sequence[str] = ()) -> Scope:
    """The same cases as `opfarm run` takes with these options."""
    require("workload", [workload] if workload else [], suite.workloads)
    require("tier", [tier] if tier else [], suite.tiers)
    require("op", ops, suite.ops)
    numbers = suite.workloads[workload] if workload else suite.tiers[tier or "default"]
    asked = ops or sorted({suite.cases[n].op for n in numbers} & suite.portable_ops if workload else ())
    if workload and tier:
        numbers = sorted(set(numbers).intersection(suite.tiers[tier]))
    cases = [case for case in map(suite.cases.__getitem__, numbers) if not ops or case.op in ops]
    return Scope(cases, workload, tier, ops, () if ops else suite.uncovered.get(workload or "", ()), asked)
