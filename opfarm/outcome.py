"""What can happen to a case."""

from enum import Enum

INTERRUPTED = "interrupted"  # starts the reason of a `not-run` that leaves its run incomplete
NO_BINDING = "no binding"  # the reason of a `not-run` that says nothing about the stack
TOO_LARGE, TOO_COARSE = "too large", "too coarse"  # in the reasons of a `not-run` that no other run would lift


class Outcome(str, Enum):
    """Ordered from worst to best, which is how a cell of several cases picks the one it shows."""

    FAIL = "fail"
    CRASH = "crash"
    TIMEOUT = "timeout"
    COMPILE_ERROR = "compile-error"
    ERROR = "error"
    OOM = "oom"
    FLAKY = "flaky"
    FALLBACK = "fallback"
    UNSUPPORTED = "unsupported"
    DTYPE_MISMATCH = "dtype-mismatch"
    SETUP_ERROR = "setup-error"
    NOT_RUN = "not-run"
    COMPILED = "compiled"
    PASS = "pass"

    def __str__(self) -> str:
        return self.value

    def is_finding(self, mode: str) -> bool:
        """Whether this counts against the stack. Refusing mixed operands is a fair answer."""
        if self is Outcome.DTYPE_MISMATCH:
            return mode != "mixed"
        return self not in (Outcome.PASS, Outcome.COMPILED, Outcome.NOT_RUN)
