"""A run in progress: one line for each result as it comes, so that a kill at any moment loses none."""

import contextlib
import json
import os
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from opfarm.outcome import Outcome, Reason
from opfarm.runs import format1
from opfarm.runs.fields import Table, columns_of, header_line, json_line, parse_header, table_of
from opfarm.runs.run import COLUMNS, Header, Result, Run, now
from opfarm.runs.runfile import DamagedRun, reading, stamp_of, write_run

SUFFIX = ".journal"

_NEEDED = "fingerprint", "reason"
_PLANNED = {"fingerprint": "", "outcome": Outcome.NOT_RUN.value, "detail": "interrupted", "reason": Reason.INTERRUPTED}


class Journal:
    def __init__(self, results: Path, header: Header, planned: Iterable[str]) -> None:
        from filelock import lock_descriptor  # slow to import, and readers have no use for it

        folder = results / header.stack.id
        folder.mkdir(parents=True, exist_ok=True)
        self.path = folder / f"{stamp_of(header.started)}-{os.urandom(2).hex()}{SUFFIX}"
        draft = self.path.with_suffix(".draft")
        self._file, self._unwritten = draft.open("xb", buffering=0), b""
        try:
            lock_descriptor(self._file.fileno())  # held for as long as this process lives
            self._write(header_line(header) + json_line(list(planned)))
            draft.replace(self.path)
        except OSError:
            self._file.close()
            draft.unlink()
            raise

    def announce(self, cases: Iterable[str]) -> None:
        """More cases, each `not-run` until it has a result."""
        self._write(json_line(list(cases)))

    def add(self, result: Result) -> None:
        fields = zip(COLUMNS, result, strict=False)
        self._write(json_line({name: value for name, value in fields if value not in (None, "") or name in _NEEDED}))

    def _write(self, data: bytes) -> None:
        """What a full disk refuses is kept for the next write, so that no line is torn."""
        self._unwritten += data
        while self._unwritten:
            self._unwritten = self._unwritten[self._file.write(self._unwritten) :]

    def seal(self) -> tuple[Path, Run]:
        """If this raises OSError, the journal stays: it reads as a run, and a later run seals it."""
        with self._file:
            self._write(b"")
            return _seal(self.path, now())


def read_journal(path: Path, finished: str | None = None) -> Run:
    """What was planned and has no result yet is `not-run`."""
    with reading(path):
        head, plan, *lines, _unfinished = path.read_bytes().split(b"\n")
        (header, is_current), rows, plans = parse_header(head), list(map(json.loads, lines)), [json.loads(plan)]
        if is_current:
            plans += (row for row in rows if isinstance(row, list))
            given = table_of([row for row in rows if not isinstance(row, list)]).results()
        else:
            given = _of_format_1(header, rows)
        planned = table_of([{**_PLANNED, "case": case} for cases in plans for case in cases]).results()
        by_case: dict[str, Result] = {}
        for result in (*planned, *given):
            by_case[result.case] = by_case[result.case].then(result) if result.case in by_case else result
        results = list(by_case.values())
    complete = not header.setup_error and not any(result.is_interrupted for result in results)
    counts = Counter(result.outcome for result in results)
    ordered = {outcome.value: counts[outcome] for outcome in reversed(Outcome) if counts[outcome]}
    cards = sorted(
        {*header.cards, *(result.card for result in results if result.outcome is not Outcome.NOT_RUN)} - {""}
    )
    return Run(replace(header, finished=finished, complete=complete, counts=ordered, cards=cards), results)


def open_journal(path: Path) -> tuple[Header, Table]:
    run = read_journal(path)
    return run.header, Table(COLUMNS, columns_of(run.results).__getitem__, len(run.results))


def _of_format_1(header: Header, rows: list[list[object]]) -> list[Result]:
    table = table_of([dict(zip(format1.COLUMNS, row, strict=True)) for row in rows])
    marks = format1.fingerprints(table["case"], table["fingerprint"], header.stack.is_demoted)
    return [result._replace(fingerprint=mark) for result, mark in zip(table.results(), marks, strict=True)]


def seal_abandoned(results: Path) -> None:
    """Turn the journals of killed runs into run files."""
    from filelock import lock_descriptor

    for path in results.glob(f"*/*{SUFFIX}"):
        with contextlib.suppress(OSError, DamagedRun), path.open("r+b") as file:
            if not lock_descriptor(file.fileno(), blocking=False):
                continue
            if any(path.parent.glob(f"{path.stem}-*.run")):  # killed between the two steps of sealing
                path.unlink()
            else:
                _seal(path, None)


def _seal(path: Path, finished: str | None) -> tuple[Path, Run]:
    run = read_journal(path, finished)
    try:
        stored = write_run(run, path.with_suffix(""))
    except OSError:
        for draft in path.parent.glob(f"{path.stem}-*.draft"):
            draft.unlink()
        raise
    path.unlink()
    return stored, run
