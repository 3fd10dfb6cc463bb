"""A run on disk: a line of JSON that reads alone, then one xz stream for each column of its results."""

import contextlib
import hashlib
import json
import lzma
import os
import re
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any

from opfarm.outcome import Outcome
from opfarm.runs import format1
from opfarm.runs.fields import MALFORMED, Table, checked, columns_of, header_line, json_line, parse_header
from opfarm.runs.run import Header, Result, Run

SUFFIX = ".run"
HEADER_LIMIT = 1 << 20
BODY_LIMIT = 256 << 20  # unpacked

_XZ = b"\xfd7zXZ\x00"  # starts each stream
_FILTERS = [{"id": lzma.FILTER_LZMA2, "preset": 6, "dict_size": 1 << 20, "pb": 0}]
_COVERAGE_DIGITS = 16
_NAME = re.compile(r"(\d{8}T\d+Z)-\w+-([0-9a-f]{12,16})\.run", re.ASCII)


class DamagedRun(Exception):
    def __init__(self, path: Path, cause: object) -> None:
        self.path, self.cause = path, getattr(cause, "strerror", None) or str(cause)
        super().__init__(f"{path} cannot be read: {self.cause}")


@contextlib.contextmanager
def reading(path: Path) -> Iterator[None]:
    try:
        yield
    except MALFORMED as error:
        raise DamagedRun(path, error) from error


def write_run(run: Run, stem: Path) -> Path:
    """The file appears whole or not at all. Its name ends with its coverage, which lets the matrix skip it unread."""
    results = sorted(run.results, key=lambda result: result.case)
    path = stem.with_name(f"{stem.name}-{coverage(results)}{SUFFIX}")
    # Packed apart, a column that has not changed since the last run has the same bytes, and git stores it once.
    columns = columns_of(results).items()
    streams = [lzma.compress(json_line({name: values}), filters=_FILTERS) for name, values in columns]
    draft = path.with_suffix(".draft")
    with draft.open("wb") as file:
        file.write(header_line(run.header) + b"".join(streams))
        file.flush()
        os.fsync(file.fileno())
    return draft.replace(path)


def stamp_of(text: str) -> str:
    """What a run's name starts with, from that name or from its start time."""
    return text.replace("-", "").replace(":", "").replace(".", "").partition("Z")[0] + "Z"


def in_place(header: Header, path: Path) -> Header:
    if path.parent.name != header.stack.id:
        raise DamagedRun(path, f"it belongs in the folder {header.stack.id}")
    return header


def coverage_of(name: str, header: Header) -> str | None:
    """None unless the file has the name that it was written with."""
    match = _NAME.fullmatch(name)
    if not (match and match[1] == stamp_of(header.started)):
        return None
    return (
        match[2] if len(match[2]) == _COVERAGE_DIGITS else f"{header.stack.id} {match[2]}"
    )  # format 1 has cases alone


def coverage(results: list[Result]) -> str:
    """Equal for runs that hold evidence for the same cases, under the same definitions, from the same cards."""
    cases = "".join(f"{r.case} {r.fingerprint} {r.card} {r.outcome is Outcome.NOT_RUN}\n" for r in results)
    return hashlib.sha256(cases.encode()).hexdigest()[:_COVERAGE_DIGITS]


def read_header(path: Path) -> Header:
    try:
        with open(path, "rb", buffering=1024) as file:
            return parse_header(file.readline(HEADER_LIMIT))[0]
    except MALFORMED as error:
        raise DamagedRun(path, error) from error


def read_run(path: Path) -> Run:
    with reading(path):
        header, table = open_run(path)
        return Run(header, table.results())


def open_run(path: Path) -> tuple[Header, Table]:
    """A column is unpacked when it is asked for, so use the table inside `reading`."""
    with path.open("rb") as file:
        header, listed = parse_header(file.readline(HEADER_LIMIT))
        if os.fstat(file.fileno()).st_size > BODY_LIMIT:
            raise ValueError(f"it is larger than {BODY_LIMIT >> 20} MiB")
        streams = {_name(stream): stream for stream in file.read().split(_XZ, 1000)[1:]}
    if not streams.keys() >= set(listed or format1.COLUMNS):
        raise ValueError("it is cut short")
    sizes = {}

    def column(name: str) -> list[Any]:
        if name == "fingerprint" and not listed:
            return _migrated(streams["case"], streams[name], header.stack.is_demoted)
        values, sizes[name] = _unpacked(streams[name])
        _require_room(sum(sizes.values()))
        return values

    return header, Table(streams, column, sum(header.counts.values()))


@lru_cache(maxsize=256)
def _name(stream: bytes) -> str:
    start = lzma.LZMADecompressor(memlimit=BODY_LIMIT).decompress(_XZ + stream, 100)
    if not (name := re.match(rb'\{\s*"(\w+)"', start)):
        raise ValueError("it is cut short")
    return name[1].decode()


@lru_cache(maxsize=64)
def _unpacked(stream: bytes) -> tuple[list[Any], int]:
    """Nights and stacks share most columns, and so share these lists."""
    unpacker = lzma.LZMADecompressor(memlimit=BODY_LIMIT)
    text = unpacker.decompress(_XZ + stream, BODY_LIMIT + 1)
    _require_room(len(text))
    if not unpacker.eof or unpacker.unused_data:
        raise ValueError("it is cut short")
    ((name, values),) = json.loads(text).items()
    return checked(name, values), len(text)


@lru_cache(maxsize=32)
def _migrated(cases: bytes, fingerprints: bytes, is_demoted: bool) -> list[str]:
    columns = _unpacked(cases)[0], _unpacked(fingerprints)[0]
    return format1.fingerprints(*columns, is_demoted) if len(columns[0]) == len(columns[1]) else []


def _require_room(size: int) -> None:
    if size > BODY_LIMIT:
        raise ValueError(f"it unpacks to more than {BODY_LIMIT >> 20} MiB")
