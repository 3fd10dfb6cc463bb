"""A case on a compile-only stack: what of it compiles, and what cannot be known with no card."""

import re
from collections.abc import Mapping

from opfarm.cases.case import Case
from opfarm.cases.verdict.judge import Verdict
from opfarm.engine.attempt import arrays_for, read_reply, request_for
from opfarm.engine.case_runner import CaseRunner
from opfarm.engine.compiling.cases import BuildCase, HeaderCase, ImportCase
from opfarm.engine.compiling.importing import Import, lacking
from opfarm.engine.compiling.toolchain import absent_file, first_error
from opfarm.engine.connection import Lost
from opfarm.engine.limits import Judge
from opfarm.engine.worker import Worker
from opfarm.outcome import Outcome, Reason
from opfarm.stacks.stack import Stack
from opfarm.worker.jittor.device_compile import SETS_SHAPE
from opfarm.worker.jittor.libraries import NEEDS
from opfarm.worker.jittor.null_card import READS_VALUES
from opfarm.worker.wire import Message

_NEEDS_LIBRARY = re.compile(rf"(?:{NEEDS}|\] constructor) ([a-z]+)")
_WHILE_GENERATING = "Error happend during compilation"  # Jittor's words, before anything of a case is launched
# A card would give these too. Any other failure may be the null card's doing.
_CERTAIN = (Outcome.UNSUPPORTED, Outcome.DTYPE_MISMATCH, Outcome.TIMEOUT, Outcome.NOT_RUN)


class CompileRunner(CaseRunner):
    def __init__(self, worker: Worker, stack: Stack, imported: Import) -> None:
        super().__init__(worker, stack)
        self.imported = imported

    def prepare(self) -> None:
        if not self.stack.is_headers_only:
            super().prepare()

    def run(self, case: Case | BuildCase) -> Verdict:
        if isinstance(case, HeaderCase):
            return self.imported.toolchain.compile_header(case, self.resources.case_timeout)
        if isinstance(case, ImportCase):
            return self.imported.verdict(case)
        return self.imported.no_import if self.imported.obstacle else super().run(case)

    def _tried(self, case: Case, module: str, memory_bytes: int) -> Verdict:
        expectation = self.resources.references.expectation(case, {})
        request = request_for(expectation, module, self.resources.case_timeout, memory_bytes)
        try:
            reply, _ = self.worker.request(request, arrays_for(expectation))
        except Lost as error:
            return Verdict.interrupted(str(error))
        self.worker.recover(poisoned=True)  # Jittor remembers a library kernel that failed as if it had compiled
        if unknown := what_is_unknown(reply, self.imported.absent):
            return unknown
        if reply["end"] == "returned":
            return Verdict(Outcome.COMPILED)
        return judged(read_reply(expectation, request, reply, [], Judge({}, {}, has_scalars=False)).verdict)


def what_is_unknown(reply: Message, absent: Mapping[str, str]) -> Verdict | None:
    """Whatever follows a value that was never computed is no evidence, be it an error or none."""
    log = f"{reply['log']}\n{reply.get('error', '')}"
    if reply.get("fallback"):
        return Verdict(Outcome.NOT_RUN, f"no device kernel: {reply['fallback']}", reason=Reason.ON_CPU)
    for mark in (SETS_SHAPE, READS_VALUES):
        if mark in log:
            return _needs_card(mark.removeprefix("opfarm: "))
    needed = [absent[library] for library in _NEEDS_LIBRARY.findall(log) if library in absent]
    return lacking(needed[0]) if needed else None


def judged(failure: Verdict) -> Verdict:
    """What a failure on the null card says about a real one."""
    error = first_error(failure.log)
    if file := absent_file(error or failure.detail):
        return lacking(file)
    if failure.outcome in _CERTAIN:
        return failure
    if failure.outcome is Outcome.COMPILE_ERROR:
        return Verdict(Outcome.COMPILE_ERROR, error or failure.detail, log=failure.log)
    if failure.outcome is Outcome.ERROR and _WHILE_GENERATING in failure.log:
        return failure
    return _needs_card(f"it stopped with {failure.outcome}: {failure.detail}", failure.log)


def _needs_card(cause: str, log: str = "") -> Verdict:
    return Verdict(Outcome.NOT_RUN, f"it needs a card: {cause}", log=log, reason=Reason.NEEDS_CARD)
