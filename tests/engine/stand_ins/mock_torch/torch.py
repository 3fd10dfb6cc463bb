"""As much of PyTorch as the worker uses. TORCH_BUILD is nvidia or hygon, or a way of not starting."""

import os
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import stand_in_card
from stand_in_array import Array

_BUILD = os.environ.get("TORCH_BUILD", "nvidia")
if _BUILD == "unloadable":
    raise ImportError("libtorch_cpu.so: cannot open shared object file: No such file or directory")
if _BUILD == "building":
    subprocess.run(["sleep", "600"])
if _BUILD == "quitting":
    print("nothing to do here", flush=True)
    os._exit(0)

__version__ = "0.0.0"
float32, float16 = np.float32, np.float16
bfloat16 = int32 = int64 = int8 = uint8 = bool = None
version = SimpleNamespace(cuda="12.4", hip=None)
if _BUILD == "hygon":
    version = SimpleNamespace(cuda=None, hip="6.3", __hcu_version__="1")
backends = SimpleNamespace(
    cuda=SimpleNamespace(matmul=SimpleNamespace(allow_tf32=False)),
    cudnn=SimpleNamespace(allow_tf32=True, version=lambda: 90100),
)
cuda = SimpleNamespace(
    is_available=lambda: True,
    get_device_capability=lambda index: (8, 0),
    get_device_properties=lambda index: SimpleNamespace(gcnArchName="gfx928"),
    synchronize=stand_in_card.synchronize,
    empty_cache=lambda: None,
    reset_peak_memory_stats=lambda: None,
    max_memory_allocated=lambda: 35 << 20,
    memory_allocated=lambda: 32 << 20,  # cuBLAS keeps its workspace from the first product on
)
sys.modules["torch_npu"] = SimpleNamespace(__version__=__version__)
npu = SimpleNamespace(
    **vars(cuda),
    set_device=lambda index: None,
    get_device_name=lambda index: f"Ascend{os.environ.get('CHIP', '910B3')}",
    is_jit_compile_false=lambda: True,
    matmul=SimpleNamespace(allow_hf32=False),
    conv=SimpleNamespace(allow_hf32=True),
)


class Tensor(Array):
    device = SimpleNamespace(type="cpu")

    def to(self, where, copy=False):
        if isinstance(where, str):
            Tensor.device.type = where  # a process uses one device
        return self.copy()

    def view(self, kind):
        return self if kind is None else super().view(kind)

    def detach(self):
        return self

    cpu = resolve_conj = resolve_neg = detach

    def is_contiguous(self):
        return False


def from_numpy(array):
    return np.ndarray.view(array, Tensor)


def full(shape, value, **options):
    return None
