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


SEEDED_OP = """
import time
import numpy as np
from opfarm.suite import FORWARD, Sample, normal, op

@op([Sample(str(seed), x=normal(3), seed=seed) for seed in range(20)], ["float32"], FORWARD)
def seeded(x, seed):
    np.random.seed(seed)
    time.sleep(0.01)
    return x * int(np.random.randint(1, 99))

seeded.bind(torch=lambda torch, x, seed: x * int(np.random.RandomState(seed).randint(1, 99)))
"""


def test_a_users_reference_may_use_global_state(new_farm):
    farm = new_farm("mock_torch")
    (farm.folder / "own").mkdir()
    (farm.folder / "own/seeded.py").write_text(SEEDED_OP)
    assert list(farm.run("seeded", f"--ops={farm.folder / 'own'}", "-n2").outcomes.values()) == ["pass"] * 20


MARKS = """
import pytest

def pytest_collection_modifyitems(items):
    marks = {"right": pytest.mark.skipif(False, reason=""), "waiting": pytest.mark.%s}
    for item in items:
        item.add_marker(marks[item.name.split("/")[1]])
"""


@pytest.mark.slow
@pytest.mark.parametrize("mark", ["skip", "xfail(run=False)"])
def test_a_case_that_a_mark_skips_never_reaches_the_card(new_farm, mark):
    farm = new_farm("mock_torch")
    (farm.folder / "marks.py").write_text(MARKS % mark)
    (farm.folder / "go").touch()
    farm.environ["PYTHONPATH"] += f":{farm.folder}"
    assert farm.pytest("faults", "-pmarks", *only("right", "waiting")).outcomes == {
        "right": "pass",
        "waiting": "not-run",
    }
    assert not (farm.folder / "running").exists()
