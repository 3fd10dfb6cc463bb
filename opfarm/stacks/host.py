"""The machine as a stack sees it. Probes look only through this, so tests can hand them any machine."""

from __future__ import annotations

import fcntl
import glob
import os
import subprocess
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

TOOL_SECONDS = 30
HUNG = 124


class Process(Protocol):
    stdin: Any
    stdout: Any
    stderr: Any

    def wait(self, timeout: float) -> object: ...

    def kill(self) -> None: ...


@dataclass(frozen=True)
class Host:
    environ: Mapping[str, str] = field(default_factory=lambda: dict(os.environ))

    is_far = False  # behind a launcher

    def python(self) -> str:
        """One that runs here."""
        return sys.executable

    def spawn(self, *command: str) -> Process:
        """In a session of its own, which Ctrl-C does not reach."""
        pipe = subprocess.PIPE
        return subprocess.Popen(command, 0, None, pipe, pipe, pipe, env=self.environ, start_new_session=True)

    def evaluate(self, function: Callable[[], Any], *needs: str) -> Any:
        """What `function` returns here, as JSON. Its module is Python 3.8, and imports no package but `needs`."""
        return function()

    def run(self, *command: str, seconds: float = TOOL_SECONDS, feed: str = "") -> tuple[int, str]:
        """A tool's exit status and output: 127 if it cannot be started, HUNG if it hangs."""
        try:
            done = subprocess.run(
                command,
                env=self.environ,
                input=feed,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                errors="replace",
                timeout=seconds,
            )
        except OSError as error:
            return 127, str(error)
        except subprocess.TimeoutExpired as error:
            return HUNG, str(error)
        return done.returncode, done.stdout

    def read(self, path: str) -> str:
        """A file's text, empty if it cannot be read."""
        try:
            return Path(path).read_text(encoding="utf-8-sig", errors="replace")
        except OSError:
            return ""

    def glob(self, pattern: str) -> list[str]:
        return sorted(glob.glob(pattern))

    def resolve(self, path: str) -> str:
        return os.path.realpath(path)

    def cores(self) -> int:
        return len(os.sched_getaffinity(0))

    def lock(self, path: str) -> int | None:
        """For `unlock`, or None if another holds it. Every user can take it."""
        try:
            descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW)  # O_CREAT is refused on another user's file
        except FileNotFoundError:
            descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_CREAT)
            os.fchmod(descriptor, 0o644)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            os.close(descriptor)
            return None
        return descriptor

    def unlock(self, descriptor: int) -> None:
        os.close(descriptor)


def parse_environment(text: str) -> dict[str, str]:
    """As `env -0` prints it."""
    return dict(entry.split("=", 1) for entry in text.split("\0") if "=" in entry)
