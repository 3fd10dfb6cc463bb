"""Cases that wait for a worker."""

import threading
from collections import deque
from collections.abc import Callable, Sequence
from typing import Generic, TypeVar

T = TypeVar("T")


class Backlog(Generic[T]):
    """A run of neighbours for each slot, since neighbours share kernels. One that runs out halves the longest."""

    def __init__(self, cases: Sequence[T], slots: int, can_wait: Callable[[T], bool] = lambda case: False) -> None:
        """A case that `can_wait` when its turn comes goes after all others."""
        ends = [-(-len(cases) * slot // slots) for slot in range(slots + 1)]
        self._shares = [deque(cases[ends[slot] : ends[slot + 1]]) for slot in range(slots)]
        self._can_wait, self._last, self._is_closed = can_wait, deque[T](), False
        self._changed = threading.Condition()

    def add(self, case: T) -> None:
        with self._changed:
            self._last.append(case)
            self._changed.notify()

    def take(self, slot: int) -> T | None:
        """It waits for a case, and gives None once it has been closed."""
        with self._changed:
            own = self._shares[slot]
            while not self._is_closed:
                if not own:
                    longest = max(self._shares, key=len)
                    own.extendleft([longest.pop() for _ in range(-(-len(longest) // 2))])
                if own and self._can_wait(own[0]):
                    self.add(own.popleft())
                elif own or self._last:
                    return (own or self._last).popleft()
                else:
                    self._changed.wait()
        return None

    def close(self) -> None:
        with self._changed:
            self._is_closed = True
            self._changed.notify_all()
