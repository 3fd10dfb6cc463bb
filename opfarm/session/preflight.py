"""Starting each stack before any case, so that a broken one is one `setup-error` and not a page of failures."""

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace

from opfarm.compiling.cases import LIBRARIES
from opfarm.compiling.importing import Import
from opfarm.compiling.kernels import KernelExaminer
from opfarm.compiling.toolchain import Toolchain
from opfarm.diagnosis.text import clean
from opfarm.errors import SetupError
from opfarm.session.plan import Plan
from opfarm.session.stations import CompilerStation, NullCardStation, Station, WorkerStation
from opfarm.session.subject import Subject
from opfarm.stacks.device import Card
from opfarm.stacks.prune import prune_daily
from opfarm.stacks.stack import Stack, Target
from opfarm.supervisor.card_lock import CardLocks
from opfarm.supervisor.examiner import Examiner
from opfarm.supervisor.variables import blame
from opfarm.supervisor.worker import Seat, Worker
from opfarm.verdict.store import ReferenceStore

_PROGRESS_SECONDS = 10


@dataclass(eq=False)
class Bench:
    """A stack that works, with a station on each of its cards or cores."""

    target: Target
    stack: Stack
    build: str = ""
    stations: list[Station] = field(default_factory=list)
    capabilities: dict[str, bool] = field(default_factory=dict)
    obstacle: str = ""  # why a compile-only stack could not try its import

    @property
    def name(self) -> str:
        return self.target.name


@dataclass(frozen=True)
class Breakdown:
    """A stack, or one card of it, that does not work. The stack holds what could be observed without it."""

    target: Target
    stack: Stack
    error: SetupError
    build: str = ""
    card: str = ""  # its label

    @property
    def name(self) -> str:
        return "-".join(filter(None, [self.target.name, self.card]))


class Preflight:
    def __init__(self, plan: Plan, say: Callable[[str], None]) -> None:
        self.plan, self.say = plan, say
        self.seconds: float = plan.options.farm_case_timeout
        self.references = ReferenceStore()
        self.benches: list[Bench] = []
        self.breakdowns: list[Breakdown] = []
        self.workers: list[Worker] = []
        self._locks = CardLocks()

    def run(self) -> None:
        for subject in self.plan.subjects:
            if bench := self.start(subject):
                self.benches.append(bench)
        if report := prune_daily():  # now that all which this run needs has been touched
            self.say(report)

    def start(self, subject: Subject) -> Bench | None:
        """What does not start is added to the breakdowns."""
        try:
            subject.prepare(self.say)
            start = self._compiling if subject.target.compile_only else self._running
            if bench := start(subject, self.plan.workers_for(subject)):
                subject.verify(bench.stack)
            return bench
        except SetupError as error:
            self.breakdowns.append(Breakdown(subject.target, subject.as_asked(), error))
            for worker in self.workers:
                if worker.seat.target is subject.target:
                    worker.close()
            return None

    def close(self) -> None:
        for worker in self.workers:
            worker.close()
        self._locks.release()
        self.references.trim()

    def _compiling(self, subject: Subject, wanted: int) -> Bench | None:
        target = subject.target
        toolchain, build = Toolchain(target, subject.host), subject.build
        stack = subject.at_depth(build.name(toolchain.stack()))
        subject.verify(stack)  # before a build of minutes
        bench = Bench(target, stack, build.digest)
        try:
            toolchain.prove()
            if subject.headers_only:
                bench.stations = [CompilerStation(toolchain, self.seconds)]
            else:
                self._import(bench, toolchain, wanted)
        except SetupError as error:
            self.breakdowns.append(Breakdown(target, stack, error, build.digest))
            return None
        return bench

    def _import(self, bench: Bench, toolchain: Toolchain, wanted: int) -> None:
        """The first worker builds Jittor. The others start when they are given a case."""
        imported = Import(toolchain, self.plan.catalogue.packages)
        workers = [imported.worker() for _ in range(wanted)]
        self.workers += workers
        workers[0].on_wait = _Progress(bench.name, self.say)
        imported.attempt(workers[0])
        if imported.obstacle:
            bench.stack, bench.obstacle = bench.stack.as_headers_only(), imported.obstacle.detail
            self.say(f"{bench.name}: only headers can be compiled, since {imported.obstacle.detail}")
        elif imported.absent:
            self.say(f"{bench.name}: some kernels cannot be compiled, since {imported.examine(LIBRARIES).detail}")
        for worker in workers:
            examiner = KernelExaminer(worker, bench.stack, self.seconds, self.references, imported.absent)
            bench.stations.append(NullCardStation(examiner, toolchain, imported))

    def _running(self, subject: Subject, wanted: int) -> Bench | None:
        kind, cards, bench = subject.kind, subject.cards, None
        while cards and not bench:
            batch = cards if kind.is_host else self._locks.take_free(kind.name, cards, subject.host, wanted, self.say)
            cards = [card for card in cards if card not in batch]
            bench = self._start(subject, batch, wanted - 1 if kind.is_host else 0)
        return bench

    def _start(self, subject: Subject, cards: list[Card], extra: int) -> Bench | None:
        """`extra` workers share the CPU with the first. They load the framework meanwhile."""
        target, kind, probe, host = subject.target, subject.kind, subject.probe, subject.host
        seats = [Seat(target, card, host, kind.select(card, host), probe.versions) for card in cards]
        progress = _Progress(target.name, self.say)
        workers = [Worker(seat, self.plan.catalogue.packages, progress) for seat in seats]
        extras = [Worker(seats[0], self.plan.catalogue.packages) for _ in range(extra)]
        self.workers += workers + extras
        bench = None
        if extras:
            workers[0].warm_up()  # ahead of them, so that it is the one that builds the framework and shows progress
        with ThreadPoolExecutor(len(workers) + extra) as pool:
            try:
                started = pool.map(_failure_to_start, workers)
                pool.map(Worker.warm_up, extras)
                build = subject.build  # meanwhile
                errors = list(started)
            finally:
                progress.abandoned = True  # or Ctrl-C would wait for a whole build
        for card, worker, error in zip(cards, workers, errors, strict=True):
            worker.on_wait = None
            stack = Stack(target.framework, kind.name, card.name, card.family, probe.versions, target.settings)
            if error:
                self.breakdowns.append(self._breakdown(subject, worker.seat, stack, error))
                continue
            seen = worker.observed
            versions = dict(sorted({**probe.versions, **seen["versions"]}.items()))
            stack = replace(stack, versions=versions, settings=seen["settings"], precision=seen["precision"])
            stack = build.name(stack)
            bench = bench or Bench(target, stack, build.digest)
            if stack == bench.stack:
                for each in worker, *extras:
                    examiner = Examiner(each, stack, self.seconds, self.references)
                    examiner.capabilities = bench.capabilities = bench.capabilities or examiner.observe_capabilities()
                    bench.stations.append(WorkerStation(examiner))
            else:
                self.say(
                    f"{kind.name} {card.id} ({card.name}) differs from the first card; make it alone visible to test it"
                )
        return bench

    def _breakdown(self, subject: Subject, seat: Seat, stack: Stack, error: SetupError) -> Breakdown:
        target, interpreter, kind, probe = subject.target, subject.interpreter, subject.kind, subject.probe
        own = {name: v for name, v in interpreter.packages.items() if name.startswith((target.framework, "numpy"))}
        hints = [*probe.problems, *kind.review(own, probe)]
        if (
            target.framework == "jittor"
            and "known answers" in str(error)
            and not own.get("numpy", "1.").startswith("1.")
        ):
            hints.append(
                f"Jittor misreads the arrays of NumPy 2, and this stack has {own['numpy']}: install 'numpy<2'."
            )
        versions = dict(sorted({**stack.versions, **own, "python": interpreter.version}.items()))
        where = "" if kind.is_host else f"card {seat.card.title}: "
        explained = SetupError("\n".join([f"{where}{error}", *hints]), error.log)
        explained.is_machines = error.is_machines
        stack = subject.build.name(replace(stack, versions=versions))
        return Breakdown(target, stack, explained, subject.build.digest, "" if kind.is_host else seat.card.label)


def _failure_to_start(worker: Worker) -> SetupError | None:
    try:
        worker.start()
    except SetupError as error:
        return blame(worker, error)
    return None


class _Progress:
    def __init__(self, name: str, say: Callable[[str], None]) -> None:
        self.name, self.say, self.abandoned = name, say, False
        self._started = self._said = time.monotonic()

    def __call__(self, output: str) -> None:
        if self.abandoned:
            raise KeyboardInterrupt
        if time.monotonic() - self._said > _PROGRESS_SECONDS:
            self._said = time.monotonic()
            latest = clean(output).strip().splitlines()[-1:] or ["no output yet"]
            self.say(f"starting {self.name}, {self._said - self._started:.0f} s: {latest[0][-100:]}")
