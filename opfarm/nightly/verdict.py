"""Whether the night was red: a confirmed regression, a setup error or a missing run."""

from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from pathlib import Path
from typing import NamedTuple

from opfarm.compare.report import some
from opfarm.compare.rule import Evidence, compare
from opfarm.compare.scope import Scope
from opfarm.nightly.chosen import Chosen, runs_in
from opfarm.nightly.plan import Plan, Task
from opfarm.nightly.report import Report, reporters, reports_of
from opfarm.outcome import Outcome
from opfarm.runners.runner import MANUAL
from opfarm.runs.matrix import Column, Coverages
from opfarm.runs.run import moment
from opfarm.runs.runfile import DamagedRun
from opfarm.runs.suite import shipped_suite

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


def judge(plan: Plan, results: Path, required: Scope, now: datetime, hours: float = HOURS) -> list[Item]:
    """The red items come first."""
    items = [Item(NOTE, "", name, "no runner can take it, or claims it with --stack") for name in plan.unplaced]
    if not any(plan.tasks.values()):
        items.append(Item(MISSING, "", "", "no runner has a stack to run"))
    is_expected = dict.fromkeys(reporters(results), False) | {r.name: r.agent != MANUAL for r in plan.runners}
    span, coverages = timedelta(hours=hours), Coverages()
    nights = {name: _Night(name, is_expected[name], results, coverages, now, span) for name in is_expected}
    nights = {name: night for name, night in sorted(nights.items()) if name in plan.tasks or night.arrived}
    arrivals = [report for night in nights.values() for report in night.arrived]
    unjudged = {run for report in arrivals for runs in report.runs.values() for run in runs}
    for runner, night in nights.items():
        for task in plan.every_task:  # the plan may have changed since the evening, so a run counts wherever it was
            absences = night.absences(task, required) if task in plan.tasks.get(runner, ()) else ()
            found = dict.fromkeys([*absences, *night.changes(task, unjudged)])
            items += [Item(kind, runner, task.name, text) for kind, text in found]
        items += [Item(kind, runner, "", text) for kind, text in night.damage()]
    return sorted(items, key=lambda item: (REGRESSION, SETUP_ERROR, MISSING, NOTE).index(item.kind))


class _Night:
    """Of one runner."""

    def __init__(
        self, runner: str, is_expected: bool, results: Path, coverages: Coverages, now: datetime, span: timedelta
    ) -> None:
        self.is_expected, self.results, self.coverages, self.suite = is_expected, results, coverages, shipped_suite()
        self.reports, self.unreadable = reports_of(results, runner)
        ages = [(report, now - moment(report.arrived or report.started)) for report in self.reports]
        self.earlier = [report for report, age in ages if age > span]
        self.arrived = [report for report, age in ages if age <= span]
        # A late report is judged, but stands in for tonight's only where none is expected every night.
        self.current = [r for r in self.arrived if not is_expected or abs(now - moment(r.started)) <= span]
        self._tonight: dict[Path, DamagedRun] = {}
        self._past: dict[Path, DamagedRun] = {}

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
        broken = Chosen(self.results, last_try).broken.values()
        yield from ((SETUP_ERROR, str(header.setup_error)) for header in broken)
        if not broken and (lack := self._lack(task, required)):
            yield MISSING, ": ".join(filter(None, [lack, self.current[0].problems.get(task.name)]))

    def _lack(self, task: Task, required: Scope) -> str | None:
        if not (columns := self._columns(_runs(self.current, task.name), self._tonight)):
            return "there is no run"
        evidence = Evidence(columns[0], self.suite)
        if task.stack.compile_only:
            return None if evidence.header.complete else "its run is incomplete"
        if due := evidence.due(required.cases):
            stale = ", as the runner's suite differs from this one" * bool(evidence.outdated)
            return f"{len(due)} of {len(required.cases)} cases have no outcome{stale}"
        return None if evidence.results else "no case ran"

    def changes(self, task: Task, unjudged: set[str]) -> _Found:
        known = _runs(self.earlier, task.name)
        for column in self._columns(_runs(self.arrived, task.name) - known, self._tonight):
            new = Evidence(column, self.suite)
            old = Evidence(self._baseline(task, column, unjudged), self.suite)
            report = compare(old, new, Scope([]), lambda *_: "")  # every case that both hold; gaps are `absences`
            step = ", ".join(f"{part} {was} → {now}" for part, (was, now) in report.differences.items())
            after = f" (after {step})" * bool(step)
            yield from ((REGRESSION, breakage.text + after) for breakage in report.breakages)
            for group in report.regressions:
                kind = NOTE if group.after == Outcome.FLAKY else REGRESSION  # a second worker did not confirm it
                yield kind, f"{group.before} → {group.after}{after} in {some(group.cases, 3)}: {group.cause}"
            if first := sorted(new.findings - old.results.keys()):
                yield NOTE, f"findings with no earlier outcome to compare with: {some(first, 3)}"

    def _baseline(self, task: Task, column: Column, unjudged: set[str]) -> Column:
        """Each case's last outcome for this task, whichever release or driver that was under."""
        layers = self._columns(_runs(self.earlier, task.name), self._past)
        if task.follows:  # what a new release has yet to run, the listed one has
            layers += self._columns(_runs(self.reports, task.stack.name), self._past)
        if not any(layer.stack == column.stack for layer in layers):  # new to this runner, if not to the farm
            layers += self._columns(set(runs_in(self.results, column.stack.id)) - unjudged, self._past)
        for report in reversed(self.arrived[1:]):  # a first outcome and its change may arrive together
            layers += self._columns(_runs([report], task.name), self._past)
        baseline = Column(layers[0].newest if layers else column.newest)
        for layer in reversed(layers):
            baseline.cells |= Evidence(layer, self.suite).results
        for case, result in baseline.cells.items():
            if result.outcome is Outcome.FLAKY:  # it raised no alarm, so it must not excuse a failure that repeats
                baseline.cells[case] = result._replace(outcome=Outcome.PASS)
        return baseline

    def _columns(self, runs: set[str], damaged: dict[Path, DamagedRun]) -> list[Column]:
        chosen = Chosen(self.results, runs, self.coverages)
        columns = chosen.columns()
        damaged.update(chosen.damaged)
        return columns

    def damage(self) -> _Found:
        """Tonight's is red. Older damage is only named, or no night could be green again."""
        yield from ((MISSING, str(error)) for error in self._tonight.values())
        yield from ((NOTE, str(error)) for error in (*self._past.values(), *self.unreadable))


def _runs(reports: Sequence[Report], task: str) -> set[str]:
    return {run for report in reports for run in report.runs.get(task, ())}
