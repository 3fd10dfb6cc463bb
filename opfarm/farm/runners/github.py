"""GitHub's agent. Given an access token, it fetches its own tokens for registration and removal."""

import os
from pathlib import Path

from opfarm.errors import UsageError
from opfarm.farm.runners.agent import Agent


class GitHubAgent(Agent):
    @property
    def folder(self) -> Path:
        return Path(self.installation.program)

    def check(self) -> None:
        if not (self.folder / "config.sh").is_file():
            raise UsageError(f"{self.folder} has no config.sh; unpack GitHub's runner there, or name it with --agent")

    def configure(self) -> None:
        if (self.folder / ".runner").exists():
            raise UsageError(f"the agent in {self.folder} serves something else; unpack another copy for opfarm")
        identity = "--url", self.installation.url, "--name", self.runner.name
        self._config("--unattended", "--replace", *identity, "--labels", ",".join(self.installation.labels))

    def unconfigure(self) -> None:
        if self.installation.is_configured:
            self._config("remove")

    def install_service(self) -> None:
        self.actions.run("./svc.sh", "install", self.user, folder=self.folder, as_root=True)

    def service(self, verb: str) -> None:
        self.actions.run("./svc.sh", verb, folder=self.folder, as_root=True)

    def _config(self, *arguments: str) -> None:
        # It refuses root without this, also for a removal. Its service has no such check.
        script = ["./config.sh"] if os.geteuid() else ["env", "RUNNER_ALLOW_RUNASROOT=1", "./config.sh"]
        self.actions.run(*script, *arguments, folder=self.folder, ACTIONS_RUNNER_INPUT_PAT=self.actions.token)
