"""Keeping all of a stack's stations busy, each from a thread, while pytest reports what they have finished.

A thread mostly waits for its worker or is inside NumPy, so one process feeds them all. With a pytest process for
each, as xdist has it, every one would collect the suite again, and passing a report on costs more than most cases.
"""

import contextlib
import queue
import threading
import time
import traceback
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from opfarm.errors import SetupError, SuiteError
from opfarm.outcome import Outcome, Reason
from opfarm.runs.run import Result
from opfarm.session.items import CaseItem
from opfarm.session.stations import Station
from opfarm.supervisor.examiner import OutOfOrder
from opfarm.verdict.judge import Verdict

_GATHER_SECONDS = 0.01  # reporting a few cases at a time is cheaper than waking for each
_UNREPORTED = 32  # how far each station may get ahead of the record
_STOP_SECONDS = 2.5  # a thread that waits for its worker notices within two

_Event = CaseItem | tuple[SetupError, str] | BaseException | None


class Backlog:
    """A run of neighbours for each taker, since neighbours share kernels. One that runs out halves the longest."""

    def __init__(self, items: Sequence[CaseItem], takers: int) -> None:
        ends = [-(-len(items) * taker // takers) for taker in range(takers + 1)]
        self._shares = [deque(items[ends[taker] : ends[taker + 1]]) for taker in range(takers)]
        self._lock = threading.Lock()

    def take(self, taker: int) -> CaseItem | None:
        with self._lock:
            own = self._shares[taker]
            if not own:
                longest = max(self._shares, key=len)
                own.extendleft([longest.pop() for _ in range(-(-len(longest) // 2))])
            return own.popleft() if own else None

    def put_back(self, taker: int, item: CaseItem) -> None:
        with self._lock:
            self._shares[taker].appendleft(item)

    def left(self) -> list[CaseItem]:
        return [item for share in self._shares for item in share]


class _Dismissed(BaseException):
    """Ends a thread whose results nobody is waiting for."""


class _CutOff(BaseException):
    """Ends a thread whose launcher has been lost."""


class Crew:
    def __init__(
        self,
        stations: Sequence[Station],
        on_breakdown: Callable[[SetupError, str], None],
        is_cut_off: Callable[[], bool] = lambda: False,
    ) -> None:
        """`on_breakdown` is also given the label of the card. `is_cut_off` says whether a launcher has been lost."""
        self.stations, self.on_breakdown, self.is_cut_off = stations, on_breakdown, is_cut_off
        self.cut_short: list[CaseItem] = []  # under way when that happened
        self._broken: dict[Station, OutOfOrder] = {}
        self._events: queue.Queue[_Event] = queue.Queue(_UNREPORTED * len(stations))
        self._running = 0
        self._dismissed = False

    def work(self, items: Sequence[CaseItem]) -> Iterator[CaseItem]:
        """The items as they get their results. The cases of a station that breaks go to the others.

        It ends early if the launcher is lost, and the remaining items get no result.
        """
        while items and (working := [station for station in self.stations if station not in self._broken]):
            backlog = Backlog(items, len(working))
            for taker, station in enumerate(working):
                station.on_wait(self._check)
                threading.Thread(target=self._serve, args=(station, backlog, taker), daemon=True).start()
                self._running += 1
            yield from self._finished()
            items = [] if self.cut_short else backlog.left()
        for item in items:
            station, error = next(reversed(self._broken.items()))
            yield _settled(item, station, _not_run(f": {error}"))

    def give_up(self, item: CaseItem, reason: str) -> CaseItem:
        return _settled(item, self.stations[0], _not_run(f": {reason}"))

    def dismiss(self) -> None:
        """Cases under way are dropped."""
        self._dismissed = True
        deadline = time.monotonic() + _STOP_SECONDS
        with contextlib.suppress(queue.Empty):
            while self._running:
                self._running -= self._events.get(timeout=max(0, deadline - time.monotonic())) is None
        for station in self.stations:
            station.close()

    def _finished(self) -> Iterator[CaseItem]:
        while self._running:
            if self._events.empty():
                time.sleep(_GATHER_SECONDS)
            event = self._events.get()
            if event is None:
                self._running -= 1
            elif isinstance(event, CaseItem):
                yield event
            elif isinstance(event, tuple):
                self.on_breakdown(*event)
            else:
                raise event

    def _check(self) -> None:
        if self._dismissed:
            raise _Dismissed

    def _serve(self, station: Station, backlog: Backlog, taker: int) -> None:
        try:
            while not (self._dismissed or station in self._broken) and (item := backlog.take(taker)):
                started = time.perf_counter()
                if verdict := self._examine(station, item):
                    item.seconds = time.perf_counter() - started
                    self._events.put(_settled(item, station, verdict))
                else:
                    backlog.put_back(taker, item)
        except _CutOff:
            assert item
            self.cut_short.append(item)
        except BaseException as error:
            self._events.put(error)
        finally:
            self._events.put(None)

    def _examine(self, station: Station, item: CaseItem) -> Verdict | None:
        try:
            return self._while_linked(station, item)
        except OutOfOrder as error:
            self._broken[station] = error
            self._events.put((error, station.card))
            return error.verdict
        except SetupError as error:
            self._events.put((error, station.card))
            return _not_run(f": {error}")
        except SuiteError as error:
            return _not_run(f" by a bug in the op or in opfarm, not the stack: {error}")
        except Exception as error:
            verdict = _not_run(f" by an error in opfarm, not the stack: {type(error).__name__}: {error}")
            return replace(verdict, reason=Reason.INTERNAL, log=traceback.format_exc())

    def _while_linked(self, station: Station, item: CaseItem) -> Verdict:
        """The end of a job can pass for any failure, so a failure counts only if the link has outlived it."""
        verdict = None
        try:
            verdict = station.examine(item.case)
            return verdict
        finally:
            if not (verdict and verdict.outcome is Outcome.PASS) and self.is_cut_off():
                raise _CutOff


def _not_run(reason: str) -> Verdict:
    return Verdict(Outcome.NOT_RUN, f"interrupted{reason}", reason=Reason.INTERRUPTED)


def _settled(item: CaseItem, station: Station, verdict: Verdict) -> CaseItem:
    item.result = Result(item.case.id, station.fingerprint(item.case), card=station.card, **vars(verdict))
    return item
