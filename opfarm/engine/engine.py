"""The one way in which cases run: for the commands, the night, pytest and your own programs."""

import contextlib
import os
import random
from collections.abc import Callable, Generator
from pathlib import Path
from typing import Literal

from threadpoolctl import threadpool_limits

from opfarm.cases.catalogue import Catalogue
from opfarm.engine import memory
from opfarm.engine.plan import RunPlan, most_workers
from opfarm.engine.recorder import Recorder
from opfarm.engine.relauncher import Relauncher
from opfarm.engine.resources import Resources
from opfarm.engine.started_stack import StartedStack
from opfarm.errors import NotStored, SetupError, UsageError, require_type
from opfarm.outcome import Reason
from opfarm.runs.run import Result, Run
from opfarm.stacks.installation import Installation
from opfarm.stacks.launch.link import hang_up
from opfarm.stacks.lease import take_lease
from opfarm.stacks.prune import prune_daily
from opfarm.stacks.spec import StackSpec
from opfarm.stacks.stack import SWITCH

CASE_SECONDS = 300.0
SHIM = "OPFARM_COMPILE_SHIM"

WorkerCount = int | Literal["auto"] | None  # None is as many as have enough to do


class Engine(contextlib.ExitStack):
    """Closing it, or leaving its `with` block, ends the workers and stores the runs."""

    def __init__(
        self,
        catalogue: Catalogue | None = None,
        *,
        results: Path | str | None = None,
        runner: str | None = None,
        case_timeout: float | None = None,
        compile_shim: bool | None = None,
        say: Callable[[str], None] = lambda text: None,
    ) -> None:
        super().__init__()
        require_type("the catalogue", catalogue, Catalogue | None)
        self.catalogue, self.stacks = catalogue or Catalogue(), list[StartedStack]()
        shim = _shim_of_environment() if compile_shim is None else compile_shim
        self._resources = Resources(self.catalogue, case_timeout or CASE_SECONDS, shim, say)
        self.recorder = Recorder(Path(results) if results else None, runner or os.environ.get("OPFARM_RUNNER", "local"))
        self._links = self.enter_context(contextlib.ExitStack())
        for step in self._resources.references.trim, self._resources.cards.release, self.recorder.close:
            self.callback(step)
        self.callback(self._resources.closed.set)
        take_lease()
        memory.keep_freed_blocks()

    def start(self, spec: StackSpec | Installation, workers: int | Literal["auto"] = 1) -> StartedStack:
        """Raises SetupError, once that is recorded. A kind of device with cards has one worker to a card at most."""
        require_type("the stack", spec, StackSpec | Installation)
        require_type("workers", 1 if workers == "auto" else workers, int)
        if self._resources.closed.is_set():
            raise UsageError("the engine has been closed")
        installation = Installation(spec) if isinstance(spec, StackSpec) else spec
        self._links.callback(hang_up, installation.spec.launcher)
        count = most_workers(installation) if workers == "auto" else max(1, workers)
        started = StartedStack(Relauncher(installation, self._resources, self.recorder, count), self.recorder)
        self.callback(started.close)
        if count > 1:
            self.enter_context(threadpool_limits(1))  # every core may have a worker already
        self.stacks.append(started)
        return started

    def start_plan(self, plan: RunPlan, workers: WorkerCount = None) -> None:
        """Those of its stacks that start are added to `stacks`."""
        for installation in plan.installations:
            with contextlib.suppress(SetupError):
                self.start(installation, plan.workers_for(installation) if workers is None else workers)
        if report := prune_daily():  # now that all which this run needs has been touched
            self._resources.say(report)

    def run_plan(self, plan: RunPlan, workers: WorkerCount = None, shuffle: int | None = None) -> Generator[Result]:
        """Stack by stack. It ends early if the results cannot be stored."""
        self.start_plan(plan, workers)
        for started in self.stacks:
            started.announce(case.id for case in plan.cases[started.spec.name])
        with contextlib.suppress(NotStored):
            for started in self.stacks:
                cases = list(plan.cases[started.spec.name])
                if shuffle is not None:
                    random.Random(shuffle).shuffle(cases)
                yield from started.run(cases)
                started.close()

    @property
    def runs(self) -> list[Run]:
        """Those that have been stored."""
        return list(self.recorder.stored.values())

    @property
    def is_complete(self) -> bool:
        """Whether every stack and card has worked, every case has its outcome, and all that was to be stored is."""
        is_broken = self.recorder.refusal or self.recorder.breakdowns
        return not is_broken and all(started.is_complete for started in self.stacks)

    @property
    def met_internal_error(self) -> bool:
        return any(result.reason == Reason.INTERNAL for run in self.runs for result in run.results)


def _shim_of_environment() -> bool | None:
    if (value := os.environ.get(SHIM, "").strip().lower()) and value not in SWITCH:
        raise UsageError(f"{SHIM} must be on or off, not {value!r}")
    return SWITCH.get(value)
