"""NVIDIA's compiler."""

import os
import re

from opfarm.stacks.compiler import DeviceCompiler
from opfarm.stacks.host import Host

from .in_stack import nvcc_candidates

HOST_COMPILER = "g++"


class Nvcc(DeviceCompiler):
    name = "nvcc"
    architecture = "sm_80"
    version_pattern = r"release [\d.]+, V([\d.]+)"
    toolkit_headers = ("cuda_runtime.h", "cuda_fp16.h")
    header_prefixes = ("cu", "cccl", "crt", "npp", "nv", "thrust")

    def candidates(self, host: Host) -> list[str]:
        return nvcc_candidates(host.environ)

    def locate(self, path: str, host: Host) -> str:
        """The one on PATH may be a script that starts it."""
        here = re.search(r"_HERE_=(/.*)", host.run(path, "--dryrun", "-c", "-x", "cu", os.devnull)[1])
        return f"{here[1]}/nvcc" if here else super().locate(path, host)

    def variables(self, path: str, architecture: str, host: Host) -> dict[str, str]:
        return {"nvcc_path": path, "cuda_archs": re.sub(r"\D", "", architecture), "CUDA_VISIBLE_DEVICES": "-1"}

    def flags(self, architecture: str) -> list[str]:
        options = ["-x", "cu", "-std=c++14", f"-ccbin={HOST_COMPILER}", "--use_fast_math", "-w"]
        return [*options, f"-arch={architecture}", "-DIS_CUDA"]

    def companions(self, path: str, host: Host) -> dict[str, str]:
        status, version = host.run(HOST_COMPILER, "-dumpfullversion")
        headers = (host.read(f"{folder}/cudnn_version.h") for folder in self.include_folders(path, host))
        cudnn = ".".join(
            re.findall(r"#define CUDNN_(?:MAJOR|MINOR|PATCHLEVEL) +(\d+)", next(filter(None, headers), ""))
        )
        return {**({} if status else {"cc": f"gcc-{version.strip()}"}), **({"cudnn": cudnn} if cudnn else {})}
