"""Telling a wrong environment variable from a release that cannot be imported."""

import re
from collections.abc import Mapping
from dataclasses import replace

from opfarm.errors import SetupError
from opfarm.stacks.stack import Unavailable
from opfarm.supervisor.worker import Worker

_CHOOSES_THE_STACK = re.compile(r"PATH|PYTHONPATH|LD_\w+|HOME|XDG_CACHE_HOME")  # without it, another might start
_FRAME = re.compile(r'^ +File ".*', re.M)


def blame(worker: Worker, error: SetupError) -> SetupError:
    """The error is the machine's if the stack starts without the variables that it speaks of."""
    host = worker.host
    if error.is_machines or worker.observed or not (names := mentioned(host.environ, error.log)):
        return error
    rest = {name: value for name, value in host.environ.items() if name not in names}
    control = Worker(replace(worker.seat, host=replace(host, environ=rest)), worker.op_packages, worker.on_wait)
    try:
        control.start()
    except SetupError:
        return error
    finally:
        control.close()
    return Unavailable(
        f"it starts only without {', '.join(names)} in the environment; correct or unset that", error.log
    )


def mentioned(environ: Mapping[str, str], log: str) -> list[str]:
    """The variables whose name or value stands in the log's last error, or in the line that raised it."""
    told = _FRAME.split(log)[-1]
    return sorted(
        name
        for name, value in environ.items()
        if not _CHOOSES_THE_STACK.fullmatch(name) and (_holds(told, name) or _holds(told, value))
    )


def _holds(text: str, word: str) -> bool:
    return len(word) > 1 and bool(re.search(rf"(?<![\w/.]){re.escape(word)}(?![\w/])", text))
