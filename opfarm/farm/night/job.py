"""One runner's night: the suite on each of its stacks, within the time budget, into the outbox."""

import os
import shutil
import signal
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass
from multiprocessing import get_context
from multiprocessing.process import BaseProcess
from pathlib import Path

from opfarm.case_id import CaseId
from opfarm.cases.selection import Selection
from opfarm.errors import SetupError, exit_status_of
from opfarm.farm.night.job_report import JobReport
from opfarm.farm.night.plan import Task
from opfarm.farm.night.settings import Settings
from opfarm.farm.runners.files import write_whole
from opfarm.reports.check.rule import Evidence
from opfarm.reports.terminal import printable
from opfarm.runs.journal import seal_abandoned
from opfarm.runs.listing import Listing
from opfarm.runs.matrix import Archive
from opfarm.runs.privacy import Scrubber
from opfarm.runs.run import now
from opfarm.runs.suite_index import shipped_suite
from opfarm.stacks.matrix_file import load_specs, named
from opfarm.worker.processes import die_with_parent

_SECONDS_TO_STOP = 60
_OWN_ENDINGS = 0, 1, 2, os.EX_SOFTWARE  # as those of `opfarm run`; any other status means that it was cut short


@dataclass(frozen=True)
class JobStep:
    """Some cases of a task. Its folder keeps its runs until it has reached its end, however many nights that takes."""

    task: Task
    folder: Path
    cases: Sequence[CaseId]
    selection: Selection  # of those cases
    is_required: bool = True

    @property
    def marker(self) -> Path:
        return self.folder.with_name(f"{self.folder.name}.tried")

    @property
    def turn(self) -> tuple[bool, float]:
        """The step that has waited longest goes first, so that a slow stack starves no other."""
        return not self.is_required, self.marker.stat().st_mtime if self.marker.exists() else 0

    def progress(self) -> Evidence | None:
        listing, suite = Listing(self.folder), shipped_suite()
        archive = Archive(listing, suite, (run for run in listing.runs if not run.header.setup_error))
        stacks = archive.by_recency()
        return Evidence(archive.column(stacks[0]), suite) if stacks and self.cases else None

    def owed(self) -> int:
        """How many of its cases are left."""
        return len(evidence.due(self.cases) if (evidence := self.progress()) else self.cases)


class Job:
    def __init__(self, settings: Settings, runner: str, tasks: Sequence[Task]) -> None:
        self.settings, self.report = settings, JobReport(runner, now())
        self.deadline = time.monotonic() + settings.hours * 3600
        self.folder = settings.state / "steps" / runner
        self.steps = [step for task in tasks for step in self._steps_of(task)]
        self._stacks: dict[str, str | None] = {}  # by task, once `latest` is resolved

    def run(self) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        for folder in filter(Path.is_dir, self.folder.iterdir()):  # what a killed job left
            self._post(folder)
            if not any(step.folder == folder for step in self.steps):
                shutil.rmtree(folder)
        self.report.problems = {step.task.name: "the job was stopped, or ran out of time" for step in self.steps}
        self._save_report()
        for step in sorted(self.steps, key=lambda step: step.turn):
            if time.monotonic() < self.deadline and (step.is_required or step.task.name not in self.report.problems):
                self._take(step)

    def _steps_of(self, task: Task) -> list[JobStep]:
        required, optional = self.settings.required, self.settings.optional
        if task.stack.compile_only:
            return [JobStep(task, self.folder / task.name, (), Selection())]
        steps = [JobStep(task, self.folder / task.name, required.cases, Selection(required.ops, tier=required.tier))]
        if optional:
            steps.append(JobStep(task, self.folder / f"{task.name}@large", optional, Selection(cases=optional), False))
        return steps

    def _take(self, step: JobStep) -> None:
        name, status, owed = step.task.name, None, step.owed()
        step.marker.touch()
        try:
            if name not in self._stacks:
                self._stacks[name] = step.task.resolve()
            if stack := self._stacks[name]:
                status = self._advance(step, stack)
            elif step.is_required:
                self.report.unchanged.append(name)
                status = 0
        except SetupError as error:
            self.report.problems[name] = Scrubber()(str(error))
        finally:
            self._close(step, status, owed)

    def _advance(self, step: JobStep, stack: str) -> int | None:
        if not (before := step.progress()):
            return self._execute(step, stack, step.selection)
        due = before.due(step.cases)
        print(f"resuming {stack}: {len(due)} cases are left", flush=True)
        status = self._execute(step, stack, Selection(cases=due) if due else step.selection)
        seal_abandoned(step.folder)
        after = step.progress()
        if status == 0 and after and after.stack != before.stack and (due := after.due(step.cases)):
            # The stack has changed since, and owes the rest too.
            return self._execute(step, stack, Selection(cases=due))
        return status

    def _execute(self, step: JobStep, stack: str, selection: Selection) -> int | None:
        """The exit status, or None if it was cut short. A process of its own can be stopped whatever it waits for."""
        print(f"running {stack}{'' if step.is_required else ', the large tier'}", flush=True)
        child = get_context("fork").Process(target=_run, args=(stack, selection, step.folder, self.report.runner))
        child.start()
        try:
            child.join(self.deadline - time.monotonic())
            if child.exitcode is None:
                print(f"the time budget is spent; {stack} resumes next time", flush=True)
            return child.exitcode if child.exitcode in _OWN_ENDINGS else None
        finally:
            _stop(child)

    def _close(self, step: JobStep, status: int | None, owed_before: int) -> None:
        name, runs = step.task.name, self._post(step.folder)
        if runs:
            self.report.runs.setdefault(name, []).extend(runs)
        if status == 0 and step.is_required:
            del self.report.problems[name]
        elif status:
            self.report.problems[name] = f"its run ended with status {status}; see the job's log"
        self._save_report()
        errors = [run for run in Listing(step.folder).runs if run.header.setup_error]
        for run in errors:  # to be reported once
            run.path.unlink()
        # A try that got nowhere is not resumed, or the same few cases could hold up the others for ever.
        lost_its_launcher = step.task.stack.launcher and errors and 0 < step.owed() < owed_before
        if status is not None and not lost_its_launcher:
            shutil.rmtree(step.folder, ignore_errors=True)

    def _post(self, folder: Path) -> list[str]:
        seal_abandoned(folder)
        runs = sorted(path.relative_to(folder).as_posix() for path in folder.glob("*/*.run"))
        for run in runs:
            write_whole(self.settings.outbox / run, (folder / run).read_bytes())
        return runs

    def _save_report(self) -> None:
        write_whole(self.settings.outbox / self.report.path, self.report.encode())


def _run(stack: str, selection: Selection, results: Path, runner: str) -> None:
    from opfarm.engine.plan import RunPlan
    from opfarm.reports.running import findings, run_aloud

    def work() -> int:
        status, runs = run_aloud(RunPlan([named(load_specs(), stack)], selection), results=results, runner=runner)
        sys.stdout.writelines(f"{printable(line)}\n" for line in findings(runs))
        return status

    os.setsid()
    die_with_parent()
    sys.exit(exit_status_of(work))


def _stop(child: BaseProcess) -> None:
    """As Ctrl-C would. Its workers end with it, and its journal survives a kill."""
    if child.pid and child.is_alive():
        os.kill(child.pid, signal.SIGINT)
        child.join(_SECONDS_TO_STOP)
        child.kill()
        child.join()
