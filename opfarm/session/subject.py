"""A stack that was asked for, on its way to being started: activated, probed, and built if it is declared."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

from opfarm.errors import SetupError
from opfarm.launch.far_host import is_lost
from opfarm.launch.link import has_lost, reach
from opfarm.stacks.build import Build, build_of
from opfarm.stacks.declared import Declared
from opfarm.stacks.device import Card, Probe, device_kinds
from opfarm.stacks.environment import python_of
from opfarm.stacks.host import Host
from opfarm.stacks.python import Interpreter, NoPython, inspect_python
from opfarm.stacks.stack import Stack, Target, Unavailable


class Subject:
    def __init__(self, target: Target, declared: Declared | None = None) -> None:
        self.target, self.declared = target, declared
        self.kind = device_kinds()[target.device]
        self.needs_no_card = self.kind.is_host or bool(target.compile_only)
        self.headers_only = False

    @classmethod
    def of(cls, declared: Declared) -> "Subject":
        return cls(declared.target, declared)

    @cached_property
    def host(self) -> Host:
        return reach(self.target.launcher, self.target.python, self.target.activate)

    @property
    def node(self) -> str:
        """Its name under Slurm, and else empty."""
        return self.host.environ.get("SLURMD_NODENAME", "")

    def is_cut_off(self) -> bool:
        """Whether the link to it has been lost, be it before its activation had ended."""
        return is_lost(self.host) if "host" in vars(self) else has_lost(self.target.launcher)

    @cached_property
    def probe(self) -> Probe:
        return self.kind.probe(self.host)

    @cached_property
    def interpreter(self) -> Interpreter:
        return inspect_python(self.target.python, self.host)

    @cached_property
    def build(self) -> Build:
        return build_of(self.target.framework, self.target.python, self.host)

    @cached_property
    def cards(self) -> list[Card]:
        """Those of the declared chip; never none."""
        if not (cards := self.probe.cards):
            hints = [] if self.declared else self.kind.review(self.interpreter.packages, self.probe)
            raise Unavailable(
                "\n  ".join([f"there is no {self.kind.name} device to run on", *self.probe.problems, *hints])
            )
        declared = self.declared
        if declared and not (cards := [card for card in cards if declared.accepts_chip(card.name, card.family)]):
            found = sorted({f"{card.name} ({card.family})" for card in self.probe.cards})
            raise Unavailable(f"there is no {declared.chip} chip here, only {', '.join(found)}")
        return cards

    def prepare(self, say: Callable[[str], None]) -> None:
        """Raise SetupError if it cannot be had. Whatever can be checked before an install is checked first."""
        if self.target.compile_only:
            assert self.kind.compiler
            self.kind.compiler.require(self.host)
        else:
            card = self.cards[0]
            fixed = {part: version for part, version in self.probe.versions.items() if part not in self.kind.bundled}
            self.verify(Stack(self.target.framework, self.kind.name, card.name, card.family, fixed), partial=True)
        if not self.declared:
            return
        self.target = replace(self.target, python=self._installed(self.declared, say))
        try:
            packages = self.interpreter.packages
        except NoPython as error:
            raise Unavailable("its interpreter does not run as Python 3.8 or newer", error.output) from error
        if self.target.framework not in packages:
            raise Unavailable(f"{self.target.python} has no {self.target.framework}")
        known = {name: version for name, version in packages.items() if version != "unknown"}
        self.verify(replace(self.as_asked(), versions={**known, "python": self.interpreter.version}), partial=True)

    def _installed(self, declared: Declared, say: Callable[[str], None]) -> str:
        try:
            return python_of(declared, self.host, say, bare=self.headers_only)
        except SetupError:
            if self.headers_only or not declared.compile_only:
                raise
        return python_of(declared, self.host, say, bare=True)  # its import will name the package that is absent

    def verify(self, stack: Stack, *, partial: bool = False) -> None:
        if self.declared and (differences := list(self.declared.differences(stack, partial=partial))):
            raise Unavailable(f"refused, since it is not the declared stack: {'; '.join(differences)}")

    def as_asked(self) -> Stack:
        if self.declared:
            return self.at_depth(self.declared.as_asked())
        framework = self.target.framework
        return self.at_depth(self.target.as_asked({framework: self.interpreter.packages[framework]}))

    def at_depth(self, stack: Stack) -> Stack:
        return stack.as_headers_only() if self.headers_only else stack
