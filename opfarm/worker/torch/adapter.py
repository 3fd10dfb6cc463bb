"""PyTorch, with or without a device plugin."""

from __future__ import annotations

import contextlib
import importlib.util
import os
import sys
from importlib import metadata
from typing import Any, Callable

from opfarm.suite.reference.dtypes import FLOAT8, bfloat16_bits
from opfarm.worker.adapter import POISON, Adapter, Unengaged, compiler_version
from opfarm.worker.hooks import Observed
from opfarm.worker.torch.inductor_cache import keep_headers_in, sound_inductor_cache

_MIB = 1 << 20


class TorchAdapter(Adapter):
    def load(self) -> None:
        self.cache = self.cache_folder(sys.prefix)
        os.environ.update(
            TORCHINDUCTOR_CACHE_DIR=str(self.cache / "inductor"),
            TRITON_CACHE_DIR=str(self.cache / "triton"),
            TORCHINDUCTOR_COMPILE_THREADS="1",
        )
        self.give_toolkit_a_cache("torch", "torch_npu")
        import torch

        with contextlib.suppress(ImportError):  # autograd imports it, and SymPy, on first use: again at each restart
            importlib.import_module("torch.fx.experimental.symbolic_shapes")
        self.torch: Any = torch
        self.compiler = compiler_version(os.environ.get("CXX", "g++"))
        try:
            self.version = metadata.version("torch")  # vendors leave their suffix out of __version__
        except metadata.PackageNotFoundError:
            self.version = str(torch.__version__)

    def start(self) -> Observed:
        observed = self.hooks.start_torch(self.torch, self.settings)
        self.device = self.hooks.torch_device
        self.backend = None if self.device == "cpu" else getattr(self.torch, self.device)
        observed.versions.update({"torch": self.version}, **({"cc": self.compiler} if self.compiler else {}))
        if self.backend and not importlib.util.find_spec("triton"):
            observed.versions["triton"] = "absent"  # installing it makes another stack
        return observed

    def dtype(self, name: str) -> Any:
        if name in FLOAT8 and not hasattr(self.torch, name):
            raise Unengaged(f"this PyTorch has no {name}")
        return getattr(self.torch, "int64" if name == "index" else name)

    def tensor(self, array: Any, dtype: str) -> Any:
        if dtype == "bfloat16":
            return self.torch.from_numpy(bfloat16_bits(array)).view(self.torch.bfloat16).to(self.device)
        return self.torch.from_numpy(array).to(self.dtype(dtype), copy=True).to(self.device)

    def leaf(self, tensor: Any, differentiable: bool) -> Any:
        return tensor.detach().requires_grad_() if differentiable else tensor

    def is_tensor(self, value: Any) -> bool:
        return isinstance(value, self.torch.Tensor)

    def array(self, tensor: Any) -> tuple[Any, str]:
        dtype = str(tensor.dtype).rpartition(".")[2]
        on_host = tensor.detach().cpu().resolve_conj().resolve_neg()
        return (on_host.float().numpy() if dtype in ("bfloat16", *FLOAT8) else on_host.numpy().copy()), dtype

    def run(self, call: Callable[..., list[Any]], arguments: list[Any], mode: str, dtype: str) -> list[Any]:
        if mode == "graph":
            keep_headers_in(self.cache)
            with sound_inductor_cache(self.cache):
                return self._run_compiled(call, arguments)
        if mode != "autocast":
            return call(*arguments)
        with self.torch.autocast(self.device, self.dtype(dtype)):
            outputs = call(*arguments)
        if self.first_tensor(outputs).dtype == self.torch.float32:
            raise Unengaged(f"autocast to {dtype} did not engage: the output is float32")
        return outputs

    def _run_compiled(self, call: Callable[..., list[Any]], arguments: list[Any]) -> list[Any]:
        """With the default back end, which plugins hook. Dynamo can be switched off or told to hide errors."""
        if not hasattr(self.torch, "compile"):
            raise Unengaged("this PyTorch has no torch.compile")
        dynamo = importlib.import_module("torch._dynamo")
        is_compiling = getattr(getattr(self.torch, "compiler", None), "is_compiling", None) or dynamo.is_compiling

        def traced(*inputs: Any) -> tuple[list[Any], bool]:
            return call(*inputs), is_compiling()

        dynamo.reset()
        outputs, is_compiled = self.torch.compile(traced, fullgraph=True)(*arguments)
        if not is_compiled:
            raise Unengaged("torch.compile did not engage: no compiled graph ran")
        return list(outputs)

    def gradients(self, outputs: list[Any], seeds: list[Any], leaves: list[Any]) -> list[Any]:
        return list(self.torch.autograd.grad(outputs, leaves, seeds))

    def sync(self, tensors: list[Any]) -> None:
        if self.backend:
            self.backend.synchronize()

    def prepare(self, input_bytes: int) -> None:
        """Leave the caching allocator nothing but poisoned blocks, in its small pool and in its large one."""
        if not self.backend:
            return
        self.backend.empty_cache()
        sizes = [_MIB] * 8 + [min(32 * _MIB + 4 * input_bytes, 1024 * _MIB)]
        with contextlib.suppress(RuntimeError):  # a card too full for this says so in the case itself
            self.sync([self.torch.full((n // 4,), POISON, dtype=self.torch.int32, device=self.device) for n in sizes])
        self.backend.reset_peak_memory_stats()

    def fallback(self, outputs: list[Any]) -> str:
        return "the output is on the CPU" if any(x.device.type != self.device for x in outputs) else ""

    def peak_bytes(self) -> int | None:
        return int(self.backend.max_memory_allocated()) if self.backend else None

    def resident_bytes(self) -> int:
        return int(self.backend.memory_allocated()) if self.backend else 0

    def spoil(self, outputs: list[Any]) -> None:
        """Some CPU builds bring their own allocator, which malloc's poison does not reach."""
        for output in () if self.backend else outputs:
            if output.is_contiguous() and output.is_floating_point():
                output.detach().fill_(float("nan"))


ADAPTER = TorchAdapter
