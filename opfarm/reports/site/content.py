"""Everything that the pages are made from: the stacks in the order in which they are shown, and their cases."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import cached_property

from opfarm.outcome import Outcome, Reason
from opfarm.reports.check.lineage import release_order
from opfarm.reports.check.rule import Evidence
from opfarm.reports.terminal import RANKED, outcome_shown
from opfarm.runs.differences import parts_of
from opfarm.runs.matrix import Column
from opfarm.runs.run import Result
from opfarm.runs.suite_index import SuiteIndex
from opfarm.stacks.stack import Stack

FAIR, UNBOUND = "fair-mismatch", "no-binding"
STATES = [*RANKED, FAIR, UNBOUND]  # from worst to best; the last two count for nothing
STATES.insert(STATES.index(Outcome.SETUP_ERROR), Reason.LIMIT)
FINDINGS = [*(outcome.value for outcome in Outcome if outcome.is_finding("forward")), Reason.LIMIT]


class SiteContent:
    def __init__(self, columns: Sequence[Column], suite: SuiteIndex) -> None:
        self.suite = suite
        self.sides = [Evidence(column, suite) for column in sorted(columns, key=lambda column: _order(column.stack))]
        self.cases = sorted(set().union(*(column.cells for column in columns)))
        self.numbers = {case: number for number, case in enumerate(self.cases)}
        self.states = [{case: _state(side, r) for case, r in side.shown.items()} for side in self.sides]

    def counts(self, number: int) -> dict[str, int]:
        counts = Counter(self.states[number].values())
        return {state: counts[state] for state in reversed(STATES) if counts[state]}

    @cached_property
    def lineages(self) -> list[list[int]]:
        """For each stack, those that differ from it only in versions, from old to new."""
        groups = defaultdict(list)
        for number, side in enumerate(self.sides):
            groups[_lineage(side.stack)].append(number)
        return [groups[_lineage(side.stack)] for side in self.sides]

    def variant(self, stack: Stack) -> str:
        """What tells a stack from others with the same release on the same chip."""
        twins = [parts_of(s.stack) for s in self.sides if (s.stack.title, s.stack.chip) == (stack.title, stack.chip)]
        parts = parts_of(stack).items()
        return ", ".join(f"{name} {value}" for name, value in parts if any(twin.get(name) != value for twin in twins))


def _state(side: Evidence, result: Result) -> str:
    if result.outcome is Outcome.DTYPE_MISMATCH and not result.is_finding:
        return FAIR
    if result.reason == Reason.NO_BINDING and result.case not in side.bound:
        return UNBOUND
    return Reason.LIMIT if result.reason and result.is_limit else outcome_shown(result)


def _lineage(stack: Stack) -> tuple[object, ...]:
    return stack.is_compile_only, stack.device, stack.chip, stack.framework, tuple(sorted(stack.settings.items()))


def _order(stack: Stack) -> tuple[object, ...]:
    return *_lineage(stack), release_order(stack)
