"""Starting a launcher, once for all the stacks that name it, so that a run waits in a queue once."""

import contextlib
import os
import shlex
import shutil
import subprocess
import sys
import threading
import time
from collections.abc import Mapping
from functools import cache

from opfarm.errors import SetupError, Unavailable
from opfarm.stacks.activation import activated, after_activation, shell_word
from opfarm.stacks.host import Host
from opfarm.stacks.launch import remote_agent, watchdog
from opfarm.stacks.launch.bundle import bundled, receiver, sources
from opfarm.stacks.launch.far_host import AGENT_MODULES, FarHost, is_lost
from opfarm.stacks.launch.multiplexer import FAREWELL, GREETING, ORDERS, Multiplexer, Severed, in_background, write_all
from opfarm.stacks.launch.prefix import launcher_words

SILENCE_SECONDS = 60.0  # a cut cable closes no pipe

_FIRST_NOTICE_SECONDS, _NOTICE_SECONDS = 5, 30
_TERMINAL, _NOT_ACTIVATED, _NO_PYTHON = 91, 92, 93
_CAUSES = {  # by the launcher's exit status
    0: "the launcher passed on no standard input; docker needs -i, and ssh must not have -n",
    _TERMINAL: "the launcher gives a terminal, which garbles data; leave out -t or --pty",
    _NOT_ACTIVATED: "an activation step failed on the far side",
    _NO_PYTHON: "the interpreter does not run on the far side as Python 3.8 or newer",
}


@cache
def _stderr() -> int:
    """As it was at the first launch. A later one may fall inside a test, whose output pytest holds back."""
    return os.dup(2)


class Link:
    def __init__(self, launcher: str, python: str, steps: tuple[str, ...]) -> None:
        """Start the remote agent. It runs in `python`, which may need `steps`."""
        words = launcher_words(launcher)
        self._program = os.path.basename(words[0])
        if not shutil.which(words[0]):
            raise Unavailable(f"the launcher's program, {self._program}, is not on this machine")
        job = f"opfarm-{os.urandom(4).hex()}"
        slurm = {"SLURM_JOB_NAME": job, "SLURM_UNBUFFEREDIO": "1"}  # or srun waits for whole lines
        (stdin, writer), (reader, stdout), (hold, held) = os.pipe(), os.pipe(), os.pipe()
        self._hold = os.fdopen(held, "wb", 0)
        # One plain word follows the prefix, so it does not matter whether the launcher parses its arguments again.
        command = [sys.executable, "-I", watchdog.__file__, str(hold), *words, "bash"]
        self._watchdog = subprocess.Popen(
            command,
            stdin=stdin,
            stdout=stdout,
            stderr=_stderr(),
            pass_fds=[hold],
            env=os.environ | slurm,
            start_new_session=True,
        )
        for descriptor in (stdin, stdout, hold):
            os.close(descriptor)
        self.streams = Multiplexer(reader, writer, SILENCE_SECONDS)
        self.environ: dict[str, str] = {}
        self.names: dict[str, str] = {}
        self._has_started, self._has_answered, self._closing = False, threading.Event(), threading.Lock()
        script = _script(python, steps, {"job": job, "silence": SILENCE_SECONDS})
        in_background(self.streams.write, script.encode(errors="surrogateescape"))
        in_background(self._listen, reader)

    def wait(self) -> None:
        """For the remote agent, however long that takes."""
        started, seconds = time.monotonic(), _FIRST_NOTICE_SECONDS
        while not self._has_answered.wait(seconds):
            waited, seconds = time.monotonic() - started, _NOTICE_SECONDS
            write_all(_stderr(), os.fsencode(f"waiting for {self._program} to start the stack, {waited:.0f} s\n"))
        if not self._has_started:
            status = self._watchdog.wait()
            cause = _CAUSES.get(status, f"{self._program} ended with status {status}")
            raise Unavailable(f"{cause} (the launcher's messages go to standard error, and are not stored)")
        self.environ, self.names = FarHost({}, link=self.streams).ask("introduce")

    def close(self) -> None:
        if self._closing.acquire(blocking=False):  # once
            if self._has_started:
                in_background(self.streams.send, ORDERS, FAREWELL).join(1)
            self.streams.close()
            self._hold.close()
        self._watchdog.wait()

    def _listen(self, reader: int) -> None:
        with open(reader, "rb", buffering=0) as output:
            for line in output:
                if line.endswith(GREETING):
                    self._has_started = True
                    with contextlib.suppress(OSError, ValueError):  # it has been closed meanwhile
                        self._hold.write(b"started")
                    break
                write_all(_stderr(), line)  # docker, for one, prints some of its errors here
            self._has_answered.set()
            try:
                if self._has_started:
                    self.streams.listen()
            except Severed as error:
                if not self._closing.locked():
                    write_all(_stderr(), f"opfarm: the launcher was lost: {error}\n".encode())
                    self.close()


_links: dict[str, Link] = {}
_failures: dict[tuple[str, str, tuple[str, ...]], SetupError] = {}  # so that a broken stack queues only once


def reach(launcher: str, python: str, steps: tuple[str, ...]) -> Host:
    """The machine where a stack runs, after its activation `steps`: this one, unless there is a launcher."""
    if not launcher:
        return activated(steps)
    if failure := _failures.get((launcher, python, steps)):
        raise failure
    if not (link := _links.get(launcher)):
        try:
            link = _links[launcher] = Link(launcher, python, steps)
            link.wait()
        except BaseException as error:
            if isinstance(error, SetupError):
                _failures[launcher, python, steps] = error
            if link:
                _links.pop(launcher, None)
                link.close()
            raise
    return activated(steps, FarHost(link.environ, link=link.streams, interpreter=python))


def far_environments() -> list[Mapping[str, str]]:
    """What names the users and machines that have been reached."""
    return [variables for link in _links.values() for variables in (link.environ, link.names)]


def has_lost(launcher: str) -> bool:
    """Whether it was started, and its link has ended since."""
    return launcher in _links and is_lost(FarHost({}, link=_links[launcher].streams))


def hang_up(launcher: str) -> None:
    """End its link and forget its failures, so that `reach` starts it anew."""
    for key in [key for key in _failures if key[0] == launcher]:
        del _failures[key]
    if link := _links.pop(launcher, None):
        link.close()


def close_links() -> None:
    _failures.clear()
    while _links:
        _links.popitem()[1].close()


def _script(python: str, steps: tuple[str, ...], terms: Mapping[str, object]) -> str:
    """For bash's standard input, which it reads no further than it must; the remote agent's code follows.

    The link waits on descriptors 198 and 199, out of reach of profiles and scripts that read or print.
    """
    start = (
        f"{{ {shell_word(python)} -c 'import importlib.metadata' || exit {_NO_PYTHON}; }} && "
        f"exec {shell_word(python)} {shlex.join(receiver())} <&198 >&199 198<&- 199>&-; exit {_NOT_ACTIVATED}"
    )
    shell = f"{remote_agent.SHELL_ID}=$$ {shlex.join(after_activation(steps, start))} 198<&0 199>&1 </dev/null >&2"
    script = f"{{ [ -t 0 ] && exit {_TERMINAL}; {shell}; exit; }}\n"
    return script + bundled(f"{remote_agent.__name__}.main", {"modules": sources(*AGENT_MODULES), **terms})
