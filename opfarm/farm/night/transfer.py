"""Runs and reports on their way into a results folder, and the zip file that carries them without a network."""

import io
import tempfile
import zipfile
import zlib
from dataclasses import replace
from pathlib import Path

from opfarm.errors import UsageError
from opfarm.farm.night.job_report import REPORT_PATH, RUN_PATH, read_report
from opfarm.farm.runners.files import write_whole
from opfarm.runs.run import now
from opfarm.runs.runfile import BODY_LIMIT, DamagedRun, in_place, read_run


def contents(results: Path) -> list[str]:
    """Runs come before the reports that list them."""
    names = (path.relative_to(results).as_posix() for path in results.rglob("*"))
    return sorted(filter(_belongs, names), reverse=True)


def as_delivered(results: Path, name: str) -> bytes:
    """A report is dated on arrival, so that the next verdict covers it however late it is."""
    if REPORT_PATH.fullmatch(name):
        return replace(read_report(results, name), arrived=now()).encode()
    return (results / name).read_bytes()


def export_runs(results: Path, file: Path) -> int:
    if not (names := contents(results)):
        raise UsageError(f"{results} holds no runs")
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", strict_timestamps=False) as archive:
        for name in names:
            archive.write(results / name, name)
    write_whole(file, packed.getvalue())
    return len(names)


def import_runs(file: Path, results: Path) -> int:
    """How many files were new. Nothing is written unless all are sound."""
    with tempfile.TemporaryDirectory() as scratch:
        unpacked = Path(scratch)
        try:
            _unpack(file, unpacked)
            new = [name for name in contents(unpacked) if _is_new(unpacked, name, results)]
        except DamagedRun as error:
            raise UsageError(f"{file}: {error.path.relative_to(unpacked)} is damaged: {error.cause}") from error
        for name in new:
            write_whole(results / name, as_delivered(unpacked, name))
    return len(new)


def _belongs(name: str) -> bool:
    return bool(RUN_PATH.fullmatch(name) or REPORT_PATH.fullmatch(name))


def _unpack(file: Path, folder: Path) -> None:
    try:
        with zipfile.ZipFile(file) as archive:
            for member in archive.infolist():
                if not _belongs(member.filename) or member.file_size > BODY_LIMIT:
                    raise UsageError(f"{file} holds {member.filename[:80]!r}, which is no run or report")
                if member.comment:  # an export has none, so a damaged length has swallowed the entries after it
                    raise zipfile.BadZipFile("its list of files is damaged")
            archive.extractall(folder)
    except (OSError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error) as error:
        raise UsageError(f"{file} cannot be read as an export: {getattr(error, 'strerror', error)}") from error


def _is_new(unpacked: Path, name: str, results: Path) -> bool:
    source, target = unpacked / name, results / name
    if REPORT_PATH.fullmatch(name):
        read_report(unpacked, name)
    else:
        in_place(read_run(source).header, source)
        if target.exists() and target.read_bytes() != source.read_bytes():
            raise UsageError(f"{target} exists with other contents; delete it if it is damaged")
    return not target.exists()
