"""Keeping two runs off one card, whoever started them."""

import contextlib
import os
import re
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from opfarm.errors import SetupError
from opfarm.stacks.device import Card
from opfarm.stacks.host import Host
from opfarm.stacks.launch.far_host import is_lost

LOCK_FOLDER = "/tmp"  # not TMPDIR, which differs between users and jobs
POLL_SECONDS = 0.5


class CardPlace(NamedTuple):
    """Names a card, by whichever launcher it is reached."""

    machine: str
    card: str

    @classmethod
    def of(cls, kind: str, card: Card, host: Host) -> "CardPlace":
        return cls(_machine(host), f"{kind}-{card.address}")


class CardLocks:
    """Held until `release`, or until this process ends."""

    def __init__(self) -> None:
        self._held: dict[CardPlace, tuple[Host, int]] = {}
        self._turns: dict[CardPlace, threading.Lock] = defaultdict(threading.Lock)
        self._last_users: dict[CardPlace, Callable[[], None]] = {}

    def take(self, place: CardPlace, host: Host) -> bool:
        """A card of this machine is locked here, since a container has a /tmp of its own."""
        if place.machine == _machine(Host()):
            host = Host()
        path = os.path.join(LOCK_FOLDER, re.sub(r"[^\w.-]", "_", f"opfarm-{place.card}.lock"))
        if place in self._held and is_lost(self._held[place][0]):  # the lock went with its link
            del self._held[place]
        if place not in self._held and (descriptor := host.lock(path)) is not None:
            self._held[place] = host, descriptor
        return place in self._held

    def take_free(
        self, kind: str, cards: Sequence[Card], host: Host, count: int, say: Callable[[str], None]
    ) -> list[Card]:
        """Up to `count` cards, and at least one, however long that takes."""
        taken: list[Card] = []
        waiting = False
        while True:
            for card in cards:
                if len(taken) < count and self.take(CardPlace.of(kind, card, host), host):
                    taken.append(card)
            if taken:
                return taken
            if not waiting:
                say(f"waiting for a {kind} card: other opfarm runs hold them all")
                waiting = True
            time.sleep(POLL_SECONDS)

    @contextlib.contextmanager
    def turn(self, place: CardPlace, leave: Callable[[], None]) -> Iterator[None]:
        """For one case. Stacks of one run share a card, and one must `leave` it, memory and all, for the next."""
        with self._turns[place]:
            last, self._last_users[place] = self._last_users.get(place, leave), leave
            if last != leave:
                last()
            yield

    def release(self) -> None:
        while self._held:
            host, descriptor = self._held.popitem()[1]
            with contextlib.suppress(SetupError):  # a lost launcher's locks went with it
                host.unlock(descriptor)


def _machine(host: Host) -> str:
    return host.read("/proc/sys/kernel/random/boot_id").strip()
