"""A real Slurm, with two nodes that have a stand-in DCU each."""

import os
import signal
import sys

import pytest
from far_sides import NODE, SEVERING_OPS, SPARE_NODE, kill_group, press_ctrl_c
from farm import eventually, only

from opfarm.stacks.launch import link

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def hygon(farm):
    farm.export(TORCH_BUILD="hygon", DEPLOY_TOKEN="made-up-token", USER="lihua")


def test_a_run_queues_once_and_the_wait_is_no_timeout(farm, slurm):
    with slurm.closed():
        process = farm.launch(slurm.launcher, "--device=dcu", "--case-timeout=3", *only("right", "abort", "indiscreet"))
        assert any("waiting for" in line and "to start the stack" in line for line in process.stderr)
        (job,) = slurm.jobs("%i")
    finished = farm.finish(process)
    assert (finished.status, finished.outcomes) == (0, {"right": "pass", "abort": "crash", "indiscreet": "error"})
    assert finished.header.stack.family == "gfx928"
    assert finished.results["indiscreet"].detail == "RuntimeError: <secret> <user> <path> <host>"
    assert NODE not in repr(finished.runs)
    assert max(map(int, slurm.ask("squeue", "--noheader", "--states=all", "--format=%i"))) == int(job)
    assert eventually(lambda: not slurm.jobs(), 30)


@pytest.mark.parametrize("stop", [press_ctrl_c, kill_group])
def test_a_stopped_run_leaves_the_queue(farm, slurm, stop):
    with slurm.closed():
        process = farm.launch(slurm.launcher, "--device=dcu", *only("right"))
        assert eventually(lambda: slurm.jobs() == ["PENDING"])
        stop(process)
        assert farm.finish(process).runs == []
        assert eventually(lambda: not slurm.jobs(), 30)


@pytest.mark.parametrize("stop", [press_ctrl_c, kill_group])
def test_a_stopped_run_gives_back_its_card(farm, slurm, stop):
    process = farm.launch(slurm.launcher, "--device=dcu", *only("waiting"))
    assert eventually((farm.folder / "running").exists)
    stop(process)
    assert farm.finish(process).outcomes == {"waiting": "not-run"}
    assert eventually(lambda: not (slurm.jobs() or farm.processes()), 30), farm.processes()


def test_the_job_of_a_killed_srun_cancels_itself(farm, slurm, monkeypatch):
    monkeypatch.setattr(link, "SILENCE_SECONDS", 3)
    monkeypatch.setenv("MACHINE", farm.machine)
    try:
        link.reach(slurm.launcher, sys.executable, ())
        os.killpg(os.getpgid(farm.launched("srun")[0].pid), signal.SIGKILL)
        assert eventually(lambda: not slurm.jobs(), 20)
    finally:
        link.close_links()


def start_and_hold(farm, slurm, *options):
    """The run and its job, during the case `waiting`. In the next job that case passes."""
    process = farm.launch(slurm.launcher, "--device=dcu", *only("right", "waiting", "healthy"), *options)
    assert eventually((farm.folder / "running").exists)
    farm.script.write_text(f"{farm.script.read_text()}touch {farm.folder}/go\n")
    (job,) = slurm.jobs("%i")
    return process, job


def test_a_job_that_reaches_its_time_limit_is_followed_by_another(farm, slurm):
    process, job = start_and_hold(farm, slurm)
    slurm.ask("scontrol", "update", f"JobId={job}", "EndTime=now+1")
    finished = farm.finish(process)
    assert (finished.status, finished.outcomes) == (0, {"right": "pass", "waiting": "pass", "healthy": "pass"})
    assert len(finished.runs) == 1
    assert slurm.ask("squeue", "--noheader", "--states=all", f"--jobs={job}", "--format=%T") == ["TIMEOUT"]
    assert eventually(lambda: not (slurm.jobs() or farm.processes()), 30), farm.processes()


def test_a_cancelled_job_goes_on_on_another_node_whose_card_is_told_apart(farm, slurm):
    process, job = start_and_hold(farm, slurm, f"--ops={SEVERING_OPS}", *only("sparing/node-0/float32/forward"))
    with slurm.drained():
        slurm.ask("scancel", job)
        finished = farm.finish(process)
    assert finished.outcomes == {"right": "pass", "waiting": "pass", "healthy": "pass", "node-0": "error"}
    assert finished.results["right"].card != finished.results["waiting"].card == finished.results["node-0"].card
    assert finished.results["node-0"].detail == "RuntimeError: no kernel on <host>"
    assert (finished.status, SPARE_NODE in repr(finished.runs)) == (0, False)
    assert eventually(lambda: not (slurm.jobs() or farm.processes()), 30), farm.processes()


def test_a_run_that_is_stopped_while_it_queues_again_keeps_its_results(farm, slurm):
    process, job = start_and_hold(farm, slurm)
    with slurm.closed():
        slurm.ask("scancel", job)
        assert eventually(lambda: slurm.jobs() == ["PENDING"])
        press_ctrl_c(process)
        assert farm.finish(process).outcomes == {"right": "pass", "waiting": "not-run", "healthy": "not-run"}
        assert eventually(lambda: not slurm.jobs(), 30)
