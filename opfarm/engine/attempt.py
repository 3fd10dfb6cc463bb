"""One try of a case: what a worker is asked, and what its reply means."""

from dataclasses import replace
from typing import Any, NamedTuple

from opfarm.cases.verdict.expectation import Expectation
from opfarm.cases.verdict.judge import Returned, Verdict
from opfarm.diagnosis import diagnose
from opfarm.diagnosis.text import clean
from opfarm.engine import memory
from opfarm.engine.limits import Judge
from opfarm.errors import SuiteError
from opfarm.outcome import Outcome, Reason
from opfarm.worker.wire import Message

_FATAL = (Outcome.CRASH, Outcome.OOM, Outcome.TIMEOUT, Outcome.UNSUPPORTED)  # what a dying process may have meant

_REFUSALS = ("TypeError", "ValueError", "IndexError", "AttributeError", "AssertionError")  # no device raises these


class Attempt(NamedTuple):
    verdict: Verdict
    poisons: bool = False  # the process cannot be trusted afterwards
    disturbed: bool = False  # by something other than the stack, such as a kill from outside


def request_for(expectation: Expectation, module: str, seconds: float, memory_bytes: int) -> Message:
    try:
        case = expectation.case.as_data()
    except TypeError as error:
        raise SuiteError(f"{expectation.case.id} cannot be sent to a worker: {error}") from error
    return {
        "do": "run",
        "case": case,
        "op_file": expectation.case.op.module,
        "binding": module,
        "seeds": [(position, seed.dtype) for position, seed in expectation.seeds.items()],
        "seconds": seconds,
        "memory": memory_bytes,
    }


def arrays_for(expectation: Expectation) -> list[Any]:
    """The drawn inputs, and then the output gradients."""
    return [operand.values for operand in (*expectation.operands.values(), *expectation.seeds.values())]


def read_reply(expectation: Expectation, request: Message, reply: Message, outputs: list[Any], judge: Judge) -> Attempt:
    if reply["end"] == "defect":
        raise SuiteError(f"{expectation.case.id}: {reply['error']}")
    return _returned(expectation, reply, outputs, judge) if reply["end"] == "returned" else _ended(reply, request)


def _returned(expectation: Expectation, reply: Message, outputs: list[Any], judge: Judge) -> Attempt:
    """Wrong values come before a fallback, which only makes a program slow."""
    diagnosis = diagnose(reply["log"], silent_only=True) if reply["log"] else None
    log, poisons = (reply["log"], diagnosis.poisons) if diagnosis else ("", False)
    if diagnosis and diagnosis.outcome is not Outcome.FALLBACK:
        return Attempt(Verdict(diagnosis.outcome, diagnosis.cause, log=log), poisons)
    if reply["overwritten"]:
        name = reply["overwritten"][0]
        detail = f"input {name} was overwritten" + " between its elements" * (name in expectation.case.changed)
        verdict = Verdict(Outcome.FAIL, detail, reason=Reason.OVERWRITTEN, tensor=f"input {name}")
    else:
        verdict = judge(expectation, list(map(Returned, outputs, reply["dtypes"])))
    if fallback := diagnosis.cause if diagnosis else reply["fallback"]:
        is_wrong = verdict.outcome is Outcome.FAIL
        detail = f"{verdict.detail}; {fallback}"
        verdict = replace(verdict, detail=detail) if is_wrong else Verdict(Outcome.FALLBACK, fallback)
    peak, own = (reply[name] and -(-reply[name] >> 20) for name in ("peak", "own"))
    return Attempt(replace(verdict, log=log, peak_mib=peak, own_mib=own), poisons)


def _ended(reply: Message, request: Message) -> Attempt:
    """A case that gave no outputs."""
    end, log = reply["end"], f"{reply['log']}\n{reply.get('error', '')}".strip()
    known = {
        "unengaged": (Outcome.UNSUPPORTED, reply.get("error", "")),
        "time": (Outcome.TIMEOUT, f"no answer in {request['seconds']:g} s"),
        "memory": (Outcome.OOM, f"it took more than {request['memory'] / memory.GIB:.1f} GiB of the host's memory"),
        "output": (Outcome.ERROR, "it printed without end"),
    }
    if end in known:
        return Attempt(Verdict(*known[end], log=log), end != "unengaged" or bool(diagnose(log, silent_only=True)))
    if end == "killed":
        return interrupted("the worker was killed from outside, perhaps for want of memory", log)
    diagnosis = diagnose(log)
    if end == "crashed":
        if "errno at exit: Cannot allocate memory" in log:
            return Attempt(Verdict(Outcome.OOM, "an allocation was refused, and the process crashed", log=log))
        if diagnosis and diagnosis.outcome in _FATAL:
            return Attempt(Verdict(diagnosis.outcome, diagnosis.cause, log=log))
        return Attempt(Verdict(Outcome.CRASH, f"the process ended with {reply['exit']}", log=log))
    if not diagnosis:  # an error that no signature knows may be a device's, so the process is not trusted
        cause = _last_exception(log)
        lacks_argument = cause.startswith("TypeError") and "unexpected keyword argument" in cause
        verdict = Verdict(Outcome.UNSUPPORTED if lacks_argument else Outcome.ERROR, cause, log=log)
        return Attempt(verdict, poisons=not cause.startswith(_REFUSALS))
    if diagnosis.is_absence:
        detail = f"a part is missing: {diagnosis.cause}"
        return Attempt(Verdict(Outcome.UNSUPPORTED, detail, log=log, reason=Reason.MISSING_PART), diagnosis.poisons)
    if diagnosis.is_machines:  # a full disk, say: not the kernel's trouble
        return interrupted(diagnosis.cause, log)
    if diagnosis.outcome is Outcome.SETUP_ERROR:  # parts of the stack do not fit each other, tonight or any night
        return Attempt(Verdict(Outcome.ERROR, diagnosis.cause, log=log), poisons=True)
    return Attempt(Verdict(diagnosis.outcome, diagnosis.cause, log=log), diagnosis.poisons)


def interrupted(reason: str, log: str = "") -> Attempt:
    return Attempt(Verdict.interrupted(reason, log), poisons=True, disturbed=True)


def _last_exception(log: str) -> str:
    lines = clean(log).rpartition("Traceback (most recent call last):\n")[2].splitlines()
    lines = [line.partition("]")[2].strip() for line in lines if line.startswith("Failed reason:[")] + lines  # Jittor's
    return next((line for line in lines if line and not line.startswith(" ")), "an error with no message")
