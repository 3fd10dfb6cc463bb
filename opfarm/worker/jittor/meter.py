"""What Jittor did during a case on a card: which kernels it ran on the CPU, and the most memory that it held."""

from __future__ import annotations

import ctypes
import re
from typing import Any

ON_CPU = "JIT_cpu:1"  # in a kernel's key. `use_cuda=2` is no way to tell: it refuses every kernel that holds a scalar.
# Jittor's Python interface has no way to forget the last peak.
_MEMORY_PROFILER, _CLEAR = "_ZN6jittor15memory_profilerE", "_ZN6jittor14MemoryProfiler5clearEv"


class Meter:
    def __init__(self, jt: Any) -> None:
        self.jt = jt
        core = ctypes.CDLL(jt.core.__file__)
        self._core = core if hasattr(core, _MEMORY_PROFILER) and hasattr(core, _CLEAR) else None

    def start(self) -> None:
        self.jt.profiler.start(0, 0)  # no kernel is run twice
        if self._core:
            self._core[_CLEAR](self._core[_MEMORY_PROFILER])
            self.jt.flags.profile_memory_enable = 1

    def stop(self) -> None:
        self.jt.profiler.stop()
        self.jt.flags.profile_memory_enable = 0

    def cpu_kernels(self) -> list[str]:
        with self.jt.flag_scope(log_silent=1):  # or it prints the table too
            keys = [row[0] for row in self.jt.profiler.report()]
        return sorted({re.split(r"\W", key)[0] or "a fused kernel" for key in keys if ON_CPU in key})

    def peak_bytes(self) -> int | None:
        """Of its variables. A library's workspace is not counted."""
        return int(self.jt.get_max_memory_info().partition("[")[0]) if self._core else None
