"""Inductor's files: inside opfarm's cache, and never trusted when damaged."""

from __future__ import annotations

import contextlib
import fcntl
import importlib
import os
import shutil
from pathlib import Path
from typing import Iterator

from opfarm.worker import integrity
from opfarm.worker.adapter import digest

_INDUCTOR_FILES = ".so", ".cubin", ".cpp", ".h", ".gch", ".py"
_found_sound: set[tuple[Path, int, int]] = set()  # by this process: a precompiled header is slow to read


def keep_headers_in(cache: Path) -> None:
    """Inductor precompiles them into TMPDIR, wherever its cache is, and shares them with the user's own work."""
    with contextlib.suppress(ImportError):
        settings = {"_HEADER_DIR": str(cache / "headers"), "_HEADER_LOCK_DIR": str(cache / "headers" / "locks")}
        vars(importlib.import_module("torch._inductor.codecache")).update(settings)


@contextlib.contextmanager
def sound_inductor_cache(cache: Path) -> Iterator[None]:
    """Around a compile. The cache's files refer to each other, so with one damaged they all go."""

    def is_sound() -> bool:
        (cache / "sums").mkdir(exist_ok=True)  # apart, since PyTorch reads and removes whole folders
        damaged = 0
        for parent, _, names in os.walk(cache):
            for path in (Path(parent, name) for name in names if name.endswith(_INDUCTOR_FILES)):
                with contextlib.suppress(FileNotFoundError):  # another worker's scratch file
                    stamp = path, path.stat().st_size, path.stat().st_mtime_ns
                    if stamp in _found_sound or integrity.is_sound(path, cache / "sums" / digest(path)):
                        _found_sound.add(stamp)
                    else:
                        damaged += 1
        return not damaged

    with (cache / "compile.lock").open("a+") as lock:
        fcntl.flock(lock, fcntl.LOCK_SH)
        if not is_sound():
            fcntl.flock(lock, fcntl.LOCK_EX)  # it may be what another worker is linking
            for folder in () if is_sound() else cache.glob("*/"):
                shutil.rmtree(folder, ignore_errors=True)
            fcntl.flock(lock, fcntl.LOCK_SH)
        yield
        is_sound()  # records what is new
