"""Starts DTK's PyTorch, or Jittor through ROCm, on a Hygon DCU."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
from importlib import metadata
from typing import Any, Mapping

from opfarm.worker.hooks import Hooks, Observed

TF32_FRACTION_BITS = 10
WITHOUT_TF32 = ("gfx906", "gfx926")

# Its ROCm back end always builds its RCCL ops, with the flags that `mpicc --showme:compile` prints.
NEEDS_MPI = "Jittor needs mpicc for a DCU, even with one card. Install Open MPI with its headers, or load its module."


class DcuHooks(Hooks):
    torch_device = "cuda"

    def start_torch(self, torch: Any, settings: Mapping[str, bool]) -> Observed:
        # torch.__version__ may be bare where the package's version names the DTK.
        build = next((package.version for package in metadata.distributions(name="torch")), str(torch.__version__))
        if not _is_hygon_build(torch, build):
            raise RuntimeError(f"torch {build} is not built for Hygon DCUs. Install the build for this DTK.")
        if not torch.cuda.is_available():
            raise RuntimeError(f"torch {build} sees no DCU. Run `opfarm probe --device dcu` for the cause.")
        architecture = getattr(torch.cuda.get_device_properties(0), "gcnArchName", "")
        switches = {"matmul": torch.backends.cuda.matmul, "conv": torch.backends.cudnn}
        for ops, switch in switches.items():
            if f"tf32_{ops}" in settings:
                switch.allow_tf32 = settings[f"tf32_{ops}"]
        lowered = [] if architecture.startswith(WITHOUT_TF32) else [ops for ops in switches if switches[ops].allow_tf32]
        return _observed({"hip": str(torch.version.hip)}, lowered, settings)

    def jittor_environment(self) -> dict[str, str]:
        hipcc = shutil.which(os.environ.get("hipcc_path") or "hipcc")  # noqa: SIM112
        if not hipcc:
            raise RuntimeError("Jittor needs hipcc for a DCU. Source DTK's env.sh.")
        mpicc = shutil.which(os.environ.get("mpicc_path") or "mpicc")  # noqa: SIM112
        if not mpicc:
            raise RuntimeError(NEEDS_MPI)
        return {**super().jittor_environment(), "hipcc_path": hipcc, "use_mpi": "1", "mpicc_path": mpicc}

    def start_jittor(self, jt: Any, settings: Mapping[str, bool]) -> Observed:
        if not getattr(jt.compiler, "has_rocm", False):
            raise RuntimeError(
                "Jittor's ROCm back end did not load. The cause follows `load ROCm failed` in its log; "
                "its package folder must be writable."
            )
        jt.flags.use_cuda = 1
        jt.flags.use_tensorcore = 0  # its meaning is defined for NVIDIA's libraries only
        banner = subprocess.check_output([jt.compiler.hipcc_path, "--version"], errors="replace")
        version = re.search(r"version:? +(\d\S*)", banner)
        return _observed({"hipcc": version[1] if version else "unknown"}, [], settings)


def _is_hygon_build(torch: Any, build: str) -> bool:
    if re.search(r"das|dtk", build) or hasattr(torch.version, "__hcu_version__"):
        return True
    # A build from source has no mark. AMD's wheels have theirs, and bring AMD's runtime along.
    return bool(torch.version.hip) and "rocm" not in build and any(map(os.path.exists, ("/opt/hyhal", "/dev/mkfd")))


def _observed(versions: dict[str, str], lowered: list[str], asked: Mapping[str, bool]) -> Observed:
    actual = {f"tf32_{ops}": ops in lowered for ops in ("matmul", "conv")}
    refused = sorted(name for name, _ in asked.items() - actual.items())
    if refused:
        raise RuntimeError(f"{', '.join(refused)} did not take effect. TF32 needs PyTorch, and gfx928 or later.")
    return Observed(versions, actual, dict.fromkeys(lowered, TF32_FRACTION_BITS))


HOOKS = DcuHooks()
