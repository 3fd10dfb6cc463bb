"""Jittor, on any of its back ends."""

from __future__ import annotations

import contextlib
import ctypes
import gc
import importlib.util
import os
import signal
import site
import sys
from importlib import metadata
from pathlib import Path
from typing import Any, Callable

from opfarm.suite.layouts import Layout
from opfarm.suite.reference.dtypes import bfloat16_bits
from opfarm.worker.adapter import POISON, Adapter, Unengaged, compiler_version
from opfarm.worker.hooks import Observed
from opfarm.worker.jittor import compile_shim
from opfarm.worker.jittor.core_cache import sound_jittor_core
from opfarm.worker.jittor.kernel_cache import KernelCache
from opfarm.worker.jittor.meter import Meter
from opfarm.worker.jittor.pools import exit_if_a_pool_breaks
from opfarm.worker.jittor.sources import translate_aside
from opfarm.worker.processes import libc

DOWNLOAD_FLAGS = ("use_mkl", "use_cutt", "use_cutlass")
_BUILD_FLAGS = ("cc_flags", "kernel_flags", "nvcc_flags", "debug", "enable_lto")
RUN_FLAGS = ("lazy_execution", "no_fuse", "enable_tuner", "amp_reg", "auto_mixed_precision_level", "th_mode")
USER_FLAGS = (*_BUILD_FLAGS, *RUN_FLAGS)  # part of a stack, where they are set
# Put back after each case, in this order: setting the level overwrites `amp_reg`, in which ACL keeps bits of its own.
_KEPT_FLAGS = ("use_cuda", "auto_mixed_precision_level", "amp_reg")
_DROPPED = ("JITTOR_HOME", "disable_lock", "log_silent", "log_file", "no_grad", "use_cuda", "OMPI_COMM_WORLD_SIZE")
# On these, benchmarks/shim.py has shown that the compile shim builds the machine code that Jittor builds by itself.
SHIM_RELEASES = ("1.3.7.16", "1.3.8.5", "1.3.9.14", "1.3.10.0", "1.3.11.0")
_EXIT_NOTE = b"errno at exit"


def jittor_layout(asked: Layout, is_on_card: bool) -> Layout:
    """Jittor has no strides. It makes a layout as a contiguous copy, by a kernel that may have to run on the CPU."""
    is_copied = not isinstance(asked, str) or (is_on_card and asked in ("transposed", "channels-last"))
    return "contiguous" if is_copied else asked


class JittorAdapter(Adapter):
    has_scalars = has_views = False

    def load(self) -> None:
        self.downloads = self.settings.pop("downloads", False)  # the other settings are the device's
        self.user_flags = {name: os.environ[name] for name in (*_BUILD_FLAGS, *RUN_FLAGS) if os.environ.get(name)}
        self.give_toolkit_a_cache("jittor")
        home = self._isolate()
        with sound_jittor_core(home), exit_if_a_pool_breaks():
            import jittor_utils

            translate_aside(jittor_utils)
            import jittor

        self.jt: Any = jittor
        if jittor_utils.pool_size:  # the processes that built the core; it makes others if it needs them
            jittor_utils.p.terminate()
            jittor_utils.pool_size = 0
        jittor.flags.addr2line_path = ""  # or each crash would start it fifteen times
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # Jittor's handler exits when any child is killed
        self.compiler = compiler_version(jittor.flags.cc_path)
        try:
            self.version = metadata.version("jittor")
        except metadata.PackageNotFoundError:
            self.version = jittor.__version__
        wish = self.config["compile_shim"]
        has_shim = self.version in SHIM_RELEASES if wish is None else wish
        self.kernels = KernelCache(jittor, self.config["modules"][compile_shim.__name__] * has_shim)

    def _isolate(self) -> Path:
        """A home of its own: Jittor would save JITTOR_HOME into the user's settings."""
        spec = importlib.util.find_spec("jittor")
        build = [os.environ.get(name) for name in _BUILD_FLAGS]
        home = self.cache_folder(spec and spec.origin, build, self.downloads)
        for name in _DROPPED:
            os.environ.pop(name, None)
        os.environ["PYTHONUSERBASE"] = site.getuserbase()
        os.environ.update(self.hooks.jittor_environment(), HOME=str(home), cache_name="default")
        os.environ.update(use_nccl="0", FIX_TORCH_ERROR="0", gdb_path="")
        os.environ.update({} if self.downloads else dict.fromkeys(DOWNLOAD_FLAGS, "0"))
        config = f"{sys.base_prefix}/bin/python3.{sys.version_info.minor}-config"
        if os.path.exists(config):  # from a virtual environment Jittor looks only in /usr
            os.environ.setdefault("python_config_path", config)
        return home

    def start(self) -> Observed:
        observed = self.hooks.start_jittor(self.jt, self.settings)
        self.flags = {name: getattr(self.jt.flags, name) for name in _KEPT_FLAGS}
        self.meter = None if self.config["is_host"] else Meter(self.jt)
        self.kernels.attach(serial=self.config["is_host"])
        # Jittor meets a refused allocation with a segfault and exit(1). Only errno tells it from any other.
        getattr(libc, "__cxa_atexit")(libc.perror, _EXIT_NOTE, None)
        observed.versions.update(self.user_flags, jittor=self.version, cc=self.compiler or "unknown")
        observed.settings["downloads"] = self.downloads
        return observed

    def dtype(self, name: str) -> Any:
        if not hasattr(self.jt, name):
            raise Unengaged(f"this Jittor has no {name}")
        return name

    def tensor(self, array: Any, dtype: str) -> Any:
        if dtype == "index":
            return self.jt.array(array.astype("int32"))
        if self.dtype(dtype) != "bfloat16":
            return self.jt.array(array, dtype=dtype)
        bits = bfloat16_bits(array).tobytes()
        var = self.jt.empty(array.shape or (1,), dtype)
        var.sync()
        ctypes.memmove(var.raw_ptr, bits, len(bits))  # on the host; Jittor moves it to the card when it is used
        return var

    def layout(self, asked: Layout) -> Layout:
        return jittor_layout(asked, is_on_card=bool(self.meter))

    def leaf(self, tensor: Any, differentiable: bool) -> Any:
        if differentiable:
            tensor.start_grad()
        return tensor

    def is_tensor(self, value: Any) -> bool:
        return isinstance(value, self.jt.Var)

    def array(self, tensor: Any) -> tuple[Any, str]:
        dtype = str(tensor.dtype)
        return (tensor.float32() if dtype == "bfloat16" else tensor).numpy(), dtype

    def run(self, call: Callable[..., list[Any]], arguments: list[Any], mode: str, dtype: str) -> list[Any]:
        if mode != "autocast":
            return call(*arguments)
        if dtype != "float16":
            raise Unengaged("Jittor's automatic mixed precision has float16 alone")
        self.jt.flags.auto_mixed_precision_level = 5  # until the sync, which chooses the libraries' kernels
        outputs = call(*arguments)
        if str(self.first_tensor(outputs).dtype) == "float32":
            raise Unengaged("automatic mixed precision did not engage: the output is float32")
        return outputs

    def gradients(self, outputs: list[Any], seeds: list[Any], leaves: list[Any]) -> list[Any]:
        first, *others = ((output * seed).sum() for output, seed in zip(outputs, seeds))
        return list(self.jt.grad(sum(others, first), leaves))

    def sync(self, tensors: list[Any]) -> None:
        self.jt.sync(tensors)
        self.jt.sync_all(True)
        self._restore_flags()

    def prepare(self, input_bytes: int) -> None:
        """On the host, cached blocks go back to malloc, which poisons them. On a card they are filled."""
        self.jt.gc()
        if self.meter:
            sizes = [1 << 18] * 8 + [min((8 << 20) + input_bytes, 1 << 28)]
            with contextlib.suppress(RuntimeError):  # a card too full for this says so in the case itself
                self.sync([self.jt.array(POISON).broadcast([size]) + 0 for size in sizes])
            self.meter.start()

    def fallback(self, outputs: list[Any]) -> str:
        if not (kernels := self.meter and self.meter.cpu_kernels()):
            return ""
        lacks_cutt = "transpose" in kernels and self.jt.compiler.is_cuda and not self.downloads
        cause = "; transpose needs cuTT, which opfarm's setting downloads=off keeps out" if lacks_cutt else ""
        return f"{', '.join(kernels)} ran on the CPU{cause}"

    def peak_bytes(self) -> int | None:
        return self.meter.peak_bytes() if self.meter else None

    def release(self) -> None:
        if self.meter:
            self.meter.stop()
        if self.jt.number_of_hold_vars():
            gc.collect(1)  # a variable left in a cycle would raise its error in the next case
        self._restore_flags()

    def _restore_flags(self) -> None:
        for name, value in self.flags.items():
            setattr(self.jt.flags, name, value)


ADAPTER = JittorAdapter
