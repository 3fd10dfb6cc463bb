"""What in the cache may be in use: every folder is touched on use, so whatever a live run touched is newer than it."""

import atexit
import contextlib
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

from opfarm.cache import cache_dir

_own: set[tuple[Path, str]] = set()


def take_lease(environment: str = "") -> None:
    """Until this process ends, nothing that it goes on to use is pruned, and the named environment is not rebuilt."""
    from filelock import lock_descriptor  # slow to import

    if not has_lease(environment):
        with contextlib.suppress(OSError), _leases() as folder:  # a read-only cache cannot be pruned either
            descriptor, path = tempfile.mkstemp(prefix=f"{environment}@", dir=folder)
            lock_descriptor(descriptor)
            atexit.register(Path(path).unlink, missing_ok=True)
        _own.add((cache_dir(), environment))


def has_lease(environment: str) -> bool:
    return (cache_dir(), environment) in _own


def is_in_use(environment: str) -> bool:
    with live_leases() as leases:
        return any(name.startswith(f"{environment}@") for name in leases)


def touch_environment_of(python: str) -> None:
    """One of the cache's may be named by its path, and not as a stack."""
    for folder in Path(python).parents:
        with contextlib.suppress(OSError):
            if folder.parent.samefile(cache_dir() / "environments"):
                take_lease(folder.name)
                os.utime(folder)


@contextlib.contextmanager
def live_leases() -> Iterator[dict[str, float]]:
    """By name, when each was taken. No other run starts within the block."""
    from filelock import lock_descriptor

    with _leases() as folder:
        live = {}
        for path in folder.iterdir():
            with contextlib.suppress(FileNotFoundError), path.open("r+b") as file:
                if lock_descriptor(file.fileno(), blocking=False):
                    path.unlink()  # its run was killed
                else:
                    live[path.name] = os.fstat(file.fileno()).st_mtime
        yield live


@contextlib.contextmanager
def _leases() -> Iterator[Path]:
    from filelock import FileLock

    folder = cache_dir() / "leases"
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder.with_suffix(".lock")):
        yield folder
