"""A kernel folder and a lock for each worker. With Jittor's single lock, only one worker at a time would compile."""

from __future__ import annotations

import fcntl
import itertools
import shlex
import shutil
import sys
from pathlib import Path
from typing import Any

from opfarm.worker.adapter import digest
from opfarm.worker.integrity import checksum, discard_broken


class KernelCache:
    def __init__(self, jt: Any, shim: str) -> None:
        """`shim` is the source of the compile shim, or empty for Jittor's own compile step. Each has its own slots."""
        self.jt, self.has_shim = jt, bool(shim)
        core = Path(jt.flags.cache_path)
        headers = sorted(Path(jt.flags.jittor_path).glob("**/*.h"))
        contents = [(path, checksum(path.read_bytes())) for path in headers]
        # Whatever would make Jittor relink a kernel leads to another folder: a kill during a relink does lasting harm.
        self.root = core / "kernels" / digest(jt.flags.cc_flags, jt.flags.nvcc_flags, contents)
        self.slot = self._claim_slot(digest(shim))
        shutil.rmtree(self.slot / "notes", ignore_errors=True)
        discard_broken(self.slot.glob("jit/*.so"))
        (self.slot / "compile.py").write_text(shim, encoding="utf-8")
        (self.slot / "jittor.lock").touch()
        if not (self.slot / "gen").is_symlink():
            (self.slot / "gen").symlink_to(core / "gen")

    def _claim_slot(self, prefix: str) -> Path:
        slots = (self.root / f"{prefix}-{number}" for number in itertools.count())
        while True:
            slot = next(slots)
            (slot / "jit").mkdir(parents=True, exist_ok=True)
            self._claim = (slot / "claim").open("w")
            try:
                fcntl.flock(self._claim, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                self._claim.close()
            else:
                return slot

    def attach(self, serial: bool) -> None:
        """`serial` is for when there is a worker on every core: the parallel compiler only adds its polling."""
        flags = self.jt.flags
        flags.cache_path = str(self.slot)
        if self.has_shim:
            flags.python_path = f"{shlex.quote(sys.executable)} -SE {shlex.quote(str(self.slot / 'compile.py'))}"
        self.jt.core.set_lock_path(str(self.slot / "jittor.lock"))
        if serial:
            flags.use_parallel_op_compiler = 0
