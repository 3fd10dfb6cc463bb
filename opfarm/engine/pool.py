"""A stack's workers, for any number of threads. A case outlives a card that breaks, and a link that is lost."""

import contextlib
import threading
import traceback
from collections.abc import Callable, Iterator

from opfarm.cases.verdict.judge import Verdict
from opfarm.engine.case_runner import CaseRunner, OutOfOrder
from opfarm.engine.compiling.cases import AnyCase
from opfarm.engine.relauncher import Relauncher
from opfarm.engine.startup import Breakdown, Startup
from opfarm.errors import Abandoned, SetupError, SuiteError
from opfarm.outcome import Outcome, Reason

STOP_SECONDS = 2.5  # a thread that waits for its worker notices within two
_LOST_TWICE = "the launcher's connection was lost twice during this case, which may be the cause"

Check = Callable[[], None]  # called during long waits, which it can end by raising Abandoned


class WorkerPool:
    def __init__(self, relauncher: Relauncher, startup: Startup) -> None:
        self.risky_ops: set[str] = set()  # a case of each has been given up, since it ends the link
        self._relauncher, self._first, self._latest = relauncher, startup, startup
        self._working, self._busy = list(startup.case_runners), set[CaseRunner]()
        self._failure = "its workers have been closed"  # why none is working
        self._suspects = 0  # cases that were under way when the link was lost, and have yet to run alone
        self._is_lost = self.is_closed = False
        self._changed = threading.Condition()

    def run(self, case: AnyCase, slot: int, check: Check) -> tuple[Verdict, str]:
        """And the label of the card. A `slot` has the same worker whenever that is free."""
        is_suspect = False
        try:
            while True:
                with self._taken(slot, is_suspect, check) as case_runner:
                    if not case_runner:
                        return Verdict.interrupted(self._failure), ""
                    verdict, error = _tried(case_runner, case)
                    # The end of a job can pass for any failure, so a failure counts only if the link has outlived it.
                    if (verdict and verdict.outcome is Outcome.PASS) or not self._relauncher.installation.is_cut_off():
                        self._note(case_runner, verdict, error)
                    elif is_suspect:
                        self._is_lost, verdict = True, Verdict.interrupted(_LOST_TWICE)
                        self.risky_ops.add(case.id.op)
                    else:
                        self._is_lost, verdict, is_suspect = True, None, True
                        self._count_suspects(1)
                    if verdict:
                        return verdict, case_runner.card
        finally:
            if is_suspect:
                self._count_suspects(-1)

    def restore(self, slot: int) -> None:
        """Start the worker again that an abandoned case has ended. The next case reports it if that fails."""
        with self._taken(slot, False, lambda: None) as case_runner, contextlib.suppress(SetupError):
            if case_runner:
                case_runner.prepare()

    def close(self) -> None:
        """Cases under way are abandoned."""
        self.is_closed = True
        if self._changed.acquire(timeout=STOP_SECONDS):  # or a new launch is waiting in a queue
            self._changed.wait_for(lambda: not self._busy, STOP_SECONDS)
            self._changed.release()
        self._latest.close()

    @contextlib.contextmanager
    def _taken(self, slot: int, alone: bool, check: Check) -> Iterator[CaseRunner | None]:
        def on_wait(output: str = "") -> None:
            if self.is_closed:
                raise Abandoned
            check()

        with self._changed:
            while not self._changed.wait_for(lambda: self._may_take(alone), 1):
                on_wait()
            if self._is_lost and not self.is_closed:
                self._relaunch()
            own_first = [] if self.is_closed else self._working[slot:] + self._working[:slot]
            if case_runner := next((each for each in own_first if each not in self._busy), None):
                self._busy.add(case_runner)
                case_runner.worker.on_wait = on_wait
        try:
            yield case_runner
        except BaseException:
            if case_runner:
                case_runner.worker.close()  # it may be in the middle of a message
            raise
        finally:
            with self._changed:
                self._busy.discard(case_runner)
                self._changed.notify_all()

    def _may_take(self, alone: bool) -> bool:
        """A suspect runs alone, so that it takes no other case with it."""
        if alone or (self._is_lost and not self._suspects):
            return not self._busy
        return not self._suspects and not (self._working and self._busy.issuperset(self._working))

    def _count_suspects(self, change: int) -> None:
        with self._changed:
            self._suspects += change
            self._changed.notify_all()

    def _note(self, case_runner: CaseRunner, verdict: Verdict | None, error: SetupError | None) -> None:
        if verdict and verdict.outcome is not Outcome.NOT_RUN:
            self._relauncher.tries.note_progress()
        if isinstance(error, OutOfOrder):
            with self._changed:
                self._working.remove(case_runner)
                self._failure = str(error)
        if error:
            self._record(error, case_runner.card)

    def _relaunch(self) -> None:
        self._latest.close()
        try:
            self._latest = self._relauncher.restart(self._first)
            self._working, self._is_lost = list(self._latest.case_runners), False
        except SetupError as error:
            self._working, self._is_lost, self._failure = [], False, str(error)
            self._record(error, "")

    def _record(self, error: SetupError, card: str) -> None:
        self._relauncher.record(Breakdown(self._first.stack, error, self._first.installation.build.digest, card))


def _tried(case_runner: CaseRunner, case: AnyCase) -> tuple[Verdict | None, SetupError | None]:
    """Without a verdict, the case is for another worker to try."""
    try:
        return case_runner.run(case), None  # type: ignore[arg-type]
    except OutOfOrder as error:
        return error.verdict, error
    except SetupError as error:
        return Verdict.interrupted(str(error)), error
    except Exception as error:
        return own_fault(error), None


def own_fault(error: Exception) -> Verdict:
    """Call it while the error is being handled."""
    if isinstance(error, SuiteError):
        detail = f"interrupted by a bug in the op or in opfarm, not the stack: {error}"
        return Verdict(Outcome.NOT_RUN, detail, reason=Reason.INTERRUPTED)
    detail = f"interrupted by an error in opfarm, not the stack: {type(error).__name__}: {error}"
    return Verdict(Outcome.NOT_RUN, detail, log=traceback.format_exc(), reason=Reason.INTERNAL)
