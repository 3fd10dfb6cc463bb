"""Jittor's device back ends, on a mock that has their habits."""

import pytest
from farm import only

pytestmark = pytest.mark.slow
DEVICES = ["cuda", "dcu", "npu"]


@pytest.fixture
def farm(new_farm):
    return new_farm("mock_jittor", ASCEND_TOOLKIT_HOME="/opt/cann")


def habits(farm, device, *options):
    return farm.run("habits", f"--device={device}", "-n0", *options, framework="jittor")


@pytest.mark.parametrize("device", DEVICES)
def test_only_a_kernel_that_ran_on_the_cpu_is_a_fallback(farm, device):
    finished = habits(farm, device)
    assert finished.outcomes == {
        **dict.fromkeys(["scalar", "transposed-input", "back-on-the-card", "folders"], "pass"),
        **dict.fromkeys(["transposing", "leaving-the-card"], "fallback"),
        "transposing-wrongly": "fail",
    }
    detail = finished.results["transposing"].detail
    assert detail.startswith("transpose ran on the CPU")
    assert ("downloads=off" in detail) == (device == "cuda")
    assert len(list(farm.folder.glob("started-*"))) == 1


def test_a_kernel_that_acl_left_to_the_cpu_costs_no_restart(farm):
    finished = farm.run("faults", "--device=npu", *only("acl-rerun", "healthy"), framework="jittor")
    assert finished.outcomes == {"acl-rerun": "fallback", "healthy": "pass"}
    assert len(list(farm.folder.glob("started-*"))) == 1


def test_with_cutt_a_transpose_stays_on_the_card(farm):
    assert habits(farm, "cuda", "--set=downloads=on").outcomes["transposing"] == "pass"


def test_autocast_leaves_acls_precision_bits_as_they_were(farm):
    cases = only("under_amp/autocast/float16/autocast", "with_acls_bits/after-autocast/float32/forward")
    finished = farm.run("under_amp", "--device=npu", "-n0", *cases, framework="jittor")
    assert finished.outcomes == {"autocast": "pass", "after-autocast": "pass"}


@pytest.mark.parametrize("device", ["dcu", "npu"])
def test_another_import_touches_no_header_and_finds_the_same_kernels(farm, device):
    for _ in range(2):
        assert habits(farm, device, *only("habits/folders/float32/forward")).outcomes == {"folders": "pass"}
    first, second = (farm.folder / "folders").read_text().splitlines()
    assert first == second
    assert "_jittor/src" in first and "draft" not in first


def test_a_dcu_without_mpi_is_the_machines_trouble(farm):
    farm.environ["mpicc_path"] = str(farm.folder / "bin/no-mpicc")
    (run,) = habits(farm, "dcu").runs
    assert "Jittor needs mpicc" in run.header.setup_error
    assert not run.header.is_broken
