"""Huawei Ascend NPUs."""

import re
from collections.abc import Mapping
from typing import ClassVar

from opfarm.stacks.device import Card, DeviceKind, Probe
from opfarm.stacks.host import Host

from . import cann, driver, pairing
from .in_stack import SATURATION_SWITCH

VISIBLE = "ASCEND_RT_VISIBLE_DEVICES"
WITH_INF_NAN = ("A2", "A3", "950")

# Each of these can hide the message that is the only sign of a CPU fallback, or the code of an error.
SILENCERS = (
    "RANK",
    "TORCH_NPU_DISABLED_WARNING",
    "TORCH_NPU_WARNING_DISABLE",
    "TORCH_NPU_COMPACT_ERROR_OUTPUT",
    "TORCH_CPP_LOG_LEVEL",
    "GLOG_minloglevel",
    "PYTHONWARNINGS",
    "log_silent",  # Jittor's
    "log_file",
)


class Ascend(DeviceKind):
    name = "npu"
    settings: ClassVar[Mapping[str, str]] = {
        "hf32_matmul": "round fp32 matmul operands to HF32 (default: off in PyTorch, on in Jittor)",
        "hf32_conv": "round fp32 convolution operands to HF32 (default: on in PyTorch, where the chip has HF32)",
        "fp32_as_fp16": "let fp32 ops run in fp16 (default: on for 310P and first-generation 910)",
        "jit_compile": "compile kernels at run time (default: on for 310P and first-generation 910)",
    }

    def probe(self, host: Host) -> Probe:
        hardware, toolkit = driver.probe(host), cann.probe(host)
        cards, hidden = _visible(hardware.cards, host.environ.get(VISIBLE))
        problems = hardware.problems + hidden + (toolkit.problems if hardware.cards else [])
        return Probe(cards, hardware.versions | toolkit.versions, problems)

    def select(self, card: Card, host: Host) -> dict[str, str | None]:
        return {**dict.fromkeys(SILENCERS), VISIBLE: card.id, "TORCH_NPU_FALLBACK_CPU_DISABLE": "1"}

    def may_saturate(self, card: Card, host: Host) -> bool:
        return card.family not in WITH_INF_NAN or host.environ.get(SATURATION_SWITCH, "") not in ("", "0")

    def review(self, packages: Mapping[str, str], probe: Probe) -> list[str]:
        if "torch_npu" in packages:
            return pairing.review(packages["torch_npu"], packages.get("torch"), probe.versions.get("cann"))
        if "torch" in packages and probe.cards:
            return [f"torch {packages['torch']} cannot drive an NPU alone. Install the torch_npu of the same version."]
        return []


def _visible(cards: list[Card], value: str | None) -> tuple[list[Card], list[str]]:
    """The runtime's reading: it stops at the first thing that is no device's id, and refuses an unsorted list."""
    if value is None or not cards:
        return cards, []
    ids: list[int] = []
    for entry in re.split(r"[^0-9,]", value)[0].split(","):
        if not entry or int(entry) >= len(cards):
            break
        ids.append(int(entry))
    if ids != sorted(set(ids)):
        ids = []
    problems = []
    if not ids or len(ids) != len(re.findall(r"[0-9]+|[^\W0-9]+", value)):
        problems.append(
            f"{VISIBLE}={value!r} leaves {len(ids)} of {len(cards)} NPUs. Unset it, or list ids from 0 to "
            f"{len(cards) - 1} in rising order, with commas only. They count chips, and are not npu-smi's NPU IDs."
        )
    return [cards[index] for index in ids], problems


KIND = Ascend()
