"""Jittor with a device compiler and no card: it builds a case's kernels as for a card, and launches none."""

from __future__ import annotations

import shlex
import sys
from pathlib import Path
from typing import Any

import numpy as np

from opfarm.worker.adapter import digest
from opfarm.worker.hooks import Observed
from opfarm.worker.jittor.adapter import JittorAdapter
from opfarm.worker.jittor.libraries import Libraries
from opfarm.worker.jittor.no_card import NoCardHooks
from opfarm.worker.jittor.null_card import NullCard

ABSENT = "absent "  # starts the observed part that says what this machine lacks of a library
MISREADS_ARRAYS = "this Jittor misreads the arrays of NumPy"


class CompileOnlyAdapter(JittorAdapter):
    hooks: NoCardHooks

    def _isolate(self) -> Path:
        home = super()._isolate()
        self.card = NullCard(self.hooks.runtime_prefix, home)
        self.libraries = Libraries(self.hooks)
        return home

    def load(self) -> None:
        with self.hooks.importing():
            super().load()
        script = self.config["modules"]["opfarm.worker.jittor.device_compile"]
        self.compile_step = self.kernels.slot / f"device_compile_{digest(script)}"
        shared = self.kernels.root / self.compile_step.name
        shared.mkdir(exist_ok=True)
        self.compile_step.with_suffix(".py").write_text(script, encoding="utf-8")
        flags = self.jt.flags
        words = [sys.executable, "-SE", f"{self.compile_step}.py", str(shared), flags.cc_path, flags.nvcc_path]
        self.compile_step.write_text(f'#!/bin/sh\nexec {shlex.join(words)} "$@"\n', encoding="utf-8")
        self.compile_step.chmod(0o755)

    def start(self) -> Observed:
        jt, known = self.jt, np.arange(6, dtype=np.float16).reshape(2, 3)
        if not np.array_equal(jt.array(known).numpy(), known):  # it would then build kernels for other dtypes
            raise RuntimeError(f"{MISREADS_ARRAYS} {np.__version__}; install 'numpy<2'")
        self.card.plug_in()
        jt.has_cuda = jt.compiler.has_cuda = jt.compile_extern.has_cuda = True  # the import saw no card
        observed = super().start()
        jt.flags.nvcc_path = str(self.compile_step)
        # Only this compiler builds, ahead of the launch, the library kernels that a fused one would hand over to.
        jt.flags.use_parallel_op_compiler = 1
        observed.versions.update({ABSENT + name: lack for name, lack in self.libraries.absent.items()})
        return observed

    def prepare(self, input_bytes: int) -> None:
        assert self.meter
        self.meter.start()
        self.card.watch_reads(True)

    def tensor(self, array: Any, dtype: str) -> Any:
        self.card.watch_reads(False)  # an upload may go through a copy on the host
        var = super().tensor(array, dtype)
        self.card.watch_reads(True)
        return var

    def array(self, tensor: Any) -> tuple[Any, str]:
        """Nothing was computed."""
        return np.zeros(0), str(tensor.dtype)


ADAPTER = CompileOnlyAdapter
