"""Which cases run on which stacks, and on how many workers."""

import contextlib
from collections.abc import Sequence
from functools import cached_property

from opfarm.cases.case import Case
from opfarm.cases.catalogue import Catalogue
from opfarm.cases.selection import Selection
from opfarm.cases.workload import load_workload
from opfarm.engine import memory
from opfarm.engine.compiling.cases import AnyCase, select_compiles
from opfarm.errors import SetupError, UsageError, some
from opfarm.runs.scope import Scope
from opfarm.stacks.host import Host
from opfarm.stacks.installation import Installation, installed
from opfarm.stacks.interpreter import FRAMEWORKS
from opfarm.stacks.spec import StackSpec
from opfarm.stacks.stack import Stack

_BYTES_PER_WORKER = 4 * memory.GIB
_CASES_PER_WORKER = {"torch": 400, "jittor": 4}  # with fewer, starting a worker costs more than it saves


class RunPlan:
    """Making one starts nothing, so a mistake in it is found before any install or queue."""

    def __init__(
        self,
        specs: Sequence[StackSpec],
        selection: Selection,
        catalogue: Catalogue | None = None,
        rebuild: bool = False,
    ) -> None:
        self.selection, self.catalogue = selection, catalogue or Catalogue()
        self._every = [Installation(spec, rebuild) for spec in {spec.name: spec for spec in specs}.values()]
        runs = not all(spec.compile_only for spec in specs)
        self._suite = sorted(selection.of(self.catalogue), key=_turn) if runs else []
        self.workload = load_workload(selection.workload, self.catalogue) if runs and selection.workload else None
        self.cases = {each.spec.name: self._cases_for(each) for each in self._every}  # by the stack's name
        if not all(self.cases.values()):
            lacking = some(self.workload.uncovered) if self.workload else ""
            hint = f"; the suite lacks {lacking}" * bool(lacking)
            hint += "; --depth headers takes the header cases alone" * specs[0].headers_only
            raise UsageError(f"no case fits all of the given --op, --workload and --tier{hint}")

    def _cases_for(self, installation: Installation) -> Sequence[AnyCase]:
        spec, compiler = installation.spec, installation.kind.compiler
        if not (spec.compile_only and compiler):
            return self._suite
        return sorted(select_compiles(self.selection, self.catalogue, compiler, spec.headers_only), key=_turn)

    @property
    def specs(self) -> dict[str, StackSpec]:
        return {each.spec.name: each.spec for each in self._every}

    @cached_property
    def installations(self) -> list[Installation]:
        """Stacks with no version are left out if their framework is not there."""
        return self._every if self._every[0].spec.version else installed(self._every)

    @cached_property
    def asked(self) -> Sequence[str]:
        """The ops that were named, or that the workload needs of any stack. Naming a case asks for no whole op."""
        cases = self.workload.cases if self.workload else []
        portable = {case.op.name for case in cases if case.op.bindings.keys() & FRAMEWORKS}
        return [] if self.selection.cases else self.selection.ops or sorted(portable)

    def uncovered(self, stack: Stack) -> list[str]:
        """What was asked for, and no case tests on this stack."""
        is_whole = self.workload and not (self.selection.ops or self.selection.cases)
        lacking = self.workload.uncovered if self.workload and is_whole else ()
        scope = Scope([case.id for case in self._suite], uncovered=lacking, asked=self.asked)
        bound = {case.id for case in self._suite if self.asked and case.binding(stack.framework, stack.versions)}
        return [] if stack.is_compile_only else scope.untested(bound)

    def workers_for(self, installation: Installation) -> int:
        """As many as have enough to do."""
        cases = sum(isinstance(case, Case) for case in self.cases[installation.spec.name])
        return min(most_workers(installation), max(1, cases // _CASES_PER_WORKER[installation.spec.framework]))


def most_workers(installation: Installation) -> int:
    """One for each card, or for each core that the host's memory can feed."""
    with contextlib.suppress(SetupError):  # its start will say so
        if not installation.needs_no_card:
            return len(installation.cards)
        hosts = [Host(), *([installation.host] if installation.spec.launcher else [])]
        return min(min(host.cores(), max(1, memory.available(host) // _BYTES_PER_WORKER)) for host in hosts)
    return 1


def _turn(case: AnyCase) -> bool:
    """Graph cases go together, so that few workers load the compiler; and first, since they take the longest."""
    return case.id.mode != "graph"
