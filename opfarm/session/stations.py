"""Where a stack's cases are examined, one at a time: on a worker, or by a compiler."""

from collections.abc import Callable
from typing import Any, Protocol

from opfarm.cases.case import Case
from opfarm.fingerprint.case import fingerprint_on
from opfarm.headers.cases import HeaderCase
from opfarm.headers.toolchain import Toolchain
from opfarm.supervisor.examiner import Examiner, binding_module
from opfarm.verdict.judge import Verdict


class Station(Protocol):
    card: str  # its label; empty if it is none

    def examine(self, case: Any) -> Verdict: ...

    def fingerprint(self, case: Any) -> str: ...

    def on_wait(self, check: Callable[[], None]) -> None:
        """Have `check` called during long waits, which it can end by raising."""

    def close(self) -> None: ...


class WorkerStation:
    def __init__(self, examiner: Examiner) -> None:
        self.examiner, self.worker, self.stack = examiner, examiner.worker, examiner.stack
        self.card = "" if self.worker.kind.is_host else self.worker.seat.card.label

    def examine(self, case: Case) -> Verdict:
        return self.examiner.examine(case)

    def fingerprint(self, case: Case) -> str:
        return fingerprint_on(self.stack, case, binding_module(case, self.stack))

    def on_wait(self, check: Callable[[], None]) -> None:
        self.worker.on_wait = lambda output: check()

    def close(self) -> None:
        self.worker.close()


class CompilerStation:
    card = ""

    def __init__(self, toolchain: Toolchain, seconds: float) -> None:
        self.toolchain, self.seconds = toolchain, seconds

    def examine(self, case: HeaderCase) -> Verdict:
        return self.toolchain.examine(case, self.seconds)

    def fingerprint(self, case: HeaderCase) -> str:
        return case.fingerprint

    def on_wait(self, check: Callable[[], None]) -> None:
        """Ctrl-C reaches the compiler itself."""

    def close(self) -> None:
        pass
