"""The stacks that matrix.yaml lists: what to build, and what must then be observed."""

import json
import os
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

from packaging.requirements import InvalidRequirement, Requirement

import opfarm
from opfarm.errors import UsageError, unknown
from opfarm.stacks.activation import located_step
from opfarm.stacks.device import device_kinds
from opfarm.stacks.document import Document, Where
from opfarm.stacks.launch.prefix import DEFAULT_PYTHON, launcher_words
from opfarm.stacks.spec import StackSpec
from opfarm.stacks.stack import BUILD, SWITCH, Stack
from opfarm.stacks.versions import is_newer, part_name, same_version, version_key

SHIPPED = Path(opfarm.__path__[-1], "matrix.yaml")
SCHEMA = SHIPPED.with_name("matrix.schema.json")


def matrix_path(path: Path | None = None) -> Path:
    """The given file, else the current folder's, else the one that comes with opfarm."""
    return path or (Path(SHIPPED.name) if Path(SHIPPED.name).exists() else SHIPPED)


def load_specs(path: Path | None = None) -> list[StackSpec]:
    document = Document(matrix_path(path), caseless=("framework", "device", "label", "settings", "compile_only"))
    document.validate(json.loads(SCHEMA.read_bytes()))
    stacks: dict[str, StackSpec] = {}
    for index, entry in enumerate(document.data["stacks"]):
        _check(document, ("stacks", index), entry)
        for stack in _stacks_of(entry, document.path.absolute().parent):
            if stacks.setdefault(stack.name.lower(), stack) is not stack:
                document.refuse(("stacks", index), f"{stack.name} is listed twice; give one of them a label")
    return list(stacks.values())


def named(stacks: Sequence[StackSpec], text: str) -> StackSpec:
    """`NAME` is a listed stack, and `NAME@VERSION` or `NAME@PACKAGE==VERSION` is that entry at another release."""
    name, derived, version = text.strip().partition("@")
    package, _, version = version.rpartition("==")
    by_name = {stack.name.lower(): stack for stack in stacks}
    if name.lower() not in by_name:
        raise UsageError(unknown("stack", name, by_name))
    if derived and not (version[:1].isdigit() and version.replace(".", "").replace("+", "").isalnum()):
        raise UsageError(f"{text}: a release follows the @, as in {name}@{by_name[name.lower()].version}")
    if package:
        return by_name[name.lower()].pinned(part_name(package), version)
    return by_name[name.lower()].at(version) if derived else by_name[name.lower()]


def owners(stack: Stack, names: Collection[str], stacks: Sequence[StackSpec]) -> list[StackSpec]:
    """The entries whose results a recorded stack holds: those under whose `names` it was run.

    One that was run under no name belongs to the entry that says the most about it, if there is just one.
    """
    matching = [entry for entry in stacks if entry.matches(stack)]
    if names or BUILD in stack.versions:
        return [entry for entry in matching if entry.name in names]
    local = [entry for entry in matching if not entry.launcher]
    best = [entry for entry in local if not any(_claims(other) > _claims(entry) for other in local)]
    best = [entry for entry in best if not entry.interpreter] or best
    return best if len(best) == 1 else []


def _claims(entry: StackSpec) -> set[str]:
    return {*entry.versions, *entry.settings, *(["chip"] if entry.chip else [])}


def names_with(stacks: Sequence[StackSpec], part: str, version: str, device: str) -> list[str]:
    """For `named`: the running stacks that have `part` at `version`, or else those derived from the nearest.

    A launcher may take a place in a queue or enter a container, so its stack runs only when it is named.
    """
    part = part_name(part)
    running = [stack for stack in stacks if stack.device == device and not stack.compile_only]
    exact = [stack for stack in running if part in stack.versions and same_version(version, stack.versions[part])]
    if names := [stack.name for stack in exact if not stack.launcher]:
        return names
    if exact:
        far = " or ".join(stack.name for stack in exact)
        raise UsageError(f"{part} {version} is listed only behind a launcher; to start that, name {far}")
    if not (models := [stack for stack in running if stack.framework == part and not stack.interpreter]):
        raise UsageError(f"{matrix_path()} lists no {device} stack with {part} {version}; add one")
    return [f"{stack.name}@{version}" for stack in models if stack.version == nearest(models, version).version]


def nearest(stacks: Sequence[StackSpec], version: str) -> StackSpec:
    """The entry whose pins suit a release best: the newest that is not newer, or else the oldest."""
    older = [stack for stack in stacks if not is_newer(stack.version, version)]
    return (max if older else min)(older or stacks, key=lambda stack: version_key(stack.version))


def _check(document: Document, where: Where, entry: dict[str, Any]) -> None:
    """What a schema cannot know."""
    if not (kind := device_kinds().get(entry["device"])):
        document.refuse((*where, "device"), unknown("device kind", entry["device"], device_kinds()))
    for name in entry.get("settings", ()):
        if name not in (known := kind.settings_of(entry["framework"])):
            document.refuse((*where, "settings", name), unknown("setting", name, known))
    for part in map(part_name, entry.get("expect", ())):
        if part in (entry["framework"], "python"):
            document.refuse((*where, "expect", part), f"{part} is declared by the entry's own keys")
    for index, pin in enumerate(entry.get("pins", ())):
        try:
            package = part_name(Requirement(pin).name)
        except (InvalidRequirement, RecursionError):
            document.refuse((*where, "pins", index), f"{pin[:80]!r} is no requirement, such as numpy<2")
        if package == entry["framework"]:
            document.refuse((*where, "pins", index), f"{package} is pinned by `versions`")
    if "interpreter" in entry and "wheels" in entry:
        document.refuse((*where, "wheels"), "nothing is installed into an existing interpreter; remove one of the two")
    if "launcher" in entry:
        try:
            launcher_words(entry["launcher"])
        except UsageError as error:
            document.refuse((*where, "launcher"), str(error))
        for key in sorted({"wheels", "compile_only"} & entry.keys()):
            document.refuse((*where, key), "a launcher only runs a stack that is installed; remove one of the two")
    if "compile_only" in entry:
        if entry["framework"] != "jittor" or not kind.compiler:
            document.refuse((*where, "compile_only"), "it needs jittor, and a device kind that has a compiler")
        for key in sorted({"chip", "settings"} & entry.keys()):
            document.refuse((*where, key), "a compile-only stack runs nothing, so it has no use for this")


def _stacks_of(entry: dict[str, Any], folder: Path) -> list[StackSpec]:
    def located(path: str) -> str:
        return path if "launcher" in entry else os.path.normpath(folder / os.path.expanduser(path))

    fields = {key: value for key, value in entry.items() if key != "versions"}
    if "/" in entry.get("interpreter", ""):  # a bare name is looked up on PATH, after activation
        fields["interpreter"] = located(entry["interpreter"])
    if "launcher" in entry:
        fields.setdefault("interpreter", DEFAULT_PYTHON)
    if "wheels" in entry:
        fields["wheels"] = located(entry["wheels"])
    fields.update(
        pins=tuple(entry.get("pins", ())),
        expect={part_name(part): version for part, version in entry.get("expect", {}).items()},
        activate=tuple(located_step(step, located) for step in entry.get("activate", ())),
        settings={name: SWITCH[value] for name, value in entry.get("settings", {}).items()},
    )
    return [StackSpec(version=version, **fields) for version in entry["versions"]]
