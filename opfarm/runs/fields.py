"""A run's header and results as JSON. Everything is read by name: an unknown field is passed over."""

import json
import lzma
import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict
from functools import lru_cache
from itertools import repeat
from typing import Any, get_type_hints

import msgspec

from opfarm.case_id import read_id
from opfarm.outcome import Outcome
from opfarm.runs import format1
from opfarm.runs.run import COLUMNS, Header, Result, moment
from opfarm.stacks.stack import Stack

FORMAT = 2
MALFORMED = (
    OSError,
    ValueError,
    TypeError,
    LookupError,
    AttributeError,
    RecursionError,
    OverflowError,
    lzma.LZMAError,
    msgspec.ValidationError,
)

_OUTCOMES = {outcome.value: outcome for outcome in Outcome}
_COLUMN_TYPES = get_type_hints(Result) | {"case": str}
_MEASURED = "error", "allowance", "expected", "actual"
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
    given = {"setup_fault": format1.setup_fault(fields.get("setup_error")), **fields}
    header = msgspec.convert(given | {"stack": _stack_of(json.dumps(fields["stack"]))}, Header)
    if not _OUTCOMES.keys() >= header.counts.keys():
        raise ValueError("its header counts an outcome that this opfarm does not know")
    if header.setup_error and header.counts:
        raise ValueError("its header counts results of a stack that did not start")
    if not (moment(header.started) and _TIME.fullmatch(header.started)):
        raise ValueError(f"its start, {header.started[:40]}, is no time in UTC")
    return header


@lru_cache(maxsize=1024)
def _stack_of(text: str) -> Stack:
    stack = msgspec.convert(json.loads(text), Stack)
    if not re.fullmatch(r"\w+-\w+", f"{stack.framework}-{stack.device}", re.ASCII):  # they become file names
        raise ValueError("its framework or device is no plain name")
    return stack


def checked(name: str, given: object) -> list[Any]:
    """A column as JSON has it, with the types of a `Result`."""
    try:
        values: list[Any] = msgspec.convert(given, list[_COLUMN_TYPES[name]])  # type: ignore[valid-type]
    except msgspec.ValidationError as error:
        raise ValueError(f"its {name} column holds a value that this opfarm does not know: {error}") from error
    if name == "failure" and not {*_OUTCOMES, ""} >= set(values):
        raise ValueError("it holds an outcome that this opfarm does not know")
    if name in ("expected", "actual"):
        [float(value) for value in values if type(value) is str]
    if name in _MEASURED and not all(math.isfinite(value) for value in filter(None, values) if type(value) is float):
        raise ValueError(f"its {name} column holds a number that is not finite")
    return list(map(read_id, values)) if name == "case" else values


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
