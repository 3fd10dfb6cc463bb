"""A case runs inside its own test, so xdist and other plugins do what their users expect. PyTorch is a mock."""

import json
import re

import pytest
from farm import FAULTY_OPS, PYTEST, ROOT, eventually, only

pytestmark = pytest.mark.slow
CASES = only("right", "right-2", "right-3", "wrong")
OUTCOMES = {"right": "pass", "right-2": "pass", "right-3": "pass", "wrong": "fail"}
BOTH = pytest.mark.parametrize("workers", ["-n0", "-n2"])

UNSTEADY = """
import os
from pathlib import Path
from opfarm.suite import FORWARD, Sample, normal, op

@op([Sample("late", x=normal(3))], ["float32"], FORWARD)
def unsteady(x):
    return x + x

def _unsteady(torch, x):
    with Path(os.environ["SCRATCH"], "tries").open("a") as tries:
        return x + x if tries.write(".") and tries.tell() > 2 else x

unsteady.bind(torch=_unsteady)
"""


def with_plugin(farm, text):
    (farm.folder / "own_plugin.py").write_text(text)
    farm.environ["PYTHONPATH"] += f":{farm.folder}"
    return "-pown_plugin"


def processes(finished):
    return set(re.findall(r"^\[(gw\d+)\] .*(?:PASSED|FAILED)", finished.stdout, re.M))


@pytest.mark.parametrize(
    ("options", "count", "reports"),
    [("-n2", 2, 4), ("-n3 --maxprocesses=1", 1, 4), ("-n2 --dist=loadfile", 1, 4), ("-n2 --dist=each", 2, 8)],
)
def test_xdists_own_options_hold_and_one_run_is_stored(new_farm, options, count, reports):
    finished = new_farm("mock_torch").pytest("faults", FAULTY_OPS, "-v", *options.split(), *CASES)
    assert (len(processes(finished)), len(re.findall(r"^\[gw\d+\] .*ED ", finished.stdout, re.M))) == (count, reports)
    assert (len(finished.runs), finished.outcomes, finished.header.complete) == (1, OUTCOMES, True)


def test_more_processes_than_cards_take_turns(new_farm):
    finished = new_farm("mock_torch", CARDS="1").pytest("faults", FAULTY_OPS, "-mnpu", "-n3", *CASES)
    assert (finished.outcomes, len(finished.header.cards)) == (OUTCOMES, 1)


def test_a_process_on_another_machine_is_refused(new_farm):
    finished = new_farm("mock_torch").pytest("faults", "--dist=load", "--tx=socket=127.0.0.1:1", *CASES)
    assert (finished.status, "--launcher runs a stack" in finished.output) == (4, True)


def test_a_process_that_dies_costs_only_its_test(new_farm):
    farm = new_farm("mock_torch")
    dying = "import os\ndef pytest_runtest_call(item):\n    if '/right-2/' in item.name: os._exit(1)"
    finished = farm.pytest("faults", FAULTY_OPS, "-n2", with_plugin(farm, dying), *CASES)
    assert finished.outcomes == {**OUTCOMES, "right-2": "not-run"} and not finished.header.complete


@BOTH
def test_a_timeout_ends_its_case_alone_and_blames_no_stack(new_farm, workers):
    farm = new_farm("mock_torch")
    (farm.folder / "sitecustomize.py").write_text(
        "import sys, time\nif sys.argv == ['-c'] and sys.stdout.write_through: time.sleep(4)"
    )
    farm.environ["PYTHONPATH"] += f":{farm.folder}"  # a worker starts more slowly than a test may take
    cases = only("right", "waiting", "healthy")
    finished = farm.pytest("faults", FAULTY_OPS, workers, "--dist=loadfile", "--timeout=3", *cases)
    assert finished.outcomes == {"right": "pass", "waiting": "not-run", "healthy": "pass"}
    assert (finished.status, "Timeout" in finished.stdout, "1 failed, 2 passed" in finished.stdout) == (1, True, True)
    assert eventually(lambda: not farm.processes(), 30)


@BOTH
def test_a_rerun_runs_the_case_again_and_the_record_keeps_both_tries(new_farm, workers):
    farm = new_farm("mock_torch")
    (folder := farm.folder / "own").mkdir()
    (folder / "unsteady.py").write_text(UNSTEADY)
    finished = farm.pytest("unsteady", f"--ops={folder}", workers, "--reruns=1")
    assert (finished.status, "1 passed, 1 rerun" in finished.stdout) == (0, True)
    assert finished.results["late"].detail.startswith("fail, then pass") and finished.outcomes == {"late": "flaky"}
    (farm.folder / "tries").unlink()
    gated = farm.pytest("unsteady", f"--ops={folder}", workers, "--reruns=1", f"--baseline={folder}")
    assert gated.status == 1


@BOTH
def test_coverage_sees_the_reference(new_farm, workers):
    farm = new_farm("mock_torch")
    (folder := farm.folder / "own").mkdir()
    (folder / "unsteady.py").write_text(UNSTEADY)
    farm.environ["COVERAGE_FILE"] = str(farm.folder / "coverage")
    farm.pytest("unsteady", f"--ops={folder}", workers, f"--cov={folder}", f"--cov-report=json:{folder}/lines.json")
    (file,) = json.loads((folder / "lines.json").read_text())["files"].values()
    assert UNSTEADY.splitlines().index("    return x + x") + 1 in file["executed_lines"]


@pytest.mark.parametrize(("workers", "phase"), [("-n0", "call"), ("-n2", "setup")])
def test_a_hook_can_skip_a_case(new_farm, workers, phase):
    farm = new_farm("mock_torch")
    skipping = f"import pytest\ndef pytest_runtest_{phase}(item):\n    if 'waiting' in item.name: pytest.skip()"
    options = FAULTY_OPS, workers, with_plugin(farm, skipping), *only("right", "waiting")
    finished = farm.pytest("faults", *options)
    assert (finished.status, finished.results["waiting"].reason, finished.header.complete) == (0, "skipped", True)
    assert not (farm.folder / "running").exists()
    assert farm.pytest("faults", *options, "--baseline").status == 1


def collected(farm, *arguments):
    finished = farm.finish(farm.start([*PYTEST, "--collect-only", "-q", "-pno:cacheprovider", *arguments], ROOT))
    return finished.status, re.findall(r"^ops/\S+", finished.stdout, re.M)


def test_an_op_or_a_test_is_selected_by_its_node_id(new_farm):
    farm = new_farm()
    _, by_option = collected(farm, "--op=silu")
    assert collected(farm, "ops/activations.py::silu") == (0, by_option)
    assert collected(farm, by_option[3]) == (0, by_option[3:4])
    assert collected(farm, "ops/activations.py::silu", by_option[3]) == (0, by_option)
    assert collected(farm, "ops/activations.py::siul")[0] == 4


def test_markers_combine(new_farm):
    farm = new_farm()
    every, quick, slow = (
        collected(farm, "--op=swiglu", "-m", f"cpu{more}")[1] for more in ("", " and not slow", " and slow")
    )
    assert sorted(quick + slow) == sorted(every) and slow == [name for name in every if "/graph[" in name] != []
    assert collected(farm, "-m", "cpu or cdua")[0] == 4


def test_an_op_that_the_paths_leave_out_is_refused(new_farm):
    farm = new_farm()
    assert collected(farm, "ops/activations.py::silu", "--op=silu")[0] == 0
    assert [collected(farm, "ops/activations.py::silu", f"--op={op}")[0] for op in ("softmax", "gelu")] == [4, 4]


@pytest.mark.parametrize("options", [["--setup-only", "-n2"], ["--setup-plan"], ["--fixtures"]], ids=" ".join)
def test_an_option_that_runs_no_test_stores_no_run(new_farm, options):
    finished = new_farm("mock_torch").pytest("faults", *options, *CASES)
    assert (finished.status, finished.runs) == (0, [])
