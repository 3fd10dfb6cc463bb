"""Jittor trusts what it once built for ever, and a damaged library would pass for a kernel's fault."""

from __future__ import annotations

import contextlib
import fcntl
import os
import struct
from pathlib import Path
from typing import Iterable, Iterator

from opfarm.worker.jittor_compile import SUM_SUFFIX, checksum

_ELF_HEADER = struct.Struct("<4s36xQ10xHH2x")  # the magic; where the section table starts, its entry size and count


@contextlib.contextmanager
def sound_core(home: Path) -> Iterator[None]:
    """Around the import, which builds whatever is missing."""
    with (home / "import.lock").open("w") as lock:
        fcntl.lockf(lock, fcntl.LOCK_EX)  # or another worker's half-built files would look damaged
        for binary in discard_broken(_core_binaries(home)):
            if binary.name == "data.o":  # this one is built again only if Jittor's note of it is gone
                binary.with_suffix(".md5").unlink(missing_ok=True)
        yield
        for binary in _core_binaries(home):
            record = _record_of(binary)
            if not record.exists() or record.stat().st_mtime_ns <= binary.stat().st_mtime_ns:
                record.write_bytes(checksum(binary.read_bytes()))


def discard_broken(binaries: Iterable[Path]) -> list[Path]:
    """Those that it has deleted."""
    broken = [binary for binary in binaries if not _is_sound(binary)]
    for binary in broken:
        binary.unlink()
        _record_of(binary).unlink(missing_ok=True)
    return broken


def _is_sound(binary: Path) -> bool:
    """With no checksum yet, it must reach the end of its section table, which a linker puts last."""
    data, record = binary.read_bytes(), _record_of(binary)
    if record.exists():
        return record.read_bytes() == checksum(data)
    magic, table, entry_size, count = _ELF_HEADER.unpack(data[: _ELF_HEADER.size].ljust(_ELF_HEADER.size))
    if magic != b"\x7fELF" or len(data) < table + entry_size * count:
        return False
    record.write_bytes(checksum(data))
    return True


def _record_of(binary: Path) -> Path:
    return Path(f"{binary}{SUM_SUFFIX}")


def _core_binaries(home: Path) -> Iterator[Path]:
    for release in home.glob(".cache/jittor/jt[0-9]*"):
        for parent, folders, names in os.walk(release):
            folders[:] = [name for name in folders if name not in ("kernels", "jit")]
            yield from (Path(parent, name) for name in names if name.endswith((".so", ".o")))
