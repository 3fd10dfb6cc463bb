"""A real Slurm, with one node and one stand-in DCU."""

import os
import signal
import sys

import pytest
from far_sides import NODE, kill_group, press_ctrl_c
from farm import eventually, only

from opfarm.launch import link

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


def test_a_cancelled_job_is_no_crash(farm, slurm):
    process = farm.launch(slurm.launcher, "--device=dcu", *only("right", "waiting", "healthy"))
    assert eventually((farm.folder / "running").exists)
    slurm.ask("scancel", *slurm.jobs("%i"))
    finished = farm.finish(process)
    assert (finished.status, finished.outcomes) == (1, {"right": "pass", "waiting": "not-run", "healthy": "not-run"})
    assert eventually(lambda: not (slurm.jobs() or farm.processes()), 30), farm.processes()
