"""Hygon DCUs, which newer tools call HCUs."""

from collections.abc import Mapping
from typing import ClassVar

from opfarm.stacks.device import Card, DeviceKind, Probe
from opfarm.stacks.host import Host

from . import driver, dtk, visibility
from .hipcc import Hipcc
from .in_stack import NEEDS_MPI


class Dcu(DeviceKind):
    name = "dcu"
    compiler = Hipcc()
    settings: ClassVar[Mapping[str, str]] = {
        "tf32_matmul": "round fp32 matmul operands to TF32 (default: off)",
        "tf32_conv": "round fp32 convolution operands to TF32 (default: on in PyTorch, from gfx928)",
    }

    def probe(self, host: Host) -> Probe:
        gpus, problems = driver.gpus(host)
        toolkit = dtk.version(host)
        versions = {"dtk": toolkit} if toolkit else {}
        if not any(gpu.is_hygon for gpu in gpus):
            return Probe([], versions, problems)
        versions = driver.versions(host) | versions
        cards, hidden = visibility.visible(gpus, host.environ)
        has_mpi = not host.run(host.environ.get("mpicc_path") or "mpicc", "--showme:compile")[0]
        problems += hidden + dtk.problems(host, versions, cards)
        return Probe(cards, versions, problems, {} if has_mpi else {"jittor": NEEDS_MPI})

    def select(self, card: Card, host: Host) -> dict[str, str | None]:
        # A card's id counts every GPU of the runtime, so the other filters must go.
        return {**dict.fromkeys(visibility.VARIABLES), "HIP_VISIBLE_DEVICES": card.id}

    def review(self, packages: Mapping[str, str], probe: Probe) -> list[str]:
        if not probe.cards:
            return []
        lacks = [lack for framework, lack in probe.lacks.items() if framework in packages]
        return dtk.review_torch(packages.get("torch", ""), probe.versions.get("dtk")) + lacks


KIND = Dcu()
