"""For each stack and case, the newest outcome. Always derived from runs."""

import os
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import compress, repeat
from operator import is_
from pathlib import Path
from typing import Any

from opfarm.outcome import Outcome
from opfarm.runs import journal, runfile
from opfarm.runs.run import Header, Result, Run
from opfarm.runs.runfile import ColumnReader, DamagedRun
from opfarm.runs.suite import is_retired
from opfarm.stacks.stack import Stack
from opfarm.stacks.versions import same_version


@dataclass
class Column:
    newest: Header
    cells: dict[str, Result] = field(default_factory=dict)
    dates: dict[str, str] = field(default_factory=dict)  # when the run started that gave each cell
    doubts: list[str] = field(default_factory=list)  # damaged runs that may hold newer outcomes

    @property
    def stack(self) -> Stack:
        return self.newest.stack


@dataclass
class Matrix:
    columns: list[Column] = field(default_factory=list)
    damaged: list[DamagedRun] = field(default_factory=list)


def load_matrix(results: Path, ops: Collection[str] = ()) -> Matrix:
    """With `ops`, only their cells."""
    archive = Archive(results)
    return Matrix([archive.column(header.stack, ops) for header in archive.headers], list(archive.damaged.values()))


def read(path: Path) -> Run:
    return journal.read_journal(path) if path.suffix == journal.SUFFIX else runfile.read_run(path)


def read_columns(path: Path, reader: ColumnReader) -> tuple[Header, list[list[Any]]]:
    """Of a run or a journal, which must lie in the folder of its stack."""
    if path.suffix == journal.SUFFIX:
        run = journal.read_journal(path)
        header, columns = run.header, [[getattr(result, name) for result in run.results] for name in reader.wanted]
    else:
        header, columns = reader.read(path)
    return runfile.in_place(header, path), columns


class Archive:
    """A results folder. It reads only the runs that can add a cell: a year of nights has few distinct coverages."""

    def __init__(
        self,
        results: Path,
        is_retired: Callable[[str], bool] = is_retired,
        is_hidden: Callable[[str, str], bool] | None = None,  # given a stack's id and a run's name
    ) -> None:
        self.results, self._is_hidden = results, is_hidden
        self.damaged: dict[Path, DamagedRun] = {}
        self.coverages, self._reader = Coverages(is_retired), ColumnReader()

    def names(self, stack_id: str) -> list[str]:
        """Of one stack's runs, newest first."""
        folder = self.results / stack_id
        try:
            names = [name for name in os.listdir(folder) if name.endswith((runfile.SUFFIX, journal.SUFFIX))]
        except OSError as error:
            self.damaged[folder] = DamagedRun(folder, error)
            return []
        if self._is_hidden:
            names = [name for name in names if not self._is_hidden(stack_id, name)]
        return sorted(names, reverse=True)

    @cached_property
    def headers(self) -> list[Header]:
        """The newest of each stack."""
        _, folders, files = next(os.walk(self.results), ("", [], []))
        for stray in (self.results / name for name in sorted(files) if name.endswith(runfile.SUFFIX)):
            self.damaged[stray] = DamagedRun(stray, "a run belongs in the folder of its stack")
        found = list(filter(None, (self._newest_header(name) for name in sorted(folders) if not name.startswith("."))))
        return [old for old in found if not (old.setup_error and any(_mends(new, old) for new in found))]

    def _newest_header(self, stack_id: str) -> Header | None:
        return max(self._last_session(stack_id), key=_standing, default=None)

    def _last_session(self, stack_id: str) -> Iterator[Header]:
        """A card that breaks leaves a `setup-error` beside the run that other cards may have finished."""
        stamp = None
        for name in self.names(stack_id):
            if stamp and not name.startswith(stamp):
                return
            path = self.results / stack_id / name
            try:
                yield runfile.in_place(runfile.read_header(path), path)
                stamp = runfile.stamp_of(name)
            except DamagedRun as error:
                self.damaged[path] = error

    def column(self, stack: Stack, ops: Collection[str] = ()) -> Column:
        column = Column(next(header for header in self.headers if header.stack.id == stack.id))
        folder, considered, doubts = self.results / stack.id, set[str](), list[str]()
        used: list[str] = []  # the coverages that have given cells
        prefixes = tuple(f"{op}/" for op in ops)
        for name in self.names(stack.id):
            if (key := runfile.coverage_of(name) or f"{stack.id}/{name}") in considered:
                continue
            if folder / name in self.damaged:
                doubts.append(name)
                continue
            try:
                if news := self.coverages.news(folder / name, key, used):
                    if wanted := {case for case in news if case.startswith(prefixes)} if ops else news:
                        header, columns = read_columns(folder / name, self._reader)
                        cells = runfile.results_by_case(columns, wanted)
                        column.cells.update(cells)
                        column.dates.update(dict.fromkeys(cells, header.started))
                        column.doubts = list(doubts)
                    used.append(key)
                considered.add(key)
            except DamagedRun as error:
                self.damaged[error.path] = error
                doubts.append(name)
        if not column.cells:
            column.doubts = doubts
        return column


class Coverages:
    """Which cases runs hold. Stacks and nights share few coverages, so each is read once, and compared once."""

    def __init__(self, is_retired: Callable[[str], bool] = is_retired) -> None:
        self._is_retired = is_retired
        self._scanner = ColumnReader(("case", "outcome"), to_the_end=False)
        self._evidence: dict[str, set[str]] = {}
        self._gaps: dict[str, set[str]] = {}
        self._news: dict[tuple[str, ...], set[str]] = {}

    def news(self, path: Path, key: str, later: Sequence[str]) -> set[str]:
        """The cells that a run adds. Once later runs have repeated it, those that have left the suite go with it."""
        if key not in self._evidence:
            cases, outcomes = read_columns(path, self._scanner)[1]
            self._gaps[key] = set(compress(cases, map(is_, outcomes, repeat(Outcome.NOT_RUN))))
            self._evidence[key] = set(cases)
            self._evidence[key] -= self._gaps[key]
        if (key, *later) not in self._news:
            evidence, gaps = self._evidence[key], self._gaps[key]
            news = evidence.difference(*map(self._evidence.__getitem__, later))
            news |= gaps.difference(*(known[each] for each in later for known in (self._evidence, self._gaps)))
            is_repeated = len(news) < len(evidence) + len(gaps)
            self._news[(key, *later)] = set() if is_repeated and all(map(self._is_retired, news)) else news
        return self._news[(key, *later)]


def _standing(header: Header) -> tuple[bool, bool]:
    return header.complete, bool(header.setup_error)


def _mends(new: Header, old: Header) -> bool:
    """A stack that did not start is only partly observed, so its repair shows up under another id."""
    is_later = new.runner == old.runner and new.started > old.started
    return is_later and not new.setup_error and could_be(old.stack, new.stack)


def could_be(partial: Stack, stack: Stack) -> bool:
    """Whether all that is known of a stack that did not start also holds for `stack`."""
    return (
        (partial.framework, partial.device) == (stack.framework, stack.device)
        and partial.chip.lower() in ("", stack.chip.lower(), stack.family.lower())
        and all(same_version(version, stack.versions.get(part, "")) for part, version in partial.versions.items())
        and partial.settings.items() <= stack.settings.items()
        and partial.is_compile_only == stack.is_compile_only
    )
