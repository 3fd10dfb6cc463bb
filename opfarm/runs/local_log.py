"""All that a run's failures printed. It stays on this machine, where only its owner can read it."""

import contextlib
import os

from opfarm.cache import cache_dir
from opfarm.runs.runfile import stamp_of

FOLDER = "logs"
BUDGET_BYTES = 1 << 30


class LocalLog:
    """A cache that cannot be written costs the log, and nothing else."""

    def __init__(self, started: str) -> None:
        self.name = f"{FOLDER}/{stamp_of(started)}-{os.urandom(2).hex()}.log"
        self.path, self.is_used = cache_dir() / self.name, False
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            self._trim()
            self.path.touch(0o600)
        except OSError:
            self.name = ""

    def add(self, title: str, *texts: str) -> None:
        with contextlib.suppress(OSError), self.path.open("r+", encoding="utf-8", errors="replace") as file:
            file.seek(0, os.SEEK_END)
            file.write("\n".join([f"=== {title}", *filter(None, texts), "\n"]))
            self.is_used = True

    def _trim(self) -> None:
        total = 0
        for path in sorted(self.path.parent.iterdir(), reverse=True):
            with contextlib.suppress(FileNotFoundError):
                total += max(path.stat().st_size, 1 << 20)  # so that empty ones go too
                if total > BUDGET_BYTES:
                    path.unlink()
