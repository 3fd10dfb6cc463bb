"""Starts Jittor's CUDA back end with nvcc and no GPU."""

from __future__ import annotations

import os
import re
from typing import Any, Callable

from opfarm.worker.no_card import MISFIT, Absent, NoCardHooks

_NOT_FOUND = re.compile(r"file (\S+) not found in|([^\s/]+): cannot open shared object")


class CudaWithoutCard(NoCardHooks):
    runtime_prefix = "cuda"
    library_builder = "jittor.compile_extern.setup_cuda_lib"

    def jittor_environment(self) -> dict[str, str]:
        return {**super().jittor_environment(), "nvcc_path": os.environ["nvcc_path"]}  # noqa: SIM112

    def has_loaded(self, compiler: Any) -> bool:
        return bool(compiler.is_cuda)

    def build_library(self, build: Callable[..., None], name: str, *arguments: Any, **options: Any) -> None:
        try:
            build(name, *arguments, **options)
        except (RuntimeError, OSError) as error:
            if not (file := _NOT_FOUND.search(str(error))):
                raise
            if (file[1] or "").startswith(f"lib{name}_"):  # looked for once the library itself has been found
                raise RuntimeError(f"{MISFIT} {file[1]}, which this release of {name} does not have") from error
            raise Absent(name, file[1] or file[2]) from error


HOOKS = CudaWithoutCard()
