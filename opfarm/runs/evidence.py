"""All that a stack's runs say of each case, from every runner and card. A pass never erases a failure.

A result stands until its own card has run the case on three later nights.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from datetime import timedelta
from functools import lru_cache
from itertools import compress, count, repeat
from operator import is_not
from pathlib import Path
from typing import NamedTuple

from opfarm.outcome import Outcome
from opfarm.runs.fields import Table
from opfarm.runs.listing import Stored
from opfarm.runs.run import Result, Side, is_future, moment
from opfarm.runs.runfile import DamagedRun, coverage_of, reading

NIGHTS = 3
NIGHT_GAP = timedelta(hours=12)

Key = tuple[str, str, str]  # a case, its fingerprint and a card

_WORST_FIRST = {outcome: rank for rank, outcome in enumerate(Outcome)}


def is_earlier_night(started: str, than: str) -> bool:
    """Retries within a day are one night, and so are two runs on either side of midnight."""
    return started[:10] < than[:10] and moment(than) - moment(started) >= NIGHT_GAP


def merged(sides: Sequence[Side]) -> Result:
    """One result for a case's standing results under one definition. It is `flaky` while they disagree."""
    kinds: dict[object, Side] = {}  # in the order of their newest, each by its most wrong
    latest: dict[tuple[str, str], Side] = {}
    for side in sorted(sides, key=_recency, reverse=True):
        result = side.result
        if result.card or not any(runner == side.runner for runner, _ in latest):  # format 1 names no card
            latest.setdefault(side.source, side)
        if not result.works or latest.get(side.source) is side:  # a later result replaces a pass
            kind = side.source, result.outcome, result.failure, result.reason
            kinds[kind] = side if kind not in kinds or result.excess > kinds[kind].result.excess else kinds[kind]
    standing = list(kinds.values())
    failures = [side.result.as_failed for side in standing if not side.result.works]
    if len(standing) == 1 or not failures:
        return standing[0].result
    worst = min(failures, key=_severity)._replace(sides=tuple(standing))
    if not any(side.result.ever_works for side in latest.values()):
        return worst
    told = ", ".join(f"{side.result.outcome} on {_place(side)} ({side.started[:10]})" for side in standing[::-1])
    return worst._replace(outcome=Outcome.FLAKY, failure=worst.outcome.value, detail=f"{told}: {worst.detail}")


def _recency(side: Side) -> tuple[object, ...]:
    """A pass that claims to be from the future is taken for the oldest. The rest only settles ties."""
    result = side.result
    time = "" if result.works and is_future(side.started) else side.started
    return time, -_WORST_FIRST[result.outcome], side.source, result.excess, result.detail


def _severity(result: Result) -> tuple[bool, int, float]:
    return not result.is_finding, _WORST_FIRST[result.outcome], -result.excess


def _place(side: Side) -> str:
    return f"{side.runner} card {side.result.card}" if side.result.card else side.runner


class _Window:
    """Of one runner. Given its runs from new to old, it says which keys are within their last three nights."""

    def __init__(self) -> None:
        self._seen: set[Key] = set()
        self._closed: set[Key] = set()
        self._open: dict[tuple[int, str], set[Key]] = defaultdict(set)  # by nights so far, and the last one's start

    def admit(self, keys: Collection[Key], started: str) -> tuple[set[Key], set[Key]]:
        """Those that stand, and of these the ones that no later run holds."""
        standing = set(keys) - self._closed
        for (nights, last), group in list(self._open.items()):
            if group and is_earlier_night(started, last) and (moved := group & standing):
                group -= moved
                if nights == NIGHTS:
                    self._closed |= moved
                    standing -= moved
                else:
                    self._open[nights + 1, started] |= moved
        if newest := standing - self._seen:
            self._seen |= newest
            self._open[1, started] |= newest
        return standing, newest


class _Rows(NamedTuple):
    """Which row of a run holds what."""

    keys: dict[Key, int]  # of those with evidence
    cases: frozenset[str]  # of the same
    gaps: dict[str, int]  # the cases that are `not-run`


class _Same:
    """A list as a key, by identity: runs that hold the same column share one list."""

    def __init__(self, values: list[str]) -> None:
        self.values = values

    def __hash__(self) -> int:
        return id(self.values)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Same) and other.values is self.values


def _rows_of(table: Table) -> _Rows:
    has_evidence = bytes(map(is_not, table["outcome"], repeat(Outcome.NOT_RUN)))
    return _rows(has_evidence, *(_Same(table[name]) for name in ("case", "fingerprint", "card")))


@lru_cache(maxsize=32)
def _rows(has_evidence: bytes, cases: _Same, fingerprints: _Same, cards: _Same) -> _Rows:
    keys = zip(cases.values, fingerprints.values, cards.values, strict=True)
    gaps = {case: row for row, case in enumerate(cases.values) if not has_evidence[row]}
    return _Rows(
        dict(compress(zip(keys, count()), has_evidence)), frozenset(compress(cases.values, has_evidence)), gaps
    )


def gather(
    runs: Sequence[Stored], current: Mapping[str, str], is_dropped: Callable[[str], bool], ops: Collection[str] = ()
) -> tuple[dict[str, Side], dict[Path, DamagedRun]]:
    """Of one stack: each case's merged result, dated by its newest run, and the runs that were needed but damaged.

    `current` has today's fingerprints. With `ops`, only their cases are gathered.
    """
    damaged: dict[Path, DamagedRun] = {}
    while True:
        try:
            return _Gathering((run for run in runs if run.path not in damaged), is_dropped, ops).cells(current), damaged
        except DamagedRun as error:  # start again, so that it has not counted as a night
            damaged[error.path] = error


class _Gathering:
    """It reads only the runs that can add to it: a year of nights has few distinct coverages."""

    def __init__(self, runs: Iterable[Stored], is_dropped: Callable[[str], bool], ops: Collection[str]) -> None:
        self._is_dropped, self._prefixes = is_dropped, tuple(f"{op}/" for op in ops)
        self._windows: dict[str, _Window] = defaultdict(_Window)
        self._newest: dict[str, Side] = {}
        self._older: dict[str, list[Side]] = defaultdict(list)
        self._gaps: dict[str, Side] = {}
        self._evident: set[str] = set()  # the cases that a later run has evidence for
        self._listed: set[str] = set()  # those that it holds at all
        self._gone: set[str] = set()
        runs = sorted((run for run in runs if not run.header.setup_error), key=_order, reverse=True)
        named = {run.header.runner for run in runs if run.header.cards}
        self._partly_named = named & {run.header.runner for run in runs if not run.header.cards}
        spent = set()
        for run in runs:
            header = run.header
            coverage = coverage_of(run.path.name, header) or run.path
            if (kind := (header.runner, coverage, run.retired)) in spent and not is_future(header.started):
                continue
            with reading(run.path):
                if not self._take(run):
                    spent.add(kind)

    def _take(self, run: Stored) -> bool:
        """Whether any of its results still stands."""
        header, table = run.header, run.table()
        rows = _rows_of(table)
        keys = {key for key in rows.keys if key[2] not in run.retired} if run.retired else rows.keys
        if is_future(header.started):
            standing = newest = set(keys)
        else:
            if header.cards and header.runner in self._partly_named:  # this counts for results that name no card
                self._windows[header.runner].admit({(case, mark, "") for case, mark, _ in keys}, header.started)
            standing, newest = self._windows[header.runner].admit(keys, header.started)
        gaps = rows.gaps.keys() - self._listed
        self._note_cases(rows, gaps)
        if not (standing or gaps):
            return False
        failing = set(compress(count(), map(is_not, table["outcome"], repeat(Outcome.PASS))))
        wanted = {*map(rows.keys.__getitem__, newest), *map(rows.gaps.__getitem__, gaps)}
        wanted |= failing if len(standing) == len(rows.keys) else failing & set(map(rows.keys.__getitem__, standing))
        if self._prefixes or self._gone:
            cases, prefixes = table["case"], self._prefixes or ""
            wanted = {row for row in wanted if cases[row].startswith(prefixes) and cases[row] not in self._gone}
        for result in table.results(sorted(wanted)) if wanted else ():
            self._add(Side(header.runner, header.started, result))
        return True

    def _note_cases(self, rows: _Rows, gaps: set[str]) -> None:
        """Once later runs have repeated the rest of a run, its cases that have left the suite go."""
        news = (rows.cases - self._evident) | gaps
        if len(news) < len(rows.cases) + len(rows.gaps) and all(map(self._is_dropped, news)):
            self._gone |= news
        self._evident |= news - gaps
        self._listed |= news

    def _add(self, side: Side) -> None:
        case = side.result.case
        if side.result.outcome is Outcome.NOT_RUN:
            self._gaps.setdefault(case, side)
        elif self._newest.setdefault(case, side) is not side:
            self._older[case].append(side)

    def cells(self, current: Mapping[str, str]) -> dict[str, Side]:
        """Results under a case's current definition come first, and without any, those under the last that ran."""
        cells = self._gaps | self._newest
        for case, older in self._older.items():
            sides = [cells[case], *older]
            marks = [side.result.fingerprint for side in sides]
            mark = current[case] if current.get(case) in marks else marks[0]
            sides = [side for side in sides if side.result.fingerprint == mark]
            cells[case] = sides[0]._replace(result=merged(sides)) if len(sides) > 1 else sides[0]
        return cells


def _order(run: Stored) -> tuple[str, str, str]:
    return run.header.recency, run.header.runner, run.path.name
