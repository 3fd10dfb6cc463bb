"""PyTorch, with or without a device plugin."""

from __future__ import annotations

import contextlib
import importlib
import os
import sys
from importlib import metadata
from typing import Any, Callable

from opfarm.worker.adapter import Adapter, Unengaged, compiler_version
from opfarm.worker.healing import sound_inductor_cache
from opfarm.worker.hooks import Observed

_MIB = 1 << 20


class TorchAdapter(Adapter):
    def load(self) -> None:
        self.cache = self.cache_folder(sys.prefix)
        os.environ.update(
            TORCHINDUCTOR_CACHE_DIR=str(self.cache / "inductor"),
            TRITON_CACHE_DIR=str(self.cache / "triton"),
            TORCHINDUCTOR_COMPILE_THREADS="1",
        )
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
        return observed

    def dtype(self, name: str) -> Any:
        return getattr(self.torch, "int64" if name == "index" else name)

    def tensor(self, array: Any, dtype: str) -> Any:
        return self.torch.from_numpy(array).to(self.dtype(dtype), copy=True).to(self.device)

    def leaf(self, tensor: Any, differentiable: bool) -> Any:
        return tensor.detach().requires_grad_() if differentiable else tensor

    def is_tensor(self, value: Any) -> bool:
        return isinstance(value, self.torch.Tensor)

    def array(self, tensor: Any) -> tuple[Any, str]:
        dtype = str(tensor.dtype).rpartition(".")[2]
        on_host = tensor.detach().cpu()
        return (on_host.float().numpy() if dtype == "bfloat16" else on_host.numpy().copy()), dtype

    def run(self, call: Callable[..., list[Any]], arguments: list[Any], mode: str, dtype: str) -> list[Any]:
        if mode == "graph":
            self._keep_headers_in_cache()
            with sound_inductor_cache(self.cache):
                return self._run_compiled(call, arguments)
        if mode != "autocast":
            return call(*arguments)
        with self.torch.autocast(self.device, self.dtype(dtype)):
            outputs = call(*arguments)
        if outputs[0].dtype == self.torch.float32:
            raise Unengaged(f"autocast to {dtype} did not engage: the output is float32")
        return outputs

    def _keep_headers_in_cache(self) -> None:
        """Inductor precompiles them into TMPDIR, wherever its cache is, and shares them with the user's own work."""
        with contextlib.suppress(ImportError):
            folder = self.cache / "headers"
            settings = {"_HEADER_DIR": str(folder), "_HEADER_LOCK_DIR": str(folder / "locks")}
            vars(importlib.import_module("torch._inductor.codecache")).update(settings)

    def _run_compiled(self, call: Callable[..., list[Any]], arguments: list[Any]) -> list[Any]:
        """Dynamo can be switched off or told to hide errors, so watch for the compiled graph itself to run."""
        if not hasattr(self.torch, "compile"):
            raise Unengaged("this PyTorch has no torch.compile")
        dynamo = importlib.import_module("torch._dynamo")
        ran = []

        def watched_inductor(graph: Any, examples: Any) -> Callable[..., Any]:
            compiled = importlib.import_module("torch._dynamo.backends.registry").lookup_backend("inductor")(
                graph, examples
            )

            def run(*inputs: Any) -> Any:
                ran.append(True)
                return compiled(*inputs)

            return run

        dynamo.reset()
        outputs: list[Any] = self.torch.compile(call, backend=watched_inductor, fullgraph=True)(*arguments)
        if not ran:
            raise Unengaged("torch.compile did not engage: no compiled graph ran")
        return outputs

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
            nan = float("nan")
            self.sync([self.torch.full((size // 2,), nan, dtype=self.torch.half, device=self.device) for size in sizes])
        self.backend.reset_peak_memory_stats()

    def fallback(self, outputs: list[Any]) -> str:
        return "the output is on the CPU" if any(x.device.type != self.device for x in outputs) else ""

    def peak_bytes(self) -> int | None:
        return int(self.backend.max_memory_allocated()) if self.backend else None

    def spoil(self, outputs: list[Any]) -> None:
        """Some CPU builds bring their own allocator, which malloc's poison does not reach."""
        for output in () if self.backend else outputs:
            if output.is_contiguous() and output.is_floating_point():
                output.detach().fill_(float("nan"))


ADAPTER = TorchAdapter
