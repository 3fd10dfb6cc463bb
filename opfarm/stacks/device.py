"""What a folder of `devices/` provides, and how the engine finds it."""

import hashlib
import importlib
import pkgutil
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from typing import ClassVar

from opfarm.stacks.compiler import DeviceCompiler
from opfarm.stacks.host import Host
from opfarm.stacks.stack import DOWNLOADS


@dataclass(frozen=True)
class Card:
    """One compute device."""

    id: str  # what `DeviceKind.select` needs to show a process this card alone
    name: str
    family: str
    memory_mib: int | None
    address: str  # names the card on this machine whatever is visible; the key of its lock

    @property
    def label(self) -> str:
        """What runs call it. An address may hold a serial number, which is not for publishing."""
        return hashlib.sha256(self.address.encode()).hexdigest()[:6]

    @property
    def title(self) -> str:
        return self.id if self.id.isdecimal() else self.label


@dataclass(frozen=True)
class Probe:
    cards: list[Card] = field(default_factory=list)  # only those that the user's *_VISIBLE_DEVICES leave
    versions: dict[str, str] = field(default_factory=dict)  # by stack part: driver, firmware, cann, dtk, ...
    problems: list[str] = field(default_factory=list)  # each says what is wrong and what to do
    lacks: dict[str, str] = field(default_factory=dict)  # by framework: a problem for that one alone


class DeviceKind(ABC):
    """A folder of `devices/` has an instance named KIND, `signatures.py`, and `in_stack.py` for the worker."""

    name: ClassVar[str]  # the pytest marker and the value of --device
    is_host: ClassVar[bool] = False  # computes in the host's memory: no card to lock, and safe to fork
    settings: ClassVar[Mapping[str, str]] = {}  # the on/off switches that --set takes, with their help
    bundled: ClassVar[tuple[str, ...]] = ()  # probed parts of which a framework may bring its own version
    compiler: ClassVar[DeviceCompiler | None] = None  # for compile-only stacks

    @abstractmethod
    def probe(self, host: Host) -> Probe:
        """The cards and vendor software of `host`. Without a card there is at least one problem."""

    def select(self, card: Card, host: Host) -> dict[str, str | None]:
        """Changes to a worker's environment (None unsets): `card` becomes device 0, and no warning is silenced."""
        return {}

    def may_saturate(self, card: Card, host: Host) -> bool:
        """Whether its vendor says that it has no Inf and NaN. On any other card, saturating is a kernel's fault."""
        return False

    def review(self, packages: Mapping[str, str], probe: Probe) -> list[str]:
        """Likely reasons why a Python with these package versions does not work on this kind."""
        return []

    def settings_of(self, framework: str) -> list[str]:
        return [*self.settings, *([DOWNLOADS] if framework == "jittor" else [])]

    @property
    def package(self) -> str:
        return type(self).__module__


@cache
def device_kinds() -> dict[str, DeviceKind]:
    devices = importlib.import_module("opfarm.devices")
    modules = pkgutil.iter_modules(devices.__path__, "opfarm.devices.")
    kinds = [importlib.import_module(module.name).KIND for module in modules]
    return {kind.name: kind for kind in kinds}
