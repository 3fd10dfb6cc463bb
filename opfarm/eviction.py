"""Keeping a cache within its budget: what has gone unused the longest goes first."""

import contextlib
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple


class CacheEntry(NamedTuple):
    last_use: float
    size: int
    path: Path


def overflow(
    entries: Iterable[CacheEntry], budget: float, may_go: Callable[[CacheEntry], bool] = bool
) -> Iterator[CacheEntry]:
    entries = sorted(entries)
    total = sum(entry.size for entry in entries)
    for entry in entries:
        if total > budget and may_go(entry):
            total -= entry.size
            yield entry


def trim_files(paths: Iterable[Path], most_bytes: int, most_files: int | None = None) -> None:
    """A file that another run has taken away, or that cannot be deleted, is passed over."""
    entries, least = [], most_bytes // most_files if most_files else 0
    for path in paths:
        with contextlib.suppress(OSError):
            stat = path.lstat()
            entries.append(CacheEntry(stat.st_mtime, max(stat.st_size, least), path))
    for entry in overflow(entries, most_bytes):
        with contextlib.suppress(OSError):
            entry.path.unlink()
