"""Which recorded stacks a new one is judged by."""

from collections.abc import Iterable

from opfarm.runs.run import Header
from opfarm.stacks.stack import BUILD, Stack
from opfarm.stacks.versions import is_newer, version_key

_LAST_PARTS = ("numpy", "python", "cc", BUILD)  # these order releases only where nothing else differs


def release_order(stack: Stack) -> list[object]:
    parts = sorted(stack.versions, key=lambda part: (part != stack.framework, part in _LAST_PARTS, part))
    return [version_key(stack.versions[part]) for part in parts]


def is_later(stack: Stack, than: Stack) -> bool:
    """By the framework's release, or else by the first other part in which both have a version and differ."""
    parts = sorted(stack.versions.keys() & than.versions.keys() - {BUILD}, key=lambda part: (part in _LAST_PARTS, part))
    for part in (stack.framework, *parts):
        ours, theirs = stack.versions.get(part, ""), than.versions.get(part, "")
        if is_newer(ours, theirs) or is_newer(theirs, ours):
            return is_newer(ours, theirs)
    return False


def predecessors(stack: Stack, headers: Iterable[Header]) -> list[Stack]:
    """The others of its framework and chip family: earlier releases from the nearest back, then later ones."""
    alike = [header for header in headers if _kind(header.stack) == _kind(stack) and header.stack != stack]
    others = [header.stack for header in sorted(alike, key=lambda header: header.recency, reverse=True)]
    earlier = sorted((other for other in others if not is_later(other, stack)), key=release_order, reverse=True)
    later = sorted((other for other in others if is_later(other, stack)), key=release_order)

    def distance(other: Stack) -> tuple[bool, ...]:
        is_ahead = is_newer(other.framework_version, stack.framework_version)
        is_behind = is_newer(stack.framework_version, other.framework_version)
        is_patched = BUILD in other.versions and other.versions[BUILD] != stack.versions.get(BUILD)
        return is_ahead, not have_like_settings(stack, other), is_patched, is_behind, other.chip != stack.chip

    return sorted([*earlier, *later], key=distance)


def have_like_settings(one: Stack, other: Stack) -> bool:
    return all(other.settings.get(name, on) == on for name, on in one.settings.items())


def _kind(stack: Stack) -> tuple[object, ...]:
    return stack.framework, stack.device, stack.family, stack.is_compile_only
