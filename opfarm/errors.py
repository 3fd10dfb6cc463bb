"""Failures that are no verdict on a kernel."""

from collections.abc import Collection, Iterable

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


class SuiteError(Exception):
    """A bug in opfarm or in an op's definition. It is never recorded against a stack."""


def require(what: str, names: Iterable[str], known: Collection[str]) -> None:
    """Refuse a name that is not known, and offer the nearest."""
    for name in names:
        if name not in known:
            raise UsageError(unknown(what, name, sorted(known), guesses=3))


def unknown(what: str, name: str, known: Collection[str], guesses: int = 1) -> str:
    import difflib  # slow to import

    nearest = difflib.get_close_matches(name.lower()[:200], known, guesses)
    some = ", ".join(list(known)[:_MOST_LISTED]) + (", ..." if len(known) > _MOST_LISTED else "")
    hint = f"did you mean {' or '.join(nearest)}?" if nearest else f"there are {some or 'none'}"
    return f"there is no {what} {name[:200]!r}; {hint}"
