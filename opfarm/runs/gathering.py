"""Which results of a stack's runs still stand: each until its own card has run the case on three later nights."""

import contextlib
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence, Set
from datetime import timedelta
from functools import cache
from itertools import compress, count, repeat
from operator import is_, is_not
from pathlib import Path
from typing import ClassVar

from opfarm.case_id import CaseId
from opfarm.outcome import Outcome
from opfarm.runs.fields import Table
from opfarm.runs.listing import Stored
from opfarm.runs.merging import merged
from opfarm.runs.run import Result, Side, moment
from opfarm.runs.runfile import DamagedRun, coverage_of, reading

NIGHTS = 3
NIGHT_GAP = timedelta(hours=12)

Key = tuple[CaseId, str, str]  # a case, its fingerprint and a card

_MOST_COVERAGES = 48


def is_earlier_night(started: str, than: str) -> bool:
    """Retries within a day are one night, and so are two runs on either side of midnight."""
    return started[:10] < than[:10] and moment(than) - moment(started) >= NIGHT_GAP


class _Window:
    """Of one runner. Given its runs from new to old, it says which keys are within their last three nights."""

    def __init__(self) -> None:
        self.seen: set[Key] = set()
        self.closed: set[Key] = set()
        self._open: dict[tuple[int, str], set[Key]] = defaultdict(set)  # by nights so far, and the last one's start

    def admit(self, keys: Set[Key], started: str) -> tuple[Set[Key], Set[Key]]:
        """Those that stand, and of these the ones that no later run holds."""
        standing = keys - self.closed
        for (nights, last), group in list(self._open.items()):
            if group and is_earlier_night(started, last) and (moved := group & standing):
                group -= moved
                if nights == NIGHTS:
                    self.closed |= moved
                    standing -= moved
                else:
                    self._open[nights + 1, started] |= moved
        if newest := standing - self.seen:
            self.seen |= newest
            self._open[1, started] |= newest
        return standing, newest


class _Coverage:
    """Which row of a run holds what. Nights and stacks share few of these, so each is worked out once."""

    _known: ClassVar[dict[str, "_Coverage"]] = {}
    _keys: ClassVar[dict[Key, Key]] = {}  # one object for equal keys, which sets then compare by identity

    def __init__(self, columns: tuple[list[CaseId], list[str], list[str]], has_evidence: bytes) -> None:
        self._made_from = columns, has_evidence
        cases, keys = columns[0], list(zip(*columns, strict=True))
        self.rows = dict(compress(zip(map(self._keys.setdefault, keys, keys), count()), has_evidence))
        self.keys, self.cases = frozenset(self.rows), frozenset(compress(cases, has_evidence))
        self.gaps = {case: row for row, case in enumerate(columns[0]) if not has_evidence[row]}  # `not-run`
        self.keys_of = cache(lambda ops: frozenset(key for key in self.keys if key[0].op in ops))

    @classmethod
    def named(cls, name: str | None) -> "_Coverage | None":
        return cls._known.get(name or "")

    @classmethod
    def of(cls, table: Table, name: str | None) -> "_Coverage":
        columns = table["case"], table["fingerprint"], table["card"]
        has_evidence = bytes(map(is_not, table["outcome"], repeat(Outcome.NOT_RUN)))
        if (known := cls.named(name)) and known._made_from == (columns, has_evidence):
            return known
        coverage = cls(columns, has_evidence)
        if name:
            cls._known[name] = coverage
            if len(cls._known) > _MOST_COVERAGES:
                del cls._known[next(iter(cls._known))]
        return coverage


def gather(
    runs: Sequence[Stored],
    current: Mapping[CaseId, str],
    is_dropped: Callable[[CaseId], bool],
    ops: Collection[str] = (),
) -> tuple[dict[CaseId, Side], dict[Path, DamagedRun]]:
    """Of one stack: each case's merged result, dated by its newest run, and the runs that were needed but damaged.

    `current` has today's fingerprints. With `ops`, only their cases are gathered.
    """
    damaged: dict[Path, DamagedRun] = {}
    runs = sorted((run for run in runs if not run.header.setup_error), key=_order, reverse=True)
    while True:
        try:
            return _Gathering(current, is_dropped, ops).cells([r for r in runs if r.path not in damaged]), damaged
        except DamagedRun as error:  # start again, so that it has not counted as a night
            damaged[error.path] = error


def first_failures(runs: Iterable[Stored]) -> dict[tuple[str, str], Result]:
    """By case and fingerprint, the oldest `fail`."""
    first: dict[tuple[str, str], Result] = {}
    for run in sorted(runs, key=lambda run: run.header.started):
        with contextlib.suppress(DamagedRun), reading(run.path):
            table = run.table()
            cases, marks = table["case"], table["fingerprint"]
            wrong = compress(count(), map(is_, table["outcome"], repeat(Outcome.FAIL)))
            if rows := [row for row in wrong if (cases[row], marks[row]) not in first]:
                first.update({(r.case, r.fingerprint): r for r in table.results(rows) if r.card not in run.retired})
    return first


def _order(run: Stored) -> tuple[str, str, str]:
    return run.header.recency, run.header.runner, run.path.name


class _Gathering:
    """It opens only the runs that can add to the evidence."""

    def __init__(
        self, current: Mapping[CaseId, str], is_dropped: Callable[[CaseId], bool], ops: Collection[str]
    ) -> None:
        self._current, self._is_dropped, self._ops = current, is_dropped, frozenset(ops)
        self._windows: dict[str, _Window] = defaultdict(_Window)
        self._newest: dict[CaseId, Side] = {}
        self._older: dict[CaseId, list[Side]] = defaultdict(list)
        self._gaps: dict[CaseId, Side] = {}
        self._evident: set[CaseId] = set()  # the cases that a later run has evidence for
        self._listed: set[CaseId] = set()  # those that it holds at all
        self._gone: set[CaseId] = set()
        self._noted: set[_Coverage] = set()

    def cells(self, runs: Sequence[Stored]) -> dict[CaseId, Side]:
        """`runs` go from new to old. Results under a case's current definition come first, and else the newest's."""
        unnamed, spent = {run.header.runner for run in runs if not run.header.cards}, set()
        for run in runs:
            name = coverage_of(run.path.name, run.header)
            if (kind := (run.header.runner, name or run.path, run.retired)) not in spent or not run.header.recency:
                with reading(run.path):
                    if not self._take(run, name, also_unnamed=run.header.runner in unnamed):
                        spent.add(kind)
        cells = self._gaps | self._newest
        for case, older in self._older.items():
            sides = [cells[case], *older]
            marks = [side.result.fingerprint for side in sides]
            mark = self._current[case] if self._current.get(case) in marks else marks[0]
            sides = [side for side in sides if side.result.fingerprint == mark]
            cells[case] = sides[0]._replace(result=merged(sides)) if len(sides) > 1 else sides[0]
        return cells

    def _take(self, run: Stored, name: str | None, also_unnamed: bool) -> bool:
        """Whether any of its results still stands."""
        header, window = run.header, self._windows[run.header.runner] if run.header.recency else _Window()
        known = _Coverage.named(name)
        keys, gaps = self._news(known, run, window) if known else (set[Key](), set[CaseId]())
        if known and not (keys or gaps):
            self._note(known)
            return False
        if (coverage := _Coverage.of(table := run.table(), name)) is not known:
            keys, gaps = self._news(coverage, run, window)
        self._note(coverage)
        if header.cards and also_unnamed:  # this night counts for the runner's results that name no card
            window.admit({(case, mark, "") for case, mark, _ in keys}, header.started)
        standing, newest = window.admit(keys, header.started)
        if not (standing or gaps):
            return False
        wanted = set(compress(count(), map(is_not, table["outcome"], repeat(Outcome.PASS))))
        if len(standing) < len(coverage.keys):
            wanted.intersection_update(map(coverage.rows.__getitem__, standing))
        else:
            wanted.difference_update(coverage.gaps.values())
        wanted.update(map(coverage.rows.__getitem__, newest), map(coverage.gaps.__getitem__, gaps))
        for result in table.results(sorted(wanted)) if wanted else ():
            side = Side(header.runner, header.started, result)
            if result.outcome is Outcome.NOT_RUN:
                self._gaps.setdefault(result.case, side)
            elif self._newest.setdefault(result.case, side) is not side:
                self._older[result.case].append(side)
        return True

    def _news(self, coverage: _Coverage, run: Stored, window: _Window) -> tuple[Set[Key], set[CaseId]]:
        """What a run may add: results that no later nights have replaced, and gaps that no later run lists."""
        gaps = coverage.gaps.keys() - self._listed
        unseen = gaps if coverage in self._noted else (coverage.cases - self._evident) | gaps
        if len(unseen) < len(coverage.cases) + len(coverage.gaps) and all(map(self._is_dropped, unseen)):
            self._gone |= unseen  # they have left the suite, and later runs have repeated the rest
        keys = (coverage.keys_of(self._ops) if self._ops else coverage.keys) - window.closed
        if self._newest or self._gone:
            window.closed |= (needless := {key for key in keys - window.seen if self._is_needless(*key[:2])})
            keys = keys - needless if needless else keys
        if run.retired:
            keys = frozenset(key for key in keys if key[2] not in run.retired)
        return keys, {case for case in gaps - self._gone if not self._ops or case.op in self._ops}

    def _is_needless(self, case: CaseId, mark: str) -> bool:
        newest = self._newest.get(case)
        return case in self._gone or bool(newest and mark not in (newest.result.fingerprint, self._current.get(case)))

    def _note(self, coverage: _Coverage) -> None:
        if coverage not in self._noted:
            self._noted.add(coverage)
            self._listed.update(coverage.cases - self._evident, coverage.gaps)
            self._evident |= coverage.cases
