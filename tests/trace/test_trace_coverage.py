import contextlib
import importlib

import pytest

from opfarm.cases.case import cases_of
from opfarm.cases.catalogue import Catalogue
from opfarm.cases.fingerprint.digests import fingerprint
from opfarm.cases.trace.coverage import aten, coverage_of, kernel_name
from opfarm.cases.trace.program import KernelCall
from opfarm.cases.workload import Call
from opfarm.outcome import Outcome
from opfarm.reports.repro.script import repro_script
from opfarm.runs.run import Result
from opfarm.stacks.stack import Stack

torch = pytest.importorskip("torch")
recorder = importlib.import_module("opfarm.cases.trace.tracer")
F = torch.nn.functional

CATALOGUE = Catalogue()


def traced(program):
    calls = []
    with recorder.CallTracer(lambda call: calls.append(KernelCall(*call))):
        program()
    return coverage_of(calls, CATALOGUE)


def test_views_and_allocations_are_not_compute():
    x = torch.ones(2, 3)
    coverage = traced(lambda: (x.t()[1:].unsqueeze_(0).expand(2, -1, -1), torch.empty(3), x[0, 0].item()))
    assert (coverage.covered, coverage.missing) == ([], [])
    assert traced(lambda: torch.ones(3, device="meta").exp()).covered == []


def test_gaps_are_named():
    x = torch.eye(3)
    coverage = traced(lambda: (x.lgamma(), x.double().exp(), x.add_(1)))
    assert coverage.uncovered == ["_to_copy (float64)", "exp (float64)", "lgamma"]
    assert coverage.calls == [Call("add", "float32", "forward")]


def test_a_namesake_is_no_cover():
    calls = [KernelCall(name, ["float32"], 2, []) for name in ("vllm::silu", "aten::unfold_backward")]
    assert coverage_of(calls, CATALOGUE).missing == ["unfold_backward", "vllm::silu"]


@pytest.mark.parametrize("context", [contextlib.nullcontext, torch.no_grad, torch.inference_mode])
def test_composite_calls_come_down_to_their_kernels(context):
    x, weight = torch.ones(1, 2, 5, dtype=torch.bfloat16), torch.ones(3, 2, 1, dtype=torch.bfloat16)
    with context():
        coverage = traced(lambda: F.layer_norm(F.conv1d(x, weight), [5]).softmax(-1))
    assert coverage.calls == [Call(op, "bfloat16", "forward") for op in ("conv1d", "layer_norm", "softmax")]
    assert coverage.uncovered == []


def test_backward_counts_only_when_it_runs():
    x = torch.ones(3, requires_grad=True)
    assert {call.mode for call in traced(lambda: F.silu(x).exp()).calls} == {"forward"}
    calls = traced(lambda: F.silu(x).exp().sum().backward()).calls
    assert {Call("silu", "float32", "backward"), Call("exp", "float32", "backward")} <= set(calls)


def test_autocast_is_seen():
    x = torch.eye(3)
    with torch.autocast("cpu", torch.bfloat16):
        assert Call("matmul", "bfloat16", "autocast") in traced(lambda: x @ x).calls


@pytest.mark.parametrize("context", [torch.no_grad, torch.inference_mode])
def test_results_are_unchanged(context):
    x = torch.randn(2, 4, 8, 8, generator=torch.Generator().manual_seed(0))

    def program():
        attended = F.scaled_dot_product_attention(x, x, x)
        resized = F.interpolate(x, scale_factor=1.5, mode="bilinear")
        return [attended, resized, torch.inner(x, x), torch.pinverse(x), F.linear(x, x[0, 0]), x.chunk(2)]

    with context(), torch.autocast("cpu", torch.bfloat16):
        plain = program()
        with recorder.CallTracer(lambda call: None):
            torch.testing.assert_close(program(), plain, rtol=0, atol=0)


def test_a_call_that_fails_is_seen():
    def program():
        with pytest.raises(RuntimeError):
            torch.eye(3) @ torch.eye(3).half()

    assert Call("matmul", "float16", "mixed") in traced(program).calls


def kernels_run_by(op):
    """By PyTorch's profiler, which also sees the kernels inside kernels."""
    small = (case for case in cases_of(op) if case.tier != "large" and sum(x.size for x in case.inputs.values()) < 1e5)
    cases = {x.sample.name: x for x in [next(cases_of(op)), *small] if x.mode in ("forward", "backward")}
    unchecked = {case: Result(case.id, fingerprint(case, "torch"), Outcome.CRASH) for case in cases.values()}
    with torch.autograd.profiler.profile() as profile:
        for case, result in unchecked.items():
            exec(repro_script(case, Stack("torch", "cpu"), result), {})
    return {kernel_name(event.name) for event in profile.function_events}


@pytest.mark.slow
def test_each_op_runs_the_kernels_that_it_is_said_to_cover():
    overloads = torch._C._dispatch_get_all_op_names()
    packets = {name.partition(".")[0] for name in overloads if name.startswith("aten::") and is_recorded(name)}
    claims = {}
    for kernel in {kernel_name(name) for name in packets} - aten.NOT_COMPUTE:
        ops, mode = aten.exercised_by(kernel, 4, [])
        for op in map(CATALOGUE.ops.get, ops):
            if op and mode in op.modes and kernel.removesuffix("_backward") not in aten.ELSEWHERE:
                claims.setdefault(op, set()).add(aten.WRAPPERS.get(kernel, kernel))
    unfounded = {op.name: kernels - kernels_run_by(op) for op, kernels in claims.items()}
    assert {name: kernels for name, kernels in unfounded.items() if kernels} == {}


def is_recorded(overload):
    name, _, variant = overload.removeprefix("aten::").partition(".")
    func = getattr(getattr(torch.ops.aten, name), variant or "default")
    return not (recorder._is_composite(func) or recorder._is_view(func))


def test_the_tables_name_ops_that_exist():
    tables = aten.KERNELS, aten.GRADIENT_KERNELS, aten.ELSEWHERE
    assert {op for table in tables for ops in table.values() for op in ops} <= CATALOGUE.ops.keys()
