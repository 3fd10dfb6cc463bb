"""Reads the table of `npu-smi info`. Its widths differ between drivers and chips, so only the cells count."""

import re
from dataclasses import dataclass
from itertools import pairwise

_BUS_ID = re.compile(r"[0-9A-F]{4,8}:[0-9A-F]{2}:[0-9A-F]{2}\.[0-9A-F]|NA", re.IGNORECASE)
_FAMILIES = {
    r"910(Premium|Pro)?[AB]": "910A",  # a bare 910B is of the first generation
    r"910B\d.*|A2G\d.*": "A2",
    r"910(C\d*|_93\d+)?": "A3",
    r"310P.*": "310P",
    r"310B.*": "310B",
    r"950.*": "950",
}


@dataclass(frozen=True)
class Chip:
    """One compute device. A card, which has the NPU ID, may carry several."""

    npu_id: int
    chip_id: int
    device_id: int  # the machine's own number for it; a container renumbers from 0 in this order
    model: str
    health: str
    bus_id: str
    memory_mib: int | None

    @property
    def family(self) -> str:
        matches = (family for names, family in _FAMILIES.items() if re.fullmatch(names, self.model, re.IGNORECASE))
        return next(matches, self.model)


def chips(table: str) -> list[Chip]:
    """The chips, in the order of their logical ids."""
    lines = (line.strip() for line in table.splitlines())
    whole = (line for line in lines if line.startswith("|") and line.endswith("|"))
    rows = [[cell.strip() for cell in line.strip("|").split("|")] for line in whole]
    found = (_chip(upper, lower) for upper, lower in pairwise(rows))
    return sorted(filter(None, found), key=lambda chip: chip.device_id)


def version(table: str) -> str:
    header = re.search(r"npu-smi +\S+ +Version: *([^\s|]+)", table)
    return header[1] if header else ""


def _chip(upper: list[str], lower: list[str]) -> Chip | None:
    """A chip has two rows: `NPU Name | Health | ...` over `Chip [Device] | Bus-Id | ... used / total`."""
    if len(upper) != len(lower) or len(lower) < 3 or not _BUS_ID.fullmatch(lower[-2]):
        return None
    card = re.fullmatch(r"(\d+)\s+(?:Ascend ?)?(\S.*)", " ".join(upper[:-2]))
    if not card:
        return None
    chip_id, *device_id = map(int, re.findall(r"\d+", " ".join(lower[:-2])) or ["0"])
    # The last total is HBM on chips that have it; the one before is then DDR.
    total = re.search(r"/\s*([1-9]\d*)$", lower[-1])
    npu_id = int(card[1])
    return Chip(
        npu_id=npu_id,
        chip_id=chip_id,
        device_id=device_id[0] if device_id else npu_id,
        model=card[2],
        health=upper[-2],
        bus_id=lower[-2].upper(),
        memory_mib=int(total[1]) if total else None,
    )
