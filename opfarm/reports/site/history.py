"""One stack's past: for each case, the nights on which it changed."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import compress, count
from operator import ne
from pathlib import Path
from typing import Any, NamedTuple

from opfarm.outcome import Outcome
from opfarm.reports.check.rule import share
from opfarm.runs.listing import Stored
from opfarm.runs.run import COLUMNS, moment
from opfarm.runs.runfile import DamagedRun, coverage_of, reading

_FIELDS = "case", "fingerprint", "outcome", "error", "allowance", "card"
_DRIFT = 1.5  # a smaller move in error is noise, and gets no point
_MOST_POINTS = 200  # of one case; the oldest go
_MOST_READERS = 8  # of the coverages that were seen last


class Point(NamedTuple):
    minute: int
    fingerprint: str
    outcome: Outcome
    share: float


@dataclass
class History:
    points: dict[str, list[Point]] = field(default_factory=lambda: defaultdict(list))
    runners: dict[str, str] = field(default_factory=dict)  # the last run of each
    runs: int = 0
    damaged: dict[Path, str] = field(default_factory=dict)


def minute_of(started: str) -> int:
    return int(moment(started).timestamp() // 60)


def history_of(runs: Sequence[Stored]) -> History:
    history, readers = History(), dict[object, _Reader]()
    changed: list[str] = []
    for run in sorted(runs, key=lambda run: run.header.started):
        header = run.header
        key = coverage_of(run.path.name, header) or run.path
        readers[key] = readers.pop(key) if key in readers else _Reader()
        if len(readers) > _MOST_READERS:
            del readers[next(iter(readers))]
        try:
            rows = readers[key].read(run, changed)
        except DamagedRun as error:
            history.damaged[run.path] = error.cause
            continue
        history.runs += 1
        history.runners[header.runner] = header.started
        minute = minute_of(header.started)
        for case, fingerprint, outcome, error_size, allowance, card in rows:
            points = history.points[case]
            point = Point(minute, fingerprint, outcome, share(error_size, allowance))
            if (
                outcome is not Outcome.NOT_RUN
                and card not in run.retired
                and (not points or _differs(points[-1], point))
            ):
                points.append(point)
                del points[:-_MOST_POINTS]
                changed.append(case)
        readers[key].seen = len(changed)
    return history


def _differs(last: Point, point: Point) -> bool:
    is_steady = last.share <= point.share * _DRIFT and point.share <= last.share * _DRIFT
    return not (is_steady and last.outcome is point.outcome and last.fingerprint == point.fingerprint)


class _Reader:
    """Of the runs that hold the same cases. It gives only the rows that may be news."""

    def __init__(self) -> None:
        self.seen = 0  # how many changes were on record after its last run
        self._last: list[list[Any]] = [[] for _ in _FIELDS]

    def read(self, run: Stored, changed: list[str]) -> Iterable[tuple[Any, ...]]:
        with reading(run.path):
            table = run.table()
            whole = {name: table[name] for name in COLUMNS}  # so that damage anywhere is named
        columns = [whole[name] for name in _FIELDS]
        last, self._last = self._last, columns
        if columns[0] is not last[0] or run.retired:
            self._last = [[] for _ in _FIELDS] if run.retired else columns
            return zip(*columns, strict=True)
        numbers: set[int] = set()
        for old, new in zip(last, columns, strict=True):
            if old is not new:
                numbers.update(compress(count(), map(ne, old, new)))
        if meanwhile := set(changed[self.seen :]):
            numbers.update(compress(count(), map(meanwhile.__contains__, columns[0])))
        return zip(*(map(column.__getitem__, numbers) for column in columns), strict=True)
