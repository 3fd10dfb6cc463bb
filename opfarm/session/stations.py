"""Where a stack's cases are examined, one at a time: on a card, on a null card, or by a compiler alone."""

from collections.abc import Callable
from typing import Any, Protocol

from opfarm.cases.case import Case
from opfarm.compiling.cases import BuildCase, HeaderCase, ImportCase
from opfarm.compiling.importing import Import
from opfarm.compiling.toolchain import Toolchain
from opfarm.fingerprint.case import fingerprint_on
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
    """For headers alone."""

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


class NullCardStation(WorkerStation):
    def __init__(self, examiner: Examiner, toolchain: Toolchain, imported: Import) -> None:
        super().__init__(examiner)
        self.toolchain, self.imported, self.card = toolchain, imported, ""

    def examine(self, case: Case | BuildCase) -> Verdict:
        if isinstance(case, HeaderCase):
            return self.toolchain.examine(case, self.examiner.seconds)
        if isinstance(case, ImportCase):
            return self.imported.examine(case)
        return self.imported.no_import if self.imported.obstacle else super().examine(case)

    def fingerprint(self, case: Case | BuildCase) -> str:
        return super().fingerprint(case) if isinstance(case, Case) else case.fingerprint
