"""A device's quiet failures get their outcome, and the next case is unharmed."""

import pytest
from farm import only

pytestmark = pytest.mark.slow
SILENCERS = {"RANK": "3", "TORCH_NPU_DISABLED_WARNING": "1", "PYTHONWARNINGS": "ignore"}


def in_order(farm, device, expected, framework="torch"):
    """The faults come first in the op, and the sample `healthy` last."""
    return farm.run("faults", f"--device={device}", "-n0", *only(*expected), framework=framework)


def test_torch_npu(new_farm):
    expected = {
        "generic-fallback": "fallback",
        "generic-fallback-again": "fallback",
        "on-the-host": "fallback",
        "queue-error": "error",
        "device-oom": "oom",
        "healthy": "pass",
    }
    finished = in_order(new_farm("npu", **SILENCERS), "npu", expected)
    assert finished.outcomes == expected
    assert "Inner error" in finished.results["queue-error"].detail


@pytest.mark.parametrize(
    "expected",
    [
        {"op-fallback": "fallback", "op-fallback-again": "fallback", "forbidden-fallback": "fallback"},
        {"python-fallback": "fallback", "python-fallback-again": "fallback"},
        {"buried-fallback": "fallback", "buried-fallback-again": "fallback"},
        {"fallback-in-a-defect": "not-run", "generic-fallback": "fallback"},
        {"unannounced-drop": "fail", "healthy": "pass"},
    ],
    ids=lambda expected: next(iter(expected)),
)
def test_the_other_forms_on_an_npu(new_farm, expected):
    assert in_order(new_farm("mock_torch", **SILENCERS), "npu", expected).outcomes == expected


@pytest.mark.parametrize(
    ("build", "device", "fault", "cause"),
    [("nvidia", "cuda", "sticky-error", "illegal memory access"), ("hygon", "dcu", "vm-fault", "Invalid address")],
)
def test_a_fault_that_ends_the_process(new_farm, build, device, fault, cause):
    expected = {fault: "crash", "healthy": "pass"}
    finished = in_order(new_farm("mock_torch", TORCH_BUILD=build), device, expected)
    assert finished.outcomes == expected
    assert cause in finished.results[fault].detail


@pytest.mark.parametrize(
    ("device", "faults"),
    [("npu", {"acl-rerun": "fallback", "acl-printf": "error"}), ("cuda", {"sticky-error": "crash"}), ("dcu", {})],
)
def test_jittors_back_ends(new_farm, device, faults):
    expected = {**faults, "cpu-op": "fallback", "healthy": "pass"}
    farm = new_farm("mock_jittor", ASCEND_TOOLKIT_HOME="/opt/cann")
    assert in_order(farm, device, expected, "jittor").outcomes == expected


@pytest.mark.parametrize(("device", "back_end"), [("npu", "ACL"), ("dcu", "ROCm"), ("cuda", "CUDA")])
def test_a_jittor_that_carries_on_without_its_back_end_is_a_setup_error(new_farm, device, back_end):
    farm = new_farm("mock_jittor", ASCEND_TOOLKIT_HOME="/opt/cann", BACK_END_FAILS=back_end, CUDA_VISIBLE_DEVICES="0")
    finished = in_order(farm, device, ["right"], "jittor")
    (error,) = finished.setup_errors
    assert back_end in error
    assert finished.results == {}
