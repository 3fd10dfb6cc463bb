"""Failures that are no verdict on a kernel."""

import contextlib
import os
import signal
import sys
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any

_MOST_LISTED = 40


class UsageError(Exception):
    """The user asked for something that cannot be done; the message names the cause."""


class SetupError(Exception):
    """A stack did not start, or did not give the known answers."""

    is_machines = False  # the machine's own trouble, which says nothing about the release

    def __init__(self, cause: str, log: str = "") -> None:
        super().__init__(cause)
        self.log = log

    @property
    def in_full(self) -> str:
        """For the terminal. A run stores only the cause, since a log may hold anything."""
        return f"{self}\n{self.log[-2000:]}".strip()


class Unavailable(SetupError):
    """This machine cannot have the stack at all, which says nothing about the stack."""

    is_machines = True


class SuiteError(Exception):
    """A bug in opfarm or in an op's definition. It is never recorded against a stack."""


class Abandoned(BaseException):
    """Nobody waits for this work any more."""


class NotStored(UsageError):
    """The results folder takes no more, so there is no point in running further cases."""


def exit_status_of(work: Callable[[], int]) -> int:
    """What `work` returns, or the status for what it raises."""
    try:
        status = work()
        if sys.stdout:
            sys.stdout.flush()
        return status
    except UsageError as error:
        _say(f"opfarm: {error}")
        return 2
    except BrokenPipeError:
        sys.stdout = None  # the reader has left, as `head` does; nothing more can be flushed
        return 128 + signal.SIGPIPE
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except Exception:  # Python would exit with 1, which means a finding
        import traceback

        _say(f"{traceback.format_exc()}opfarm: internal error; this is no verdict on any stack")
        return os.EX_SOFTWARE


def _say(text: str) -> None:
    with contextlib.suppress(OSError):  # the log's disk may be the trouble
        print(text, file=sys.stderr)


def require(what: str, names: Iterable[str], known: Collection[str]) -> None:
    """Refuse a name that is not known, and offer the nearest."""
    for name in names:
        if name not in known:
            raise UsageError(unknown(what, name, sorted(known), guesses=3))


def require_type(what: str, value: object, kind: Any) -> None:
    """For the Python API. Of a union, the first type is named."""
    if not isinstance(value, kind):
        wanted = getattr(kind, "__args__", [kind])[0].__name__
        raise TypeError(f"{what} must be a {wanted}, not the {type(value).__name__} {repr(value)[:80]}")


def unknown(what: str, name: str, known: Collection[str], guesses: int = 1) -> str:
    import difflib  # slow to import

    nearest = difflib.get_close_matches(name.lower()[:200], known, guesses)
    some = ", ".join(list(known)[:_MOST_LISTED]) + (", ..." if len(known) > _MOST_LISTED else "")
    hint = f"did you mean {' or '.join(nearest)}?" if nearest else f"there are {some or 'none'}"
    return f"there is no {what} {name[:200]!r}; {hint}"


def some(names: Sequence[str], most: int = 6) -> str:
    return ", ".join(names[:most]) + (f" (+{len(names) - most})" if len(names) > most else "")
