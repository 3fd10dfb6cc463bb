"""Inputs and references that are slow to make, kept for every stack and every night. No outcome is kept."""

import contextlib
import os
import shutil
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from xxhash import xxh3_128

from opfarm.cache import cache_dir
from opfarm.cases.case import Case, Operand
from opfarm.cases.catalogue import SUITE
from opfarm.cases.verdict.expectation import Expectation, Expected, Made, precision_of
from opfarm.eviction import trim_files
from opfarm.worker import wire

BUDGET_BYTES = 6 << 30  # the default tier at two precisions
_SPARE_BYTES = 4 << 30  # of the disk, left for results and kernels
_LARGEST_BYTES = 64 << 20
_WORTH_SECONDS, _WORTH_SECONDS_PER_BYTE = 3e-4, 1e-9  # what reading it from a disk would take
_SOURCES = [SUITE, *(Path(__file__).parents[1] / name for name in ("suite", "cases"))]


class ReferenceCache:
    """Only the shipped ops are kept: a user's own may read files or call code that no key covers."""

    def __init__(self) -> None:
        self.folder = cache_dir() / "references"
        code = [path.read_bytes() for folder in _SOURCES for path in sorted(folder.rglob("[!.]*.py"))]
        self._edition = xxh3_128(b"\0".join([np.__version__.encode(), *code])).hexdigest()
        self._written = 0

    def expectation(self, case: Case, declared: Mapping[str, int]) -> Expectation:
        if case.sample.chunks or not case.is_shipped:
            return Expectation(case, declared)
        key = f"{self._edition} {case.as_json()} {precision_of(case, declared)}".encode()
        path = f"{self.folder}/{xxh3_128(key).hexdigest()}"
        if made := _read(path, key):
            return Expectation(case, declared, made)
        started = time.thread_time()
        expectation = Expectation(case, declared)
        if (seconds := time.thread_time() - started) > _WORTH_SECONDS:
            with contextlib.suppress(OSError):  # a read-only or full disk only costs time
                self._write(path, key, expectation.made, seconds)
        return expectation

    def trim(self) -> None:
        if self._written:
            trim_files(self.folder.glob("*"), BUDGET_BYTES)

    def _write(self, path: str, key: bytes, made: Made, seconds: float) -> None:
        parts = wire.encode(*_flattened(made))
        size = sum(part.nbytes for part in parts)
        if size > min(_LARGEST_BYTES, BUDGET_BYTES - self._written, seconds / _WORTH_SECONDS_PER_BYTE):
            return
        self.folder.mkdir(parents=True, exist_ok=True)
        if shutil.disk_usage(self.folder).free < _SPARE_BYTES:
            return
        self._written += size
        checksum = xxh3_128(key)
        with open(path, "wb") as file:  # a reader of half a file finds the checksum wrong
            for part in parts:
                checksum.update(part)
                file.write(part)
            file.write(checksum.digest())


def _read(path: str, key: bytes) -> Made | None:
    checksum = xxh3_128(key)

    def fill(buffer: memoryview) -> None:
        if file.readinto(buffer) < buffer.nbytes:
            raise wire.Garbled("it ends early")
        checksum.update(buffer)

    try:
        with open(path, "rb") as file:
            message, arrays = wire.decode(fill, _LARGEST_BYTES)
            if file.read() != checksum.digest():
                return None
        os.utime(path)
    except (OSError, wire.Garbled):
        return None
    return _assembled(message, arrays)


def _flattened(made: Made) -> tuple[wire.Message, list[Any]]:
    message = {
        "operands": [(name, *operand[1:]) for name, operand in made.operands.items()],
        "seeds": [(position, *seed[1:]) for position, seed in made.seeds.items()],
        "outputs": [(x.output, x.name, x.dtype, x.part, x.allowance is not None) for x in made.outputs],
    }
    arrays = [operand.values for operand in (*made.operands.values(), *made.seeds.values())]
    arrays += [array for x in made.outputs for array in (x.values, x.allowance) if array is not None]
    return message, list(map(np.asarray, arrays))


def _assembled(message: wire.Message, arrays: list[Any]) -> Made:
    rest = iter(arrays)
    operands = {name: Operand(next(rest), *traits) for name, *traits in message["operands"]}
    seeds = {position: Operand(next(rest), *traits) for position, *traits in message["seeds"]}
    outputs = []
    for position, name, dtype, part, is_inexact in message["outputs"]:
        values = next(rest)
        allowance = next(rest) if is_inexact else None
        outputs.append(Expected(position, name, values.shape, dtype, values, allowance, part=part))
    return Made(operands, seeds, outputs)
