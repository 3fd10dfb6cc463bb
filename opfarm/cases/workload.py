"""A workload: the cases at one model's shapes, or those for the calls that `opfarm trace` saw."""

import json
import os
import zlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, TypeVar

import msgspec

from opfarm.case_id import CaseId
from opfarm.cases.case import Case, cases_of
from opfarm.cases.catalogue import Catalogue
from opfarm.errors import UsageError, require
from opfarm.suite.inputs import check_names
from opfarm.suite.op import MODES

FILE_LIMIT = 1 << 20

T = TypeVar("T")


class Call(NamedTuple):
    """An entry of a workload file. It stands for every sample of the op outside the large tier."""

    op: str
    dtype: str
    mode: str


@dataclass(frozen=True)
class Workload:
    cases: list[Case]
    uncovered: list[str]  # what the model calls and the suite lacks


class _Entry(msgspec.Struct):
    op: str
    dtype: str
    mode: str


class _File(msgspec.Struct, forbid_unknown_fields=True):
    calls: list[_Entry]
    uncovered: list[str] = []
    status: int = 0
    traced: object = None


def load_workload(name_or_path: str, catalogue: Catalogue) -> Workload:
    cases = [case for op in catalogue.ops.values() for case in cases_of(op)]
    known = {name for case in cases for name in case.sample.workloads}
    name, path = name_or_path.lower(), Path(name_or_path).expanduser()
    if name in known or not (path.is_file() or path.suffix == ".json"):
        require("workload", [name], known)
        return Workload([case for case in cases if name in case.sample.workloads], [])
    return Workload(*select_from_file(path, {case.id: case for case in cases if case.tier != "large"}))


def select_from_file(path: Path, by_id: Mapping[CaseId, T]) -> tuple[list[T], list[str]]:
    """The cases that a workload file calls for, and what it calls that they lack."""
    calls, uncovered = _read(path)
    chosen, missing = [], set(calls)
    for name, case in by_id.items():
        if (call := Call(name.op, name.dtype, name.mode)) in calls:
            chosen.append(case)
            missing.discard(call)
    return chosen, sorted({*uncovered, *(f"{op} ({dtype}, {mode})" for op, dtype, mode in missing)})


def workload_text(calls: Iterable[Call], uncovered: Iterable[str], status: int = 0) -> str:
    """JSON with a call to a line, so that it is easy to edit and to compare. `status` is the traced program's."""
    lines = ",\n".join(f"    {json.dumps(call._asdict())}" for call in calls)
    body = f'{{\n  "calls": [\n{lines}\n  ],\n  "uncovered": {json.dumps(list(uncovered))},\n  "status": {status},\n'
    return _signed(body.encode()).decode()


def is_replaceable(path: Path) -> bool:
    """Whether nothing is lost by writing there: it holds nothing, or a trace that nobody has edited."""
    if not path.is_file() or not (size := path.stat().st_size):
        return True
    text = path.read_bytes().replace(b"\r\n", b"\n") if size <= FILE_LIMIT and os.access(path, os.R_OK) else b""
    return text == _signed(text.rpartition(b'  "traced"')[0])


def _signed(body: bytes) -> bytes:
    return body + b'  "traced": "%08x"\n}\n' % zlib.crc32(body)


def _read(path: Path) -> tuple[set[Call], list[str]]:
    try:
        if path.stat().st_size > FILE_LIMIT:
            raise ValueError("it is larger than 1 MiB")
        file = msgspec.convert(json.loads(path.read_bytes()), _File)
        calls = {Call(*(text.strip().lower() for text in msgspec.structs.astuple(entry))) for entry in file.calls}
        check_names("mode", sorted(call.mode for call in calls), MODES)
    except (OSError, ValueError, RecursionError, msgspec.ValidationError) as error:
        raise UsageError(f"{path} is no workload file: {error}") from error
    unreached = f"all that the traced program did not reach (it ended with status {file.status})"
    return calls, file.uncovered + [unreached] * bool(file.status)
