"""Reads the GPUs from the output of rocminfo, hy-smi and rocm-smi."""

import re
from dataclasses import dataclass

_HYGON = re.compile(r"hygon|haiguang|c-3000|\b[DH]CU\b", re.IGNORECASE)

# By PCI device id. The name that a card reports depends on the tool and the driver.
_PRODUCTS = {0x55B7: "Z100L", 0x6210: "K100_AI", 0x6430: "BW1100"}
_ARCHITECTURES = {
    "gfx906": (0x55B7,),
    "gfx926": (0x62B7, 0x62C7),
    "gfx928": (0x6210, 0x62A0, 0x62B0),
    "gfx936": (0x6320, 0x6370),
    "gfx938": (0x6430,),
}


@dataclass(frozen=True)
class ListedDcu:
    """A GPU of the HIP runtime. AMD's are kept, because they take up an index."""

    is_hygon: bool
    name: str
    architecture: str
    memory_mib: int | None
    address: str
    uuid: str = ""


def from_rocminfo(text: str) -> list[ListedDcu]:
    gpus: list[ListedDcu] = []
    for agent in re.split(r"^[ \t]*Agent \d+", text, flags=re.MULTILINE)[1:]:
        fields = dict(reversed(_pairs(agent)))  # the first of a key is the agent's own, or its first pool's
        if not fields.get("Name", "").startswith("gfx"):
            continue
        pool_kib = re.search(r"Segment:\s*GLOBAL.*?\n[ \t]*Size:\s*(\d+)", agent, re.DOTALL)
        uuid = fields.get("Uuid", "")
        gpus.append(
            ListedDcu(
                is_hygon=bool(_HYGON.search(f"{fields.get('Vendor Name')} {fields.get('Device Type')}")),
                name=_PRODUCTS.get(_pci_id(fields.get("Chip ID", ""))) or fields.get("Marketing Name") or "DCU",
                architecture=fields["Name"],
                memory_mib=int(pool_kib[1]) // 1024 if pool_kib else None,
                address=f"{fields.get('BDFID', len(gpus))}-{uuid}",
                uuid=uuid,
            )
        )
    return gpus


def from_smi(text: str) -> list[ListedDcu]:
    """From JSON, `DCU[0] : key: value` lines, or the summary table, which has only a row per card."""
    cards: dict[int, dict[str, str]] = {}
    # hy-smi leaves commas out of its JSON, so no JSON parser reads it.
    for index, body in re.findall(r'"card(\d+)"\s*:\s*\{([^{}]*)\}', text):
        cards[int(index)] = dict(re.findall(r'"([^"]*)"\s*:\s*"([^"]*)"', body))
    for label, index, line in re.findall(r"^[ \t]*([DH]CU)\[(\d+)\][ \t]*:(.*)", text, re.MULTILINE):
        cards.setdefault(int(index), {"Card Vendor": label}).update(_pairs(line))
    if header := re.search(r"^[ \t]*([DH]CU)[ \t]+Temp", text, re.MULTILINE):
        for index in re.findall(r"^[ \t]*(\d+)[ \t]", text[header.end() :], re.MULTILINE):
            cards.setdefault(int(index), {"Card Vendor": header[1]})
    return [_smi_gpu(index, fields) for index, fields in sorted(cards.items())]


def _smi_gpu(index: int, fields: dict[str, str]) -> ListedDcu:
    fields = {key.lower(): value for key, value in fields.items()}
    pci_id = _pci_id(fields.get("device id", ""))
    memory = fields.get("vram total memory (mib)", "")
    return ListedDcu(
        is_hygon=bool(_HYGON.search(fields.get("card vendor", ""))),
        name=_PRODUCTS.get(pci_id) or fields.get("card series") or "DCU",
        architecture=next((name for name, ids in _ARCHITECTURES.items() if pci_id in ids), "unknown"),
        memory_mib=int(memory) if memory.isdecimal() else None,
        address=f"dcu{index}",
    )


def _pairs(text: str) -> list[tuple[str, str]]:
    parts = (line.partition(":") for line in text.splitlines())
    return [(key.strip(), value.strip()) for key, colon, value in parts if colon]


def _pci_id(value: str) -> int:
    digits = re.search(r"0x([0-9a-fA-F]+)", value)
    return int(digits[1], 16) if digits else 0
