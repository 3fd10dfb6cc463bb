"""Which cards the *_VISIBLE_DEVICES leave. ROCR's filters first, and HIP's indexes what remains."""

from collections.abc import Mapping
from itertools import takewhile

from opfarm.stacks.device import Card

from .listing import ListedDcu

VARIABLES = ROCR, HIP, CUDA = "ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES"


def visible(gpus: list[ListedDcu], environ: Mapping[str, str]) -> tuple[list[Card], list[str]]:
    """The DCUs, and the problems with the variables. A list ends at its first invalid entry."""
    left = list(enumerate(gpus))
    problems = []
    for variable in (ROCR, HIP if HIP in environ else CUDA):  # HIP takes CUDA's variable when its own is unset
        if variable not in environ or not left:
            continue
        by_name = {gpu.uuid: (index, gpu) for index, gpu in left if gpu.uuid}
        by_name |= {str(position): item for position, item in enumerate(left)}
        entries = [entry.strip() for entry in environ[variable].removesuffix(",").split(",")]
        kept = list(dict.fromkeys(by_name[entry] for entry in takewhile(by_name.__contains__, entries)))
        if len(kept) < len(entries) or not any(gpu.is_hygon for _, gpu in kept):
            problems.append(
                f"{variable}={environ[variable]!r} leaves {sum(gpu.is_hygon for _, gpu in kept)} DCUs of {len(left)} "
                f"GPUs. Unset it, or list DCUs once each, by indices from 0 to {len(left) - 1}."
            )
        left = kept
    dcus = [(index, gpu) for index, gpu in left if gpu.is_hygon]
    return [Card(str(index), gpu.name, gpu.architecture, gpu.memory_mib, gpu.address) for index, gpu in dcus], problems
