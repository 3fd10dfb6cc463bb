"""A stack that has started: give it cases, and it gives results."""

import itertools
import queue
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence

from opfarm.cases.case import Case
from opfarm.cases.fingerprint.digests import fingerprint
from opfarm.cases.verdict.judge import Verdict
from opfarm.engine.backlog import Backlog
from opfarm.engine.compiling.cases import AnyCase
from opfarm.engine.pool import STOP_SECONDS, Check, WorkerPool, own_fault
from opfarm.engine.recorder import Recorder
from opfarm.engine.relauncher import Relauncher
from opfarm.errors import Abandoned, SuiteError, UsageError, require_type
from opfarm.outcome import Outcome, Reason
from opfarm.runs.run import Result

_GATHER_SECONDS = 0.01  # handing over a few results at a time is cheaper than waking for each


class StartedStack:
    def __init__(self, relauncher: Relauncher, recorder: Recorder) -> None:
        self.startup = relauncher.start()
        self.spec, self.stack, self.capabilities = relauncher.spec, self.startup.stack, self.startup.capabilities
        self.pool, self._recorder = WorkerPool(relauncher, self.startup), recorder
        self._has_outcome: dict[str, bool] = {}  # of each case that has been announced
        self._fingerprints: dict[str, str] = {}

    def run(self, cases: Iterable[AnyCase]) -> Iterator[Result]:
        """On all workers, with the results as they come. An iterator is read only as workers become free."""
        known, upcoming = (cases, iter(())) if isinstance(cases, Sequence) else ((), iter(cases))
        self.announce(map(_id_of, known))
        slots, owed, is_over = len(self.startup.case_runners), len(known), threading.Event()
        backlog = Backlog(known, slots, lambda case: case.id.op in self.pool.risky_ops)
        finished = queue.SimpleQueue[Result | BaseException]()

        def check() -> None:
            if is_over.is_set():
                raise Abandoned

        def serve(slot: int) -> None:
            try:
                while case := backlog.take(slot):
                    finished.put(self.run_case(case, slot, check))
            except BaseException as error:
                finished.put(error)

        threads = [threading.Thread(target=serve, args=[slot], daemon=True) for slot in range(slots)]
        for thread in threads:
            thread.start()
        try:
            while True:
                for case in itertools.islice(upcoming, max(0, slots - owed)):
                    self.announce([_id_of(case)])
                    backlog.add(case)
                    owed += 1
                if not owed:
                    return
                if owed > slots and finished.empty():
                    time.sleep(_GATHER_SECONDS)
                if isinstance(result := finished.get(), BaseException):
                    raise result
                owed -= 1
                yield result
        finally:
            is_over.set()
            backlog.close()
            deadline = time.monotonic() + STOP_SECONDS
            for thread in threads:
                thread.join(max(0, deadline - time.monotonic()))

    def run_case(
        self,
        case: AnyCase,
        slot: int = 0,
        check: Check = lambda: None,
        before_recording: Callable[[Result], None] = lambda result: None,
    ) -> Result:
        """It waits for a free worker. Several threads may call it at once, each with a `slot` of its own."""
        self.announce([_id_of(case)])
        try:
            mark = self._fingerprint(case)
        except SuiteError as error:
            result = Result(case.id, "", **vars(own_fault(error)))
        else:
            verdict, card = self.pool.run(case, slot, check)
            result = Result(case.id, mark, card=card, **vars(verdict))
        before_recording(result)
        self._record(result)
        return result

    def skip(self, case: AnyCase) -> None:
        """Record that it was left out on purpose, which keeps its run complete."""
        verdict = Verdict(Outcome.NOT_RUN, "skipped", reason=Reason.SKIPPED)
        self._record(Result(case.id, self._fingerprint(case), **vars(verdict)))

    def announce(self, cases: Iterable[str]) -> None:
        """Say which are to come, so that a run that stops early reads as incomplete."""
        if self.pool.is_closed:
            raise UsageError(f"{self.spec.name} has been closed")
        if new := [case for case in cases if case not in self._has_outcome]:
            self._recorder.announce(self.startup, new)
            for case in new:
                self._has_outcome.setdefault(case, False)

    @property
    def is_complete(self) -> bool:
        return all(self._has_outcome.values())

    def close(self) -> None:
        self.pool.close()

    def _record(self, result: Result) -> None:
        self._recorder.add(self.startup, result)
        if not result.is_interrupted:
            self._has_outcome[result.case] = True

    def _fingerprint(self, case: AnyCase) -> str:
        stack = self.stack
        try:
            if isinstance(case, Case):
                mark = fingerprint(case, case.binding(stack.framework, stack.versions), stack.is_demoted)
            else:
                mark = case.fingerprint
        except (TypeError, ValueError, IndexError) as error:
            raise SuiteError(f"the inputs of {case.id} cannot be drawn: {error}") from error
        if self._fingerprints.setdefault(case.id, mark) != mark:
            raise UsageError(f"two different cases have the id {case.id}; give each sample its own name")
        return mark


def _id_of(case: AnyCase) -> str:
    require_type("a case", case, AnyCase)
    return case.id
