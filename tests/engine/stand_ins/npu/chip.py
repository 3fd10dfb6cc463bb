"""How an Ascend chip treats one ATen call, after torch_npu's and CANN's sources. CHIP names it as npu-smi does."""

import os
from pathlib import Path
from types import SimpleNamespace

import stand_in_card
import torch
from torch.utils._pytree import tree_leaves, tree_map_only

NAME = os.environ.get("CHIP", "910B3")
IS_FIRST_GENERATION = NAME.startswith("310P")  # no bfloat16, no HF32, and no Inf or NaN
options = SimpleNamespace(jit_compile=IS_FIRST_GENERATION, fp32_as_fp16=IS_FIRST_GENERATION, hf32_matmul=False)

_PRODUCTS = {"mm", "bmm", "addmm", "baddbmm", "addmv", "mv"}
_CUBE = {*_PRODUCTS, "convolution", "convolution_backward", "avg_pool2d", "avg_pool2d_backward"}
_WITHOUT_FLOAT32 = {"log1p"}  # which ones CANN's compiler lowers is not published; this stands for them
_MOVES = {"copy_", "clone", "empty_like", "new_empty", "new_empty_strided", "_local_scalar_dense"}
_NO_BFLOAT16 = "self not implemented for DT_BFLOAT16, should be in dtype support list [DT_FLOAT,DT_FLOAT16,]."
_CODE = "[ERROR] 2027-01-01-10:00:00 (PID:7, Device:0, RankID:-1) ERR00100 PTA call acl api failed."


def call(op, args, kwargs):
    name = op.overloadpacket.__name__
    if op.is_view or name in _MOVES:
        return op(*args, **kwargs)
    dtypes = {getattr(x, "dtype", x) for x in tree_leaves((args, kwargs)) if isinstance(x, torch.Tensor | torch.dtype)}
    if IS_FIRST_GENERATION and torch.bfloat16 in dtypes:
        refuse(name, _NO_BFLOAT16)
    if options.jit_compile:
        _note_compiled(name)
    is_reached = name in _CUBE or (options.jit_compile and name in _WITHOUT_FLOAT32)
    is_lowered = options.fp32_as_fp16 and is_reached
    has_hf32 = name in _PRODUCTS and (options.hf32_matmul or "UNDECLARED_HF32" in os.environ)
    if is_lowered or has_hf32:
        args = tree_map_only(torch.Tensor, _through_half, args)
    result = op(*args, **kwargs)
    if is_lowered:
        result = tree_map_only(torch.Tensor, _through_half, result)
    return tree_map_only(torch.Tensor, _saturated, result)


def refuse(name, why):
    """aclnn checks its arguments before anything is queued. A compiled op is refused in the queue, which then dies."""
    if not options.jit_compile:
        raise_at_once(name, why)
    stand_in_card.pending = (
        "The Inner error is reported as above. The process exits for this inner error, and the current working "
        f"operator name is {name}.\nEZ3002: Optype [{name}] of Ops kernel [AIcoreEngine] is unsupported. {why}\n{_CODE}"
    )


def raise_at_once(name, why):
    raise RuntimeError(
        f"{name}:op_api_common.h:382 NPU function error: call aclnn{name.title()} failed, error code is 161002\n"
        f"{_CODE}\nEZ1001: [PID: 7] 2027-01-01-10:00:00.000.000 {why}"
    )


def _through_half(x):
    return _saturated(x.half()).float() if x.dtype == torch.float32 else x


def _saturated(x):
    is_needed = (IS_FIRST_GENERATION or "SATURATES" in os.environ) and x.is_floating_point() and not x.isfinite().all()
    return x.nan_to_num_() if is_needed else x


def _note_compiled(name):
    folder = Path(os.environ.get("ACL_OP_COMPILER_CACHE_DIR", stand_in_card.SCRATCH / "kernel_meta"))
    folder.mkdir(exist_ok=True)
    (folder / f"{name}.o").touch()
