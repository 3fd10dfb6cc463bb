"""What can happen to a case."""

from enum import Enum


class Reason:
    """Why a case is `not-run` or `unsupported`, or in what way it is a `fail`."""

    INTERRUPTED = "interrupted"  # leaves its run incomplete
    INTERNAL = "internal-error"  # so does this: a bug in opfarm
    SKIPPED = "skipped"  # by a pytest mark or hook
    NO_BINDING = "no-binding"
    NO_HEADER = "no-header"
    NO_IMPORT = "no-import"  # this one and the next three: on a compile-only stack
    LACKING = "lacking"
    NEEDS_CARD = "needs-card"
    ON_CPU = "on-cpu"
    TOO_LARGE = "too-large"
    TOO_COARSE = "too-coarse"
    OUTDATED = "outdated"  # never in a run: the case has changed since
    LIMIT = "limit"  # the stack has no such dtype, or no Inf and NaN
    MISSING_PART = "missing-part"  # a library, package or compiler that only some ops need is not installed
    VALUES = "values"
    SHAPE = "shape"
    DTYPE = "dtype"
    OVERWRITTEN = "overwritten"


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
