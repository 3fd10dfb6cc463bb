"""The process that runs cases."""

from __future__ import annotations

import os
import platform
from functools import partial
from typing import Any, Sequence

import numpy as np

from opfarm.worker import wire
from opfarm.worker.adapter import Adapter
from opfarm.worker.call import Answer, answer, run_case
from opfarm.worker.processes import libc
from opfarm.worker.watch import Watch

_M_PERTURB = -6


class Channel:
    def __init__(self, requests: int, replies: int) -> None:
        self.requests, self.replies = requests, replies

    def send(self, message: wire.Message, arrays: Sequence[Any] = ()) -> None:
        for part in wire.encode(message, arrays):
            while part:
                part = part[os.write(self.replies, part) :]

    def fill(self, buffer: memoryview) -> None:
        while buffer:
            buffer = buffer[os.readv(self.requests, [buffer]) or os._exit(1) :]


class Executor:
    def __init__(self, adapter: Adapter, channel: Channel, watch: Watch) -> None:
        self.adapter, self.channel, self.watch = adapter, channel, watch
        self.proofs = os.getpid() % 7

    def serve(self) -> None:
        observed = self.adapter.start()
        observed.versions.update(python=platform.python_version(), numpy=np.__version__)
        libc.mallopt(_M_PERTURB, 1)  # fresh memory holds 0xFE, never an earlier case's answer
        self.watch.capture()
        self.channel.send({"end": "ready", "has_scalars": self.adapter.has_scalars, **observed._asdict()})
        while self._answer(*wire.decode(self.channel.fill)):
            pass

    def _answer(self, request: wire.Message, arrays: list[Any]) -> bool:
        if request["do"] == "retire":
            return False
        work = self._prove if request["do"] == "prove" else partial(run_case, self.adapter, request, arrays)
        with self.watch.case(request):
            reply, outputs = answer(self.adapter, work)
        if self.watch.flooded:
            reply, outputs = {"end": "output"}, []
        self.channel.send(self.watch.completed(reply), outputs)
        return True

    def _prove(self) -> Answer:
        """Small whole numbers, exact at any precision, and new each time: a dead queue leaves the old ones behind."""
        self.proofs += 1
        x = (np.arange(12, dtype=np.float32).reshape(3, 4) + self.proofs) % 13
        tensor = self.adapter.tensor(x, "float32")
        results = [tensor * tensor + tensor, tensor.sum(1)]
        self.adapter.sync(results)
        for name, result, right in zip(("x * x + x", "x.sum(1)"), results, (x * x + x, x.sum(1))):
            got = self.adapter.array(result)[0]
            if not np.array_equal(got, right):
                error = f"{name} gives {got.ravel()[:3].tolist()}, not {right.ravel()[:3].tolist()}"
                return {"end": "wrong", "error": error}, []
        return {"end": "returned"}, []
