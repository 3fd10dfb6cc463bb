"""GitLab's agent, with a configuration and a service of its own. Its tags and protection are set through the API."""

import shutil
from urllib.parse import quote, urlsplit

from opfarm.errors import UsageError
from opfarm.farm.runners.agent import Agent


class GitLabAgent(Agent):
    @property
    def server(self) -> str:
        return urlsplit(self.installation.url)._replace(path="").geturl()

    @property
    def config(self) -> str:
        return f"--config={self.home / 'config.toml'}"

    def check(self) -> None:
        if not shutil.which(self.installation.program):
            raise UsageError(f"there is no program {self.installation.program}; install it, or name it with --agent")

    def configure(self) -> None:
        self.unconfigure()
        path = quote(urlsplit(self.installation.url).path.strip("/"), safe="")
        project = self.actions.request("GET", f"{self.server}/api/v4/projects/{path}", id="ID")
        wanted = {
            "runner_type": "project_type",
            "project_id": project["id"],
            "description": self.runner.name,
            "tag_list": self.installation.labels,
            "run_untagged": False,
            "locked": True,
            "access_level": "ref_protected",  # it takes no job from an unprotected branch or a fork
        }
        created = self.actions.request("POST", f"{self.server}/api/v4/user/runners", wanted, id=0, token="")
        self.note(server_id=created["id"])
        options = self.config, f"--url={self.server}", f"--name={self.runner.name}", "--executor=shell"
        program = self.installation.program
        self.actions.run(program, "register", "--non-interactive", *options, CI_SERVER_TOKEN=created["token"])

    def unconfigure(self) -> None:
        if self.installation.server_id:
            self.actions.request("DELETE", f"{self.server}/api/v4/runners/{self.installation.server_id}")
            self.note(server_id=None, is_configured=False)

    def install_service(self) -> None:
        # With --user the service itself would stay root, and obey a file that its jobs can write.
        self.service("install", self.config, f"--working-directory={self.home}", f"--init-user={self.user}")

    def service(self, verb: str, *options: str) -> None:
        self.actions.run(self.installation.program, verb, f"--service={self.runner.label}", *options, as_root=True)
