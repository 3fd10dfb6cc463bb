"""The process that forks executors, holds them to their limits, and reports how they died."""

from __future__ import annotations

import contextlib
import gc
import importlib
import os
import signal
import sys
from pathlib import Path
from typing import Any

from opfarm.worker import wire
from opfarm.worker.executor import Channel, Executor
from opfarm.worker.processes import POLITE_SIGNALS, describe_exit, spawn
from opfarm.worker.watch import Watch

_POLL_SECONDS = 0.025  # for the limits; an exit is noticed at once
_RETIRED = 75  # an exit status; 0 is also what a framework that gives up may exit with


class ForkServer:
    def __init__(self, config: dict[str, Any], requests: int, replies: int) -> None:
        os.write(replies, wire.GREETING)
        self.channel = Channel(requests, replies)
        self.watch = Watch()
        self.has_no_driver = config["is_host"] or config["compile_only"]
        self.shipped_ops = [name for name in config["modules"] if name.startswith("opfarm.ops.")]
        hooks = importlib.import_module(config["hooks"]).HOOKS
        name = "compile_only" if config["compile_only"] else "adapter"
        self.adapter = importlib.import_module(f"opfarm.worker.{config['framework']}.{name}").ADAPTER(config, hooks)

    def run(self) -> None:
        # Forking an imported framework makes a restart take milliseconds. A device's driver does not survive it.
        if self.has_no_driver:
            self.adapter.load()
        for name in self.shipped_ops:  # compiled from source, which each executor would do again
            with contextlib.suppress(Exception):  # the cases of that file will report it
                importlib.import_module(name)
        gc.freeze()  # or an executor's first collection would walk, and so copy, all of the framework's objects
        while True:
            self._supervise(spawn(self._execute))

    def _execute(self) -> None:
        with contextlib.suppress(OSError):
            Path("/proc/self/oom_score_adj").write_text("1000")  # if the host runs short, this goes first
        if not self.has_no_driver:
            self.adapter.load()
        Executor(self.adapter, self.channel, self.watch).serve()
        os._exit(_RETIRED)

    def _supervise(self, executor: int) -> None:
        limit, mask = None, signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGCHLD])
        while True:
            pid, status = os.waitpid(executor, os.WNOHANG)
            limit = limit or (None if pid else self.watch.exceeded(executor))
            if pid or limit:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(executor, signal.SIGKILL)  # its compilers too
            if pid:
                break
            signal.sigtimedwait([signal.SIGCHLD], _POLL_SECONDS)
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        if self.watch.in_case:
            self.watch.clear()
            killed = os.WIFSIGNALED(status) and os.WTERMSIG(status) in (signal.SIGKILL, *POLITE_SIGNALS)
            end = limit or ("killed" if killed else "crashed")
            self.channel.send(self.watch.completed({"end": end, "exit": describe_exit(status), "retired": True}))
        elif not (os.WIFEXITED(status) and os.WEXITSTATUS(status) == _RETIRED):
            # It may have died in the middle of a message, so the stream is of no more use.
            print(f"the framework's process ended with {describe_exit(status)}", file=sys.stderr, flush=True)
            os._exit(1)
