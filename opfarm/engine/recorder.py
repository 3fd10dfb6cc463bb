"""Writing results as they come, into one run for each stack. Any thread may call it."""

import contextlib
import math
import os
import threading
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from opfarm.engine.startup import Breakdown, Startup
from opfarm.errors import NotStored, UsageError
from opfarm.runs.journal import Journal, read_journal, seal_abandoned
from opfarm.runs.local_log import LocalLog
from opfarm.runs.privacy import Scrubber
from opfarm.runs.run import MACHINE, STACK, Header, Result, Run, now
from opfarm.runs.runfile import DamagedRun
from opfarm.stacks.installation import Installation
from opfarm.stacks.launch.link import far_environments
from opfarm.stacks.spec import StackSpec
from opfarm.stacks.stack import Stack

_UNSEALED = "a journal reads as a run, and the next run there seals it"


class Recorder:
    def __init__(self, folder: Path | None, runner: str) -> None:
        """With no folder, nothing is stored."""
        self.folder, self.runner, self.started = folder, runner, now()
        self.scrub, self.log = Scrubber(), LocalLog(self.started)
        if folder:
            _prepare(folder)
            self.log.create()
        self.stored: dict[Path, Run] = {}
        self.breakdowns: list[tuple[StackSpec, Breakdown]] = []
        self.refusal = ""  # why the results folder took no more
        self._journals: dict[Startup, Journal] = {}
        self._lock = threading.Lock()

    def keep_private(self, installation: Installation) -> None:
        """The names and secrets of its machine."""
        with self._lock:
            self.scrub = self.scrub.also(installation.environ, *far_environments(), launcher=installation.spec.launcher)

    def header_of(self, startup: Startup) -> Header:
        header = self._header(startup.spec, startup.stack, startup.installation.build.digest)
        return replace(header, capabilities=startup.capabilities)

    def add_breakdown(self, spec: StackSpec, breakdown: Breakdown) -> None:
        stack, error, build, card = breakdown
        header = replace(
            self._header(spec, stack, build),
            setup_error=str(error),
            setup_log=error.log,
            setup_fault=MACHINE if error.is_machines else STACK,
            cards=[card] if card else [],
        )
        with self._storing(f"\n{stack.title}: setup-error: {error}"):
            self.breakdowns.append((spec, breakdown))
            self.log.add(f"{stack.title}: setup-error", str(error), error.log)
            if self.folder:
                self._seal(Journal(self.folder, self.scrub.header(header), ()))

    def announce(self, startup: Startup, cases: Iterable[str]) -> None:
        """They are `not-run`, and their run incomplete, until they have a result."""
        with self._storing():
            if startup in self._journals:
                self._journals[startup].announce(cases)
            elif self.folder:
                self._journals[startup] = Journal(self.folder, self.header_of(startup), cases)

    def add(self, startup: Startup, result: Result) -> None:
        with self._storing():
            if result.log or result.is_finding or result.is_interrupted:
                self.log.add(f"{result.case} on {startup.spec.name}: {result.outcome}", result.detail, result.log)
            if journal := self._journals.get(startup):
                journal.add(self.as_stored(result))

    def as_stored(self, result: Result) -> Result:
        return self.scrub.result(result)._replace(
            error=_two_digits(result.error),
            allowance=_two_digits(result.allowance),
            expected=_plain(result.expected),
            actual=_plain(result.actual),
        )

    def close(self) -> None:
        with self._lock:
            while self._journals:
                self._seal(self._journals.pop(next(iter(self._journals))))

    def _header(self, spec: StackSpec, stack: Stack, build: str) -> Header:
        header = Header(self.scrub.stack(stack), self.runner, self.started, build=build, log_file=self.log.name)
        return replace(header, entries=[spec.name] if spec.version else [])

    @contextlib.contextmanager
    def _storing(self, unstored: str = "") -> Iterator[None]:
        try:
            with self._lock:
                yield
        except OSError as error:
            self.refusal = _refused(self.folder, error) + unstored
            raise NotStored(self.refusal) from error

    def _seal(self, journal: Journal) -> None:
        try:
            self.stored.update([journal.seal()])
        except OSError as error:
            self.refusal = f"{_refused(self.folder, error)}\n  {_UNSEALED}"
            with contextlib.suppress(DamagedRun):
                run = read_journal(journal.path)
                self.stored[journal.path] = replace(run, header=replace(run.header, complete=False))
        except DamagedRun as error:  # as when the folder was deleted during the run
            self.refusal = f"a run was not stored, since {error}"


def _prepare(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UsageError(_refused(folder, error)) from error
    if not os.access(folder, os.W_OK):
        raise UsageError(f"runs cannot be stored in {folder}: it is not writable")
    seal_abandoned(folder)


def _refused(folder: Path | None, error: OSError) -> str:
    return f"runs cannot be stored in {folder}: {error.strerror}"


def _two_digits(number: float | None) -> float | None:
    return float(f"{number:.2g}") if number is not None and math.isfinite(number) else None


def _plain(value: float | str | None) -> float | str | None:
    """JSON has no NaN and no infinity, and a bool is stored as a number."""
    if value is None or isinstance(value, str):
        return value
    return value + 0 if math.isfinite(value) else str(value)
