"""A worker's process and pipes."""

import contextlib
import fcntl
import os
import select
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from opfarm.stacks.host import Host
from opfarm.stacks.launch.bundle import bundled, receiver
from opfarm.worker import processes, wire

_KEPT_OUTPUT = 64 << 10
_PIPE_BYTES = 1 << 20
_PREAMBLE_BYTES = 1 << 20  # what may come before the greeting
_EXIT_SECONDS = 10


class Lost(Exception):
    """The worker went away, fell silent or stopped making sense. That says nothing about a kernel."""


class Connection:
    def __init__(self, python: str, host: Host, on_wait: Callable[[str], None]) -> None:
        """`on_wait` is called about once a second, with the worker's latest output, for as long as a wait lasts."""
        self.on_wait = on_wait
        self._output = b""
        self._deadline = self._next_notice = 0.0
        self.process = host.spawn(python, *receiver())  # it ends when its input closes, however that comes about
        self._pipes = self.process.stdin, self.process.stdout, self.process.stderr
        self._requests, self._replies, self._errors = (pipe.fileno() for pipe in self._pipes)
        for pipe_end in self._pipes:
            os.set_blocking(pipe_end.fileno(), False)
            with contextlib.suppress(OSError):  # only a matter of speed
                fcntl.fcntl(pipe_end, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)

    @property
    def output(self) -> str:
        """The end of what the worker has printed outside cases."""
        return self._output.decode(errors="replace")

    def boot(self, config: Mapping[str, Any], seconds: float) -> None:
        self._allow(seconds)
        self._write(memoryview(bundled("opfarm.worker.reaper.main", config).encode()))
        seen, byte = b"", memoryview(bytearray(1))
        for _ in range(_PREAMBLE_BYTES):
            self._fill(byte)
            if (seen := (seen + byte)[-len(wire.GREETING) :]) == wire.GREETING:
                return
        raise Lost("the worker printed without end before it started")

    def send(self, message: wire.Message, arrays: Sequence[Any], seconds: float) -> None:
        self._allow(seconds)
        for part in wire.encode(message, arrays):
            self._write(part)

    def receive(self, seconds: float, byte_limit: int = 0) -> tuple[wire.Message, list[Any]]:
        self._allow(seconds)
        try:
            return wire.decode(self._fill, byte_limit)
        except wire.Garbled as error:
            raise Lost(f"the worker's answer was garbled: {error}") from error

    def close(self) -> None:
        if self._pipes[0].closed:
            return
        self._pipes[0].close()
        try:
            self.process.wait(_EXIT_SECONDS)
        except subprocess.TimeoutExpired:
            self.process.kill()
        if isinstance(self.process, subprocess.Popen) and self.process.returncode != 0:
            processes.end_session(self.process.pid)  # a killed reaper's compilers would go on writing to the cache
        self._drain()
        for pipe in self._pipes:
            pipe.close()

    def _allow(self, seconds: float) -> None:
        self._deadline, self._next_notice = time.monotonic() + seconds, time.monotonic() + 1

    def _write(self, data: memoryview) -> None:
        while data:
            try:
                data = data[os.write(self._requests, data) :]
            except BlockingIOError:
                self._wait([], [self._requests])
            except BrokenPipeError as error:
                raise Lost("the worker went away") from error

    def _fill(self, buffer: memoryview) -> None:
        while buffer:
            try:
                count = os.readv(self._replies, [buffer])
            except BlockingIOError:
                self._wait([self._replies], [])
                continue
            if not count:
                raise Lost("the worker went away")
            buffer = buffer[count:]

    def _wait(self, readable: list[int], writable: list[int]) -> None:
        if self._errors in select.select([*readable, self._errors], writable, [], 1)[0]:
            self._drain()
        now = time.monotonic()
        if now > self._deadline:
            raise Lost("the worker stopped answering")
        if now > self._next_notice:
            self._next_notice = now + 1
            self.on_wait(self.output)

    def _drain(self) -> None:
        with contextlib.suppress(BlockingIOError):
            self._output = (self._output + os.read(self._errors, _PIPE_BYTES))[-_KEPT_OUTPUT:]
