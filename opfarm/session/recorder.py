"""Writing a session's results as they come, into one run for each stack."""

import contextlib
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import pytest

from opfarm.runs.journal import Journal, read_journal, seal_abandoned
from opfarm.runs.privacy import Scrubber
from opfarm.runs.run import Header, Run, now
from opfarm.runs.runfile import DamagedRun
from opfarm.runs.table import tally
from opfarm.session.items import cases_on, parse_node_id
from opfarm.session.preflight import Bench
from opfarm.stacks.stack import Stack

_DETAIL_CHARACTERS = 400
_LOG_LINES = 8  # from each end
_LINE_CHARACTERS = 200


class Recorder:
    def __init__(self, folder: Path, runner: str, scrub: Scrubber) -> None:
        self.folder, self.runner = folder, runner
        self.started = now()
        self.scrub = scrub
        self.benches: Sequence[Bench] = ()
        self.stored: list[tuple[Path, Run]] = []
        self._journals: dict[str, Journal] = {}
        self._running: pytest.Session | None = None
        self.refusal = ""  # why the results folder took no more
        seal_abandoned(folder)

    def record_breakdown(self, stack: Stack, cause: str, log: str) -> None:
        header = replace(self._header(stack), setup_error=self.scrub(cause), setup_log=self._trimmed(log))
        with self._stopping_if_refused(f"\n{stack.title}: setup-error: {cause}"):
            self._seal(Journal(self.folder, header, ()))

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        for bench in self.benches:
            if planned := [item.case.id for item in cases_on(bench, session.items)]:
                with self._stopping_if_refused():
                    self._journals[bench.name] = Journal(self.folder, self._header(bench.stack), planned)
        self._running = session

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if not (result := getattr(report, "farm_result", None)):
            return
        name = parse_node_id(report.nodeid)[1]
        result = result._replace(
            detail=self.scrub(result.detail)[:_DETAIL_CHARACTERS],
            log=self._trimmed(result.log),
            error=_two_digits(result.error),
            allowance=_two_digits(result.allowance),
        )
        with self._stopping_if_refused():
            self._journals[name].add(result)

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        while self._journals:
            self._seal(self._journals.pop(next(iter(self._journals))))
        complete = not self.refusal and all(run.header.complete for _, run in self.stored)
        if session.exitstatus == pytest.ExitCode.OK and not complete:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        if self.stored:
            terminalreporter.section("opfarm")
        for path, run in self.stored:
            header = run.header
            state = f"setup-error: {header.setup_error}" if header.setup_error else tally(header.counts)
            remark = "" if header.complete or header.setup_error else " (incomplete)"
            terminalreporter.line(f"{header.stack.title}: {state}{remark}\n  stored in {path}")
        if self.refusal:
            terminalreporter.line(self.refusal)

    def as_stored(self, stack: Stack) -> Stack:
        """Build flags are recorded as versions, and their paths can hold names."""
        versions = {name: self.scrub(version, names="/" in version) for name, version in stack.versions.items()}
        return replace(stack, versions=versions)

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

    def _header(self, stack: Stack) -> Header:
        return Header(self.as_stored(stack), self.runner, self.started)

    def _trimmed(self, log: str) -> str:
        lines = [line[:_LINE_CHARACTERS] for line in self.scrub(log).splitlines() if line.strip(" ^~")]
        if len(lines) > 2 * _LOG_LINES:
            lines[_LOG_LINES:-_LOG_LINES] = ["[...]"]
        return "\n".join(lines)


def _two_digits(number: float | None) -> float | None:
    return float(f"{number:.2g}") if number is not None and math.isfinite(number) else None
