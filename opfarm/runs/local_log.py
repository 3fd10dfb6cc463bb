"""All that a run's failures printed. It stays on this machine, where only its owner can read it."""

import contextlib
import os

from opfarm.cache import cache_dir
from opfarm.eviction import trim_files
from opfarm.runs.runfile import stamp_of

FOLDER = "logs"
BUDGET_BYTES, MOST_LOGS = 1 << 30, 1024


class LocalLog:
    """A cache that cannot be written costs the log, and nothing else."""

    def __init__(self, started: str) -> None:
        self.name = f"{FOLDER}/{stamp_of(started)}-{os.urandom(2).hex()}.log"
        self.path, self.is_used = cache_dir() / self.name, False

    def create(self) -> None:
        """Until then, nothing is kept."""
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            trim_files(self.path.parent.glob("*"), BUDGET_BYTES, MOST_LOGS)
            self.path.touch(0o600)
        except OSError:
            self.name = ""

    def add(self, title: str, *texts: str) -> None:
        with contextlib.suppress(OSError), self.path.open("r+", encoding="utf-8", errors="replace") as file:
            file.seek(0, os.SEEK_END)
            file.write("\n".join([f"=== {title}", *filter(None, texts), "\n"]))
            self.is_used = True
