"""What in the cache may be in use: every folder is touched on use, so whatever a live run touched is newer than it."""

import atexit
import contextlib
import fcntl
import math
import os
import tempfile
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from opfarm.cache import cache_dir


@cache
def take_lease() -> None:
    """Until this process ends, nothing that it goes on to use is pruned."""
    with contextlib.suppress(OSError), _leases() as folder:  # a read-only cache cannot be pruned either
        descriptor, path = tempfile.mkstemp(dir=folder)
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        atexit.register(Path(path).unlink, missing_ok=True)


def touch_environment_of(python: str) -> None:
    """One of the cache's may be named by its path, and not as a stack."""
    for folder in Path(python).parents:
        with contextlib.suppress(OSError):
            if folder.parent.samefile(cache_dir() / "environments"):
                os.utime(folder)


@contextlib.contextmanager
def oldest_lease() -> Iterator[float]:
    """When the oldest live run started. No other run starts within the block."""
    with _leases() as folder:
        oldest = math.inf
        for path in folder.iterdir():
            with contextlib.suppress(FileNotFoundError), path.open("r+b") as file:
                try:
                    fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    path.unlink()  # its run was killed
                except BlockingIOError:
                    oldest = min(oldest, os.fstat(file.fileno()).st_mtime)
        yield oldest


@contextlib.contextmanager
def _leases() -> Iterator[Path]:
    folder = cache_dir() / "leases"
    folder.mkdir(parents=True, exist_ok=True)
    with folder.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield folder
