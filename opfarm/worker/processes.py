"""Starting and ending processes, so that none outlives its run."""

from __future__ import annotations

import contextlib
import ctypes
import os
import signal
import sys
import traceback
from pathlib import Path
from typing import Callable, Iterator

_PR_SET_PDEATHSIG, _PR_SET_CHILD_SUBREAPER = 1, 36
POLITE_SIGNALS = (signal.SIGTERM, signal.SIGHUP, signal.SIGINT)
_PARENT, _SESSION = 1, 3
libc = ctypes.CDLL(None)


@contextlib.contextmanager
def reaping(work: Callable[[], None]) -> Iterator[int]:
    """Spawn `work`. No descendant of this process outlives the block, which a polite signal ends too."""
    libc.prctl(_PR_SET_CHILD_SUBREAPER, 1)  # orphaned compilers become our children
    child = spawn(work)
    exit_on_signals()
    try:
        yield child
    finally:
        _end_descendants()


def exit_on_signals() -> None:
    """By SystemExit, and once, so that a second signal does not cut the cleaning up short."""

    def leave(*_: object) -> None:
        for number in POLITE_SIGNALS:
            signal.signal(number, signal.SIG_IGN)
        sys.exit(1)

    for number in POLITE_SIGNALS:
        signal.signal(number, leave)


def spawn(work: Callable[[], None]) -> int:
    """Fork a process that leads its own group, dies with its parent, and skips the framework's exit hooks."""
    pid = os.fork()
    if pid:
        return pid
    status = 1
    try:
        die_with_parent()
        os.setpgid(0, 0)
        work()
        status = 0
    except BaseException:
        traceback.print_exc()
        sys.stderr.flush()
    finally:
        os._exit(status)


def die_with_parent(number: int = signal.SIGKILL) -> None:
    libc.prctl(_PR_SET_PDEATHSIG, number)


def describe_exit(status: int) -> str:
    if os.WIFSIGNALED(status):
        return f"signal {os.WTERMSIG(status)} ({signal.strsignal(os.WTERMSIG(status))})"
    return f"exit status {os.WEXITSTATUS(status)}"


def end_session(leader: int) -> None:
    """Kill what a reaper has left. No other process is given its id for as long as its session has a member."""
    killed: set[str] = set()
    while new := _kill_all(lambda stat: int(stat[_SESSION]) == leader) - killed:  # one may have forked meanwhile
        killed |= new


def _end_descendants() -> None:
    with contextlib.suppress(ChildProcessError):
        while True:
            _kill_all(lambda stat: int(stat[_PARENT]) == os.getpid())
            os.wait()


def _kill_all(chosen: Callable[[list[bytes]], bool]) -> set[str]:
    """Chosen by the fields that follow the name in /proc/PID/stat. Returns the ids."""
    killed = set()
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError, IndexError):
            if chosen((process / "stat").read_bytes().rpartition(b")")[2].split()):
                os.kill(int(process.name), signal.SIGKILL)
                killed.add(process.name)
    return killed
