"""Jittor's core, which its first import builds: never trusted when damaged."""

from __future__ import annotations

import contextlib
import fcntl
import os
from pathlib import Path
from typing import Iterator

from opfarm.worker.integrity import checksum, discard_broken, record_of


@contextlib.contextmanager
def sound_jittor_core(home: Path) -> Iterator[None]:
    """Around the import, which builds whatever is missing."""
    with (home / "import.lock").open("w") as lock:
        fcntl.lockf(lock, fcntl.LOCK_EX)  # or another worker's half-built files would look damaged
        for binary in discard_broken(_core_binaries(home)):
            if binary.name == "data.o":  # this one is built again only if Jittor's note of it is gone
                binary.with_suffix(".md5").unlink(missing_ok=True)
        yield
        for binary in _core_binaries(home):
            record = record_of(binary)
            if not record.exists() or record.stat().st_mtime_ns <= binary.stat().st_mtime_ns:
                record.write_bytes(checksum(binary.read_bytes()))


def _core_binaries(home: Path) -> Iterator[Path]:
    for release in home.glob(".cache/jittor/jt[0-9]*"):
        for parent, folders, names in os.walk(release):
            folders[:] = [name for name in folders if name not in ("kernels", "jit")]
            yield from (Path(parent, name) for name in names if name.endswith((".so", ".o")))
