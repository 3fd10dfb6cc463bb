"""From a case to its verdict: run it, read what happened, and confirm a failure on a healthy worker."""

from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace

from opfarm.cases.case import Case
from opfarm.cases.verdict.expectation import Expectation
from opfarm.cases.verdict.judge import Verdict
from opfarm.engine import limits, memory
from opfarm.engine.attempt import Attempt, arrays_for, interrupted, read_reply, request_for
from opfarm.engine.card_locks import CardPlace
from opfarm.engine.connection import Lost
from opfarm.engine.worker import PROOF_SECONDS, Worker
from opfarm.errors import SetupError, SuiteError
from opfarm.outcome import Outcome, Reason
from opfarm.stacks.stack import Stack
from opfarm.worker.wire import Message

_CERTAIN = (Outcome.PASS, Outcome.NOT_RUN, Outcome.FALLBACK)  # a second try would add nothing
_KEPT_CHARACTERS = 32 << 10  # of each end of a case's output, once it has been diagnosed


class OutOfOrder(SetupError):
    """The worker can take no more cases. Without a verdict, this one is for another to try."""

    verdict: Verdict | None = None


class CaseRunner:
    """It has one worker, and takes one case at a time."""

    def __init__(self, worker: Worker, stack: Stack) -> None:
        self.worker, self.stack, self.resources = worker, stack, worker.resources
        has_card = worker.computes and not worker.kind.is_host
        self.card = worker.card.label if has_card else ""
        self._place = CardPlace.of(worker.kind.name, worker.card, worker.host) if has_card else None
        self.capabilities: Mapping[str, bool] = {}
        self._missing: set[str] = set()  # the details of the parts that a new process lacked too

    def observe_capabilities(self) -> dict[str, bool]:
        def tried(case: Case) -> Verdict:
            expectation = Expectation(case, {})
            request = request_for(expectation, self.stack.framework, PROOF_SECONDS, memory.WORKER_BYTES)
            return self._undisturbed_attempt(expectation, request)

        return limits.observe(tried, self.worker.kind.may_saturate(self.worker.card, self.worker.host))

    def prepare(self) -> None:
        with self._turn():
            self.worker.start()

    def run(self, case: Case) -> Verdict:
        module = case.binding(self.stack.framework, self.stack.versions)
        if not module:
            return Verdict(Outcome.NOT_RUN, "no binding", reason=Reason.NO_BINDING)
        if limit := limits.lacking_dtype(case, self.capabilities):
            return limit
        size = memory.needed(case, self.worker.kind.is_host)
        try:
            with self._turn(), memory.reserved(size, self.worker.host) as fits:
                if fits:
                    return self._tried(case, module, memory.WORKER_BYTES + size)
        except OutOfOrder:
            raise
        except SetupError as error:
            raise self._out_of_order(error) from error
        detail = f"too large for this machine: needs {size / memory.GIB:.0f} GiB"
        return Verdict(Outcome.NOT_RUN, detail, reason=Reason.TOO_LARGE)

    def _turn(self) -> AbstractContextManager[None]:
        return self.resources.cards.turn(self._place, self.worker.close) if self._place else nullcontext()

    def _tried(self, case: Case, module: str, memory_bytes: int) -> Verdict:
        expectation = self.resources.references.expectation(case, self.stack.precision)
        request = request_for(expectation, module, self.resources.case_timeout, memory_bytes)
        first = self._undisturbed_attempt(expectation, request)
        if first.outcome in _CERTAIN or first.reason == Reason.LIMIT or first.detail in self._missing:
            return first
        return self._confirmed(first, expectation, request)

    def _confirmed(self, first: Verdict, expectation: Expectation, request: Message) -> Verdict:
        try:
            if first.reason == Reason.MISSING_PART:
                self.worker.recover(poisoned=True)
            second = self._undisturbed_attempt(expectation, request)
        except SetupError as error:  # the card may have failed the case, or the case the card: no other is put at risk
            reason = f"the card or its launcher stopped working after {first.outcome}: {first.detail}"
            raise self._out_of_order(error, interrupted(reason, first.log).verdict) from error
        if second.outcome is Outcome.NOT_RUN and self.worker.host.is_far:
            return second  # a job's end signals its processes one by one, which can pass for a crash
        if first.reason == Reason.MISSING_PART:  # unless a file had only gone from under the old process
            self._missing.update({first.detail} & {second.detail})
            return second
        if second.outcome is Outcome.PASS:
            detail = f"{first.outcome}, then pass: {first.detail}"
            return replace(first, outcome=Outcome.FLAKY, detail=detail, failure=first.outcome.value)
        # Compiling a kernel between a refused allocation and the crash wipes out errno; the second try compiles none.
        return second if (first.outcome, second.outcome) == (Outcome.CRASH, Outcome.OOM) else first

    def _out_of_order(self, cause: SetupError, verdict: Verdict | None = None) -> OutOfOrder:
        error = OutOfOrder(f"{self.stack.device} {self.worker.card.title} stopped working: {cause}", cause.log)
        error.verdict, error.is_machines = verdict, cause.is_machines
        return error

    def _undisturbed_attempt(self, expectation: Expectation, request: Message) -> Verdict:
        for _ in range(3):
            try:
                attempt = self._attempt(expectation, request)
            except SuiteError:
                self.worker.recover(poisoned=True)  # its output went unread, and may have held a once-only warning
                raise
            if attempt.verdict.outcome is not Outcome.PASS:
                self.worker.recover(attempt.poisons)
            if not attempt.disturbed:
                break
        return _shortened(attempt.verdict)

    def _attempt(self, expectation: Expectation, request: Message) -> Attempt:
        try:
            reply, outputs = self.worker.request(request, arrays_for(expectation))
        except Lost as error:
            return interrupted(str(error))
        judge = limits.Judge(self.capabilities, self.stack.precision, self.worker.observed["has_scalars"])
        return read_reply(expectation, request, reply, outputs, judge)


def _shortened(verdict: Verdict) -> Verdict:
    if len(verdict.log) <= 2 * _KEPT_CHARACTERS:
        return verdict
    return replace(verdict, log=f"{verdict.log[:_KEPT_CHARACTERS]}\n[...]\n{verdict.log[-_KEPT_CHARACTERS:]}")
