"""Telling a wrong environment variable from a release that cannot be imported."""

import re
from collections.abc import Mapping
from dataclasses import replace

from opfarm.engine.worker import Worker
from opfarm.errors import SetupError, Unavailable

_CHOOSES_THE_STACK = re.compile(r"PATH|PYTHONPATH|LD_\w+|HOME|XDG_CACHE_HOME")  # without it, another might start
_FRAME = re.compile(r'^ +File ".*', re.M)
_SOURCE_LINE = re.compile(r"^    .*", re.M)
_QUOTED = re.compile(r"""(?<!\w)(['"])(.{1,1000}?)\1""")


def blame(worker: Worker, error: SetupError) -> SetupError:
    """The error is the machine's if the stack starts without the variables that it speaks of."""
    if error.is_machines or worker.observed:
        return error
    environ, log, removed = dict(worker.host.environ), error.log, []
    while names := _mentioned(environ, log):  # one wrong variable can hide the next
        removed += names
        environ = {name: value for name, value in environ.items() if name not in names}
        control = replace(worker, host=replace(worker.host, environ=environ))
        try:
            control.start()
        except SetupError as again:
            log = again.log
        else:
            return Unavailable(f"it starts only without {', '.join(removed)}; correct the environment", error.log)
        finally:
            control.close()
    return error


def _mentioned(environ: Mapping[str, str], log: str) -> list[str]:
    """The variables that the log's last error, or the line that raised it, names; and those whose value it quotes."""
    told = _FRAME.split(log)[-1]
    words = set(re.findall(r"\w\w+", told))
    quoted = {value for _, value in _QUOTED.findall(_SOURCE_LINE.sub("", told))}
    found = (name for name, value in environ.items() if name in words or value in quoted)
    return sorted(name for name in found if not _CHOOSES_THE_STACK.fullmatch(name))
