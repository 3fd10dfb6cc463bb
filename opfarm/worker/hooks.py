"""The part of a device kind that runs inside the stack: `devices/<kind>/in_stack.py` has an instance named HOOKS."""

from __future__ import annotations

from typing import Any, Mapping, NamedTuple


class Observed(NamedTuple):
    versions: dict[str, str]  # by stack part, such as cuda or torch_npu; these win over the probe's
    settings: dict[str, bool]  # every switch that bears on results, read back from the framework
    # The fraction bits kept of fp32 operands, where fewer than 23. "matmul" and "conv": in those products. "half": in
    # every op that has either, and in average pooling. "some": in any op that has no fp32 kernel.
    precision: dict[str, int]


class Hooks:
    """The defaults suit the CPU. A hook raises, with the cause and the remedy, if the stack is not of its kind."""

    torch_device = "cpu"  # the device type, and the name of its module under `torch`
    cache_variables: tuple[str, ...] = ()  # these name where the toolkit keeps what it compiles

    def start_torch(self, torch: Any, settings: Mapping[str, bool]) -> Observed:
        """Load the plugin, make sure that this build drives this kind of card, and apply the settings."""
        return Observed({}, {}, {})

    def jittor_environment(self) -> dict[str, str]:
        """Variables that make `import jittor` choose this kind's back end and no other."""
        return {"nvcc_path": "", "hipcc_path": "", "tikcc_path": "", "use_mpi": "0"}

    def start_jittor(self, jt: Any, settings: Mapping[str, bool]) -> Observed:
        """Make sure that this kind's back end has loaded, turn it on as its users do, and apply the settings."""
        jt.flags.use_cuda = 0
        return Observed({}, {}, {})
