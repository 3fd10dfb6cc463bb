"""Where a stack lives: its machine, its interpreter and its cards, each looked at when it is first needed."""

import os
import re
import shutil
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property

from opfarm.errors import SetupError, Unavailable, UsageError, require
from opfarm.stacks.build import Build, build_of
from opfarm.stacks.device import Card, Probe, device_kinds
from opfarm.stacks.environment import python_of
from opfarm.stacks.host import Host
from opfarm.stacks.interpreter import FRAMEWORKS, Interpreter, NoPython, inspect_python
from opfarm.stacks.launch.far_host import is_lost
from opfarm.stacks.launch.link import has_lost, reach
from opfarm.stacks.launch.prefix import DEFAULT_PYTHON
from opfarm.stacks.lease import touch_environment_of
from opfarm.stacks.spec import StackSpec
from opfarm.stacks.stack import Stack


class Installation:
    def __init__(self, spec: StackSpec, rebuild: bool = False) -> None:
        _check(spec)
        self.spec, self.rebuild, self.kind = spec, rebuild, device_kinds()[spec.device]
        self.needs_no_card = self.kind.is_host or bool(spec.compile_only)

    @cached_property
    def host(self) -> Host:
        return reach(self.spec.launcher, self.spec.interpreter or DEFAULT_PYTHON, tuple(self.spec.activate))

    def is_cut_off(self) -> bool:
        """Whether the link to it has been lost, be it before its activation had ended."""
        return is_lost(self.host) if "host" in vars(self) else has_lost(self.spec.launcher)

    @property
    def environ(self) -> Mapping[str, str]:
        """Empty until it has been activated."""
        return self.host.environ if "host" in vars(self) else {}

    @cached_property
    def python(self) -> str:
        """`prepare` replaces it, for a stack that opfarm installs."""
        if self.spec.launcher or self.spec.version:
            return self.spec.interpreter or DEFAULT_PYTHON
        given, path = os.path.expanduser(self.spec.interpreter or sys.executable), self.host.environ.get("PATH")
        if not (found := shutil.which(os.path.join(given, "bin", "python")) or shutil.which(given, path=path)):
            raise UsageError(f"--python {given}: there is no such program")
        touch_environment_of(os.path.abspath(found))
        return os.path.abspath(found)  # not resolved: a virtual environment's python is a link out of it

    @cached_property
    def probe(self) -> Probe:
        return self.kind.probe(self.host)

    @cached_property
    def interpreter(self) -> Interpreter:
        return inspect_python(self.python, self.host)

    @cached_property
    def build(self) -> Build:
        return build_of(self.spec.framework, self.python, self.host)

    @cached_property
    def cards(self) -> list[Card]:
        """Those of the chip that was asked for; never none."""
        if not (found := self.probe.cards):
            hints = [] if self.spec.version else self.kind.review(self.interpreter.packages, self.probe)
            lines = [f"there is no {self.kind.name} device to run on", *self.probe.problems, *hints]
            raise Unavailable("\n  ".join(lines))
        if not (cards := [card for card in found if self.spec.accepts_chip(card.name, card.family)]):
            others = sorted({f"{card.name} ({card.family})" for card in found})
            raise Unavailable(f"there is no {self.spec.chip} chip here, only {', '.join(others)}")
        return cards

    def prepare(self, say: Callable[[str], None]) -> None:
        """Install it if need be, or raise SetupError. Whatever can be checked before an install is checked first."""
        spec = self.spec
        if spec.compile_only and self.kind.compiler:
            self.kind.compiler.require(self.host)
        else:
            card = self.cards[0]
            fixed = {part: version for part, version in self.probe.versions.items() if part not in self.kind.bundled}
            self.verify(Stack(spec.framework, spec.device, card.name, card.family, fixed), partial=True)
        if spec.version and not spec.interpreter and not spec.launcher:
            self.python = self._installed(say)
        try:
            packages = self.interpreter.packages
        except NoPython as error:
            raise Unavailable("its interpreter does not run as Python 3.8 or newer", error.output) from error
        if spec.framework not in packages:
            raise Unavailable(f"{self.python} has no {spec.framework}")
        known = {name: version for name, version in packages.items() if version != "unknown"}
        self.verify(replace(spec.as_asked(), versions={**known, "python": self.interpreter.version}), partial=True)

    def _installed(self, say: Callable[[str], None]) -> str:
        try:
            return python_of(self.spec, self.host, say, self.spec.headers_only, self.rebuild)
        except SetupError:
            if self.spec.headers_only or not self.spec.compile_only:
                raise
        return python_of(self.spec, self.host, say, True, self.rebuild)  # its import will name the absent package

    def verify(self, stack: Stack, *, partial: bool = False) -> None:
        """A stack with no version is taken as it is, and a run records how its settings came out."""
        spec = self.spec if self.spec.version else replace(self.spec, settings={})
        if differences := list(spec.differences(stack, partial=partial)):
            raise Unavailable(f"refused, since it is not the declared stack: {'; '.join(differences)}")

    def as_asked(self) -> Stack:
        """With the installed version, if none was asked for and that is known."""
        packages = self.interpreter.packages if "interpreter" in vars(self) else {}
        return replace(self.spec, version=self.spec.version or packages.get(self.spec.framework, "")).as_asked()


def installed(every: Sequence[Installation]) -> list[Installation]:
    """Of stacks in one interpreter, those whose framework it has.

    They name no version under which to file a `setup-error`, so an absent device is the user's error.
    """
    first = every[0]
    try:
        found = {"host": first.host, "python": first.python, "interpreter": first.interpreter}  # this may queue
        present = [each for each in every if each.spec.framework in first.interpreter.packages]
        for each in present or every:
            vars(each).update(found)
            _ = each.spec.compile_only or each.cards  # raises if there are none
    except SetupError as error:
        raise UsageError(error.in_full) from error
    if not present:
        wanted = " or ".join(dict.fromkeys(each.spec.framework for each in every))
        raise UsageError(f"{first.python} has no {wanted}; install it, or name another with --python")
    return present


def available(specs: Sequence[StackSpec], what: str, say: Callable[[str], None]) -> list[StackSpec]:
    """Those that this machine can have, installed. If there is none, the error says why it cannot have `what`."""
    found, reasons = [], []
    for spec in specs:
        try:
            Installation(spec).prepare(say)
        except Unavailable as error:
            reasons.append(f"{spec.name}: {error}")
            continue
        except SetupError:  # the stack's own failure, which its run records
            pass
        found.append(spec)
    if not found:
        raise UsageError("\n".join([f"this machine cannot have {what}", *reasons]))
    return found


def _check(spec: StackSpec) -> None:
    require("framework", [spec.framework], FRAMEWORKS)
    require("device kind", [spec.device], device_kinds())
    kind = device_kinds()[spec.device]
    require("setting", spec.settings, kind.settings_of(spec.framework))
    if not spec.compile_only:
        if spec.headers_only:
            raise UsageError("--depth headers is for compile-only stacks alone")
    elif not kind.compiler:
        able = [name for name, kind in device_kinds().items() if kind.compiler]
        raise UsageError(f"--compile-only needs a device kind that has a compiler: {' or '.join(able)}")
    elif not re.fullmatch(r"[a-z0-9_]{1,60}", spec.compile_only):
        example = kind.compiler.architecture
        raise UsageError(f"--compile-only {spec.compile_only}: that is no architecture, such as {example}")
    elif spec.framework != "jittor" or spec.settings:
        raise UsageError("--compile-only compiles Jittor, and takes no other --framework and no --set")
    elif spec.launcher:
        raise UsageError("--compile-only needs no card and does not go with --launcher; run opfarm on that side")
