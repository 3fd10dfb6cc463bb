"""How a test in one of xdist's processes reaches the engine.

There is one engine, so the cards are locked once, a launcher queues once, and each stack gets one run.
"""

import contextlib
import itertools
import os
import threading
from functools import partial
from multiprocessing import AuthenticationError
from multiprocessing.connection import Client, Connection, Listener
from typing import Any

import pytest

from opfarm.errors import Abandoned


class Server:
    def __init__(self, controller: object) -> None:
        self.address, self.key = f"\0opfarm-{os.urandom(8).hex()}", os.urandom(32)
        self._controller, self._listener = controller, Listener(self.address, backlog=256, authkey=self.key)
        self._is_closed = False
        threading.Thread(target=self._accept, daemon=True).start()

    def close(self) -> None:
        self._is_closed = True
        self._listener.close()

    def _accept(self) -> None:
        slots = itertools.count()
        while not self._is_closed:
            with contextlib.suppress(OSError, EOFError, AuthenticationError):
                threading.Thread(target=self._serve, args=(self._listener.accept(), next(slots)), daemon=True).start()

    def _serve(self, connection: Connection, slot: int) -> None:
        def check() -> None:
            if connection.poll():  # the test has gone on, or its process has ended
                raise Abandoned

        own: dict[str, dict[str, Any]] = {"run": {"slot": slot, "check": check}, "restore": {"slot": slot}}
        with connection, contextlib.suppress(OSError, EOFError):
            while True:
                serial, method, arguments = connection.recv()
                try:
                    answer = getattr(self._controller, method)(*arguments, **own.get(method, {}))
                except Abandoned:
                    continue
                except Exception as error:
                    answer = error
                connection.send((serial, answer))


class RemoteController:
    """It has the methods of the controller that tests call."""

    def __init__(self, config: pytest.Config) -> None:
        address, key, self.stacks, self.setup_errors = vars(config)["workerinput"]["opfarm"]
        self._connection, self._serials = Client(address, authkey=key), itertools.count()
        self.announce, self.run, self.skip, self.restore = (
            partial(self._ask, method) for method in ("announce", "run", "skip", "restore")
        )

    def _ask(self, method: str, *arguments: object) -> Any:
        serial, answered = next(self._serials), None
        self._connection.send((serial, method, arguments))
        while answered != serial:  # the answer for an abandoned test may come first
            self._connection.poll(None)  # a plugin's timeout then falls here, and not in the middle of a message
            answered, answer = self._connection.recv()
        if isinstance(answer, Exception):
            raise answer
        return answer
