"""Whether the night was red: a regression, a setup error or a missing run."""

from collections.abc import Callable, Iterator, Sequence
from datetime import datetime, timedelta
from pathlib import Path
from typing import NamedTuple

from opfarm.case_id import CaseId
from opfarm.errors import some
from opfarm.farm.night.earlier_nights import EarlierNights
from opfarm.farm.night.farm_runs import FarmRuns
from opfarm.farm.night.job_report import all_runs, reporters, reports_of, runs_of
from opfarm.farm.night.plan import NightPlan, Task
from opfarm.farm.runners.runner import MANUAL
from opfarm.outcome import Outcome
from opfarm.reports.check.report import remark
from opfarm.reports.check.rule import Evidence, cause_of, grouped, looser_precision
from opfarm.runs.differences import differences
from opfarm.runs.matrix import Archive, Column
from opfarm.runs.policy import Change, change
from opfarm.runs.run import moment
from opfarm.runs.runfile import stamp_of
from opfarm.runs.scope import Scope

REGRESSION, SETUP_ERROR, MISSING, NOTE = "regression", "setup-error", "missing", "note"
HOURS = 25  # from one morning to the next, and an hour for a scheduler that is late

_Found = Iterator[tuple[str, str]]  # kinds and texts


class Item(NamedTuple):
    kind: str
    runner: str
    stack: str
    text: str


def is_red(items: Sequence[Item]) -> bool:
    return any(item.kind != NOTE for item in items)


def judge(plan: NightPlan, results: Path, required: Scope, now: datetime, hours: float = HOURS) -> list[Item]:
    """The red items come first."""
    items = [Item(NOTE, "", name, "no runner can take it, or claims it with --stack") for name in plan.unplaced]
    if not any(plan.tasks.values()):
        items.append(Item(MISSING, "", "", "no runner has a stack to run"))
    is_expected = dict.fromkeys(reporters(results), False) | {r.name: r.agent != MANUAL for r in plan.runners}
    store, span = FarmRuns(results, plan), timedelta(hours=hours)
    nights = {name: _Night(name, is_expected[name], store, now, span) for name in sorted(is_expected)}
    store.unjudged = {run for night in nights.values() for run in all_runs(night.arrived)}
    store.judged = {run for night in nights.values() for run in all_runs(night.earlier)} - store.unjudged
    store.by_hand = store.runs.keys() - store.judged - store.unjudged
    items += [Item(NOTE, "", "", warning) for warning in store.archive.listing.warnings]
    for runner, night in nights.items():
        for task in plan.every_task:  # the plan may have changed since the evening, so a run counts wherever it was
            absences = night.absences(task, required) if task in plan.tasks.get(runner, ()) else ()
            found = dict.fromkeys([*absences, *night.changes(task)])
            items += [Item(kind, runner, task.name, text) for kind, text in found]
            store.forget_columns()
        items += [Item(kind, runner, "", text) for kind, text in night.damage()]
    return sorted(items, key=lambda item: (REGRESSION, SETUP_ERROR, MISSING, NOTE).index(item.kind))


class _Night:
    """Of one runner."""

    def __init__(self, runner: str, is_expected: bool, store: FarmRuns, now: datetime, span: timedelta) -> None:
        self.is_expected, self.store, self.suite = is_expected, store, store.archive.suite
        reports, self.unreadable = reports_of(store.results, runner)
        self.reports = sorted(reports, key=lambda report: moment(report.started) > now + span)  # a wrong clock's last
        ages = [(report, now - moment(report.arrived or report.started)) for report in self.reports]
        self.earlier = [report for report, age in ages if age > span]
        self.arrived = [report for report, age in ages if age <= span]
        self._is_recent: Callable[[str], bool] = lambda started: abs(now - moment(started)) <= span
        # A late report is judged, but stands in for tonight's only where none is expected every night.
        self.current = [report for report in self.arrived if not is_expected or self._is_recent(report.started)]
        self._evening = stamp_of(f"{now - span:%Y%m%dT%H%M%S}")

    def absences(self, task: Task, required: Scope) -> _Found:
        if not self.current:
            last = (
                f"its last job started at {self.reports[0].started[:16]}" if self.reports else "it has never reported"
            )
            yield MISSING if self.is_expected else NOTE, f"the runner sent nothing; {last}"
            return
        if task.name in self.current[0].unchanged:
            return
        last_try = next(filter(None, (report.runs.get(task.name) for report in self.current)), [])
        causes = list(filter(None, (run.header.setup_error for run in self.store.stored(last_try))))
        yield from ((SETUP_ERROR, self.store.scrub(cause)) for cause in causes)
        if not causes and (lack := self._lack(task, required)):
            yield (
                MISSING,
                ": ".join(filter(None, [lack, self.store.scrub(self.current[0].problems.get(task.name, ""))])),
            )
        elif not causes and task.stack.compile_only:
            yield from self._unbuilt(task)

    def _unbuilt(self, task: Task) -> _Found:
        """What kept the import from being tried in full. The night is then no yes for the whole release."""
        from opfarm.engine.compiling.cases import IMPORT, LIBRARIES  # it loads the engine, and NumPy

        cells = self.store.layers(runs_of(self.current, task.name))[0]().cells
        if lacks := [cells[case.id] for case in (IMPORT, LIBRARIES) if case.id in cells and not cells[case.id].works]:
            yield NOTE, f"not all of it was compiled: {self.store.scrub(lacks[0].detail)}"

    def _lack(self, task: Task, required: Scope) -> str | None:
        if not (layers := self.store.layers(runs_of(self.current, task.name))):
            return "there is no run"
        evidence = Evidence(layers[0](), self.suite)
        if task.stack.compile_only:
            return None if evidence.header.complete else "its run is incomplete"
        if due := evidence.due(required.cases):
            stale = ", as the runner's suite differs from this one" * bool(evidence.outdated)
            return f"{len(due)} of {len(required.cases)} cases have no outcome{stale}"
        return None if evidence.results else "no case ran"

    def changes(self, task: Task) -> _Found:
        known, arrived = runs_of(self.earlier, task.name), runs_of(self.arrived, task.name)
        recent = {run.name for run in self.store.stored(self.store.by_hand) if self._is_recent(run.header.started)}
        for tonight in (layer() for layer in self.store.layers(arrived - known)):
            yield from self._compared(task, tonight, self.store.working(known | arrived | recent))

    def _compared(self, task: Task, tonight: Column, so_far: Archive) -> _Found:
        """Tonight's results are merged with the evidence so far, so that a pass erases no failure."""
        now = self.store.column(so_far, tonight.stack)
        baseline = EarlierNights(self.store, task, now.stack, self.arrived, self.earlier)
        before, scrub = baseline.header or now.newest, self.store.scrub
        step = ", ".join(f"{part} {was} → {to}" for part, (was, to) in differences(before, now.newest).items())
        after = f" (after {scrub(step)})" * bool(step)
        yield from ((REGRESSION, breakage.text + after) for breakage in looser_precision(before.stack, now.stack))
        results = map(now.cells.__getitem__, sorted(tonight.cells.keys() & now.cells.keys()))
        troubled = [result for result in results if not (result.works or result.outcome is Outcome.NOT_RUN)]
        regressions, new = [], []
        for result in sorted(troubled, key=lambda result: result.severity):
            origin = so_far.origin(now.stack, was := baseline.known(result.case), result)
            if (verdict := change(was, result, origin)) is Change.REGRESSION and was:
                regressions.append((was, result, cause_of(was, scrub.result(result), origin)))
            elif verdict is Change.NEW:
                new.append(result.case)
        for group in grouped(regressions):
            yield REGRESSION, f"{group.before} → {group.after}{after} in {some(group.cases, 3)}: {group.cause}"
        yield from self._unexplained(task, new, baseline.doubts) if troubled else ()

    def _unexplained(self, task: Task, new: list[CaseId], doubts: set[str]) -> _Found:
        """Losing an earlier run must not turn a regression into a finding that is merely new."""
        store, own = self.store, runs_of(self.earlier, task.name)
        absent = (all_runs(self.earlier) if new else own) - store.runs.keys()
        damaged = doubts | {name for name in absent if store.results / name in store.archive.damaged}
        yield from ((MISSING, remark("damaged", file=file).text) for file in sorted(damaged - store.unjudged))
        retired = {run.name for run in store.stored(own) if run.retired}
        if new and (gone := retired | own & absent - damaged):
            yield MISSING, f"findings whose earlier outcome was deleted or retired with {max(gone)}: {some(new, 3)}"
        elif new:
            yield NOTE, f"findings with no earlier outcome to compare with: {some(new, 3)}"

    def damage(self) -> _Found:
        """Tonight's is red. Older damage is red only where it may hide a regression."""
        yield from ((MISSING, text) for text in map(self.store.damage, sorted(all_runs(self.arrived))) if text)
        damaged = (name for name in sorted(all_runs(self.earlier)) if name not in self.store.runs)
        yield from ((NOTE, text) for text in map(self.store.damage, damaged) if text)
        for error in self.unreadable:
            name = error.path.relative_to(self.store.results)
            yield MISSING if error.path.stem >= self._evening else NOTE, f"{name} cannot be read: {error.cause}"
