"""What a results folder holds. A run's header says what and when it is; its file's name does not."""

import os
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from opfarm.runs import journal, runfile
from opfarm.runs.fields import Table
from opfarm.runs.retirement import EVERY_CARD, Retirements
from opfarm.runs.run import Header, is_future
from opfarm.runs.runfile import DamagedRun
from opfarm.stacks.build import with_build


class Stored(NamedTuple):
    path: Path
    header: Header
    retired: frozenset[str] = frozenset()  # the cards whose results in it no longer count

    @property
    def name(self) -> str:
        return f"{self.path.parent.name}/{self.path.name}"

    def table(self) -> Table:
        """Use it inside `runfile.reading`."""
        return (journal.open_journal if self.path.suffix == journal.SUFFIX else runfile.open_run)(self.path)[1]


class Listing:
    def __init__(self, results: Path) -> None:
        self.results = results
        self.runs: list[Stored] = []
        self.damaged: dict[Path, DamagedRun] = {}
        self._doubts: dict[str, list[Path]] = defaultdict(list)  # by a stack's id, or by how ids start
        retirements, strays = Retirements(results), list[Stored]()
        for path in self._paths():
            try:
                header = runfile.read_header(path)
            except DamagedRun as error:
                self._doubt(error, *[self._folder_of(path)] * path.exists())  # or it was a journal, and is now sealed
                continue
            found = Stored(path, header, retirements.cards(header))
            (self.runs if path.parent.name == header.stack.id else strays).append(found)
        self._folders = {run.header.stack.id for run in self.runs}
        for stray in strays:
            self._set_aside(stray)
        for unreadable in retirements.damaged:
            self._doubt(unreadable, "")
        self.runs = list(_by_build([run for run in self.runs if not _is_retired(run)]))

    @property
    def warnings(self) -> list[str]:
        future = (run for run in self.runs if is_future(run.header.started))
        return [f"{run.name} is dated in the future; set that runner's clock, and delete the run" for run in future]

    def _paths(self) -> Iterator[Path]:
        _, folders, files = next(os.walk(self.results), ("", [], []))
        yield from (self.results / name for name in sorted(files) if name.endswith(runfile.SUFFIX))
        for folder in (self.results / name for name in sorted(folders) if not name.startswith(".")):
            try:
                names = sorted(os.listdir(folder))
            except OSError as error:
                self._doubt(DamagedRun(folder, error), folder.name)
                continue
            yield from (folder / name for name in names if name.endswith((runfile.SUFFIX, journal.SUFFIX)))

    def _folder_of(self, path: Path) -> str:
        return "" if path.parent == self.results else path.parent.name

    def _set_aside(self, stray: Stored) -> None:
        """A copy does no harm. Any other may have been moved, or had its stack garbled."""
        error = DamagedRun(stray.path, f"it belongs in the folder {stray.header.stack.id}")
        is_copy = any(run.header == stray.header for run in self.runs)
        self._doubt(error, *() if is_copy else filter(None, [stray.header.stack.id, self._folder_of(stray.path)]))

    def _doubt(self, error: DamagedRun, *stack_ids: str) -> None:
        self.damaged[error.path] = error
        for stack_id in stack_ids:
            self._doubts[stack_id].append(error.path)

    def doubts(self, folder: str) -> list[Path]:
        """The unreadable files that may hold a stack's results. One with no readable neighbour may be any build's."""
        release = folder.rpartition("-")[0]
        alike = (name for name in self._doubts if name not in self._folders and name.rpartition("-")[0] == release)
        return sorted({path for name in (folder, "", *alike) for path in self._doubts.get(name, ())})


def _is_retired(run: Stored) -> bool:
    return EVERY_CARD in run.retired or (bool(run.retired) and run.retired >= set(run.header.cards or [""]))


def _by_build(runs: list[Stored]) -> Iterator[Stored]:
    """Two packages can both pass for one release. The first that ran keeps the stack, and each other gets its own."""
    first: dict[str, str] = {}
    for run in sorted(runs, key=lambda run: run.header.started):
        header = run.header
        if header.build and first.setdefault(header.stack.id, header.build) != header.build:
            run = run._replace(header=replace(header, stack=with_build(header.stack, header.build)))
        yield run
