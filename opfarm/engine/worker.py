"""One supervised worker on one card. Whatever becomes of it, the next request goes to one that has proved itself."""

import itertools
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from opfarm.diagnosis import diagnose
from opfarm.diagnosis.builtin.compilers import killed_compiler
from opfarm.engine.connection import Connection, Lost
from opfarm.engine.memory import WORKER_BYTES
from opfarm.engine.replies import check_ready, check_reply
from opfarm.engine.resources import Resources
from opfarm.engine.shipment import modules_for
from opfarm.errors import SetupError, Unavailable
from opfarm.stacks.device import Card, device_kinds
from opfarm.stacks.host import Host
from opfarm.stacks.spec import StackSpec
from opfarm.worker.wire import Message

START_SECONDS = 3600  # a first import can build the whole framework
PROOF_SECONDS = 600
GRACE_SECONDS = 60  # the worker enforces a case's time limit itself; this is for when it cannot
THREADS = "2"  # fixed, since the order of a parallel sum, and so its last bits, follow the thread count
START_TRIES = 3
_EXCEPTION = re.compile(r"^(?:\w+\.)*\w*(?:Error|Exception|Exit): .*", re.M)
_PLAIN_WORDS = re.compile(r"^[A-Za-z]{1,15}(?:[,:]? [A-Za-z]{1,15}){2,30}[.!]?$", re.M)
_UNWRITABLE_CACHE = re.compile(r"\] ((?:Read-only file system|Permission denied): '[^'\n]*/(?:\.cache|opfarm)\b.*)")


@dataclass(eq=False)
class Worker:
    resources: Resources
    spec: StackSpec
    python: str
    host: Host  # after the activation scripts
    card: Card
    variables: Mapping[str, str | None]  # what shows the worker its card alone
    toolkit: Mapping[str, str]  # the probed versions
    on_wait: Callable[[str], None] | None = None  # gets its latest output, and can end a long wait by raising
    computes: bool = True  # or else it has no known answers to give

    def __post_init__(self) -> None:
        self.kind = device_kinds()[self.spec.device]
        # Read now: a file that is edited during the run must not reach a restart.
        self._modules = modules_for(self.kind, self.resources.catalogue.packages)
        self.observed: Message = {}
        self._connection: Connection | None = None
        self._proven = False
        self._serials = itertools.count(1)

    def warm_up(self) -> None:
        """Have it load the framework, without waiting for that. If anything is wrong, `start` will say so."""
        try:
            self._launch()
        except (Lost, SetupError):
            self.close()

    def start(self) -> Connection:
        """Make sure of a proven process, or raise SetupError. A start that merely broke off is tried again."""
        if self._connection and self._proven:
            return self._connection
        for _ in range(START_TRIES - 1):
            try:
                return self._start()
            except Lost:
                self.close()  # Jittor, for one, exits after rebuilding its helpers and asks to be run again
        try:
            return self._start()
        except Lost as error:
            connection = self._connection
            self.close()
            failure = _setup_error(connection.output if connection else "", str(error))
            failure.is_machines |= bool(re.search("killed|signal (?:9|15)\\b", f"{error} {failure.log[-200:]}"))
            raise failure from error

    def _start(self) -> Connection:
        connection = self._connection or self._launch()
        ready, _ = connection.receive(PROOF_SECONDS if self.observed else START_SECONDS)
        check_ready(ready)
        self.observed = ready
        if self.computes and (failure := self._proof_failure(connection)):
            self.close()
            raise failure
        self._proven = True
        return connection

    def _launch(self) -> Connection:
        spec = self.spec
        environment = {"PYTHONDONTWRITEBYTECODE": "1", "OMP_NUM_THREADS": THREADS, "OMP_WAIT_POLICY": "passive"}
        config = {
            "modules": self._modules,
            "environment": {**environment, "OPENBLAS_NUM_THREADS": "1", "MKL_NUM_THREADS": None, **self.variables},
            "framework": spec.framework,
            "hooks": f"{self.kind.package}.{'no_card' if spec.compile_only else 'in_stack'}",
            "compile_only": bool(spec.compile_only),
            "compile_shim": self.resources.compile_shim,
            "is_host": self.kind.is_host,
            "chip": self.card.name,
            "settings": dict(spec.settings),
            "toolkit": [spec.device, sorted(self.toolkit.items())],
        }
        try:
            self._connection = Connection(self.python, self.host, self._waiting)
        except OSError as error:
            raise Unavailable(f"{self.python} does not start: {error.strerror}") from error
        self._connection.boot(config, START_SECONDS)
        return self._connection

    def _waiting(self, output: str) -> None:
        if self.on_wait:
            self.on_wait(output)

    def request(self, message: Message, arrays: Sequence[Any]) -> tuple[Message, list[Any]]:
        connection = self.start()
        try:
            return self._exchange(connection, message, arrays)
        except BaseException:
            self.close()
            raise

    def _exchange(self, connection: Connection, message: Message, arrays: Sequence[Any]) -> tuple[Message, list[Any]]:
        message = {**message, "serial": next(self._serials)}
        connection.send(message, arrays, GRACE_SECONDS + message["seconds"])
        reply, outputs = connection.receive(GRACE_SECONDS + message["seconds"], message["memory"])
        check_reply(message, reply, outputs)
        if reply["end"] in ("raised", "crashed") and (line := killed_compiler(f"{reply['log']}\n{reply.get('error')}")):
            raise Lost(f"the compiler was killed from outside, perhaps for want of memory: {line}")
        self._proven &= not reply.get("retired")
        return reply, outputs

    def _proof_failure(self, connection: Connection) -> SetupError | None:
        reply, _ = self._exchange(connection, {"do": "prove", "seconds": PROOF_SECONDS, "memory": WORKER_BYTES}, ())
        if reply["end"] == "killed":
            raise Lost("the worker was killed")
        if reply["end"] == "returned" and not diagnose(reply["log"], silent_only=True):
            return None
        error = _setup_error(f"{reply['log']}\n{reply.get('error', '')}", reply.get("exit") or reply.get("error", ""))
        return type(error)(f"the known answers did not come out: {error}", error.log)

    def recover(self, poisoned: bool) -> None:
        """After a failure. The process stays only if a new one is costly and this one still gives the known answers."""
        if not (self._connection and self._proven):
            return
        try:
            keep = not (poisoned or self.kind.is_host) and self._proof_failure(self._connection) is None
            if self._proven and not keep:
                self._proven = False
                self._connection.send({"do": "retire"}, (), GRACE_SECONDS)
        except Lost:
            self.close()

    def close(self) -> None:
        connection, self._connection, self._proven = self._connection, None, False
        if connection:
            connection.close()


def _setup_error(log: str, fallback: str) -> SetupError:
    if refusal := _UNWRITABLE_CACHE.search(log):
        return Unavailable(f"{refusal[1]}\nThe cache cannot be written. Set XDG_CACHE_HOME to a folder that can.", log)
    if diagnosis := diagnose(log):
        kind = Unavailable if diagnosis.is_machines else SetupError
        return kind(f"{diagnosis.cause}\n{diagnosis.advice}".strip(), log)
    told = _EXCEPTION.findall(log) or _PLAIN_WORDS.findall(log)  # any other line may hold anything
    return SetupError(told[-1] if told else fallback or "it did not start", log)
