"""Starting a stack before any case, so that a broken one is one `setup-error` and not a page of failures."""

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import NamedTuple

from opfarm.diagnosis.text import clean
from opfarm.engine.case_runner import CaseRunner
from opfarm.engine.compiling.cases import LIBRARIES
from opfarm.engine.compiling.compile_runner import CompileRunner
from opfarm.engine.compiling.importing import Import
from opfarm.engine.compiling.toolchain import Toolchain
from opfarm.engine.resources import Resources
from opfarm.engine.variables import blame
from opfarm.engine.worker import Worker
from opfarm.errors import Abandoned, SetupError
from opfarm.stacks.device import Card
from opfarm.stacks.installation import Installation
from opfarm.stacks.stack import Stack

_PROGRESS_SECONDS = 10


class Breakdown(NamedTuple):
    """A stack, or one card of it, that does not work. The stack holds what could be observed without it."""

    stack: Stack
    error: SetupError
    build: str = ""
    card: str = ""  # its label


class Startup:
    """One try. It ends with a case runner for each worker that has started, and a breakdown for whatever has not."""

    def __init__(self, installation: Installation, resources: Resources, workers: int) -> None:
        self.installation, self.spec, self._resources = installation, installation.spec, resources
        self.case_runners: list[CaseRunner] = []
        self.breakdowns: list[Breakdown] = []
        self.obstacle = ""  # why a compile-only stack could not try its import
        self._workers: list[Worker] = []
        try:
            installation.prepare(resources.say)
            (self._start_compiling if self.spec.compile_only else self._start_running)(workers)
            if self.case_runners:
                installation.verify(self.stack)
        except SetupError as error:
            self.breakdowns.append(Breakdown(installation.as_asked(), error))
            self.case_runners = []
        except BaseException:
            self.case_runners = []
            raise
        finally:
            for worker in set(self._workers) - {each.worker for each in self.case_runners}:
                worker.close()

    @property
    def stack(self) -> Stack:
        return self.case_runners[0].stack

    @property
    def capabilities(self) -> dict[str, bool]:
        return dict(self.case_runners[0].capabilities) if self.case_runners else {}

    def close(self) -> None:
        for worker in self._workers:
            worker.close()

    def _start_compiling(self, wanted: int) -> None:
        """The first worker builds Jittor. The others start when they are given a case."""
        toolchain, build, name = Toolchain(self.installation), self.installation.build, self.spec.name
        stack = build.name(toolchain.stack())
        stack = stack.as_headers_only() if self.spec.headers_only else stack
        self.installation.verify(stack)  # before a build of minutes
        try:
            toolchain.prove()
            imported = Import(toolchain, self._resources)
            self._workers = [imported.new_worker() for _ in range(wanted)]
            if not self.spec.headers_only:
                self._workers[0].on_wait = _Progress(name, self._resources.say)
                imported.attempt(self._workers[0])
        except SetupError as error:
            self.breakdowns.append(Breakdown(stack, error, build.digest))
            return
        if imported.obstacle:
            stack, self.obstacle = stack.as_headers_only(), imported.obstacle.detail
            self._resources.say(f"{name}: only headers can be compiled, since {self.obstacle}")
        elif imported.absent:
            self._resources.say(f"{name}: some kernels cannot be compiled, since {imported.verdict(LIBRARIES).detail}")
        self.case_runners = [CompileRunner(worker, stack, imported) for worker in self._workers]

    def _start_running(self, wanted: int) -> None:
        kind, cards, host = self.installation.kind, self.installation.cards, self.installation.host
        if kind.is_host:
            self._start_on(cards, extra=wanted - 1)
        while cards and not (kind.is_host or self.case_runners):
            taken = self._resources.cards.take_free(kind.name, cards, host, wanted, self._resources.say)
            cards = [card for card in cards if card not in taken]
            self._start_on(taken)

    def _start_on(self, cards: list[Card], extra: int = 0) -> None:
        """`extra` workers share the CPU with the first. They load the framework meanwhile."""
        found, progress = self.installation, _Progress(self.spec.name, self._resources.say)
        where, toolkit = (self._resources, self.spec, found.python, found.host), found.probe.versions
        workers = [Worker(*where, card, found.kind.select(card, found.host), toolkit, progress) for card in cards]
        extras = [replace(workers[0], on_wait=None) for _ in range(extra)]
        self._workers += workers + extras
        if extras:
            workers[0].warm_up()  # ahead of them, so that it is the one that builds the framework and shows progress
        with ThreadPoolExecutor(len(workers) + extra) as pool:
            try:
                started = pool.map(_failure_to_start, workers)
                pool.map(Worker.warm_up, extras)
                _ = found.build  # meanwhile
                errors = list(started)
            finally:
                progress.is_abandoned = True  # or Ctrl-C would wait for a whole build
        for worker, error in zip(workers, errors, strict=True):
            worker.on_wait, card = None, worker.card
            stack = Stack(self.spec.framework, self.spec.device, card.name, card.family, toolkit, self.spec.settings)
            if error:
                self.breakdowns.append(self._breakdown(card, stack, error))
            else:
                self._admit([worker, *extras], stack)

    def _admit(self, workers: list[Worker], probed: Stack) -> None:
        seen, card = workers[0].observed, workers[0].card
        versions = dict(sorted({**probed.versions, **seen["versions"]}.items()))
        stack = replace(probed, versions=versions, settings=seen["settings"], precision=seen["precision"])
        stack = self.installation.build.name(stack)
        if self.case_runners and stack != self.stack:
            advice = "make it alone visible to test it"
            self._resources.say(f"{stack.device} {card.id} ({card.name}) differs from the first card; {advice}")
            return
        for worker in workers:
            case_runner = CaseRunner(worker, stack)
            case_runner.capabilities = self.capabilities or case_runner.observe_capabilities()
            self.case_runners.append(case_runner)

    def _breakdown(self, card: Card, stack: Stack, error: SetupError) -> Breakdown:
        found, framework = self.installation, self.spec.framework
        own = {name: v for name, v in found.interpreter.packages.items() if name.startswith((framework, "numpy"))}
        hints, numpy = [*found.probe.problems, *found.kind.review(own, found.probe)], own.get("numpy", "1.")
        if framework == "jittor" and "known answers" in str(error) and not numpy.startswith("1."):
            hints.append(f"Jittor misreads the arrays of NumPy 2, and this stack has {numpy}: install 'numpy<2'.")
        versions = dict(sorted({**stack.versions, **own, "python": found.interpreter.version}.items()))
        where, label = ("", "") if found.kind.is_host else (f"card {card.title}: ", card.label)
        explained = SetupError("\n".join([f"{where}{error}", *hints]), error.log)
        explained.is_machines = error.is_machines
        return Breakdown(found.build.name(replace(stack, versions=versions)), explained, found.build.digest, label)


def _failure_to_start(worker: Worker) -> SetupError | None:
    try:
        worker.start()
    except SetupError as error:
        return blame(worker, error)
    return None


class _Progress:
    def __init__(self, name: str, say: Callable[[str], None]) -> None:
        self.name, self.say, self.is_abandoned = name, say, False
        self._started = self._said = time.monotonic()

    def __call__(self, output: str) -> None:
        if self.is_abandoned:
            raise Abandoned
        if time.monotonic() - self._said > _PROGRESS_SECONDS:
            self._said = time.monotonic()
            latest = clean(output).strip().splitlines()[-1:] or ["no output yet"]
            self.say(f"starting {self.name}, {self._said - self._started:.0f} s: {latest[0][-100:]}")
