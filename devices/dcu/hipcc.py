"""The HIP compiler: DTK's, or AMD's where there is no DTK."""

import os
import re
from collections.abc import Mapping
from typing import ClassVar

from opfarm.stacks.compiler import DeviceCompiler
from opfarm.stacks.host import Host

from . import dtk


class Hipcc(DeviceCompiler):
    name = "hipcc"
    architecture = "gfx900"
    version_pattern = r"HIP version: *(\d\S*)"
    toolkit_headers = ("hip/hip_runtime.h", "hip/hip_fp16.h")
    header_prefixes = ("hip", "miopen", "rccl", "roc", "thrust")
    stand_ins: ClassVar[Mapping[str, str]] = {
        "cuda_fp16.h": "hip/hip_fp16.h",
        "cuda_runtime.h": "hip/hip_runtime.h",
        "driver_types.h": "hip/driver_types.h",
    }
    environment: ClassVar[Mapping[str, str]] = {"HIP_PLATFORM": "amd"}  # or it hands over to an nvcc that it finds

    def candidates(self, host: Host) -> list[str]:
        return [host.environ.get("hipcc_path") or "hipcc"]

    def variables(self, path: str, architecture: str, host: Host) -> dict[str, str]:
        search = os.pathsep.join([host.environ.get("PATH", os.defpath), os.path.dirname(path)])  # for hipconfig
        return {"hipcc_path": path, "HCC_AMDGPU_TARGET": architecture, "PATH": search, "HIP_VISIBLE_DEVICES": "-1"}

    def flags(self, architecture: str) -> list[str]:
        return ["-x", "hip", "-std=c++17", "-w", f"--offload-arch={architecture}", "-DIS_ROCM"]

    def companions(self, path: str, host: Host) -> dict[str, str]:
        """DTK is named only if this hipcc is its own, since AMD's proves nothing about it."""
        clang = re.search(r"clang version (\d[\d.]*)", host.run(path, "--version")[1])
        program = host.resolve(self.locate(path, host))
        toolkit = dtk.version(host) if "dtk" in os.path.dirname(program).lower() else None
        return {**({"cc": f"clang-{clang[1]}"} if clang else {}), **({"dtk": toolkit} if toolkit else {})}
