"""Starts PyTorch or Jittor on an NVIDIA GPU."""

from __future__ import annotations

import os
import shutil
from typing import Any, Mapping

from opfarm.worker.hooks import Hooks, Observed

FRACTION_BITS = 10  # of TF32, and of fp16


def nvcc_candidates(environ: Mapping[str, str]) -> list[str]:
    """Where the toolkit's compiler may be, best first."""
    homes = [f"{environ[name]}/bin/nvcc" for name in ("CUDA_HOME", "CUDA_PATH") if environ.get(name)]
    paths = [environ.get("nvcc_path", ""), *homes, "nvcc", "/usr/local/cuda/bin/nvcc", "/opt/cuda/bin/nvcc"]
    return [path for path in paths if path]


class CudaHooks(Hooks):
    torch_device = "cuda"

    def start_torch(self, torch: Any, settings: Mapping[str, bool]) -> Observed:
        # Hygon's builds may claim a CUDA version too, so HIP is ruled out first.
        if torch.version.hip or hasattr(torch.version, "__hcu_version__") or not torch.version.cuda:
            raise RuntimeError(f"torch {torch.__version__} is not built for NVIDIA GPUs. Install a CUDA build.")
        if not torch.cuda.is_available():
            raise RuntimeError(
                f"torch, built for CUDA {torch.version.cuda}, sees no GPU. "
                "Run `opfarm probe --device cuda` and compare that with cuda_driver."
            )
        has_tf32 = _has_tf32(torch.cuda.get_device_capability(0)[0])
        actual = {}
        for name, switch in (("tf32_matmul", torch.backends.cuda.matmul), ("tf32_conv", torch.backends.cudnn)):
            if name in settings:
                switch.allow_tf32 = settings[name]
            actual[name] = has_tf32 and bool(switch.allow_tf32)
        versions = {"cuda": str(torch.version.cuda)}
        cudnn = torch.backends.cudnn.version()
        if cudnn:
            versions["cudnn"] = str(cudnn)
        return _observed(versions, actual, settings)

    def jittor_environment(self) -> dict[str, str]:
        # Jittor downloads a toolkit of its own unless it is given an nvcc.
        nvcc = next(filter(None, map(shutil.which, nvcc_candidates(os.environ))), None)
        if not nvcc:
            raise RuntimeError("Jittor needs nvcc for a GPU. Install the CUDA toolkit with cuDNN, and set CUDA_HOME.")
        return {**super().jittor_environment(), "nvcc_path": nvcc}

    def start_jittor(self, jt: Any, settings: Mapping[str, bool]) -> Observed:
        compiler = jt.compiler
        if not (compiler.has_cuda and compiler.is_cuda):
            raise RuntimeError("Jittor's CUDA back end did not load, or sees no GPU. Run `opfarm probe --device cuda`.")
        jt.flags.use_cuda = 1
        if "tf32_matmul" in settings:
            jt.flags.use_tensorcore = int(settings["tf32_matmul"])
        if jt.flags.use_tensorcore > 1:
            raise RuntimeError("use_tensorcore above 1 runs fp32 in half precision. Unset it, or set it to 1 for TF32.")
        nvcc = compiler.jit_utils.get_version(compiler.nvcc_path).strip("()")
        major = max(jt.flags.cuda_archs) // 10
        has_tf32 = _has_tf32(major) and int(nvcc.partition(".")[0]) >= 11
        # Jittor leaves cuDNN's math type at its default, which takes TF32.
        actual = {"tf32_matmul": has_tf32 and bool(jt.flags.use_tensorcore), "tf32_conv": has_tf32}
        observed = _observed({"cuda": nvcc, "nvcc": nvcc}, actual, settings)
        if jt.flags.use_tensorcore and major >= 7:
            observed.precision["conv"] = FRACTION_BITS  # the flag also lets cuDNN convert to fp16
        return observed


def _has_tf32(capability_major: int) -> bool:
    return capability_major >= 8 and os.environ.get("NVIDIA_TF32_OVERRIDE") != "0"


def _observed(versions: dict[str, str], actual: dict[str, bool], asked: Mapping[str, bool]) -> Observed:
    for name, value in asked.items():
        if actual.get(name) != value:
            raise RuntimeError(
                f"{name} cannot be turned {'on' if value else 'off'} here. TF32 needs Ampere or later, and "
                "NVIDIA_TF32_OVERRIDE=0 turns all of it off; Jittor has no other switch for convolution."
            )
    return Observed(versions, actual, {ops: FRACTION_BITS for ops in ("matmul", "conv") if actual[f"tf32_{ops}"]})


HOOKS = CudaHooks()
