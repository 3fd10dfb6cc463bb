"""A `multiprocessing.Pool` can wait for ever once it has lost a process, and Jittor builds its core with one."""

from __future__ import annotations

import contextlib
import os
import threading
from typing import Iterator


@contextlib.contextmanager
def exit_if_a_pool_breaks() -> Iterator[None]:
    """A pool that is made in the block forks from this thread, and replaces a lost process from one of its own."""
    watched = {os.getpid(): threading.get_ident()}

    def before_fork() -> None:
        if watched.get(os.getpid()) not in (None, threading.get_ident()):
            os.write(2, b"a process of the framework's build was killed\n")
            os._exit(1)  # the start has then broken off, and is tried again

    os.register_at_fork(before=before_fork)
    try:
        yield
    finally:
        watched.clear()
