"""The worker's first process. It runs no framework code, so it can always end the others when opfarm goes away."""

from __future__ import annotations

import contextlib
import ctypes
import os
import resource
import select
import signal
import sys
import traceback
import warnings
from pathlib import Path
from typing import Any, Callable, Iterator

_PR_SET_PDEATHSIG, _PR_SET_CHILD_SUBREAPER = 1, 36
POLITE_SIGNALS = (signal.SIGTERM, signal.SIGHUP, signal.SIGINT)
_PARENT, _SESSION = 1, 3
libc = ctypes.CDLL(None)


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

    def keep() -> None:
        from opfarm.worker.keeper import Keeper

        Keeper(config, requests, replies).run()

    hangup = select.poll()
    hangup.register(requests, select.POLLRDHUP)
    with guarding(keep) as keeper:
        os.close(replies)
        while not hangup.poll(100):
            pid, status = os.waitpid(-1, os.WNOHANG)
            if pid == keeper:
                print(f"the worker ended with {describe_exit(status)}", file=sys.stderr, flush=True)
                break


def _stay_nice() -> None:
    """Linux may share the processor out by session, and a new session does not inherit `nice`."""
    if os.nice(0) > 0 and os.getsid(0) == os.getpid():
        with contextlib.suppress(OSError):
            Path("/proc/self/autogroup").write_text(str(os.nice(0)))


@contextlib.contextmanager
def guarding(work: Callable[[], None]) -> Iterator[int]:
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
    """Kill what a guard has left. No other process is given its id for as long as its session has a member."""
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
