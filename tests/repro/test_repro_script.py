import ast
import random

import numpy as np
import pytest

from opfarm.cases.case import cases_of
from opfarm.cases.catalogue import Catalogue
from opfarm.cases.fingerprint.digests import fingerprint
from opfarm.cases.verdict.expectation import Expectation
from opfarm.cases.verdict.judge import Returned, judge
from opfarm.errors import UsageError
from opfarm.outcome import Outcome
from opfarm.reports.repro import bounds
from opfarm.reports.repro.script import repro_script
from opfarm.runs.run import Result
from opfarm.stacks.stack import Stack

torch = pytest.importorskip("torch")

CPU = Stack("torch", "cpu")
OPS = Catalogue().ops
CASES = {case.id: case for op in OPS.values() for case in cases_of(op)}


def run(script):
    """The script's variables, and its message if it exited with one."""
    variables = {}
    try:
        exec(script, variables)
    except (SystemExit, AssertionError) as failure:
        return variables, str(failure)
    return variables, None


def farm_verdict(case, variables):
    dtypes = (str(y.dtype).removeprefix("torch.") for y in variables["outputs"])
    return judge(Expectation(case, {}), list(map(Returned, variables["got"], dtypes)))


def recorded(case, outcome, **fields):
    return Result(case.id, fingerprint(case, "torch"), outcome, **fields)


def sampled(op, per_mode):
    cheap = [case for case in cases_of(op) if sum(x.size for x in case.inputs.values()) <= bounds.CHEAP_ELEMENTS]
    modes = [[case for case in cheap if case.mode == mode] for mode in ("forward", "backward", "autocast")]
    chance = random.Random(op.name)
    return [case for cases in modes for case in chance.sample(cases, min(per_mode, len(cases))) if case.tier != "large"]


def assert_agrees_with_the_farm(case):
    variables, failure = run(repro_script(case, CPU))
    for name, operand in case.draw().items():
        np.testing.assert_array_equal(variables.get(f"{name}_", variables.get(name)), operand.values, strict=True)
    for position, seed in Expectation(case, {}).seeds.items():
        used = variables["seeds"][list(variables["shapes"]).index(position)]
        np.testing.assert_array_equal(used.float().numpy(), seed.values)
    assert not failure or farm_verdict(case, variables).outcome is Outcome.FAIL, f"{case.id}: {failure}"


@pytest.mark.parametrize("name", ["sort", "rms_norm", "to", "gelu", "log_softmax"])
def test_a_script_draws_the_same_inputs_and_blames_no_right_kernel(name):
    for case in sampled(OPS[name], 1):
        assert_agrees_with_the_farm(case)


@pytest.mark.slow
def test_so_do_the_scripts_of_every_op():
    for op in OPS.values():
        for case in sampled(op, 2) if "torch" in op.bindings else ():
            assert_agrees_with_the_farm(case)


@pytest.mark.slow
def test_every_binding_gives_python_38_that_does_not_import_opfarm():
    stacks = [CPU, Stack("jittor", "cpu"), Stack("torch", "npu", versions={"torch_npu": "2.1.0"})]
    for op in OPS.values():
        for stack, module in zip(stacks, ["torch", "jittor", "torch_npu"], strict=True):
            for case in (case for case in sampled(op, 1) if case.binding(stack.framework, stack.versions) == module):
                tree = ast.parse(repro_script(case, stack), feature_version=(3, 8))
                assert "opfarm" not in ast.unparse(tree), case.id


@pytest.mark.slow
def test_graph_mode_compiles():
    script = repro_script(CASES["swiglu/odd-tail/float32/graph"], CPU)
    assert "torch.compile(" in script
    assert run(script)[1] is None


@pytest.mark.parametrize(
    ("wrong", "message"),
    [
        (lambda x: x * torch.sigmoid(x) + 0.01 * (torch.arange(257) == 200), ", 200] is "),
        (lambda x: (x * torch.sigmoid(x))[1:], "has shape (4, 257)"),
        (lambda x: (x * torch.sigmoid(x)).half(), "is torch.float16"),
        (lambda x: x * torch.nan, "1285 of 1285 wrong"),
    ],
)
def test_a_wrong_kernel_fails(monkeypatch, wrong, message):
    monkeypatch.setattr(torch.nn.functional, "silu", wrong)
    assert message in run(repro_script(CASES["silu/odd-tail/float32/forward"], CPU))[1]


@pytest.mark.parametrize("sample", ["odd-tail", "long-row"])
@pytest.mark.parametrize("mode", ["forward", "backward"])
def test_a_recorded_fault_in_one_element_shows_until_it_is_mended(monkeypatch, sample, mode):
    case, silu = CASES[f"silu/{sample}/float32/{mode}"], torch.nn.functional.silu

    def wrong(x):
        scale = torch.ones_like(x)
        scale[1, 99] = 1.001
        return silu(x) * scale

    with monkeypatch.context() as patch:
        patch.setattr(torch.nn.functional, "silu", wrong)
        verdict = farm_verdict(case, run(repro_script(case, CPU, recorded(case, Outcome.CRASH)))[0])
        if sample == "long-row":
            monkeypatch.setattr(bounds, "Expectation", None)  # a large reference is not evaluated again
        script = repro_script(case, CPU, recorded(case, **vars(verdict)))
        assert "[1, 99] is " in run(script)[1]
    assert run(script)[1] is None


def test_an_output_of_the_wrong_shape_stops_the_backward_pass(monkeypatch):
    case = CASES["silu/odd-tail/float32/backward"]
    monkeypatch.setattr(torch.nn.functional, "silu", lambda x: x[1:])
    with pytest.raises(RuntimeError, match="shape"):
        run(repro_script(case, CPU, recorded(case, Outcome.ERROR)))


def test_an_overwritten_input_shows(monkeypatch):
    case = CASES["relu/odd-tail/float32/forward"]
    script = repro_script(case, CPU, recorded(case, Outcome.FAIL, reason="overwritten", tensor="input x"))
    assert run(script)[1] is None
    monkeypatch.setattr(torch, "relu", torch.relu_)
    assert run(script)[1].startswith("input x[")


def test_layouts_and_mixed_operands_reach_the_kernel():
    assert run(repro_script(CASES["silu/strided/float16/forward"], CPU))[0]["x_torch"].stride() == (134, 2)
    with pytest.raises(RuntimeError, match="same dtype"):
        run(repro_script(CASES["matmul/odd-tail/float16/mixed"], CPU))


def test_jittors_bfloat16_inputs_exist_before_the_kernel_runs():
    script = repro_script(CASES["silu/odd-tail/bfloat16/backward"], Stack("jittor", "cpu"))
    assert script.count(".cast('bfloat16').sync()") == 2


def test_a_result_of_an_older_definition_is_ignored():
    case = CASES["silu/odd-tail/float32/forward"]
    assert repro_script(case, CPU, Result(case.id, "older", Outcome.CRASH)) == repro_script(case, CPU)


@pytest.mark.parametrize(
    ("stack", "line"),
    [
        (Stack("torch", "cuda", settings={"tf32_matmul": True}), "switch.allow_tf32 = settings[name]"),
        (Stack("torch", "dcu", settings={"tf32_conv": False}), "settings = {'tf32_conv': False}"),
        (Stack("torch", "npu", settings={"jit_compile": False}), "npu.set_compile_mode(jit_compile="),
        (Stack("jittor", "cuda"), "jt.flags.use_cuda = 1"),
        (Stack("jittor", "cpu", versions={"no_fuse": "1"}), "use_mkl='0', use_cutt='0', use_cutlass='0', no_fuse='1'"),
    ],
)
def test_the_device_is_opened_with_the_stacks_settings(stack, line):
    assert line in repro_script(CASES["silu/odd-tail/float32/forward"], stack)


@pytest.mark.parametrize("text", ["a\nboom()", "a\rboom()", '"""\nboom()', "coding: utf-7 +AAo-boom()", "\0\ud800"])
@pytest.mark.parametrize("framework", ["torch", "jittor"])
def test_what_a_run_file_says_stays_text(text, framework):
    case = CASES["silu/odd-tail/float32/forward"]
    stack = Stack(framework, "cpu", text, text, {text: text, "cc_flags": text}, {text: True})
    result = Result(case.id, fingerprint(case, framework), Outcome.FAIL, text)
    plain = repro_script(case, Stack(framework, "cpu"))
    assert ast.dump(ast.parse(repro_script(case, stack, result).encode())) == ast.dump(ast.parse(plain))


@pytest.mark.parametrize(
    ("case", "stack", "cause"),
    [
        ("swiglu/odd-tail/float32/graph", Stack("jittor", "cpu"), "no binding for jittor"),
        ("silu/odd-tail/float32/forward", Stack("jax", "cpu"), "no framework 'jax'"),
        ("silu/odd-tail/float32/forward", Stack("torch", "tpu"), "no device kind 'tpu'"),
    ],
)
def test_an_impossible_script_is_refused_with_the_cause(case, stack, cause):
    with pytest.raises(UsageError, match=cause):
        repro_script(CASES[case], stack)
