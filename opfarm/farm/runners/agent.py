"""A CI agent on this machine. What has been done is written down step by step, so a second try goes on from there."""

import json
import os
import pwd
import shutil
from abc import ABC, abstractmethod
from dataclasses import asdict, dataclass
from pathlib import Path
from urllib.parse import urlsplit

from opfarm.errors import UsageError
from opfarm.farm.runners.actions import Actions
from opfarm.farm.runners.files import as_json, state_dir, write_whole
from opfarm.farm.runners.runner import Runner


@dataclass
class AgentSetup:
    agent: str
    url: str  # of the farm's repository
    program: str  # the agent's folder, or its executable
    labels: list[str]
    server_id: int | None = None
    is_configured: bool = False
    has_service: bool = False

    @property
    def request(self) -> tuple[object, ...]:
        return self.agent, self.url, self.program, self.labels


def home_of(name: str) -> Path:
    return state_dir() / "agents" / name


def installation_of(name: str) -> AgentSetup | None:
    path = home_of(name) / "installation.json"
    try:
        return AgentSetup(**json.loads(path.read_bytes())) if path.exists() else None
    except (OSError, ValueError, TypeError) as error:
        raise UsageError(f"{path} cannot be read: {error}") from error


def checked_url(url: str) -> str:
    """A token is about to be sent there. No error repeats the address, which may hold one."""
    try:
        parts = urlsplit(url)
    except ValueError:
        raise UsageError("the repository's address is no URL") from None
    if "@" in url or parts.query or parts.fragment:
        raise UsageError("give the address of the repository's web page, with no user, token or query in it")
    if not (parts.scheme == "https" or (parts.scheme == "http" and parts.hostname in ("127.0.0.1", "localhost"))):
        raise UsageError("the repository's address must start with https://, since a token goes there")
    if "/" not in parts.path.strip("/"):
        raise UsageError("the repository's address must end with its owner and its name")
    return url.rstrip("/").removesuffix(".git")


def _user() -> str:
    """Not from $USER or $LOGNAME, which `su` leaves as they were."""
    try:
        return pwd.getpwuid(os.geteuid()).pw_name
    except KeyError:
        raise UsageError(f"a service needs an account, and the user id {os.geteuid()} has none") from None


class Agent(ABC):
    def __init__(self, runner: Runner, installation: AgentSetup, actions: Actions) -> None:
        self.runner, self.installation, self.actions = runner, installation, actions
        self.home, self.user = home_of(runner.name), _user()

    def register(self) -> None:
        if not os.geteuid():
            print("the farm's jobs will run as root on this machine")
        if not self.installation.is_configured:
            self.configure()
            self.note(is_configured=True)
        if not self.installation.has_service:
            self.install_service()
            self.note(has_service=True)
        self.service("start")

    def remove(self) -> None:
        _ = self.actions.token  # before the service is gone
        if self.installation.has_service:
            self.service("stop")
            self.service("uninstall")
            self.note(has_service=False)
        self.unconfigure()
        if self.actions.announce(f"delete {self.home}"):
            shutil.rmtree(self.home)

    def note(self, **progress: object) -> None:
        vars(self.installation).update(progress)
        if not self.actions.is_dry:
            self.home.mkdir(0o700, parents=True, exist_ok=True)
            write_whole(self.home / "installation.json", as_json(asdict(self.installation)))

    @abstractmethod
    def check(self) -> None:
        """Raise UsageError unless the agent's program is there."""

    @abstractmethod
    def configure(self) -> None: ...

    @abstractmethod
    def unconfigure(self) -> None:
        """Also after a `configure` that failed half way."""

    @abstractmethod
    def install_service(self) -> None: ...

    @abstractmethod
    def service(self, verb: str) -> None: ...
