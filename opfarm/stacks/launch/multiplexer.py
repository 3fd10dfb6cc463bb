"""Many one-way byte streams over a launcher's single pair of pipes. Both ends run this."""

from __future__ import annotations

import contextlib
import os
import queue
import select
import struct
import threading
import time
from typing import Any, Callable

GREETING = b"opfarm agent 1\n"  # what a launcher or a login script prints before this is no frame
ORDERS = 0  # the stream of orders; an empty one is a heartbeat
FAREWELL = b"farewell"  # the last order

_MAGIC = b"OPFX"
_FRAME = struct.Struct("<4sII")  # magic, stream, length; an empty frame ends its stream
_CHUNK_BYTES = 1 << 20


class Severed(Exception):
    """The other end is gone."""


class Multiplexer:
    def __init__(self, reader: int, writer: int, silence: float) -> None:
        """After `silence` seconds without a frame, the other end counts as gone."""
        self._reader, self._writer, self._silence = reader, writer, silence
        self._turn = threading.Lock()
        self.is_closed = False
        self._inboxes: dict[int, queue.SimpleQueue[bytes]] = {}

    def send(self, stream: int, data: bytes) -> None:
        self.write(_FRAME.pack(_MAGIC, stream, len(data)) + data)

    def write(self, data: bytes) -> None:
        with self._turn:
            if not self.is_closed:
                write_all(self._writer, data)

    def close(self) -> None:
        """Every stream ends, and nothing more is sent."""

        def close_writer() -> None:
            with self._turn:  # a write may be stuck until the other end has gone
                os.close(self._writer)

        self.is_closed = True
        for inbox in list(self._inboxes.values()):
            inbox.put(b"")
        in_background(close_writer)

    def forward(self, stream: int, descriptor: int) -> None:
        """Send all that can be read from `descriptor`, and close it."""

        def pump() -> None:
            while data := os.read(descriptor, _CHUNK_BYTES):
                self.send(stream, data)
            self.send(stream, b"")
            os.close(descriptor)

        in_background(pump)

    def deliver(self, stream: int, descriptor: int) -> None:
        """Write all that arrives to `descriptor`, and close it. A reader that stalls holds up no other stream."""
        inbox = self._inboxes[stream] = queue.SimpleQueue()
        if self.is_closed:
            inbox.put(b"")

        def pump() -> None:
            while data := inbox.get():
                write_all(descriptor, data)
            del self._inboxes[stream]
            os.close(descriptor)

        in_background(pump)

    def listen(self, obey: Callable[[bytes], None] | None = None) -> None:
        """Until the farewell, or else raise Severed."""
        in_background(self._beat)
        while True:
            magic, stream, length = _FRAME.unpack(self._read(_FRAME.size))
            if magic != _MAGIC:
                raise Severed("its output is garbled; it must start one task, and add no labels")
            data = self._read(length)
            if stream != ORDERS:
                if inbox := self._inboxes.get(stream):  # or it has been closed
                    inbox.put(data)
            elif data == FAREWELL:
                return
            elif data and obey:
                obey(data)

    def _beat(self) -> None:
        while not self.is_closed:
            self.send(ORDERS, b"")
            time.sleep(self._silence / 12)

    def _read(self, size: int) -> bytes:
        data = bytearray()
        while len(data) < size:
            if not select.select([self._reader], [], [], self._silence)[0]:
                raise Severed(f"it was silent for {self._silence:g} s; srun behind ssh needs --unbuffered")
            if not (part := os.read(self._reader, size - len(data))):
                raise Severed("it closed the connection")
            data += part
        return bytes(data)


def write_all(descriptor: int, data: bytes) -> None:
    """A reader that has gone is no error here: its end is noticed on the stream that comes back."""
    rest = memoryview(data)
    with contextlib.suppress(OSError):
        while rest:
            rest = rest[os.write(descriptor, rest) :]


def in_background(work: Callable[..., object], *arguments: Any) -> threading.Thread:
    thread = threading.Thread(target=work, args=arguments, daemon=True)
    thread.start()
    return thread
