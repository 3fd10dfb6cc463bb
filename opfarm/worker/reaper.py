"""The worker's first process. It runs no framework code, so it can always end the others when opfarm goes away."""

from __future__ import annotations

import contextlib
import os
import resource
import select
import sys
import warnings
from pathlib import Path
from typing import Any

from opfarm.worker.processes import describe_exit, reaping


def main(config: dict[str, Any]) -> None:
    for name, value in config["environment"].items():
        os.environ.pop(name, None)
        if value is not None:
            os.environ[name] = value
    warnings.resetwarnings()  # PYTHONWARNINGS has been read by now, and could hide a fallback or raise a warning
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    _stay_nice()
    requests, replies = os.dup(0), os.dup(1)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)

    def serve() -> None:
        from opfarm.worker.fork_server import ForkServer  # with NumPy, which must see the environment above

        ForkServer(config, requests, replies).run()

    hangup = select.poll()
    hangup.register(requests, select.POLLRDHUP)
    with reaping(serve) as server:
        os.close(replies)
        while not hangup.poll(100):
            pid, status = os.waitpid(-1, os.WNOHANG)
            if pid == server:
                print(f"the worker ended with {describe_exit(status)}", file=sys.stderr, flush=True)
                break


def _stay_nice() -> None:
    """Linux may share the processor out by session, and a new session does not inherit `nice`."""
    if os.nice(0) > 0 and os.getsid(0) == os.getpid():
        with contextlib.suppress(OSError):
            Path("/proc/self/autogroup").write_text(str(os.nice(0)))
