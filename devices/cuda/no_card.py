"""Starts Jittor's CUDA back end with nvcc and no GPU."""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import Any, Callable

from opfarm.worker.jittor.no_card import MISFIT, Absent, NoCardHooks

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
            if (file[1] or "").startswith("libcudnn_") and _has_another_cudnn(str(error)):
                raise RuntimeError(f"{MISFIT} {file[1]}, which this release of {name} does not have") from error
            raise Absent(name, file[1] or file[2]) from error


def _has_another_cudnn(message: str) -> bool:
    """Whether the folders that Jittor searched hold a cuDNN, but not release 8, whose parts it loads by name."""
    folders = map(Path, re.findall(r"'(/[^']*)'", message))
    majors = {file.name.split(".")[2] for folder in folders for file in folder.glob("libcudnn.so.*")}
    return bool(majors) and "8" not in majors


HOOKS = CudaWithoutCard()
