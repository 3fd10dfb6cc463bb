"""Starts Jittor's ROCm back end with hipcc and no DCU."""

from __future__ import annotations

import contextlib
import ctypes
import ctypes.util
import os
import shutil
import subprocess
from pathlib import Path
from typing import Any, Callable, Iterator

from opfarm.worker.jittor.no_card import Absent, NoCardHooks


class DcuWithoutCard(NoCardHooks):
    runtime_prefix = "hip"
    library_builder = "jittor.extern.rocm.rocm_compiler.install_rocm_library"

    def jittor_environment(self) -> dict[str, str]:
        hipcc, mpicc = os.environ["hipcc_path"], _mpicc()  # noqa: SIM112
        mpi = {"use_mpi": "1", "mpicc_path": mpicc} if mpicc and _has_library("rccl") else {}  # only RCCL needs it
        return {**super().jittor_environment(), "hipcc_path": hipcc, **mpi}

    @contextlib.contextmanager
    def importing(self) -> Iterator[None]:
        """Jittor opens the runtime in the toolkit's `lib`. A Linux distribution keeps it on the linker's path."""
        load = ctypes.CDLL

        def load_by_name(path: str, *arguments: Any, **options: Any) -> ctypes.CDLL:
            is_elsewhere = str(path).endswith("/libamdhip64.so") and not os.path.exists(path)
            return load(os.path.basename(path) if is_elsewhere else path, *arguments, **options)

        vars(ctypes)["CDLL"] = load_by_name
        try:
            yield
        finally:
            vars(ctypes)["CDLL"] = load

    def has_loaded(self, compiler: Any) -> bool:
        return bool(getattr(compiler, "has_rocm", False))

    def build_library(self, build: Callable[..., None], name: str, *arguments: Any, **options: Any) -> None:
        if options.get("link", True) and not _has_library(name):
            raise Absent(arguments[0], f"lib{name}.so")
        if name == "rccl" and not _mpicc():
            raise Absent(arguments[0], "mpicc")
        build(name, *arguments, **options)


def _mpicc() -> str | None:
    return shutil.which(os.environ.get("mpicc_path") or "mpicc")  # noqa: SIM112


def _has_library(name: str) -> bool:
    """Where Jittor has the linker look."""
    home = Path(subprocess.check_output(["hipconfig", "-R"], text=True).strip())
    folders = [home / name.lower() / "lib", home / "lib"]
    return any((folder / f"lib{name}.so").exists() for folder in folders) or bool(ctypes.util.find_library(name))


HOOKS = DcuWithoutCard()
