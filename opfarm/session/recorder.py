"""Writing a session's results as they come, into one run for each stack."""

import contextlib
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import pytest

from opfarm.outcome import Reason
from opfarm.runs.journal import Journal, read_journal, seal_abandoned
from opfarm.runs.local_log import LocalLog
from opfarm.runs.privacy import Scrubber
from opfarm.runs.run import MACHINE, STACK, Header, Result, Run, now
from opfarm.runs.runfile import DamagedRun
from opfarm.runs.table import limit_lines, printable, tally
from opfarm.session.items import cases_on, parse_node_id
from opfarm.session.preflight import Bench, Breakdown


class Recorder:
    def __init__(self, folder: Path, runner: str, scrub: Scrubber) -> None:
        self.folder, self.runner = folder, runner
        self.started = now()
        self.scrub, self.log = scrub, LocalLog(self.started)
        self.benches: Sequence[Bench] = ()
        self.stored: list[tuple[Path, Run]] = []
        self._journals: dict[str, Journal] = {}
        self._running: pytest.Session | None = None
        self.refusal = ""  # why the results folder took no more
        seal_abandoned(folder)

    def record_breakdown(self, breakdown: Breakdown) -> None:
        stack, error = breakdown.stack, breakdown.error
        self.log.add(f"{stack.title}: setup-error", str(error), error.log)
        header = replace(
            self.header_of(breakdown),
            setup_error=str(error),
            setup_log=error.log,
            setup_fault=MACHINE if error.is_machines else STACK,
            cards=[breakdown.card] if breakdown.card else [],
        )
        with self._stopping_if_refused(f"\n{stack.title}: setup-error: {error}"):
            self._seal(Journal(self.folder, self.scrub.header(header), ()))

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        for bench in self.benches:
            if planned := [item.case.id for item in cases_on(bench, session.items)]:
                with self._stopping_if_refused():
                    self._journals[bench.name] = Journal(self.folder, self.header_of(bench), planned)
        self._running = session

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if not (result := getattr(report, "farm_result", None)):
            return
        name = parse_node_id(report.nodeid)[1]
        if result.log or result.is_finding or result.is_interrupted:
            self.log.add(f"{result.case} on {name}: {result.outcome}", result.detail, result.log)
        with self._stopping_if_refused():
            self._journals[name].add(self.as_stored(result))

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        while self._journals:
            self._seal(self._journals.pop(next(iter(self._journals))))
        complete = not self.refusal and all(run.header.complete for _, run in self.stored)
        if session.exitstatus == pytest.ExitCode.OK and not complete:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    @property
    def met_internal_error(self) -> bool:
        return any(result.reason == Reason.INTERNAL for _, run in self.stored for result in run.results)

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        if self.stored:
            terminalreporter.section("opfarm")
        for path, run in self.stored:
            header = run.header
            state = f"setup-error: {header.setup_error}" if header.setup_error else tally(header.counts)
            remark = "" if header.complete or header.setup_error else " (incomplete)"
            terminalreporter.line(printable(f"{header.stack.title}: {state}{remark}\n  stored in {path}"))
            for line in limit_lines(run.results):
                terminalreporter.line(printable(f"  {line}"), yellow=True)
        if self.log.is_used:
            terminalreporter.line(f"the full logs are in {self.log.path}")
        if self.refusal:
            terminalreporter.line(self.refusal)

    def header_of(self, subject: Bench | Breakdown) -> Header:
        header = Header(self.scrub.stack(subject.stack), self.runner, self.started, log_file=self.log.name)
        header = replace(header, capabilities=subject.capabilities) if isinstance(subject, Bench) else header
        return replace(header, entries=list(filter(None, [subject.target.declared_as])), build=subject.build)

    def as_stored(self, result: Result) -> Result:
        return self.scrub.result(result)._replace(
            error=_two_digits(result.error),
            allowance=_two_digits(result.allowance),
            expected=_plain(result.expected),
            actual=_plain(result.actual),
        )

    @contextlib.contextmanager
    def _stopping_if_refused(self, unstored: str = "") -> Iterator[None]:
        """There is no point in running cases whose results cannot be kept."""
        try:
            yield
        except OSError as error:
            if not self._running:
                raise pytest.UsageError(self._refused(error) + unstored) from error
            self._running.shouldfail = self._refused(error) + unstored

    def _refused(self, error: OSError) -> str:
        return f"runs cannot be stored in {self.folder}: {error.strerror}"

    def _seal(self, journal: Journal) -> None:
        try:
            self.stored.append(journal.seal())
        except OSError as error:
            self.refusal = f"{self._refused(error)}\n  a journal reads as a run, and the next run there seals it"
            with contextlib.suppress(DamagedRun):
                run = read_journal(journal.path)
                self.stored.append((journal.path, replace(run, header=replace(run.header, complete=False))))
        except DamagedRun as error:  # as when the folder was deleted during the run
            self.refusal = f"a run was not stored, since {error}"


def _two_digits(number: float | None) -> float | None:
    return float(f"{number:.2g}") if number is not None and math.isfinite(number) else None


def _plain(value: float | str | None) -> float | str | None:
    """JSON has no NaN and no infinity, and a bool is stored as a number."""
    if value is None or isinstance(value, str):
        return value
    return value + 0 if math.isfinite(value) else str(value)
