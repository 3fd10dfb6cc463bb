"""A farm's runs, by the names under which reports list them."""

from collections.abc import Callable, Iterable
from functools import cache, partial
from pathlib import Path

from opfarm.farm.night.plan import NightPlan
from opfarm.runs.listing import Listing, Stored
from opfarm.runs.matrix import Archive, Column
from opfarm.runs.privacy import Scrubber
from opfarm.runs.suite_index import shipped_suite
from opfarm.stacks.stack import Stack

Layer = Callable[[], Column]  # read only if a case is looked up in it


class FarmRuns:
    def __init__(self, results: Path, plan: NightPlan) -> None:
        self.results, self.listed = results, {task.name for task in plan.every_task}
        self.archive, self.scrub = Archive(Listing(results), shipped_suite()), Scrubber()
        self.runs = {run.name: run for run in self.archive.listing.runs}
        self.unjudged: set[str] = set()  # those that arrived tonight
        self.judged: set[str] = set()  # those of earlier nights
        self.by_hand: set[str] = set()  # those that no report lists
        self._columns: dict[frozenset[str], Column] = {}

    def stored(self, names: Iterable[str]) -> list[Stored]:
        return [self.runs[name] for name in names if name in self.runs]

    def working(self, names: Iterable[str]) -> Archive:
        """A run that did not start is no evidence."""
        return self.archive.only(run for run in self.stored(names) if not run.header.setup_error)

    def layers(
        self, names: Iterable[str], order: Callable[[Archive], Iterable[Stack]] = Archive.by_recency
    ) -> list[Layer]:
        archive = self.working(names)
        return [cache(partial(self.column, archive, stack)) for stack in order(archive)]

    def column(self, archive: Archive, stack: Stack) -> Column:
        key = frozenset(run.name for run in archive.runs[stack.id])
        if key not in self._columns:
            self._columns[key] = archive.column(stack)
        return self._columns[key]

    def forget_columns(self) -> None:
        self._columns.clear()

    def damage(self, name: str) -> str | None:
        if error := self.archive.damaged.get(self.results / name):
            return f"{name} cannot be read: {self.scrub(error.cause)}"
        return None if name in self.runs or (self.results / name).exists() else f"{name} is not in the results"
