"""A run's header and results as JSON. Everything is read by name: an unknown field is passed over."""

import json
import lzma
import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict
from dataclasses import fields as fields_of
from functools import lru_cache
from itertools import repeat
from typing import Any

from opfarm.outcome import Outcome
from opfarm.runs import format1
from opfarm.runs.run import COLUMNS, Header, Result, moment
from opfarm.stacks.stack import Stack

FORMAT = 2
MALFORMED = (OSError, ValueError, TypeError, KeyError, AttributeError, RecursionError, OverflowError, lzma.LZMAError)

_OUTCOMES = {outcome.value: outcome for outcome in Outcome}
_HEADER_FIELDS = {field.name for field in fields_of(Header)}
_NUMBERS = {float, int, type(None)}
_VALUES = {*_NUMBERS, str}
_COLUMN_TYPES: dict[str, set[Any]] = {
    **dict.fromkeys(("error", "allowance", "peak_mib", "own_mib"), _NUMBERS),
    **dict.fromkeys(("expected", "actual"), _VALUES),
    "position": {list, type(None)},
}
_TIME = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(?:\.\d+)?Z", re.ASCII)  # so that times sort as text


def json_line(value: object) -> bytes:
    return json.dumps(value, separators=(",", ":"), allow_nan=False).encode() + b"\n"


def header_line(header: Header) -> bytes:
    return json_line({"format": FORMAT, **asdict(header), "columns": COLUMNS})


def parse_header(line: bytes) -> tuple[Header, Sequence[str] | None]:
    """And the columns that its run must hold; None in format 1."""
    fields = json.loads(line)
    if fields["format"] not in range(1, FORMAT + 1):
        raise ValueError(
            f"it has format {fields['format']}, and this opfarm reads up to format {FORMAT}; upgrade opfarm"
        )
    return header_of(fields), None if fields["format"] == 1 else [*fields["columns"], *format1.COLUMNS[:3]]


def header_of(fields: Mapping[str, Any]) -> Header:
    known = {name: fields[name] for name in _HEADER_FIELDS & fields.keys()}
    known.setdefault("setup_fault", format1.setup_fault(known.get("setup_error")))
    header = Header(**{**known, "stack": _stack_of(json.dumps(fields["stack"]))})
    texts = header.runner, header.setup_log, header.setup_fault, header.build, header.log_file
    _require(str, (*texts, header.finished or "", header.setup_error or "", *header.cards, *header.entries))
    _require(list, (header.cards, header.entries))
    _require(bool, [header.complete, *header.capabilities.values()])
    _require(int, header.counts.values())
    if not _OUTCOMES.keys() >= header.counts.keys():
        raise ValueError("its header counts an outcome that this opfarm does not know")
    if header.setup_error and header.counts:
        raise ValueError("its header counts results of a stack that did not start")
    if not (moment(header.started) and _TIME.fullmatch(header.started)):
        raise ValueError(f"its start, {header.started[:40]}, is no time in UTC")
    return header


@lru_cache(maxsize=1024)
def _stack_of(text: str) -> Stack:
    stack = Stack(**json.loads(text))
    _require(str, (stack.chip, stack.family, *stack.versions.values()))
    _require(bool, stack.settings.values())
    _require(int, stack.precision.values())
    if not re.fullmatch(r"\w+-\w+", f"{stack.framework}-{stack.device}", re.ASCII):  # they become file names
        raise ValueError("its framework or device is no plain name")
    return stack


def _require(kind: type, values: Iterable[object]) -> None:
    if not set(map(type, values)) <= {kind}:
        raise ValueError("its header holds the wrong kind of value")


def checked(name: str, values: list[Any]) -> list[Any]:
    """A column as JSON has it, with the types of a `Result`."""
    if not isinstance(values, list) or not (types := set(map(type, values))) <= _COLUMN_TYPES.get(name, {str}):
        raise ValueError(f"its {name} column holds the wrong kind of value")
    if name == "case" and not set(map(str.count, values, repeat("/"))) <= {3}:
        raise ValueError("a case id is not op/sample/dtype/mode")
    if name in ("outcome", "failure") and not {*_OUTCOMES, *[""] * (name == "failure")} >= set(values):
        raise ValueError("it holds an outcome that this opfarm does not know")
    if name in ("expected", "actual") and str in types:
        [float(value) for value in values if type(value) is str]
    elif float in types and not all(map(math.isfinite, filter(None, values))):
        raise ValueError(f"its {name} column holds a number that is not finite")
    if list in types:
        return [value if value is None else tuple(map(int, value)) for value in values]
    return list(map(_OUTCOMES.__getitem__, values)) if name == "outcome" else values


class Table:
    """A run's results by column. A column that the run lacks has its default, or what format 1 says of it."""

    def __init__(self, names: Iterable[str], column: Callable[[str], list[Any]], size: int) -> None:
        self._names, self._column, self._size = set(names).intersection(COLUMNS), column, size

    @classmethod
    def of(cls, columns: Mapping[str, list[Any]]) -> "Table":
        return cls(columns, lambda name: checked(name, columns[name]), len(columns["case"]))

    def __getitem__(self, name: str) -> list[Any]:
        if name not in self._names:
            return _filled(Result._field_defaults[name], self._size)
        if len(values := self._column(name)) != self._size:
            raise ValueError("its header counts other results than it holds")
        return values

    def results(self, rows: Sequence[int] | None = None) -> list[Result]:
        columns = [self[name] for name in Result._fields]
        if rows is not None and len(rows) < self._size:
            columns = [list(map(column.__getitem__, rows)) for column in columns]
        results: list[Result] = list(map(tuple.__new__, repeat(Result), zip(*columns, strict=True)))
        if "reason" in self._names:
            return results
        return [r if r.works else r._replace(**format1.fields_in(r.outcome, r.detail)) for r in results]


@lru_cache(maxsize=16)
def _filled(value: object, size: int) -> list[Any]:
    return [value] * size


def columns_of(results: Sequence[Result]) -> dict[str, list[Any]]:
    return {name: [result[place] for result in results] for place, name in enumerate(COLUMNS)}


def result_document(result: Result) -> dict[str, Any]:
    sides = [{"runner": side.runner, "date": side.started, **result_document(side.result)} for side in result.sides]
    return {**result._asdict(), "sides": sides}


def table_of(rows: Sequence[Mapping[str, Any]]) -> Table:
    """Each row is an object, which may leave out a field that has its default."""
    names = {*format1.COLUMNS[:3], *(name for row in rows for name in row)}.intersection(COLUMNS)
    return Table.of({name: [row.get(name, Result._field_defaults.get(name)) for row in rows] for name in names})
