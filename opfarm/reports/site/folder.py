"""Replacing a site in a folder that may hold other files."""

import contextlib
import json
import os
import shutil
from collections.abc import Iterable
from pathlib import Path

from filelock import lock_descriptor, unlock_descriptor

from opfarm.errors import UsageError

MANIFEST = ".opfarm-files.json"
_DRAFT = ".opfarm-draft"


def replace_site(out: Path, files: Iterable[tuple[str, str]]) -> None:
    """`files` are names and texts. The old site stays as it is until all are written; they then move in, in order."""
    try:
        out.mkdir(parents=True, exist_ok=True)
        lock = os.open(out, os.O_RDONLY)
        try:
            lock_descriptor(lock)
            _replace(out.resolve(), files)
        finally:
            unlock_descriptor(lock)
            os.close(lock)
    except OSError as error:
        raise UsageError(f"cannot write the site in {out}: {error}") from error


def _replace(out: Path, files: Iterable[tuple[str, str]]) -> None:
    old, new, draft = _written_before(out), [], out / _DRAFT
    shutil.rmtree(draft, ignore_errors=True)  # of a build that was killed
    try:
        for name, text in files:
            _require_ours(out, name, old)
            (draft / name).parent.mkdir(parents=True, exist_ok=True)
            (draft / name).write_bytes(text.encode(errors="replace"))
            new.append(name)
        _note(out, old.union(new))
        for name in new:
            (out / name).parent.mkdir(parents=True, exist_ok=True)
        for name in new:
            (draft / name).replace(out / name)
        for name in old.difference(new):
            _remove(out, name)
        _note(out, new)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def _written_before(out: Path) -> set[str]:
    if not (out / MANIFEST).exists():
        return set()
    try:
        return {name for name in json.loads((out / MANIFEST).read_bytes())["files"] if _is_inside(out, name)}
    except (ValueError, TypeError, KeyError) as error:
        raise UsageError(
            f"{out / MANIFEST} is damaged, so the old site's files are unknown; use an empty folder"
        ) from error


def _is_inside(out: Path, name: str) -> bool:
    """Reached through no link and no `..`."""
    return (out / name).resolve() == out / name and out in (out / name).parents


def _require_ours(out: Path, name: str, old: set[str]) -> None:
    if not _is_inside(out, name) or (out / name).is_dir() or ((out / name).exists() and name not in old):
        raise UsageError(f"{out / name} is in the way, and opfarm did not write it; move it, or use another folder")


def _note(out: Path, names: Iterable[str]) -> None:
    (out / _DRAFT / MANIFEST).write_text(json.dumps({"files": sorted(names)}))
    (out / _DRAFT / MANIFEST).replace(out / MANIFEST)


def _remove(out: Path, name: str) -> None:
    with contextlib.suppress(OSError):  # it is gone already, or its folder holds more
        (out / name).unlink()
        for folder in Path(name).parents[:-1]:
            (out / folder).rmdir()
