"""The real PyTorch on a stand-in for an Ascend 310P: no bfloat16, no Inf and NaN, and neither NNAL nor Triton."""

from collections import Counter
from pathlib import Path

import pytest
from farm import OPFARM, PYTEST, only

pytestmark = pytest.mark.slow
NO_BFLOAT16, NO_INF = "this stack has no bfloat16", "this stack has no Inf and NaN"
WRONG_ON_THE_CPU = {"group_norm", "hardtanh", "instance_norm", "layer_norm", "relu6"}  # the stand-in has those kernels


def run(farm, *options):
    command = [*OPFARM, "run", "--device=npu", "--framework=torch", f"--results={farm.results}", *options]
    return farm.finish(farm.start(command, farm.folder))


def restarts(farm):
    return len(list(farm.folder.glob("started-*"))) - 1


@pytest.fixture(scope="module")
def whole(new_farm):
    farm = new_farm("npu", CHIP="310P3")
    options = "-mnpu", "--framework=torch", f"--results={farm.results}", "-q", "--tb=no", "-rN", "-pno:cacheprovider"
    return farm, farm.finish(farm.start([*PYTEST, *options]))


def test_the_default_tier_takes_few_restarts_and_is_complete(whole):
    farm, finished = whole
    assert restarts(farm) <= 20
    assert finished.header.complete and sum(finished.header.counts.values()) > 8000


def test_its_capabilities_are_recorded(whole):
    capabilities = whole[1].header.capabilities
    assert {name for name, has in capabilities.items() if not has} == {"bfloat16", "inf_nan"}
    assert capabilities["float16"] and capabilities["int64"]


def test_no_kernel_is_blamed_for_a_limit_and_each_limit_is_said_once(whole):
    (stored,), output = whole[1].runs, whole[1].output
    assert {result.op for result in stored.results if result.outcome == "fail"} <= WRONG_ON_THE_CPU
    assert {result.detail for result in stored.results if result.case.dtype == "bfloat16"} == {NO_BFLOAT16}
    limits = Counter(result.detail for result in stored.results if result.is_limit)
    assert limits[NO_INF] > 100
    assert [output.count(detail) for detail in limits] == [1] * len(limits)


@pytest.mark.parametrize(("part", "mode", "op"), [("libatb.so", "forward", "paged_attention"), ("triton", "graph", "")])
def test_a_missing_part_is_named(whole, part, mode, op):
    results = [
        r for r in whole[1].runs[0].results if (r.case.mode, r.case.dtype) == (mode, "float16") and r.op.startswith(op)
    ]
    assert results and {(r.outcome, r.reason, part in r.detail) for r in results} == {
        ("unsupported", "missing-part", True)
    }


def test_a_limit_fails_only_a_run_that_asks_for_what_needs_it(new_farm):
    farm = new_farm("npu", CHIP="310P3")
    finished = farm.pytest("doubling", "-mnpu", "--set=jit_compile=off")
    assert {
        sample: result.detail if result.is_limit else result.outcome for sample, result in finished.results.items()
    } == {
        "float32": "pass",
        **dict.fromkeys(["bfloat16", "own-dtype"], NO_BFLOAT16),
        **dict.fromkeys(["nan", "inf", "overflow"], NO_INF),
        **dict.fromkeys(["slightly-off", "off-beside-an-overflow", "off-beside-a-nan"], "fail"),
        **dict.fromkeys(["overflow-to-zero", "overflow-to-one", "inf-turned-around"], "fail"),
    }
    assert "11 failed, 1 passed" in finished.output
    assert restarts(farm) == 0  # aclnn refused bfloat16 before anything was queued


def test_a_whole_tier_skips_the_chips_limits_but_not_a_missing_part(whole):
    limits = sum(result.reason == "limit" for result in whole[1].runs[0].results)
    skipped = limits + whole[1].header.counts.get("not-run", 0)
    assert f"{skipped} skipped" in whole[1].output


def test_with_jit_on_only_an_op_that_ran_in_float16_is_excused(new_farm):
    cases = only("doubling/slightly-off/float32/forward", "compiled_in_half/without-float32/float32/forward")
    results = new_farm("npu", CHIP="310P3").run("doubling", "--device=npu", *cases).results
    assert results["slightly-off"].outcome == "fail"
    assert results["without-float32"].is_limit and "as float16" in results["without-float32"].detail


def test_torch_compile_goes_through_the_plugins_own_hook(new_farm):
    finished = run(new_farm("npu", HAS_TRITON="1"), "--case=swiglu/odd-tail/float32/graph")
    assert finished.outcomes == {"odd-tail": "pass"}


def test_each_stack_has_its_own_compile_cache_within_the_budget(new_farm):
    farm = new_farm("mock_torch", ACL_OP_COMPILER_CACHE_DIR="/their/own")
    for chip, hf32 in ("910B3", "on"), ("910B3", "on"), ("910B3", "off"), ("910B4", "on"):
        farm.environ["CHIP"] = chip
        farm.run("noting_the_cache", "--device=npu", f"--set=hf32_conv={hf32}")
    first, again, *others = map(Path, (farm.folder / "caches").read_text().splitlines())
    assert first == again and len({first, *others}) == 3
    assert {folder.parent for folder in (first, *others)} == {farm.folder / "cache/opfarm/torch"}


def test_an_element_that_saturating_does_not_change_must_be_right(new_farm):
    finished = new_farm("npu", CHIP="310P3").run("masked_exp", "--device=npu")
    assert finished.outcomes == {"masked": "pass", "masked-garbage": "fail"}


def test_saturating_is_a_fault_on_a_chip_that_should_not(new_farm):
    cases = only("doubling/overflow/float16/forward")
    faulty = new_farm("npu", SATURATES="1").run("doubling", "--device=npu", *cases)
    assert faulty.header.capabilities["inf_nan"] and faulty.outcomes == {"overflow": "fail"}
    asked = new_farm("npu", SATURATES="1", INF_NAN_MODE_FORCE_DISABLE="1").run("doubling", "--device=npu", *cases)
    assert asked.results["overflow"].is_limit and asked.header.stack.id != faulty.header.stack.id
