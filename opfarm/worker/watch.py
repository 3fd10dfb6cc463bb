"""What the fork server and its executor share: the running case's limits, and its output."""

from __future__ import annotations

import contextlib
import fcntl
import mmap
import os
import struct
import sys
import tempfile
import time
from typing import Iterator

from opfarm.cache import cache_dir
from opfarm.worker.processes import libc
from opfarm.worker.wire import Message

_FLOOD_BYTES = 64 << 20
_KEPT_BYTES = 32 << 10  # of a flood
_NO_SPACE = "No space left on device"
_FULL_BYTES = 1 << 20  # a disk with less than this free
_LIMITS, _SERIAL = struct.Struct("dq"), struct.Struct("q")


class Watch:
    def __init__(self) -> None:
        self._limits, self._serial = mmap.mmap(-1, _LIMITS.size), mmap.mmap(-1, _SERIAL.size)
        self._cache = str(cache_dir())  # before an adapter moves HOME
        self._log = _file_in_memory()
        fcntl.fcntl(self._log, fcntl.F_SETFL, os.O_APPEND)

    def capture(self) -> None:
        """Send this process's descriptors 1 and 2 to the log."""
        _flush()
        for descriptor in (1, 2):
            os.dup2(self._log, descriptor)

    @contextlib.contextmanager
    def case(self, request: Message) -> Iterator[None]:
        os.ftruncate(self._log, 0)
        _SERIAL.pack_into(self._serial, 0, request["serial"])
        memory = _own_memory(os.getpid()) + request["memory"]
        _LIMITS.pack_into(self._limits, 0, time.monotonic() + request["seconds"], memory)
        yield
        _flush()
        self.clear()

    def clear(self) -> None:
        _LIMITS.pack_into(self._limits, 0, 0, 0)

    @property
    def in_case(self) -> bool:
        return bool(_LIMITS.unpack_from(self._limits)[0])

    @property
    def flooded(self) -> bool:
        return os.fstat(self._log).st_size > _FLOOD_BYTES

    def exceeded(self, pid: int) -> str | None:
        """Which limit the process has passed, if any."""
        deadline, memory = _LIMITS.unpack_from(self._limits)
        if not deadline or not memory:
            if os.fstat(self._log).st_size > 2 * _FLOOD_BYTES:  # from a thread or a child that a case left behind
                os.ftruncate(self._log, _FLOOD_BYTES + 1)
            return None
        if _own_memory(pid) > memory:
            return "memory"
        if self.flooded:
            return "output"
        return "time" if time.monotonic() > deadline else None

    def completed(self, reply: Message) -> Message:
        """The reply, with its case's output and the serial of its request."""
        log = self._output()
        if reply["end"] == "raised":
            # A compiler says when it has no room. Jittor does not, and compiles as much of a source as it could write.
            suspects = [self._cache, *([os.environ.get("TMPDIR", "/tmp")] if _NO_SPACE in log else [])]
            log = "".join(f"{_NO_SPACE}: {folder}\n" for folder in suspects if _is_full(folder)) + log
        return {**reply, "log": log, "serial": _SERIAL.unpack_from(self._serial)[0]}

    def _output(self) -> str:
        """All of it, since the one line that tells of a fallback may be anywhere."""
        size = os.fstat(self._log).st_size
        return os.pread(self._log, size if size <= _FLOOD_BYTES else _KEPT_BYTES, 0).decode(errors="replace")


def _file_in_memory() -> int:
    """On a full disk the warning that tells of a fallback would be dropped, and its case would pass."""
    with contextlib.suppress(AttributeError, OSError):  # a Python built for an old C library has no such call
        return os.memfd_create("opfarm-output")
    with tempfile.TemporaryFile(dir="/dev/shm" if os.access("/dev/shm", os.W_OK) else None) as file:
        return os.dup(file.fileno())


def _is_full(folder: str) -> bool:
    with contextlib.suppress(OSError):
        disk = os.statvfs(folder)
        free = disk.f_bavail if os.geteuid() else disk.f_bfree
        return disk.f_blocks > 0 and free * disk.f_frsize < _FULL_BYTES
    return False


def _flush() -> None:
    sys.stdout.flush()
    sys.stderr.flush()
    libc.fflush(None)  # some back ends report a failure only with printf


def _own_memory(pid: int) -> int:
    with open(f"/proc/{pid}/statm", "rb") as statm:
        _, resident, shared = statm.read().split()[:3]
    return (int(resident) - int(shared)) * mmap.PAGESIZE
