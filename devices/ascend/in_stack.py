"""Starts PyTorch through torch_npu, or Jittor through ACL."""

from __future__ import annotations

import importlib
import os
import re
import shutil
from importlib import metadata
from typing import Any, Mapping

from opfarm.worker.hooks import Hooks, Observed

FRACTION_BITS = 10  # of fp16, and the fewest that HF32 keeps

# These have no HF32, and run fp32 as fp16 unless told not to. A later 910B has a digit after the B.
FIRST_GENERATION = re.compile(r"Ascend(910(Premium|Pro)?[AB]|310(P.*)?)")

SATURATION_SWITCH = "INF_NAN_MODE_FORCE_DISABLE"


class AscendHooks(Hooks):
    torch_device = "npu"
    cache_variables = ("ACL_OP_COMPILER_CACHE_DIR", "ASCEND_CACHE_PATH")

    def start_torch(self, torch: Any, settings: Mapping[str, bool]) -> Observed:
        try:
            torch_npu = importlib.import_module("torch_npu")
        except Exception as error:  # a half-activated CANN raises a plain Exception
            raise RuntimeError(
                f"torch_npu did not load: {error}\nInstall the one for this torch, and source CANN's set_env.sh."
            ) from error
        npu = torch.npu
        if not npu.is_available():
            raise RuntimeError("torch_npu sees no NPU. Run `opfarm probe --device npu` for the cause.")
        npu.set_device(0)
        soc = npu.get_device_name(0)
        first_generation = bool(FIRST_GENERATION.fullmatch(soc))

        if "jit_compile" in settings:
            npu.set_compile_mode(jit_compile=settings["jit_compile"])
        if "fp32_as_fp16" in settings:
            mode = "allow_fp32_to_fp16" if settings["fp32_as_fp16"] else "must_keep_origin_dtype"
            npu.set_option({"ACL_PRECISION_MODE": mode})
        actual = {
            "jit_compile": not npu.is_jit_compile_false(),
            "fp32_as_fp16": settings.get("fp32_as_fp16", first_generation),  # torch_npu has no public getter
        }
        for name, switch in (("hf32_matmul", npu.matmul), ("hf32_conv", npu.conv)):
            if name in settings:
                switch.allow_hf32 = settings[name]
            actual[name] = bool(switch.allow_hf32) and not first_generation
        return _observed({"torch_npu": str(torch_npu.__version__), "soc": soc, **_extras()}, actual, settings)

    def jittor_environment(self) -> dict[str, str]:
        ccec = shutil.which(os.environ.get("tikcc_path") or "ccec")  # noqa: SIM112
        if not ccec or not os.environ.get("ASCEND_TOOLKIT_HOME"):
            raise RuntimeError("Jittor needs ccec and ASCEND_TOOLKIT_HOME for an NPU. Source CANN's set_env.sh.")
        return {**super().jittor_environment(), "tikcc_path": ccec}

    def start_jittor(self, jt: Any, settings: Mapping[str, bool]) -> Observed:
        compiler = jt.compiler
        if not getattr(compiler, "has_acl", False):
            raise RuntimeError("Jittor's ACL back end did not load. The cause follows `load ACL failed` in its log.")
        jt.flags.use_cuda = 1
        # Jittor has no switches here. Its aclnn calls let matmul lower fp32 and forbid that for convolution;
        # the older back end leaves convolution at CANN's default, which lowers it.
        aclnn = os.path.exists(os.path.join(compiler.jittor_path, "extern", "acl", "aclnn"))
        ccec = compiler.jit_utils.get_version(compiler.tikcc_path).strip("()")
        return _observed({"ccec": ccec}, {"hf32_matmul": True, "hf32_conv": not aclnn}, settings)


def _extras() -> dict[str, str]:
    """With another Triton, or a chip that is made to saturate, it is another stack."""
    extras = {"triton_ascend": next((found.version for found in metadata.distributions(name="triton_ascend")), "0")}
    extras[SATURATION_SWITCH] = os.environ.get(SATURATION_SWITCH) or "0"
    return {name: value for name, value in extras.items() if value != "0"}


def _observed(versions: dict[str, str], actual: dict[str, bool], asked: Mapping[str, bool]) -> Observed:
    refused = [name for name, value in asked.items() if actual.get(name) != value]
    if refused:
        raise RuntimeError(f"This framework cannot change {', '.join(refused)} on this chip. Remove the setting.")
    lowered = [ops for ops in ("matmul", "conv") if actual[f"hf32_{ops}"]]
    if actual.get("fp32_as_fp16"):
        # An aclnn op takes the switch only where it multiplies matrices. A compiled one, wherever it lacks fp32.
        lowered = ["matmul", "conv", "half", *["some"] * actual["jit_compile"]]
    return Observed(versions, actual, dict.fromkeys(lowered, FRACTION_BITS))


HOOKS = AscendHooks()
