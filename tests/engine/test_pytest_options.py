"""pytest's own options, on a mock PyTorch."""

import json
import shlex
import sys
from xml.etree import ElementTree

import pytest
from farm import OPFARM, only

CASES = only("right", "right-2", "wrong", "wrong-shape")


def shown(farm):
    lines = farm.finish(farm.start([*OPFARM, "show", "--json", f"--results={farm.results}"])).stdout.splitlines()
    return {line["case"].split("/")[1]: line["outcome"] for line in map(json.loads, lines)}


@pytest.mark.slow
def test_partial_runs_keep_the_other_cells(new_farm):
    farm = new_farm("mock_torch")
    whole = farm.pytest("faults", "-m", "cpu", *CASES, f"--junitxml={farm.folder / 'junit.xml'}")
    assert (whole.status, whole.header.complete) == (1, True)
    suite = ElementTree.parse(farm.folder / "junit.xml").find("testsuite")
    assert (suite.get("tests"), suite.get("failures")) == ("4", "2")

    chosen = farm.pytest("faults", *CASES, "-k", "right-2")
    assert (chosen.status, chosen.outcomes) == (0, {"right-2": "pass"})

    stopped = farm.pytest("faults", *CASES, "-x")
    assert (stopped.outcomes["wrong-shape"], stopped.header.complete) == ("not-run", False)

    assert shown(farm) == whole.outcomes


@pytest.mark.slow
def test_last_failed(new_farm):
    farm = new_farm("mock_torch")
    farm.pytest("faults", *CASES)
    assert farm.pytest("faults", *CASES, "--lf").outcomes == {"wrong": "fail", "wrong-shape": "fail"}


@pytest.mark.slow
def test_several_workers_find_the_users_own_ops(new_farm):
    finished = new_farm("mock_torch").pytest("faults", "-n2", *only("right", "wrong"))
    assert finished.outcomes == {"right": "pass", "wrong": "fail"}


def test_a_noisy_python_with_a_space_in_its_path_and_the_command_that_reruns_a_failure(new_farm):
    farm = new_farm("mock_torch")
    python = farm.folder / "my python"
    python.write_text(f'#!/bin/sh\necho "Welcome. OPFM"\nexec {shlex.quote(sys.executable)} "$@"\n')
    python.chmod(0o755)
    finished = farm.pytest("faults", "--python", str(python), *only("right", "wrong"))
    assert finished.outcomes == {"right": "pass", "wrong": "fail"}

    command = shlex.split(finished.stdout.partition("rerun: opfarm ")[2].splitlines()[0])
    rerun = farm.finish(farm.start([*OPFARM, *command], farm.folder))
    assert (rerun.status, rerun.outcomes) == (0, {"wrong": "fail"})


def test_a_missing_card_is_an_error_with_its_cause(new_farm):
    finished = new_farm(ASCEND_RT_VISIBLE_DEVICES="").pytest("faults", "-m", "npu")
    assert finished.status != 0
    assert "there is no npu device" in finished.output
    assert finished.runs == []


@pytest.mark.parametrize(
    ("build", "device", "cause"), [("unloadable", "cpu", "libtorch_cpu.so"), ("quitting", "cuda", "nothing to do")]
)
def test_a_stack_that_does_not_start_is_one_setup_error(new_farm, build, device, cause):
    finished = new_farm("mock_torch", TORCH_BUILD=build, CUDA_VISIBLE_DEVICES="0").run("faults", f"--device={device}")
    (error,) = finished.setup_errors
    assert cause in error
    assert (finished.status, finished.results) == (1, {})
