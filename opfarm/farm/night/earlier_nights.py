"""What a task's night is compared with."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import dropwhile

from opfarm.case_id import CaseId
from opfarm.farm.night.farm_runs import FarmRuns, Layer
from opfarm.farm.night.job_report import JobReport, all_runs, runs_of
from opfarm.farm.night.plan import Task
from opfarm.outcome import Outcome
from opfarm.reports.check.lineage import have_like_settings, is_later, predecessors
from opfarm.runs.matrix import Archive, Column
from opfarm.runs.run import Header, Result
from opfarm.stacks.stack import Stack


class EarlierNights:
    """Bodies of earlier evidence, in the order in which a case is looked for in them."""

    def __init__(
        self, store: FarmRuns, task: Task, stack: Stack, arrived: Sequence[JobReport], earlier: Sequence[JobReport]
    ) -> None:
        """The reports are one runner's, newest first."""
        self.doubts: set[str] = set()  # the damaged runs among those that were asked
        own, reports = {run.name for run in store.archive.runs[stack.id]}, [*arrived, *earlier]
        before = list(dropwhile(lambda report: task.name in report.tasks, reports))  # it was listed
        moved = before[0].tasks - store.listed if before else ()  # it has replaced one of these

        def nearest(archive: Archive) -> list[Stack]:
            return predecessors(stack, archive.headers)

        def earlier_releases(archive: Archive) -> list[Stack]:
            return [each for each in nearest(archive) if have_like_settings(stack, each) and not is_later(each, stack)]

        self._layers: list[Layer] = [
            *store.layers(runs_of(earlier, task.name)),  # under whichever release or driver
            *store.layers(runs_of(reports, task.stack.name) if task.follows else ()),  # the listed release
            *store.layers(own & store.judged),  # on any runner
            *store.layers({run for name in moved for run in runs_of(before, name)}, nearest),
            *store.layers(all_runs(before), earlier_releases),
            *store.layers(store.judged, earlier_releases),
            *(cache(partial(_passes, layer)) for layer in store.layers(own & store.by_hand)),
            *store.layers(store.by_hand, earlier_releases),
            # A first outcome and its change may arrive together.
            *(layer for report in reversed(arrived[1:]) for layer in store.layers(runs_of([report], task.name))),
        ]

    @property
    def header(self) -> Header | None:
        return self._layers[0]().newest if self._layers else None

    def known(self, case: CaseId) -> Result | None:
        for column in (layer() for layer in self._layers):
            self.doubts.update(column.doubts)
            if (result := column.cells.get(case)) and result.outcome is not Outcome.NOT_RUN:
                return result
        return None


def _passes(layer: Layer) -> Column:
    """No night has reported a failure in a run that was made by hand, so such a failure excuses none."""
    return replace(layer(), cells={case: result for case, result in layer().cells.items() if result.works})
