"""`pytest --baseline`: known findings are expected, so a job goes red only on a change, or for want of evidence."""

from collections import Counter, defaultdict
from collections.abc import Generator, Iterator
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import pytest

from opfarm.compare.lineage import predecessors
from opfarm.compare.policy import Change, change, never_works
from opfarm.compare.report import Remark, remark, some
from opfarm.compare.rule import Evidence, cause_of, doubts_about, looser_precision
from opfarm.errors import UsageError
from opfarm.outcome import Outcome
from opfarm.runs.evidence import merged
from opfarm.runs.listing import Listing, Stored
from opfarm.runs.matrix import Archive, Column, is_in_place_of
from opfarm.runs.run import Header, Result, Side
from opfarm.runs.runfile import stamp_of
from opfarm.runs.suite import Suite, index_suite, shipped_suite
from opfarm.runs.table import printable
from opfarm.session.items import parse_node_id
from opfarm.session.plan import Plan
from opfarm.session.recorder import Recorder

UNACCEPTED = ".unaccepted"  # beside a run that changed something, which no later baseline then reads


class _Past:
    """What is on record for one stack before this session."""

    def __init__(self, header: Header, accepted: Archive, everything: Archive) -> None:
        self.header, self.stack = header, header.stack
        others = [other.id for other in predecessors(header.stack, accepted.headers)]
        stacks = {each.stack.id: each.stack for each in accepted.headers}
        self._stacks = [stacks[name] for name in (self.stack.id, *others) if name in stacks]
        self._column = cache(lambda number: accepted.column(self._stacks[number]))
        self.origin = partial(accepted.origin, self.stack)
        self.nearest = next(self._columns(), None)
        is_recorded = any(each.stack == self.stack for each in everything.headers)
        unread = Column(header, doubts=everything.unreadable(self.stack.id))
        self.own = everything.column(self.stack) if is_recorded else unread
        broken = everything.breakdowns(self.stack)
        self.own.breakdowns = [
            old for old in broken if not (old.started == header.started or is_in_place_of(header, old))
        ]

    def _columns(self) -> Iterator[Column]:
        """The stack's own, then the nearest others: an upgrade is judged by what it changes."""
        return (column for column in map(self._column, range(len(self._stacks))) if column.cells)

    def known(self, case: str) -> Result | None:
        found = (column.cells.get(case) for column in self._columns())
        return next((result for result in found if result and result.outcome is not Outcome.NOT_RUN), None)

    def with_result(self, result: Result) -> Result:
        """A pass does not erase a failure, accepted or not."""
        if result.outcome is Outcome.NOT_RUN:
            return result
        sides = [side for side in self.own.sides(result.case) if side.result.fingerprint == result.fingerprint]
        sides = [side for side in sides if side.result.outcome is not Outcome.NOT_RUN]
        return merged([Side(self.header.runner, self.header.started, result), *sides])

    def objections(self, suite: Suite) -> Iterator[Remark]:
        yield from doubts_about([Evidence(column, suite) for column in filter(None, [self.nearest, self.own])])
        yield from looser_precision(self.nearest.stack, self.stack) if self.nearest else ()


class Baseline:
    def __init__(self, config: pytest.Config, plan: Plan, recorder: Recorder) -> None:
        self.config, self.plan, self.recorder = config, plan, recorder
        self.folder = Path(config.option.farm_baseline or recorder.folder)
        if not self.folder.is_dir():
            raise UsageError(f"--baseline {self.folder}: there is no such folder of runs")
        self.suite = index_suite(config.option.farm_ops) if config.option.farm_ops else shipped_suite()
        self._unaccepted = {(path.parent.name, path.stem) for path in self.folder.glob(f"*/*{UNACCEPTED}")}
        listing = Listing(self.folder)
        self.accepted = Archive(listing, self.suite, filter(self._is_accepted, listing.runs))
        self.accepted.is_dropped = self._has_left
        everything = Archive(listing if self.folder == recorder.folder else Listing(recorder.folder), self.suite)
        self.pasts = {}
        for bench in recorder.benches:
            header = replace(recorder.header_of(bench), cards=[station.card for station in bench.stations])
            self.pasts[bench.name] = _Past(header, self.accepted, everything)
        self.seen: dict[str, Counter[str]] = defaultdict(Counter)  # by bench, the cases of each op
        self.working: dict[str, set[str]] = defaultdict(set)  # the ops of which one has passed, now or before
        self.markers: set[Path] = set()
        self.passed = 0

    def _has_left(self, case: str) -> bool:
        return case not in self.suite.ids and not case.endswith("/compile")

    def _is_accepted(self, run: Stored) -> bool:
        is_marked = (run.path.parent.name, stamp_of(run.header.started)) in self._unaccepted
        return not (is_marked or run.header.setup_error)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> Generator[None]:
        if result := getattr(report, "farm_result", None):
            self._judge(report, self.recorder.as_stored(result))
        yield

    def _judge(self, report: pytest.TestReport, result: Result) -> None:
        bench = parse_node_id(report.nodeid)[1]
        self.seen[bench][result.op] += 1
        now = self.pasts[bench].with_result(result)
        if now.works:
            self.working[bench].add(result.op)
            known = (nearest := self.pasts[bench].nearest) and nearest.cells.get(result.case)
            self.passed += bool(known and known.is_finding)
            return
        known = self.pasts[bench].known(result.case)
        origin = self.pasts[bench].origin(known, now)
        if not never_works(known, now):
            self.working[bench].add(result.op)
        if not (verdict := change(known, now, origin)).is_safe:
            self._withhold(bench)
            told = report.longreprtext if report.failed else f"{now.outcome}: {now.detail}"
            report.outcome, report.longrepr = "failed", f"{told}\nchanged: {_explained(verdict, known, now, origin)}"
        elif report.failed:
            report.outcome, report.wasxfail = "skipped", f"known {now.outcome}: {now.detail}"
        elif result.works:
            self.passed += 1

    def _withhold(self, bench: str) -> None:
        """Before the recorder has the result, so that not even a killed run can make it known."""
        marker = self.recorder.folder / self.pasts[bench].stack.id / f"{stamp_of(self.recorder.started)}{UNACCEPTED}"
        if marker not in self.markers:
            marker.write_text("This run differs from its baseline. Delete this file to accept it.\n")
            self.markers.add(marker)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Generator[None, object, object]:
        finished = yield
        for bench in self.seen:
            for known in self._vanished(bench):
                if not change(known, None).is_safe:
                    self._withhold(bench)
                    self._fail(session, "vanished", f"{known.case}[{bench}]", _explained(Change.LOST, known, None))
            objections = list(self.pasts[bench].objections(self.suite))
            if any(objection.kind == "precision" for objection in objections):
                self._withhold(bench)
            if uncovered := self.plan.uncovered(self.pasts[bench].stack):
                objections.append(remark("uncovered", ops=some(uncovered, 20)))
            if unproven := sorted(self._whole_ops(bench) - self.working[bench] - set(uncovered)):
                objections.append(remark("never-passed", ops=some(unproven)))
            for objection in objections:
                self._fail(session, "evidence", f"{objection.kind}[{bench}]", objection.text)
        return finished

    def _whole_ops(self, bench: str) -> set[str]:
        """Those that were asked for, and from which nothing such as -k has taken a case."""
        planned = Counter(case.op.name for case in self.plan.cases)
        return {op for op in self.plan.asked if self.seen[bench].get(op) == planned[op]}

    def _fail(self, session: pytest.Session, group: str, name: str, text: str) -> None:
        """As a test of its own, so that every plugin sees it."""
        session.testscollected += 1
        for when, outcome, told in (("call", "failed", printable(text)), ("teardown", "passed", None)):
            report = pytest.TestReport(f"{group}::{name}", (group, None, name), {}, outcome, told, when)  # type: ignore[arg-type]
            self.config.hook.pytest_runtest_logreport(report=report)

    def _vanished(self, bench: str) -> Iterator[Result]:
        """Cases that this session would have run if the suite still had them."""
        if not (column := self.pasts[bench].nearest) or self.config.option.farm_case:
            return
        ran, ids = self.seen[bench].keys(), self.suite.ids
        in_use = {date for case, date in column.dates.items() if case in ids} | {max(column.dates.values())}
        is_whole = ran >= {result.op for result in column.cells.values() if result.case in ids}
        for case, known in sorted(column.cells.items()):
            is_selected = known.op in ran if known.op in self.suite.ops else is_whole
            if self._has_left(case) and is_selected and column.dates[case] in in_use:
                yield known

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        lines = [f"left out: {error}" for error in self.accepted.damaged.values()]
        for past in self.pasts.values():
            if not past.nearest:
                lines.append(f"{past.stack.title}: {self.folder} holds no run of a like stack, so every finding is new")
            elif past.nearest.stack != past.stack:
                lines.append(f"{past.stack.title}: compared with the nearest stack on record, {past.nearest.stack.id}")
        if self.passed:
            lines.append(f"known findings that passed this time: {self.passed}")
        lines += [f"to accept these changes, delete {marker}" for marker in sorted(self.markers)]
        terminalreporter.section("baseline")
        terminalreporter.line(printable("\n".join(lines or ["no case has changed"])))


def _explained(verdict: Change, known: Result | None, now: Result | None, origin: Result | None = None) -> str:
    if not known:
        return "it was interrupted" if verdict is Change.LOST else "the baseline has no outcome for it"
    if not now:
        return f"it was {known.outcome}, and has left the suite"
    if verdict is Change.NEW:
        return "the baseline knows it only under another definition"
    return f"it was {known.outcome}" + (
        f", and is {now.outcome}: {cause_of(known, now, origin)}" if now.is_finding else ""
    )
