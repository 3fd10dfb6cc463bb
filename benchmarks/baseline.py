"""The baseline: opfarm's cases, references and rule as a plain parametrised pytest file, in process.

The framework has its defaults. There is no supervisor, no second try of a failure, and no poisoned memory.
"""

import importlib
import json
import os
from functools import partial
from pathlib import Path

import pytest

from opfarm.cases.catalogue import Catalogue
from opfarm.cases.selection import Selection
from opfarm.cases.verdict.expectation import Expectation
from opfarm.engine.attempt import arrays_for, read_reply, request_for
from opfarm.engine.limits import Judge
from opfarm.outcome import Outcome
from opfarm.stacks.stack import Stack
from opfarm.worker.call import answer, run_case
from opfarm.worker.hooks import Hooks

JOB = json.loads(Path(os.environ["BASELINE_JOB"]).read_text())
FRAMEWORK, WANTED = JOB["framework"], set(JOB["cases"])
STACK = Stack(FRAMEWORK, "cpu", "", "", {}, {})


class Plain(importlib.import_module(f"opfarm.worker.{FRAMEWORK}.adapter").ADAPTER):
    """The adapter's conversions and calls, without its set-up and its precautions."""

    device, backend, meter = "cpu", None, None

    def load(self):
        self.torch = self.jt = importlib.import_module(FRAMEWORK)
        self.flags = {"auto_mixed_precision_level": 0}  # what Jittor returns to after an autocast case

    def run(self, call, arguments, mode, dtype):
        return self._run_compiled(call, arguments) if mode == "graph" else super().run(call, arguments, mode, dtype)

    def prepare(self, input_bytes):
        pass

    def spoil(self, outputs):
        pass


@pytest.fixture(scope="session")
def adapter():
    plain = Plain({"settings": {}}, Hooks())
    plain.load()
    return plain


def record(case, outcome):
    with open(JOB["outcomes"], "a") as file:
        print(case.id, outcome.value, file=file)


@pytest.mark.parametrize("case", [c for c in Selection().of(Catalogue()) if c.id in WANTED], ids=lambda case: case.id)
def test_op(case, adapter, capfd):
    module = case.binding(STACK.framework, STACK.versions)
    if not module:
        record(case, Outcome.NOT_RUN)
        pytest.skip("no binding")
    record(case, Outcome.CRASH)  # stands if this process dies
    expectation = Expectation(case, {})
    request = request_for(expectation, module, seconds=0, memory_bytes=0)  # nothing here enforces them
    reply, outputs = answer(adapter, partial(run_case, adapter, request, arrays_for(expectation)))
    reply["log"] = "".join(capfd.readouterr())
    verdict = read_reply(expectation, request, reply, outputs, Judge({}, {}, adapter.has_scalars)).verdict
    record(case, verdict.outcome)
    if verdict.outcome is not Outcome.PASS:
        pytest.fail(verdict.detail, pytrace=False)
