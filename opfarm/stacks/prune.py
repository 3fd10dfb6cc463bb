"""Keeping the environments and the compile caches within a disk budget."""

import contextlib
import math
import os
import re
import shutil
import sys
import tempfile
import time
from pathlib import Path

from opfarm.cache import cache_dir
from opfarm.eviction import CacheEntry, overflow
from opfarm.stacks.environment import BUILT
from opfarm.stacks.interpreter import FRAMEWORKS
from opfarm.stacks.lease import live_leases

GIB = 1 << 30
BUDGET_GIB = 50

_BUDGET_FILE = "budget-gib"  # the last budget, dated by the last pruning
_DAY_SECONDS = 24 * 3600
_LONGEST_JOB_SECONDS = 25 * 3600  # `hours` is below 24


def prune_daily() -> str:
    """For machines that have no nightly job to do it. Says what was deleted, if anything."""
    path = cache_dir() / _BUDGET_FILE
    try:
        if not path.exists():
            path.write_text(f"{BUDGET_GIB}\n")
        elif time.time() - path.stat().st_mtime > _DAY_SECONDS:
            text = path.read_text(encoding="utf-8-sig", errors="replace")
            if not (number := re.fullmatch(r"\s*([0-9]{1,9}(\.[0-9]+)?)\s*(gib)?\s*", text, re.I)):
                return f"the caches are not pruned, since {path} does not hold a number of GiB, such as 50"
            return prune(float(number[1])).rpartition("\n")[0]
    except OSError:  # a cache that cannot be written does not grow either
        pass
    return ""


def prune(budget_gib: float, is_dry: bool = False) -> str:
    """Delete what has gone unused the longest, and say what happened."""
    folders = [path for kind in ("environments", *FRAMEWORKS) for path in cache_dir().glob(f"{kind}/*")]
    entries = [
        CacheEntry(_last_use(each), _size(each), each) for each in folders if each.is_dir() and not each.is_symlink()
    ]
    total, trash, lines = sum(entry.size for entry in entries), cache_dir() / "trash", []
    with live_leases() as leases:
        in_use_since = min(leases.values(), default=math.inf)
        for _, size, folder in overflow(entries, budget_gib * GIB, lambda entry: _is_idle(entry.path, in_use_since)):
            if not is_dry:  # moved in one step, so that no run finds half a folder
                trash.mkdir(exist_ok=True)
                folder.rename(tempfile.mkdtemp(dir=trash))
            total -= size
            lines.append(f"{'would prune' if is_dry else 'pruned'} {folder} ({size / GIB:.1f} GiB)")
    if not is_dry:
        for doomed in trash.glob("*"):
            shutil.rmtree(doomed, ignore_errors=True)
        (cache_dir() / _BUDGET_FILE).write_text(f"{budget_gib:f}\n")
    excess = "; the rest may be in use" * (total > budget_gib * GIB)
    return "\n".join([*lines, f"the caches hold {total / GIB:.1f} of {budget_gib:g} GiB{excess}"])


def _is_idle(folder: Path, in_use_since: float) -> bool:
    """ci/opfarm touches its own environment before any lease is taken, and it may be another farm's."""
    may_run_a_job = folder.match("environments/opfarm-*") and time.time() - _last_use(folder) < _LONGEST_JOB_SECONDS
    return folder.exists() and _last_use(folder) < in_use_since and not (may_run_a_job or folder.samefile(sys.prefix))


def _last_use(folder: Path) -> float:
    return max((path.stat().st_mtime for path in (folder, folder / BUILT) if path.exists()), default=0)


def _size(folder: Path) -> int:
    blocks = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            with contextlib.suppress(FileNotFoundError):  # a run's scratch file
                blocks += os.lstat(os.path.join(parent, name)).st_blocks
    return blocks * 512
