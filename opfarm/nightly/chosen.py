"""Some of the runs of a results folder, read as if there were no others."""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from opfarm.runs.matrix import Archive, Column, Coverages
from opfarm.runs.run import Header
from opfarm.runs.runfile import DamagedRun, read_header


def runs_in(results: Path, stack_id: str = "*") -> list[str]:
    return sorted(path.relative_to(results).as_posix() for path in results.glob(f"{stack_id}/*.run"))


class Chosen(Archive):
    """A run that did not start is no evidence, and is set apart in `broken`."""

    def __init__(self, results: Path, runs: Iterable[str], coverages: Coverages | None = None) -> None:
        super().__init__(results)
        self.coverages = coverages or self.coverages
        self.broken: dict[str, Header] = {}
        self._names: dict[str, list[str]] = defaultdict(list)
        for run in sorted(set(runs), key=lambda run: run.partition("/")[2], reverse=True):
            stack_id, _, name = run.partition("/")
            try:
                header = read_header(results / run)
            except DamagedRun as error:
                self.damaged[error.path] = error
                continue
            if header.setup_error:
                self.broken[run] = header
            else:
                self._names[stack_id].append(name)

    def names(self, stack_id: str) -> list[str]:
        return self._names.get(stack_id, [])

    def columns(self) -> list[Column]:
        """The stack that ran last comes first."""
        return [self.column(header.stack) for header in sorted(self.headers, key=lambda h: h.started, reverse=True)]
