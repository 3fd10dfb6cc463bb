"""Frameworks trust what they once built for ever, and a damaged file would pass for a kernel's fault."""

from __future__ import annotations

import hashlib
import struct
from pathlib import Path
from typing import Iterable

_ELF_HEADER = struct.Struct("<4s36xQ10xHH2x")  # the magic; where the section table starts, its entry size and count


def discard_broken(binaries: Iterable[Path]) -> list[Path]:
    """Those that it has deleted."""
    broken = [binary for binary in binaries if not is_sound(binary, record_of(binary))]
    for binary in broken:
        binary.unlink()
        record_of(binary).unlink(missing_ok=True)
    return broken


def is_sound(path: Path, record: Path) -> bool:
    """A whole file that has no checksum yet is given one."""
    data = path.read_bytes()
    if record.exists():
        return record.read_bytes() == checksum(data)
    if not _is_whole(path.suffix, data):
        return False
    record.write_bytes(checksum(data))
    return True


def _is_whole(suffix: str, data: bytes) -> bool:
    """A linker writes the section table last, and a compiler a precompiled header's magic."""
    if suffix in (".so", ".o"):
        magic, table, entry_size, count = _ELF_HEADER.unpack(data[: _ELF_HEADER.size].ljust(_ELF_HEADER.size))
        return bool(magic == b"\x7fELF" and len(data) >= table + entry_size * count)
    return suffix != ".gch" or data.startswith((b"gpch", b"CPCH"))


def record_of(binary: Path) -> Path:
    return Path(f"{binary}.sum")


def checksum(data: bytes) -> bytes:
    """Jittor's compile shim, which can import nothing, writes the same."""
    return hashlib.blake2b(data, digest_size=16).digest()
