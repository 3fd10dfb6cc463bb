"""Frameworks trust what they once built for ever, and a damaged file would pass for a kernel's fault."""

from __future__ import annotations

import contextlib
import fcntl
import os
import shutil
import struct
from pathlib import Path
from typing import Iterable, Iterator

from opfarm.worker.adapter import digest
from opfarm.worker.jittor_compile import SUM_SUFFIX, checksum

_ELF_HEADER = struct.Struct("<4s36xQ10xHH2x")  # the magic; where the section table starts, its entry size and count
_INDUCTOR_FILES = ".so", ".cubin", ".cpp", ".h", ".gch", ".py"
_found_sound: set[tuple[Path, int, int]] = set()  # by this process: a precompiled header is slow to read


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
            record = _record_of(binary)
            if not record.exists() or record.stat().st_mtime_ns <= binary.stat().st_mtime_ns:
                record.write_bytes(checksum(binary.read_bytes()))


@contextlib.contextmanager
def sound_inductor_cache(cache: Path) -> Iterator[None]:
    """Around a compile. The cache's files refer to each other, so with one damaged they all go."""

    def is_sound() -> bool:
        (cache / "sums").mkdir(exist_ok=True)  # apart, since PyTorch reads and removes whole folders
        damaged = 0
        for parent, _, names in os.walk(cache):
            for path in (Path(parent, name) for name in names if name.endswith(_INDUCTOR_FILES)):
                with contextlib.suppress(FileNotFoundError):  # another worker's scratch file
                    stamp = path, path.stat().st_size, path.stat().st_mtime_ns
                    if stamp in _found_sound or _is_sound(path, cache / "sums" / digest(path)):
                        _found_sound.add(stamp)
                    else:
                        damaged += 1
        return not damaged

    with (cache / "compile.lock").open("a+") as lock:
        fcntl.flock(lock, fcntl.LOCK_SH)
        if not is_sound():
            fcntl.flock(lock, fcntl.LOCK_EX)  # it may be what another worker is linking
            for folder in () if is_sound() else cache.glob("*/"):
                shutil.rmtree(folder, ignore_errors=True)
            fcntl.flock(lock, fcntl.LOCK_SH)
        yield
        is_sound()  # records what is new


def discard_broken(binaries: Iterable[Path]) -> list[Path]:
    """Those that it has deleted."""
    broken = [binary for binary in binaries if not _is_sound(binary, _record_of(binary))]
    for binary in broken:
        binary.unlink()
        _record_of(binary).unlink(missing_ok=True)
    return broken


def _is_sound(path: Path, record: Path) -> bool:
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


def _record_of(binary: Path) -> Path:
    return Path(f"{binary}{SUM_SUFFIX}")


def _core_binaries(home: Path) -> Iterator[Path]:
    for release in home.glob(".cache/jittor/jt[0-9]*"):
        for parent, folders, names in os.walk(release):
            folders[:] = [name for name in folders if name not in ("kernels", "jit")]
            yield from (Path(parent, name) for name in names if name.endswith((".so", ".o")))
