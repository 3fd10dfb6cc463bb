"""Starting a launcher, once for all the stacks that name it, so that a run waits in a queue once."""

import os
import select
import shlex
import shutil
import subprocess
import sys
import time
from collections.abc import Mapping

from opfarm.errors import SetupError
from opfarm.launch import outpost, tether
from opfarm.launch.far_host import OUTPOST_MODULES, FarHost, is_lost
from opfarm.launch.multiplexer import write_all
from opfarm.launch.parcel import parcel, receiver, sources
from opfarm.stacks.host import Host
from opfarm.stacks.launcher import launcher_words
from opfarm.stacks.stack import Unavailable, activated, after_activation, shell_word

SILENCE_SECONDS = 60.0  # a cut cable closes no pipe

_FIRST_NOTICE_SECONDS, _NOTICE_SECONDS = 5, 30
_TERMINAL, _NOT_ACTIVATED, _NO_PYTHON = 91, 92, 93
_CAUSES = {  # by the launcher's exit status
    0: "the launcher passed on no standard input; docker needs -i, and ssh must not have -n",
    _TERMINAL: "the launcher gives a terminal, which garbles data; leave out -t or --pty",
    _NOT_ACTIVATED: "an activation step failed on the far side",
    _NO_PYTHON: "the interpreter does not run on the far side as Python 3.8 or newer",
}


class Link:
    def __init__(self, launcher: str, python: str, steps: tuple[str, ...]) -> None:
        """Wait for the outpost, however long that takes. It runs in `python`, which may need `steps`."""
        words = launcher_words(launcher)
        if not shutil.which(words[0]):
            raise Unavailable(f"the launcher's program, {os.path.basename(words[0])}, is not on this machine")
        terms = {"job": f"opfarm-{os.urandom(4).hex()}", "silence": SILENCE_SECONDS}  # both ends are told
        # One plain word follows the prefix, so it does not matter whether the launcher parses its arguments again.
        config = {"command": [*words, "bash"], "script": _script(python, steps, terms), **terms}
        modules = sources(tether.__name__, *OUTPOST_MODULES)
        pipe = subprocess.PIPE
        self._tether = subprocess.Popen([sys.executable, *receiver()], stdin=pipe, stdout=pipe, start_new_session=True)
        assert self._tether.stdin and self._tether.stdout
        self._hold, self._report = self._tether.stdin, self._tether.stdout
        try:
            request = parcel(f"{tether.__name__}.main", {**config, "modules": modules})
            write_all(self._hold.fileno(), request.encode())
            self.address = self._wait_for_address(os.path.basename(words[0]))
            self.environ, self.names = FarHost({}, self.address).ask("introduce")
        except BaseException:
            self.close()
            raise

    def _wait_for_address(self, program: str) -> str:
        started, seconds = time.monotonic(), _FIRST_NOTICE_SECONDS
        while not select.select([self._report], [], [], seconds)[0]:
            print(f"waiting for {program} to start the stack, {time.monotonic() - started:.0f} s", file=sys.stderr)
            seconds = _NOTICE_SECONDS
        line = self._report.readline().decode().strip()
        if line.startswith("/"):
            return line
        cause = _CAUSES.get(int(line), f"{program} ended with status {line}") if line else f"{program} did not start"
        raise Unavailable(f"{cause} (the launcher's messages go to standard error, and are not stored)")

    def close(self) -> None:
        self._hold.close()
        self._tether.wait()
        self._report.close()


_links: dict[str, Link] = {}
_failures: dict[tuple[str, str, tuple[str, ...]], SetupError] = {}  # so that a broken stack queues only once


def reach(launcher: str, python: str, steps: tuple[str, ...]) -> Host:
    """The machine where a stack runs, after its activation `steps`: this one, unless there is a launcher."""
    if not launcher:
        return activated(steps)
    if failure := _failures.get((launcher, python, steps)):
        raise failure
    if launcher not in _links:
        try:
            _links[launcher] = Link(launcher, python, steps)
        except SetupError as error:
            _failures[launcher, python, steps] = error
            raise
    return activated(steps, FarHost(_links[launcher].environ, _links[launcher].address, python))


def far_environments() -> list[Mapping[str, str]]:
    """What names the users and machines that have been reached."""
    return [variables for link in _links.values() for variables in (link.environ, link.names)]


def has_lost(launcher: str) -> bool:
    """Whether it was started, and its link has ended since."""
    return launcher in _links and is_lost(FarHost({}, _links[launcher].address))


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
    """For bash's standard input, which it reads no further than it must; the outpost's parcel follows.

    The link waits on descriptors 198 and 199, out of reach of profiles and scripts that read or print.
    """
    start = (
        f"{{ {shell_word(python)} -c 'import importlib.metadata' || exit {_NO_PYTHON}; }} && "
        f"exec {shell_word(python)} {shlex.join(receiver())} <&198 >&199 198<&- 199>&-; exit {_NOT_ACTIVATED}"
    )
    shell = f"{outpost.SHELL_ID}=$$ {shlex.join(after_activation(steps, start))} 198<&0 199>&1 </dev/null >&2"
    script = f"{{ [ -t 0 ] && exit {_TERMINAL}; {shell}; exit; }}\n"
    return script + parcel(f"{outpost.__name__}.main", {"modules": sources(*OUTPOST_MODULES), **terms})
