"""`pytest --baseline`: known findings are expected, so a job goes red only on a change."""

from collections import defaultdict
from collections.abc import Generator, Iterator
from itertools import islice
from pathlib import Path

import pytest

from opfarm.cases.case import cases_of
from opfarm.compare.pairing import differences
from opfarm.errors import UsageError
from opfarm.outcome import Outcome
from opfarm.runs.matrix import Archive, Column
from opfarm.runs.run import Header, Result
from opfarm.runs.runfile import stamp_of
from opfarm.runs.table import printable
from opfarm.session.items import parse_node_id
from opfarm.session.plan import Plan
from opfarm.session.recorder import Recorder
from opfarm.stacks.stack import Stack

UNACCEPTED = ".unaccepted"  # beside a run that changed something, which no later baseline then reads


def change(known: Result | None, result: Result | None) -> str | None:
    """The whole policy: how a case has changed, or None if the job stays green. No result means that it vanished."""
    if known and known.outcome is Outcome.NOT_RUN:
        known = None
    if not result:
        return f"it was {known.outcome}, and has left the suite" if known else None
    if result.is_interrupted:
        return "it was interrupted"
    if result.outcome in (Outcome.PASS, Outcome.COMPILED):
        return None
    if not known:
        return "the baseline has no outcome for it" if result.is_finding else None
    if known.outcome is not result.outcome and not (known.outcome is Outcome.FLAKY and result.is_finding):
        is_mended = known.is_finding and not result.is_finding and result.outcome is not Outcome.NOT_RUN
        return None if is_mended else f"it was {known.outcome}"
    if result.is_finding and known.fingerprint != result.fingerprint:
        return "the baseline knows it only under another definition"
    return None


def _kind(stack: Stack) -> tuple[object, ...]:
    return stack.framework, stack.device, stack.family, stack.is_compile_only


class Baseline:
    def __init__(self, config: pytest.Config, plan: Plan, recorder: Recorder) -> None:
        self.config, self.plan, self.recorder = config, plan, recorder
        self.folder = Path(config.option.farm_baseline or recorder.folder)
        if not self.folder.is_dir():
            raise UsageError(f"--baseline {self.folder}: there is no such folder of runs")
        self.suite = {case.id for op in plan.catalogue.ops.values() for case in cases_of(op)}
        self.stacks = {bench.name: recorder.as_stored(bench.stack) for bench in recorder.benches}
        self._unaccepted = {(path.parent.name, path.stem) for path in self.folder.glob(f"*/*{UNACCEPTED}")}
        self._stamp = stamp_of(recorder.started)
        self.archive = Archive(self.folder, self._has_left, self._is_hidden)
        self.columns = {name: self._columns(stack) for name, stack in self.stacks.items()}
        self.seen: dict[str, set[str]] = defaultdict(set)
        self.markers: set[Path] = set()
        self.fixed = 0

    def _has_left(self, case: str) -> bool:
        return case not in self.suite and not case.endswith("/compile")

    def _is_hidden(self, stack_id: str, name: str) -> bool:
        stamp = stamp_of(name)
        return stamp == self._stamp or (stack_id, stamp) in self._unaccepted

    def _columns(self, stack: Stack) -> list[Column]:
        """The stack's own, then the nearest other: an upgrade is judged by what it changes."""
        here = Header(stack, "", "")
        alike = [header for header in self.archive.headers if _kind(header.stack) == _kind(stack)]
        alike.sort(key=lambda header: header.started, reverse=True)
        alike.sort(key=lambda header: (header.stack != stack, len(differences(header, here))))
        columns = (self.archive.column(header.stack) for header in alike)
        return list(islice((column for column in columns if column.cells), 2))

    def _known(self, bench: str, case: str) -> Result | None:
        return next((column.cells[case] for column in self.columns[bench] if case in column.cells), None)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> Generator[None]:
        if result := getattr(report, "farm_result", None):
            self._judge(report, result)
        yield

    def _judge(self, report: pytest.TestReport, result: Result) -> None:
        bench = parse_node_id(report.nodeid)[1]
        known = self._known(bench, result.case)
        self.seen[bench].add(result.op)
        if reason := change(known, result):
            self._withhold(bench)
            now = report.longreprtext if report.failed else f"{result.outcome}: {result.detail}"
            report.outcome, report.longrepr = "failed", f"{now}\nchanged: {reason}"
        elif report.failed:
            report.outcome, report.wasxfail = "skipped", f"known {result.outcome}: {result.detail}"
        elif known and known.is_finding:
            self.fixed += 1

    def _withhold(self, bench: str) -> None:
        """Before the recorder has the result, so that not even a killed run can make it known."""
        marker = self.recorder.folder / self.stacks[bench].id / f"{self._stamp}{UNACCEPTED}"
        if marker not in self.markers:
            marker.write_text("This run differs from its baseline. Delete this file to accept it.\n")
            self.markers.add(marker)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Generator[None, object, object]:
        finished = yield
        for bench in self.seen:
            for known in self._vanished(bench):
                if reason := change(known, None):
                    self._withhold(bench)
                    name = f"{known.case}[{bench}]"
                    place = "vanished", None, name
                    session.testscollected += 1
                    for when, outcome, text in (("call", "failed", f"changed: {reason}"), ("teardown", "passed", None)):
                        report = pytest.TestReport(f"vanished::{name}", place, {}, outcome, text, when)  # type: ignore[arg-type]
                        self.config.hook.pytest_runtest_logreport(report=report)
        return finished

    def _vanished(self, bench: str) -> Iterator[Result]:
        """Cases that this session would have run if the suite still had them."""
        if not self.columns[bench] or self.config.option.farm_case:
            return
        column, ran, ops = self.columns[bench][0], self.seen[bench], self.plan.catalogue.ops
        in_use = {date for case, date in column.dates.items() if case in self.suite} | {max(column.dates.values())}
        is_whole = ran >= {result.op for result in column.cells.values() if result.case in self.suite}
        for case, known in sorted(column.cells.items()):
            is_selected = known.op in ran if known.op in ops else is_whole
            if self._has_left(case) and is_selected and column.dates[case] in in_use:
                yield known

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        lines = [f"left out: {error}" for error in self.archive.damaged.values()]
        for name, columns in self.columns.items():
            stack = self.stacks[name]
            if not columns:
                lines.append(f"{stack.title}: {self.folder} holds no run of a like stack, so every finding is new")
            elif columns[0].stack != stack:
                lines.append(f"{stack.title}: compared with the nearest stack on record, {columns[0].stack.id}")
        if self.fixed:
            lines.append(f"known findings that are now fixed: {self.fixed}")
        lines += [f"to accept these changes, delete {marker}" for marker in sorted(self.markers)]
        terminalreporter.section("baseline")
        terminalreporter.line(printable("\n".join(lines or ["no change"])))
