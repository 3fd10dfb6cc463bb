"""Everything that registration does to a machine or a server: said first, skipped in a dry run, and free of tokens."""

import http.client
import json
import os
import shlex
import subprocess
import urllib.error
import urllib.request
from pathlib import Path
from typing import Any

from opfarm.errors import UsageError
from opfarm.reports.terminal import printable

TOKEN = "OPFARM_TOKEN"
_SECONDS = 30


class Actions:
    def __init__(self, is_dry: bool) -> None:
        self.is_dry = is_dry
        self._token = os.environ.get(TOKEN, "").strip()
        self._secrets = {self._token}

    @property
    def token(self) -> str:
        if not (self.is_dry or (self._token and self._token.isascii() and self._token.isprintable())):
            raise UsageError(f"put an access token in the environment, as with `read -rs {TOKEN}; export {TOKEN}`")
        return self._token

    def announce(self, action: str) -> bool:
        """Whether to go ahead."""
        print(f"{'would ' * self.is_dry}{action}", flush=True)
        return not self.is_dry

    def run(self, *command: str, folder: Path | None = None, as_root: bool = False, **secrets: str) -> None:
        """`secrets` reach the program through its environment, which other users cannot read."""
        command = ("sudo", *command) if as_root and os.geteuid() else command
        self._secrets.update(secrets.values())
        if not self.announce(" ".join(["run", *(f"{name}=<secret>" for name in secrets), shlex.join(command)])):
            return
        # GitHub's agent would keep the library path for every job, and with it one release of a vendor's toolkit.
        inherited = {name: value for name, value in os.environ.items() if name not in (TOKEN, "LD_LIBRARY_PATH")}
        try:
            done = subprocess.run(
                command, cwd=folder, env=inherited | secrets, stdin=subprocess.DEVNULL, capture_output=True
            )
        except OSError as error:
            raise UsageError(f"{command[0]} cannot be run: {error.strerror}") from error
        if done.returncode:
            output = self._hidden((done.stdout + done.stderr).decode(errors="replace").strip())
            raise UsageError(f"{shlex.join(command)} failed with status {done.returncode}:\n{output}")

    def request(self, method: str, url: str, body: object = None, **wanted: Any) -> dict[str, Any]:
        """The `wanted` fields of a JSON API's answer; a dry run gets their given values."""
        data = json.dumps(body) if body else ""
        if not self.announce(f"ask {method} {url} {data}".strip()):
            return wanted
        request = urllib.request.Request(url, data.encode() or None, {"Content-Type": "application/json"})
        request.method = method
        request.add_unredirected_header("Authorization", f"Bearer {self.token}")
        try:
            with urllib.request.urlopen(request, timeout=_SECONDS) as response:
                answer = json.load(response) if wanted else {}
            return {name: answer[name] for name in wanted}
        except urllib.error.HTTPError as error:
            if (method, error.code) == ("DELETE", 404):  # it is gone already
                return {}
            said = self._hidden(error.read(1 << 16).decode(errors="replace"))[:300]
            raise UsageError(f"{method} {url} was refused with status {error.code}: {said}") from None
        except (OSError, http.client.HTTPException) as error:
            raise UsageError(f"{method} {url} failed: {getattr(error, 'reason', error)}") from None
        except (ValueError, TypeError, KeyError):
            raise UsageError(f"the answer to {method} {url} has no {' or '.join(wanted)}") from None

    def _hidden(self, text: str) -> str:
        for secret in filter(None, self._secrets):
            text = text.replace(secret, "<secret>")
        return printable(text)
