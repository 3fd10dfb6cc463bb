"""A real ssh and sshd, on the loopback."""

import pytest
from far_sides import kill_group, press_ctrl_c
from farm import eventually, only

pytestmark = pytest.mark.slow


def test_verdicts_are_those_of_a_local_run(farm, ssh):
    finished = farm.run_behind(ssh, "--device=npu", *only("right", "wrong", "segfault", "chatty", "healthy"))
    expected = {"right": "pass", "wrong": "fail", "segfault": "crash", "chatty": "pass", "healthy": "pass"}
    assert (finished.status, finished.outcomes) == (0, expected)
    assert finished.header.stack.chip == "Ascend910B3"
    assert eventually(lambda: not farm.processes(), 10)


@pytest.mark.parametrize("stop", [press_ctrl_c, kill_group])
def test_no_worker_outlives_a_stopped_run(farm, ssh, stop):
    process = farm.launch(ssh, *only("endless-compile"))
    assert eventually(lambda: "cc1plus" in farm.processes())
    stop(process)
    assert farm.finish(process).outcomes == {"endless-compile": "not-run"}
    assert eventually(lambda: not farm.processes(), 30), farm.processes()


@pytest.mark.parametrize(("option", "cause"), [("-tt", "gives a terminal"), ("-n", "no standard input")])
def test_options_that_spoil_the_pipes_are_named(farm, ssh, option, cause):
    finished = farm.run_behind(ssh.replace(" -F ", f" {option} -F "), *only("right"))
    assert (finished.status, finished.runs) == (2, [])
    assert cause in finished.output
