"""The engine from Python, on the real PyTorch, with every kind of call that a case can hold."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from farm import HERE, ROOT

from opfarm.cases.case import cases_of
from opfarm.engine import Case, Catalogue, Engine, Outcome, Selection, SetupError, StackSpec, UsageError
from opfarm.reports.repro.script import repro_script
from opfarm.runs.matrix import read
from opfarm.suite import Sample, normal
from opfarm.suite.reference.dtypes import FLOAT8

pytestmark = pytest.mark.slow
CATALOGUE = Catalogue([HERE / "unusual_ops"])
UNUSUAL = [case for op in CATALOGUE.files[HERE / "unusual_ops/calls.py"] for case in cases_of(op)]


@pytest.fixture(scope="module")
def torch_cpu():
    with Engine(CATALOGUE) as engine:
        yield engine.start(StackSpec("torch"))


@pytest.mark.parametrize("case", UNUSUAL, ids=lambda case: case.id)
def test_a_case_from_json_gets_its_true_outcome_and_so_does_its_script(torch_cpu, case):
    result = torch_cpu.run_case(CATALOGUE.read_case(case.as_json()))
    is_wrong = case.id.sample.startswith("wrong")
    assert result.outcome is (Outcome.FAIL if is_wrong else Outcome.PASS), result.detail
    try:
        exec(repro_script(case, torch_cpu.stack, result), {})
    except (SystemExit, AssertionError):
        assert is_wrong
    else:
        assert not is_wrong


def test_jittor_takes_such_cases_too():
    bound = [case for case in UNUSUAL if "jittor" in case.op.bindings]
    lacking = CATALOGUE.case("squared", Sample("s", x=normal(3)), "complex64")
    with Engine(CATALOGUE) as engine:
        outcomes = {r.case: r.outcome for r in engine.start(StackSpec("jittor")).run([*bound, lacking])}
    assert outcomes == {case.id: Outcome.PASS for case in bound} | {lacking.id: Outcome.UNSUPPORTED}


def test_each_case_can_follow_from_the_last_result(torch_cpu):
    results = []

    def halving():
        for _ in range(4):
            size = int(results[-1].case.sample) // 2 if results else 64
            yield CATALOGUE.case("silu", Sample(str(size), x=normal(size)), "float16")

    for result in torch_cpu.run(halving()):
        results.append(result)
    assert [(r.case.sample, r.works) for r in results] == [(size, True) for size in ("64", "32", "16", "8")]


def test_one_id_cannot_stand_for_two_calls(torch_cpu):
    twins = [CATALOGUE.case("relu", Sample("twin", x=normal(size)), "float32") for size in (3, 4)]
    with pytest.raises(UsageError, match="two different cases have the id relu/twin"):
        list(torch_cpu.run(twins))


@pytest.mark.parametrize("x", [normal(3).plant(0, None), normal(3).plant(0, 1j), normal(3).plant(7, 1.0)], ids="abc")
def test_a_case_that_cannot_be_drawn_blames_no_stack(torch_cpu, x):
    result = torch_cpu.run_case(CATALOGUE.case("relu", Sample(f"bad-{id(x)}", x=x), "float32"))
    assert result.is_interrupted and "not the stack" in result.detail


def test_runs_are_stored_and_one_that_stops_early_is_incomplete(tmp_path):
    cases = [CATALOGUE.case("relu", Sample(str(size), x=normal(size)), "float32") for size in range(1, 4)]
    with Engine(results=tmp_path, runner="box") as engine:
        stack = engine.start(StackSpec("torch"))
        stack.announce(case.id for case in cases)
        assert all(result.works for result in stack.run(iter(cases[:2])))
        with pytest.raises(SetupError, match="torch is 2"):
            engine.start(StackSpec("torch", "1.0", interpreter=sys.executable))
    stored = sorted(map(read, tmp_path.glob("*/*.run")), key=lambda run: len(run.results))
    assert [(run.header.runner, run.header.counts) for run in stored] == [
        ("box", {}),
        ("box", {"pass": 2, "not-run": 1}),
    ]
    assert not engine.is_complete and len(engine.runs) == 2


def test_the_manuals_examples_run_and_the_engine_imports_no_pytest(tmp_path):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs/api.md").read_text("utf-8"), re.S)
    script = "\n".join([*blocks, "import sys", "assert 'pytest' not in sys.modules"])
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0 and "pass" in done.stdout, done.stderr
    assert list(Path(tmp_path).glob("results/*/*.run"))


@pytest.mark.parametrize(
    ("name", "outcome"),
    [
        ("matmul/odd-tail/float32/backward", Outcome.PASS),
        ("arange/fractions/float32/forward", Outcome.PASS),
        ("log_sigmoid/far/float32/forward", Outcome.NOT_RUN),  # its reference is x itself below -20
        ("instance_norm/channels-last-large-plane/float32/backward", Outcome.FAIL),  # a fault of PyTorch 2.13
    ],
)
def test_an_op_that_does_not_list_float64_is_blamed_only_for_a_larger_error(torch_cpu, name, outcome):
    (case,) = Selection(cases=[name]).of(CATALOGUE)
    assert torch_cpu.run_case(Case(case.op, case.sample, "float64", case.mode)).outcome is outcome


def test_an_engine_that_stores_nothing_still_knows_whether_it_is_complete():
    with Engine() as engine:
        stack = engine.start(StackSpec("torch"))
        assert stack.run_case(CATALOGUE.case("relu", Sample("good", x=normal(3)), "float32")).works
        assert engine.is_complete
        stack.run_case(CATALOGUE.case("relu", Sample("bad", x=normal(3).plant(7, 1.0)), "float32"))
    assert not engine.is_complete
    with Engine() as engine, pytest.raises(SetupError):
        engine.start(StackSpec("torch", "1.0", interpreter=sys.executable))
    assert not engine.is_complete


def test_a_number_in_backward_mode_is_the_ops_defect(torch_cpu):
    result = torch_cpu.run_case(CATALOGUE.case("numbers", Sample("back", x=normal(3)), "float32", "backward"))
    assert result.is_interrupted and "a number has no gradient" in result.detail


def test_an_8_bit_cast_may_saturate_or_not(torch_cpu):
    sample = Sample("beyond", x=normal(99, std=1e5).typed("float32"), fault="right")
    assert all(torch_cpu.run_case(CATALOGUE.case("narrowed", sample, dtype)).works for dtype in FLOAT8)


def test_wrong_use_is_named(torch_cpu):
    closed = Engine()
    closed.close()
    for call, cause in [
        (lambda: Engine("results"), "must be a Catalogue"),
        (lambda: closed.start("torch"), "must be a StackSpec"),
        (lambda: closed.start(StackSpec("torch")), "has been closed"),
        (lambda: list(torch_cpu.run(["silu/odd-tail/float32/forward"])), "must be a Case"),
        (lambda: CATALOGUE.case("silu", "odd-tail", "float32"), "must be a Sample"),
        (lambda: CATALOGUE.case("silu", Sample("s", x=np.ones(3)), "float32"), "must be an input"),
        (lambda: CATALOGUE.case("silu", Sample("s", x=normal(3)), "float32", "autocast"), "is for float16"),
        (lambda: CATALOGUE.case("add_and_count", Sample("s", x=normal(3).expanded(), y=1), "float32"), "overlap"),
        (lambda: Selection(ops="silu").of(CATALOGUE), "lists of names"),
    ]:
        with pytest.raises((TypeError, UsageError), match=cause):
            call()
