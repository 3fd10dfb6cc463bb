"""The GPUs, driver and firmware, or why Hygon's tools do not answer."""

import re
from dataclasses import replace

from opfarm.stacks.host import HUNG, Host

from . import dtk, listing, visibility

_DETAILS = ("--showid", "--showproductname", "--showmeminfo", "vram")

# Best first. Only rocminfo asks the runtime, and so gives the order and the subset that a process gets.
_QUERIES = (
    (listing.from_rocminfo, ("rocminfo",)),
    (listing.from_smi, ("hy-smi", *_DETAILS, "--json")),
    (listing.from_smi, ("hy-smi", *_DETAILS)),
    (listing.from_smi, ("hy-smi",)),
    (listing.from_smi, ("rocm-smi", *_DETAILS, "--json")),
)


def gpus(host: Host) -> tuple[list[listing.ListedDcu], list[str]]:
    """Every GPU, whatever *_VISIBLE_DEVICES say, and the problems. Without a DCU there is at least one."""
    host = replace(
        host, environ={name: value for name, value in host.environ.items() if name not in visibility.VARIABLES}
    )
    unmounted = _unmounted(host)
    foreign = False
    failures: dict[str, tuple[int, str]] = {}
    for parse, (tool, *arguments) in _QUERIES:
        if tool in failures and failures[tool][0] == HUNG:
            continue
        answer = _run(host, tool, *arguments)
        if answer is None:
            continue
        found = parse(answer[1])
        if any(gpu.is_hygon for gpu in found):
            return found, unmounted
        foreign = foreign or bool(found)
        failures[tool] = answer
    if foreign:
        return [], ["No Hygon DCU: the GPUs here are another vendor's. Their ROCm stack is not tested as DTK."]
    if "hy-smi" in failures:
        status, output = failures["hy-smi"]
        failure = (
            f"hy-smi listed no DCU (exit status {status}): {' '.join(output.split())[:200]!r}. Check that the hycu or "
            "hydcu module is loaded and that this user may open /dev/kfd and /dev/dri (groups video and render)."
        )
        return [], [failure, *unmounted]
    return [], ["No Hygon DCU: no hy-smi. A container needs /opt/hyhal, /dev/kfd, /dev/mkfd and /dev/dri mounted."]


def versions(host: Host) -> dict[str, str]:
    modules = "".join(map(host.read, host.glob("/sys/module/hy*cu/version"))).split()
    found = {
        "driver": _reported(host, "--showdriverversion", "Driver") or next(iter(modules), ""),
        "firmware": _reported(host, "-v", "VBIOS"),
    }
    return {part: version for part, version in found.items() if version}


def _reported(host: Host, flag: str, part: str) -> str:
    _, output = _run(host, "hy-smi", flag) or (0, "")
    return ",".join(sorted(set(re.findall(rf"{part} version[ \t]*:[ \t]*(\S+)", output, re.IGNORECASE))))


def _run(host: Host, tool: str, *arguments: str) -> tuple[int, str] | None:
    """The answer of the first copy of the tool that exists, without colour codes."""
    folders = filter(None, (dtk.root(host), "/opt/hyhal"))
    for path in (tool, *(f"{folder}/bin/{tool}" for folder in folders)):
        status, output = host.run(path, *arguments)
        if status != 127 or "shared libraries" in output:  # the loader also exits with 127
            return status, re.sub(r"\x1b\[[0-9;]*m", "", output)
    return None


def _unmounted(host: Host) -> list[str]:
    missing = [node for node in ("/dev/kfd", "/dev/mkfd", "/dev/dri") if not host.glob(node)]
    if not missing:
        return []
    return [f"Missing device nodes: {', '.join(missing)}. Load the driver, or pass each to the container (--device)."]
