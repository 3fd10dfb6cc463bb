"""farm.yaml, which makes the current folder a farm's repository."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from opfarm.case_id import CaseId
from opfarm.errors import UsageError
from opfarm.farm.night.zone import UTC
from opfarm.farm.runners.files import state_dir
from opfarm.runs.scope import Scope, scope_of
from opfarm.runs.suite_index import shipped_suite
from opfarm.stacks.document import Document
from opfarm.stacks.prune import BUDGET_GIB

FILE = Path("farm.yaml")
RESULTS = Path("results")


def _text(title: str, pattern: str) -> dict[str, str]:
    return {"title": title, "type": "string", "pattern": f"^{pattern}$"}


_KEYS = {
    "name": _text("a word of letters, digits, dots and dashes", r"\w[\w.-]{0,99}"),
    "branch": _text("a branch, such as main", r"\w[\w./-]{0,99}"),
    "timezone": _text("an IANA time zone, such as Asia/Shanghai", r"[\w/+-]{1,100}"),
    "tier": {"enum": ["quick", "default", "large"]},
    "ops": {"type": "array", "items": _text("an op's name", r"\w+")},
    "hours": _text("a number of hours above 0 and below 24", r"(?=.*[1-9])(1?[0-9]|2[0-3])(\.[0-9]+)?"),
    "disk_gib": _text("a number of GiB, such as 50", r"[0-9]{1,9}(\.[0-9]+)?"),
}
_SCHEMA = {"type": "object", "required": ["name"], "additionalProperties": False, "properties": _KEYS}


@dataclass(frozen=True)
class Settings:
    name: str
    branch: str = "main"
    tier: str = "large"
    ops: Sequence[str] = ()
    hours: float = 8
    disk_gib: float = BUDGET_GIB
    timezone: str = UTC

    @property
    def required(self) -> Scope:
        """What every stack owes every night. The large tier is only run where it fits."""
        return scope_of(shipped_suite(), tier="default" if self.tier == "large" else self.tier, ops=self.ops)

    @property
    def optional(self) -> list[CaseId]:
        return sorted(set(scope_of(shipped_suite(), tier=self.tier, ops=self.ops).cases) - set(self.required.cases))

    @property
    def state(self) -> Path:
        return state_dir() / "farms" / self.name

    @property
    def outbox(self) -> Path:
        """A results folder with what this machine has yet to send."""
        return self.state / "outbox"

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        from filelock import FileLock, Timeout  # slow to import

        try:
            held = FileLock(self.state / "lock").acquire(blocking=False)
        except Timeout:
            raise UsageError(f"another job of the farm {self.name} is at work on this machine") from None
        with held:
            yield


def load_settings() -> Settings:
    if not FILE.exists():
        raise UsageError(f"there is no {FILE} here; go to the farm's repository, or make one with `opfarm night init`")
    document = Document(FILE)
    document.validate(_SCHEMA)
    numbers = {key: float(document.data[key]) for key in ("hours", "disk_gib") if key in document.data}
    return Settings(**document.data | numbers)
