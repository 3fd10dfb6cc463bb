"""How much of the host's memory a case may take, so that a large one is `not-run` and never a killed machine."""

import contextlib
import re
from collections.abc import Iterator
from pathlib import PurePosixPath

from filelock import FileLock

from opfarm.cache import cache_dir
from opfarm.cases.case import Case
from opfarm.stacks.host import Host
from opfarm.worker.processes import libc

GIB = 1 << 30
WORKER_BYTES = 2 * GIB  # what an ordinary case may add to its worker
_ORDINARY_BYTES = GIB // 4
_BYTES_PER_ELEMENT = 160  # float64 values and variances through a reference's steps
_BYTES_PER_CHUNKED_ELEMENT = 40  # the inputs and results themselves, on both sides of the pipe
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_HERE = Host({})  # it needs no environment, which another thread may be changing
_CGROUPS = {  # by controller, which version 2 leaves empty: its folder, the limit's file, and what counts against it
    "": ("/sys/fs/cgroup", "memory.max", "anon"),
    "memory": ("/sys/fs/cgroup/memory", "memory.limit_in_bytes", "total_rss"),
}


def keep_freed_blocks() -> None:
    """Or malloc hands each case's arrays back to the kernel, and the next case faults them in page by page."""
    libc.mallopt(_M_MMAP_THRESHOLD, 32 << 20)
    libc.mallopt(_M_TRIM_THRESHOLD, 64 << 20)


def needed(case: Case, is_host: bool) -> int:
    elements = sum(recipe.size for recipe in case.inputs.values())
    made = case.sample.expands_to * (4 if case.dtype == "float32" else 2) * 2 if is_host else 0
    made += 3 * 16 * sum(max(0, recipe.span - recipe.size) for recipe in case.inputs.values())  # the gaps of strides
    return elements * (_BYTES_PER_CHUNKED_ELEMENT if case.sample.chunks else _BYTES_PER_ELEMENT) + made


def available(host: Host) -> int:
    """In a container or a job the kernel still reports the whole machine, so the control groups are asked too."""
    room = [int(kib) << 10 for kib in re.findall(r"^MemAvailable: *(\d+)", host.read("/proc/meminfo"), re.M)]
    groups = dict(re.findall(r"^\d+:(.*?):(.*)", host.read("/proc/self/cgroup"), re.M))
    for controller, (root, limit, anonymous) in _CGROUPS.items():
        own = PurePosixPath(groups.get(controller, "/"))
        for folder in (f"{root}{group}" for group in (own, *own.parents)):
            with contextlib.suppress(ValueError, KeyError):
                most = int(host.read(f"{folder}/{limit}"))
                stat = dict(line.split() for line in host.read(f"{folder}/memory.stat").splitlines())
                room.append(most - int(stat[anonymous]))
    return min(room, default=0)


@contextlib.contextmanager
def reserved(size: int, host: Host) -> Iterator[bool]:
    """Whether `size` bytes can be had, here and on the worker's `host`. This user's large cases take turns."""
    if size <= _ORDINARY_BYTES:
        yield True
        return
    with FileLock(cache_dir() / "large-case.lock"):
        yield size + GIB // 2 < min(available(_HERE), available(host))
