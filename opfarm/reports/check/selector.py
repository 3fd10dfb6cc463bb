"""One side of a check: `jittor==1.3.11.0`, `cann==8.0.RC1,jit_compile=off`, or a stack's name."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from opfarm.errors import UsageError, require
from opfarm.runs.run import Header
from opfarm.stacks.device import device_kinds
from opfarm.stacks.interpreter import PACKAGES
from opfarm.stacks.stack import BUILD, COMPILE_ONLY, DOWNLOADS, SWITCH, Stack
from opfarm.stacks.versions import part_name, same_version

if TYPE_CHECKING:
    from opfarm.stacks.spec import StackSpec

_PARTS = (*PACKAGES, "python", "cc", "cann", "dtk", "cuda", "driver", "firmware", BUILD)  # and any in a run
_LONGEST = 400


@dataclass(frozen=True)
class Selector:
    text: str
    versions: dict[str, str] = field(default_factory=dict)
    settings: dict[str, bool] = field(default_factory=dict)
    hardware: dict[str, str] = field(default_factory=dict)  # chip and device
    stack_id: str | None = None
    declared: "StackSpec | None" = None
    listed: "Sequence[StackSpec]" = ()  # the other entries beside it

    @property
    def names_hardware(self) -> bool:
        return bool(self.hardware or self.stack_id or self.declared)

    def selects(self, header: Header) -> bool:
        if not self.declared:
            return self.matches(header.stack)
        from opfarm.stacks.matrix_file import owners

        return self.declared in owners(header.stack, header.entries, [self.declared, *self.listed])

    def matches(self, stack: Stack) -> bool:
        if self.stack_id:
            return stack.id == self.stack_id
        return (
            all(same_version(version, stack.versions.get(part, "")) for part, version in self.versions.items())
            and all(stack.settings.get(name, False) == on for name, on in self.settings.items())
            and self.hardware.get("device", stack.device) == stack.device
            and has_chip(stack, self.hardware.get("chip"))
        )


def has_chip(stack: Stack, chip: str | None) -> bool:
    return not chip or chip.lower() in (stack.chip.lower(), stack.family.lower())


def parse_selector(text: str, recorded: Sequence[Stack]) -> Selector:
    text = text.strip()
    if len(text) > _LONGEST:
        raise UsageError(f"a selector has at most {_LONGEST} characters; write one such as jittor==1.3.11.0")
    if "=" not in text.partition("@")[0]:
        return _by_name(text, recorded)
    selector = Selector(text)
    switches = {COMPILE_ONLY, DOWNLOADS, *(name for stack in recorded for name in stack.settings)}
    parts = {*_PARTS, *(part for stack in recorded for part in stack.versions)}
    for term in text.split(","):
        if not (match := re.fullmatch(r"\s*([\w-]+)\s*==?\s*([^=<>*\s][^=<>*]*?)\s*", term)):
            raise UsageError(f"{term!r} selects no single version; write PART==VERSION, as in jittor==1.3.11.0")
        name, value = part_name(match[1]), match[2]
        if name in (*selector.versions, *selector.settings, *selector.hardware):
            raise UsageError(f"{text!r} names {name} twice")
        if name in ("chip", "device"):
            selector.hardware[name] = value.lower()
        elif name in parts:
            selector.versions[name] = value
        else:
            _require_setting(name, value, switches, parts)
            selector.settings[name] = SWITCH[value.lower()]
    return selector


def _require_setting(name: str, value: str, switches: set[str], parts: set[str]) -> None:
    if name not in switches:
        switches = switches.union(*(kind.settings for kind in device_kinds().values()))
        require("stack part", [name], {*parts, *switches, "chip", "device"})
    if value.lower() not in SWITCH:
        raise UsageError(f"{name} is a setting: write {name}=on or {name}=off")


def _by_name(text: str, recorded: Sequence[Stack]) -> Selector:
    if any(stack.id == text for stack in recorded) or re.fullmatch(r"[\w.]+-\w+-[0-9a-f]{8}", text):
        return Selector(text, stack_id=text)
    from opfarm.stacks.matrix_file import load_specs, named

    try:
        entry = named(listed := load_specs(), text)
        return Selector(text, declared=entry, listed=[other for other in listed if other.name != entry.name])
    except UsageError as error:
        raise UsageError(f"write PART==VERSION, as in jittor==1.3.11.0, or the name of a stack: {error}") from error
