"""For each stack and case, what the evidence says. Always derived from runs."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from opfarm.case_id import CaseId
from opfarm.runs import journal, runfile
from opfarm.runs.gathering import first_failures, gather
from opfarm.runs.listing import Listing, Stored
from opfarm.runs.run import Header, Result, Run, Side
from opfarm.runs.runfile import DamagedRun
from opfarm.runs.suite_index import SuiteIndex, shipped_suite
from opfarm.stacks.device import device_kinds
from opfarm.stacks.stack import BUILD, Stack
from opfarm.stacks.versions import same_version


@dataclass
class Column:
    newest: Header
    cells: dict[CaseId, Result] = field(default_factory=dict)
    dates: dict[CaseId, str] = field(default_factory=dict)  # when the newest run behind each cell started
    runners: dict[CaseId, str] = field(default_factory=dict)  # and where
    doubts: list[str] = field(default_factory=list)  # damaged runs that may hold a failure, within the results folder
    breakdowns: list[Header] = field(default_factory=list)  # other runners and cards on which it does not start

    @property
    def stack(self) -> Stack:
        return self.newest.stack

    def sides(self, case: CaseId) -> tuple[Side, ...]:
        if not (result := self.cells.get(case)):
            return ()
        return result.sides or (Side(self.runners[case], self.dates[case], result),)


@dataclass
class Matrix:
    columns: list[Column] = field(default_factory=list)
    damaged: list[DamagedRun] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def load_matrix(results: Path, ops: Collection[str] = (), suite: SuiteIndex | None = None) -> Matrix:
    """With `ops`, only their cells."""
    archive = Archive(Listing(results), suite or shipped_suite())
    columns = [archive.column(header.stack, ops) for header in archive.headers]
    return Matrix(columns, list(archive.damaged.values()), archive.listing.warnings)


def read(path: Path) -> Run:
    return journal.read_journal(path) if path.suffix == journal.SUFFIX else runfile.read_run(path)


class Archive:
    """The runs of a results folder, or some of them, read as if there were no others."""

    def __init__(self, listing: Listing, suite: SuiteIndex, runs: Iterable[Stored] | None = None) -> None:
        self.listing, self.suite, self.damaged = listing, suite, listing.damaged
        self.is_dropped: Callable[[CaseId], bool] = suite.is_dropped
        self.runs: dict[str, list[Stored]] = defaultdict(list)  # by stack id
        self._origins: dict[str, dict[tuple[str, str], Result]] = {}
        for run in listing.runs if runs is None else runs:
            self.runs[run.header.stack.id].append(run)

    def only(self, runs: Iterable[Stored]) -> "Archive":
        return Archive(self.listing, self.suite, runs)

    @cached_property
    def headers(self) -> list[Header]:
        """The newest of each stack, with every name under which the stack has run."""
        found = []
        for _, runs in sorted(self.runs.items()):
            newest = max((run.header for run in runs), key=_standing)
            found.append(replace(newest, entries=sorted({name for run in runs for name in run.header.entries})))
        return [header for header in found if not (header.setup_error and self._is_mended(header))]

    def by_recency(self) -> list[Stack]:
        """The stack that ran last comes first."""
        return [header.stack for header in sorted(self.headers, key=_standing, reverse=True)]

    def column(self, stack: Stack, ops: Collection[str] = ()) -> Column:
        newest, runs = next(header for header in self.headers if header.stack.id == stack.id), self.runs[stack.id]
        cells, damaged = gather(runs, self.suite.bound(stack), self.is_dropped, ops)
        self.damaged.update(damaged)
        return Column(
            newest,
            {case: side.result for case, side in cells.items()},
            {case: side.started for case, side in cells.items()},
            {case: side.runner for case, side in cells.items()},
            self.unreadable(runs[0].path.parent.name, damaged),
            [] if newest.is_broken else self.breakdowns(stack),
        )

    def breakdowns(self, stack: Stack) -> list[Header]:
        return [header for header in self._breakdowns if could_be(header.stack, stack)]

    def origin(self, stack: Stack, was: Result | None, now: Result) -> Result | None:
        """For an error that has grown at all: the first wrong result of that case on this stack."""
        if not (was and 0 < was.excess < now.excess):
            return None
        if stack.id not in self._origins:
            self._origins[stack.id] = first_failures(self.runs.get(stack.id, ()))
        return self._origins[stack.id].get((now.case, now.fingerprint))

    def unreadable(self, folder: str, more: Iterable[Path] = ()) -> list[str]:
        paths = {*self.listing.doubts(folder), *more}
        return sorted(path.relative_to(self.listing.results).as_posix() for path in paths)

    @cached_property
    def _breakdowns(self) -> list[Header]:
        """The last of each runner and card that has not worked since."""
        broken = sorted(
            (run.header for runs in self.runs.values() for run in runs if run.header.is_broken), key=_standing
        )
        last = {(header.stack.id, header.runner, *header.cards): header for header in broken}
        return [header for header in last.values() if not self._is_mended(header)]

    def _is_mended(self, old: Header) -> bool:
        """A stack that did not start is only partly observed, so its repair shows up under another id."""
        alike = (runs for runs in self.runs.values() if could_be(old.stack, runs[0].header.stack))
        later = (run.header for runs in alike for run in runs if run.header.recency > old.started)
        return any(is_in_place_of(new, old) for new in later if not new.setup_error)


def is_in_place_of(new: Header, old: Header) -> bool:
    is_other_entry = new.entries and old.entries and set(new.entries).isdisjoint(old.entries)
    return new.runner == old.runner and set(new.cards) >= set(old.cards) and not is_other_entry


def _standing(header: Header) -> tuple[str, bool, bool, str]:
    """A card that breaks leaves a `setup-error` beside the run that other cards may have finished."""
    return header.recency, header.complete, bool(header.setup_error), header.runner


def could_be(partial: Stack, stack: Stack) -> bool:
    """Whether all that is known of a stack that did not start also holds for `stack`."""
    return (
        (partial.framework, partial.device) == (stack.framework, stack.device)
        and partial.chip.lower() in ("", stack.chip.lower(), stack.family.lower())
        and all(_fits(part, version, stack) for part, version in partial.versions.items())
        and partial.settings.items() <= stack.settings.items()
        and (partial.is_compile_only, partial.is_headers_only) == (stack.is_compile_only, stack.is_headers_only)
    )


def _fits(part: str, version: str, stack: Stack) -> bool:
    """A probe and a framework that has started do not list the same parts, nor always mean the same by one."""
    if part not in stack.versions or version == "unknown":
        return part != BUILD
    kind = device_kinds().get(stack.device)
    is_brought_along = stack.framework == "torch" and kind is not None and part in kind.bundled
    return is_brought_along or same_version(version, stack.versions[part])
