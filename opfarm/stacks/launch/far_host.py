"""The machine behind a launcher. Each method is an order to its remote agent, which calls `Host`'s own there."""

import itertools
import json
import os
import select
import subprocess
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from opfarm.errors import Unavailable
from opfarm.stacks.host import Host, Process
from opfarm.stacks.launch import multiplexer, remote_agent
from opfarm.stacks.launch.bundle import bundled, receiver, sources
from opfarm.stacks.launch.multiplexer import ORDERS, Multiplexer
from opfarm.worker import processes

AGENT_MODULES = (remote_agent.__name__, multiplexer.__name__, Host.__module__, processes.__name__)

LOST = "the launcher's connection was lost, or its job was ended"


_stream_numbers = itertools.count(ORDERS + 1, 3)


class FarProcess:
    def __init__(self, link: Multiplexer, order: dict[str, Any]) -> None:
        if link.is_closed:
            raise Unavailable(LOST)
        (stdin, feed), (results, stdout), (errors, stderr) = os.pipe(), os.pipe(), os.pipe()
        self.stdin, self.stdout, self.stderr = (
            os.fdopen(descriptor, mode, 0) for descriptor, mode in ((feed, "wb"), (results, "rb"), (errors, "rb"))
        )
        stream = next(_stream_numbers)
        link.deliver(stream + 1, stdout)
        link.deliver(stream + 2, stderr)
        link.send(ORDERS, json.dumps({**order, "stream": stream}).encode())
        link.forward(stream, stdin)

    def wait(self, timeout: float) -> None:
        """It has ended, with all its children, when nothing holds its standard error."""
        hangup = select.poll()
        hangup.register(self.stderr, select.POLLHUP)
        if not hangup.poll(timeout * 1000):
            raise subprocess.TimeoutExpired("the far process", timeout)

    def kill(self) -> None:
        """Left to the remote agent, which kills all that it started when the run ends."""


@dataclass(frozen=True, kw_only=True)
class FarHost(Host):
    link: Multiplexer
    interpreter: str = ""  # the stack's

    is_far = True

    def python(self) -> str:
        return self.interpreter

    def spawn(self, *command: str) -> Process:
        return self._order("spawn", self._at_home(command), {})

    def run(self, *command: str, **options: Any) -> tuple[int, str]:
        status, output = self.ask("run", *self._at_home(command), **options)
        return status, output

    def evaluate(self, function: Callable[[], Any], *needs: str) -> Any:
        modules = sources(*AGENT_MODULES, function.__module__, *needs)
        config = {"modules": modules, "module": function.__module__, "function": function.__name__}
        output = self.run(self.interpreter, *receiver(), feed=bundled(f"{remote_agent.__name__}.evaluate", config))[1]
        _, found, answer = output.partition(remote_agent.ANSWER_MARK)
        if not found:
            raise Unavailable(f"{function.__module__} failed on the far side", output)
        return json.loads(answer.splitlines()[0])

    def read(self, path: str) -> str:
        return str(self.ask("read", path))

    def glob(self, pattern: str) -> list[str]:
        return list(self.ask("glob", pattern))

    def resolve(self, path: str) -> str:
        return str(self.ask("resolve", path))

    def cores(self) -> int:
        return int(self.ask("cores"))

    def lock(self, path: str) -> int | None:
        descriptor: int | None = self.ask("lock", path)
        return descriptor

    def unlock(self, descriptor: int) -> None:
        self.ask("unlock", descriptor)

    def ask(self, name: str, *arguments: object, **options: object) -> Any:
        process = self._order(name, arguments, options)
        with process.stdin, process.stdout, process.stderr:
            answer, failure = process.stdout.read(), process.stderr.read().decode(errors="replace")
        try:
            return json.loads(answer)[0]
        except ValueError as error:
            raise Unavailable("a request failed on the far side" if failure else LOST, failure) from error

    def _order(self, name: str, arguments: Sequence[object], options: dict[str, object]) -> FarProcess:
        order = {"do": name, "arguments": arguments, "options": options, "environ": dict(self.environ)}
        return FarProcess(self.link, order)

    def _at_home(self, command: Sequence[str]) -> list[str]:
        program, *arguments = command
        return [self.environ.get("HOME", "~") + program[1:] if program.startswith("~/") else program, *arguments]


def is_lost(host: Host) -> bool:
    """Whether the link to it has ended. For a silent link, the answer waits until that is given up."""
    try:
        if host.is_far:
            host.cores()
    except Unavailable:
        return True
    return False
