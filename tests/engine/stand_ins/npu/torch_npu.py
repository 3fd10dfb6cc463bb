"""An `npu` device for the real PyTorch, whose tensors wrap CPU ones. It tests plumbing, and proves no kernel."""

import os
from operator import attrgetter
from types import SimpleNamespace

import chip
import stand_in_card
import torch
from torch.nn import functional
from torch.utils._pytree import tree_leaves, tree_map_only
from torch.utils.backend_registration import _DummyBackendModule, _setup_privateuseone_for_python_backend

__version__ = "0.0.0"
_NO_KERNEL = f"support for Ascend{chip.NAME} is not implemented"
_AUTOCAST = ("matmul", "linear", "bmm", "baddbmm", "addmm", "conv1d", "conv2d", "conv3d", "conv_transpose2d.input")


class Matmul:
    allow_hf32 = property(lambda _: chip.options.hf32_matmul, lambda _, on: setattr(chip.options, "hf32_matmul", on))


class Npu(_DummyBackendModule):
    matmul, conv = Matmul(), SimpleNamespace(allow_hf32=True)
    peak = 0
    synchronize = staticmethod(stand_in_card.synchronize)

    def set_device(self, index):
        assert index == 0 and stand_in_card.ID.isdecimal()  # a worker sees one card

    def get_device_name(self, index):
        return f"Ascend{chip.NAME}"

    def set_compile_mode(self, jit_compile):
        chip.options.jit_compile = jit_compile

    def is_jit_compile_false(self):
        return not chip.options.jit_compile

    def set_option(self, options):
        chip.options.fp32_as_fp16 = options["ACL_PRECISION_MODE"] == "allow_fp32_to_fp16"

    def get_amp_supported_dtype(self):
        return [torch.float16, torch.bfloat16]

    def empty_cache(self):
        pass

    def reset_peak_memory_stats(self):
        self.peak = 0

    def max_memory_allocated(self):
        return self.peak

    def memory_allocated(self):
        return 0


class NpuTensor(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, host):
        tensor = cls._make_wrapper_subclass(cls, host.shape, host.stride(), dtype=host.dtype, device="npu:0")
        tensor.host = host
        npu.peak += host.nbytes
        return tensor

    def __tensor_flatten__(self):
        return ["host"], None

    @staticmethod
    def __tensor_unflatten__(inner, context, size, stride):
        return NpuTensor(inner["host"])

    @classmethod
    def __torch_dispatch__(cls, op, types, args=(), kwargs=None):
        if torch.Tag.inplace_view in op.tags:  # the wrapper changes its shape with what it wraps
            with torch.utils._mode_utils.no_dispatch():
                op(*args)
            op(args[0].host, *args[1:])
            return args[0]
        args, kwargs = tree_map_only(cls, lambda tensor: tensor.host, (args, dict(kwargs or {})))
        if kwargs.pop("device", None) == torch.device("cpu"):
            result = op(*args, **kwargs)
            return result if stand_in_card.computes() else torch.full_like(result, 7)
        is_traced = any(isinstance(x, torch._subclasses.FakeTensor) for x in tree_leaves(args))
        return tree_map_only(torch.Tensor, cls, op(*args, **kwargs) if is_traced else chip.call(op, args, kwargs))


def empty(size, *stride, dtype=None, **options):
    return NpuTensor(torch.empty_strided(size, *stride, dtype=dtype) if stride else torch.empty(size, dtype=dtype))


def full(size, value, dtype=None, **options):
    """There is no caching allocator here, so the large blocks that poison one need no memory."""
    is_poison = dtype == torch.int32 and len(size) == 1 and size[0] >= 1 << 18
    return NpuTensor(
        torch.full((), value, dtype=dtype).expand(size) if is_poison else torch.full(size, value, dtype=dtype)
    )


def npu_rms_norm(x, gamma, epsilon):
    return functional.rms_norm(x.float(), x.shape[-1:], gamma.float(), epsilon).to(x.dtype), None


def npu_rotary_mul(x, cos, sin):
    first, second = x.chunk(2, -1)
    return x * cos + torch.cat([-second, first], -1) * sin


def npu_swiglu(x, dim):
    if chip.IS_FIRST_GENERATION:
        chip.raise_at_once("swi_glu", _NO_KERNEL)
    gate, up = x.chunk(2, dim)
    return functional.silu(gate) * up


def npu_fusion_attention(*arguments, **options):
    chip.raise_at_once("flash_attention_score", _NO_KERNEL)


def npu_prompt_flash_attention(q, k, v, num_heads, scale_value, input_layout):
    return functional.scaled_dot_product_attention(q, k, v, scale=scale_value)


def npu_format_cast(x, layout):
    return x.clone()


def _npu_paged_attention(*arguments):
    """The name is there without NNAL. Its call raises what the import caught, where only the first cause names it."""
    try:
        try:
            raise OSError("libatb.so: cannot open shared object file: No such file or directory")
        except OSError as missing:
            raise OSError("Could not load this library: torch_npu/lib/libop_plugin_atb.so") from missing
    except OSError as unloaded:
        raise OSError(None, "") from unloaded


_npu_reshape_and_cache = _npu_paged_attention


def _compile_for_the_npu(wrapper, graph, inputs, **options):
    """torch_npu registers its Inductor here, so a back end that is called in any other way never meets it."""
    if "HAS_TRITON" not in os.environ:
        raise ModuleNotFoundError("No module named 'triton'")
    return graph.forward


def _in_autocast_dtype(name):
    def lowered(*args, **kwargs):
        dtype = torch.get_autocast_dtype("npu")
        with torch.autocast("npu", enabled=False):
            return attrgetter(name)(torch.ops.aten)(*tree_map_only(torch.Tensor, lambda x: x.to(dtype), args), **kwargs)

    return lowered


npu = Npu()
_setup_privateuseone_for_python_backend(rename="npu", backend_module=npu)
torch._TorchCompileInductorWrapper.__call__ = _compile_for_the_npu
library = torch.library.Library("aten", "IMPL")
library.impl("empty.memory_format", empty, "PrivateUse1")
library.impl("empty_strided", empty, "PrivateUse1")
library.impl("full", full, "PrivateUse1")
for name in _AUTOCAST:
    library.impl(name, _in_autocast_dtype(name), "AutocastPrivateUse1")
every_op = torch.library.Library("_", "IMPL")
every_op.fallback(torch.library.fallthrough_kernel, "AutocastPrivateUse1")
