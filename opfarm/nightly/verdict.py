"""Whether the night was red: a regression, a setup error or a missing run."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import datetime, timedelta
from functools import cache, partial
from itertools import dropwhile
from pathlib import Path
from typing import NamedTuple

from opfarm.compare.lineage import have_like_settings, is_later, predecessors
from opfarm.compare.pairing import differences
from opfarm.compare.policy import Change, change
from opfarm.compare.report import remark, some
from opfarm.compare.rule import Evidence, cause_of, grouped, looser_precision
from opfarm.compare.scope import Scope
from opfarm.nightly.plan import Plan, Task
from opfarm.nightly.report import Report, reporters, reports_of
from opfarm.outcome import Outcome
from opfarm.runners.runner import MANUAL
from opfarm.runs.listing import Listing, Stored
from opfarm.runs.matrix import Archive, Column
from opfarm.runs.privacy import Scrubber
from opfarm.runs.run import Result, moment
from opfarm.runs.runfile import stamp_of
from opfarm.runs.suite import shipped_suite
from opfarm.stacks.stack import Stack

REGRESSION, SETUP_ERROR, MISSING, NOTE = "regression", "setup-error", "missing", "note"
HOURS = 25  # from one morning to the next, and an hour for a scheduler that is late

_Found = Iterator[tuple[str, str]]  # kinds and texts
_Layer = Callable[[], Column]  # read only if a case is looked up in it


class Item(NamedTuple):
    kind: str
    runner: str
    stack: str
    text: str


def is_red(items: Sequence[Item]) -> bool:
    return any(item.kind != NOTE for item in items)


def judge(plan: Plan, results: Path, required: Scope, now: datetime, hours: float = HOURS) -> list[Item]:
    """The red items come first."""
    items = [Item(NOTE, "", name, "no runner can take it, or claims it with --stack") for name in plan.unplaced]
    if not any(plan.tasks.values()):
        items.append(Item(MISSING, "", "", "no runner has a stack to run"))
    is_expected = dict.fromkeys(reporters(results), False) | {r.name: r.agent != MANUAL for r in plan.runners}
    farm, span = _Farm(results, plan), timedelta(hours=hours)
    nights = {name: _Night(name, is_expected[name], farm, now, span) for name in sorted(is_expected)}
    farm.unjudged = {run for night in nights.values() for run in _all_runs(night.arrived)}
    for runner, night in nights.items():
        for task in plan.every_task:  # the plan may have changed since the evening, so a run counts wherever it was
            absences = night.absences(task, required) if task in plan.tasks.get(runner, ()) else ()
            found = dict.fromkeys([*absences, *night.changes(task)])
            items += [Item(kind, runner, task.name, text) for kind, text in found]
            farm.forget_columns()
        items += [Item(kind, runner, "", text) for kind, text in night.damage()]
    return sorted(items, key=lambda item: (REGRESSION, SETUP_ERROR, MISSING, NOTE).index(item.kind))


class _Farm:
    """Its runs, by the names under which reports list them."""

    def __init__(self, results: Path, plan: Plan) -> None:
        self.results, self.listed = results, {task.name for task in plan.every_task}
        self.archive, self.scrub = Archive(Listing(results), shipped_suite()), Scrubber()
        self.runs = {run.name: run for run in self.archive.listing.runs}
        self.unjudged: set[str] = set()
        self._columns: dict[frozenset[str], Column] = {}

    def stored(self, names: Iterable[str]) -> list[Stored]:
        return [self.runs[name] for name in names if name in self.runs]

    def working(self, names: Iterable[str]) -> Archive:
        """A run that did not start is no evidence."""
        return self.archive.only(run for run in self.stored(names) if not run.header.setup_error)

    def layers(
        self, names: Iterable[str], order: Callable[[Archive], Iterable[Stack]] = Archive.by_recency
    ) -> list[_Layer]:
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


class _Night:
    """Of one runner."""

    def __init__(self, runner: str, is_expected: bool, farm: _Farm, now: datetime, span: timedelta) -> None:
        self.is_expected, self.farm, self.suite = is_expected, farm, farm.archive.suite
        reports, self.unreadable = reports_of(farm.results, runner)
        self.reports = sorted(reports, key=lambda report: moment(report.started) > now + span)  # a wrong clock's last
        ages = [(report, now - moment(report.arrived or report.started)) for report in self.reports]
        self.earlier = [report for report, age in ages if age > span]
        self.arrived = [report for report, age in ages if age <= span]
        # A late report is judged, but stands in for tonight's only where none is expected every night.
        self.current = [r for r in self.arrived if not is_expected or abs(now - moment(r.started)) <= span]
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
        causes = list(filter(None, (run.header.setup_error for run in self.farm.stored(last_try))))
        yield from ((SETUP_ERROR, self.farm.scrub(cause)) for cause in causes)
        if not causes and (lack := self._lack(task, required)):
            yield MISSING, ": ".join(filter(None, [lack, self.farm.scrub(self.current[0].problems.get(task.name, ""))]))

    def _lack(self, task: Task, required: Scope) -> str | None:
        if not (layers := self.farm.layers(_runs(self.current, task.name))):
            return "there is no run"
        evidence = Evidence(layers[0](), self.suite)
        if task.stack.compile_only:
            return None if evidence.header.complete else "its run is incomplete"
        if due := evidence.due(required.cases):
            stale = ", as the runner's suite differs from this one" * bool(evidence.outdated)
            return f"{len(due)} of {len(required.cases)} cases have no outcome{stale}"
        return None if evidence.results else "no case ran"

    def changes(self, task: Task) -> _Found:
        known, arrived = _runs(self.earlier, task.name), _runs(self.arrived, task.name)
        so_far = self.farm.working(known | arrived)
        for tonight in (layer() for layer in self.farm.layers(arrived - known)):
            yield from self._compared(task, tonight, self.farm.column(so_far, tonight.stack))

    def _compared(self, task: Task, tonight: Column, now: Column) -> _Found:
        """`now` is all the evidence of the stack that ran, in which tonight's passes erase no failure."""
        baseline = self._baseline(task, now.stack)
        before = baseline[0]().newest if baseline else now.newest
        step = ", ".join(f"{part} {was} → {to}" for part, (was, to) in differences(before, now.newest).items())
        after, scrub = f" (after {self.farm.scrub(step)})" * bool(step), self.farm.scrub
        yield from ((REGRESSION, breakage.text + after) for breakage in looser_precision(before.stack, now.stack))
        regressions, first, doubts = [], [], set[str]()
        troubled = {case: r for case, r in now.cells.items() if not r.works and case in tonight.cells}
        troubled = {case: result for case, result in troubled.items() if result.outcome is not Outcome.NOT_RUN}
        for case, result in sorted(troubled.items()):
            if (verdict := change(was := _known(case, baseline, doubts), result)) is Change.REGRESSION and was:
                regressions.append((was, result, scrub(cause_of(was, result))))
            first += [case] * (verdict is Change.NEW)
        if troubled:  # a run with no readable header is in no layer
            needed = _all_runs(self.earlier) if first else _runs(self.earlier, task.name)
            doubts.update(
                name for name in needed - self.farm.runs.keys() if self.farm.results / name in self.farm.archive.damaged
            )
        for group in grouped(regressions):
            yield REGRESSION, f"{group.before} → {group.after}{after} in {some(group.cases, 3)}: {group.cause}"
        if first:
            yield NOTE, f"findings with no earlier outcome to compare with: {some(first, 3)}"
        yield from ((MISSING, remark("damaged", file=file).text) for file in sorted(doubts - self.farm.unjudged))

    def _baseline(self, task: Task, stack: Stack) -> list[_Layer]:
        """Where a case's last outcome is looked for, in this order."""
        farm, judged = self.farm, self.farm.runs.keys() - self.farm.unjudged
        layers = farm.layers(_runs(self.earlier, task.name))  # under whichever release or driver
        if task.follows:  # what a new release has yet to run, the listed one has
            layers += farm.layers(_runs(self.reports, task.stack.name))
        layers += farm.layers(run.name for run in farm.archive.runs[stack.id] if run.name in judged)  # anywhere

        def nearest(archive: Archive) -> list[Stack]:
            return predecessors(stack, archive.headers)

        def earlier_releases(archive: Archive) -> list[Stack]:
            return [each for each in nearest(archive) if have_like_settings(stack, each) and not is_later(each, stack)]

        before = list(dropwhile(lambda report: task.name in _tasks_in(report), self.reports))  # it was listed
        moved = _tasks_in(before[0]) - farm.listed if before else ()  # it has replaced one of these
        layers += farm.layers({run for name in moved for run in _runs(before, name)}, nearest)
        layers += farm.layers(_all_runs(before), earlier_releases) + farm.layers(judged, earlier_releases)
        for report in reversed(self.arrived[1:]):  # a first outcome and its change may arrive together
            layers += farm.layers(_runs([report], task.name))
        return layers

    def damage(self) -> _Found:
        """Tonight's is red. Older damage is red only where it may hide a regression."""
        yield from ((MISSING, text) for text in map(self.farm.damage, sorted(_all_runs(self.arrived))) if text)
        damaged = (name for name in sorted(_all_runs(self.earlier)) if name not in self.farm.runs)
        yield from ((NOTE, text) for text in map(self.farm.damage, damaged) if text)
        for error in self.unreadable:
            name = error.path.relative_to(self.farm.results)
            yield MISSING if error.path.stem >= self._evening else NOTE, f"{name} cannot be read: {error.cause}"


def _known(case: str, baseline: list[_Layer], doubts: set[str]) -> Result | None:
    for column in (layer() for layer in baseline):
        doubts.update(column.doubts)
        if (result := column.cells.get(case)) and result.outcome is not Outcome.NOT_RUN:
            return result
    return None


def _runs(reports: Sequence[Report], task: str) -> set[str]:
    return {run for report in reports for run in report.runs.get(task, ())}


def _all_runs(reports: Sequence[Report]) -> set[str]:
    return {run for report in reports for runs in report.runs.values() for run in runs}


def _tasks_in(report: Report) -> set[str]:
    return {*report.runs, *report.problems, *report.unchanged}
