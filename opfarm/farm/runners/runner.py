"""The list of runners: a file for each, so that two registrations never conflict."""

import contextlib
import json
import platform
import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path

import msgspec

from opfarm.errors import SetupError, UsageError, require
from opfarm.farm.runners.files import as_json, write_whole
from opfarm.stacks.device import device_kinds
from opfarm.stacks.host import Host

FOLDER = Path("runners")
NAME = r"[a-z0-9][a-z0-9_-]{0,39}"  # safe as a file, a label, a service and a word in a shell
AGENTS = GITHUB, GITLAB, CRON, MANUAL = "github", "gitlab", "cron", "manual"

_FILE_LIMIT = 1 << 20


@dataclass(frozen=True)
class Device:
    kind: str
    name: str
    family: str
    count: int = 1


@dataclass(frozen=True)
class Runner:
    name: str
    agent: str
    architecture: str
    devices: list[Device]
    compilers: list[str] = field(default_factory=list)  # the device kinds that it can compile for
    stacks: list[str] = field(default_factory=list)  # patterns; if there are any, it takes those stacks and no others

    @property
    def label(self) -> str:
        """The one by which a job finds this machine."""
        return f"opfarm-{self.name}"

    @property
    def labels(self) -> list[str]:
        words = [word for device in self.devices for word in (device.kind, f"{device.kind}-{device.family}")]
        plain = (re.sub(r"[^a-z0-9_.]+", "-", word.lower()).strip("-") for word in (self.architecture, *words))
        return [self.label, *dict.fromkeys(plain)]

    def save(self) -> None:
        write_whole(path_of(self.name), as_json(asdict(self)))


def path_of(name: str) -> Path:
    if not re.fullmatch(NAME, name):
        raise UsageError(f"{name!r} cannot name a runner: use up to 40 lower-case letters, digits, - and _")
    return FOLDER / f"{name}.json"


def probe_runner(name: str, agent: str, host: Host, stacks: Sequence[str]) -> Runner:
    devices, compilers = [], []
    for kind in device_kinds().values():
        chips = [(card.name, card.family) for card in kind.probe(host).cards]
        devices += [Device(kind.name, *chip, chips.count(chip)) for chip in dict.fromkeys(chips)]
        if kind.compiler:
            with contextlib.suppress(SetupError):
                kind.compiler.require(host)
                compilers.append(kind.name)
    return Runner(name, agent, platform.machine(), devices, compilers, list(stacks))


def load_runners() -> list[Runner]:
    return [_load(path) for path in sorted(FOLDER.glob("*.json"))]


def _load(path: Path) -> Runner:
    try:
        if path.stat().st_size > _FILE_LIMIT:
            raise ValueError(f"it is larger than {_FILE_LIMIT >> 10} KiB")
        fields = json.loads(path.read_bytes())
        runner = msgspec.convert(fields, Runner)
        require("key", fields, vars(runner))
        if path_of(runner.name) != path:
            raise ValueError(f"it names the runner {runner.name}")
        if runner.agent not in AGENTS:
            raise ValueError(f"its agent is none of {', '.join(AGENTS)}")
    except RecursionError:
        raise UsageError(f"{path} is no runner's record: it is nested too deeply") from None
    except (OSError, ValueError, msgspec.ValidationError, UsageError) as error:
        raise UsageError(f"{path} is no runner's record: {error}") from error
    return runner
