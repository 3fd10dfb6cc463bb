"""How often a lost launcher is started again, and after what pauses."""

import os
import re
from collections.abc import Iterator

from opfarm.errors import UsageError

PAUSES = "OPFARM_RELAUNCH_PAUSES"
MOST = 100  # for one stack, however well they go

_DEFAULT_PAUSES = "0 5 15 40 60"


class Tries:
    """Iterating gives the seconds to wait before each try that is left."""

    def __init__(self) -> None:
        words = os.environ.get(PAUSES, _DEFAULT_PAUSES).split()
        if not all(re.fullmatch(r"[0-9]{1,5}", word) for word in words):
            raise UsageError(f"{PAUSES} must list the whole seconds before each try, such as '{_DEFAULT_PAUSES}'")
        self._pauses = list(map(int, words))
        self._in_a_row = self.made = 0

    def __iter__(self) -> Iterator[int]:
        while self._in_a_row < len(self._pauses) and self.made < MOST:
            self._in_a_row += 1
            self.made += 1
            yield self._pauses[self._in_a_row - 1]

    def note_progress(self) -> None:
        self._in_a_row = 0
