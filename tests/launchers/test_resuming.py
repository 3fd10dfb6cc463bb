"""A run goes on through a new link: over a real ssh, and behind a stand-in for a container."""

import json
import sys
from importlib import metadata

import pytest
from far_sides import CONTAINER, SEVERING_OPS
from farm import FAULTY_OPS, OPFARM, PYTEST, eventually, only

from opfarm.errors import UsageError
from opfarm.farm.runners.runner import Runner
from opfarm.stacks.launch import tries

pytestmark = pytest.mark.slow
VERSION = metadata.version("torch").partition("+")[0]
CASES = only("right", "waiting", "healthy")
ALL_PASS = {"right": "pass", "waiting": "pass", "healthy": "pass"}
FIRST_PASSES = {"right": "pass", "waiting": "not-run", "healthy": "not-run"}


def counted(farm, launcher, refused=()):
    """Each launch adds a line to a file, and those with the `refused` numbers fail."""
    script = farm.folder / "counted.sh"
    script.write_text(
        f"echo >> {farm.folder}/launches\n"
        f"for number in {' '.join(map(str, refused))}; do\n"
        f'    [ "$(wc -l < {farm.folder}/launches)" != "$number" ] || exit 255\n'
        'done\nexec "$@"\n'
    )
    return f"sh {script} {launcher}"


def launches(farm):
    return len((farm.folder / "launches").read_text())


def cut(farm):
    """End the link while the case `waiting` runs. On the next link that case passes."""
    assert eventually((farm.folder / "running").exists)
    with farm.script.open("a") as script:
        script.write(f"touch {farm.folder}/go\n")
    (client,) = farm.launched("ssh")
    client.kill()


def declare(farm, launcher, *labels):
    entry = {"framework": "torch", "versions": [VERSION], "device": "cpu", "launcher": launcher}
    entry.update(activate=[str(farm.script)], interpreter=sys.executable)
    (farm.folder / "matrix.yaml").write_text(json.dumps({"stacks": [{**entry, "label": label} for label in labels]}))
    return [f"--stack=torch{VERSION}-cpu-{label}" for label in labels]


def test_one_run_goes_on_when_the_host_answers_again(farm, ssh):
    process = farm.launch(counted(farm, ssh, refused=[2, 3]), "--device=npu", *CASES)
    cut(farm)
    finished = farm.finish(process)
    assert (finished.status, finished.outcomes, len(finished.runs), launches(farm)) == (0, ALL_PASS, 1, 4)
    assert len(finished.header.cards) == 1
    assert eventually(lambda: not farm.processes(), 30), farm.processes()


@pytest.mark.parametrize(("pauses", "expected"), [("0 0", 3), ("", 1)])
def test_a_host_that_stays_away_is_given_up(farm, ssh, pauses, expected):
    farm.environ[tries.PAUSES] = pauses
    process = farm.launch(counted(farm, ssh, refused=range(2, 9)), *CASES)
    cut(farm)
    finished = farm.finish(process)
    assert (finished.status, finished.outcomes, launches(farm)) == (1, FIRST_PASSES, expected)
    assert "connection was lost" in finished.results["waiting"].detail
    assert [run.header.setup_fault for run in finished.runs if run.header.setup_error] == ["machine"]
    assert eventually(lambda: not farm.processes(), 30), farm.processes()


def test_another_card_gets_its_own_results(farm, ssh):
    farm.export(CARDS="2", ASCEND_RT_VISIBLE_DEVICES="0")
    process = farm.launch(ssh, "--device=npu", *CASES)
    assert eventually((farm.folder / "running").exists)
    farm.export(ASCEND_RT_VISIBLE_DEVICES="1")
    cut(farm)
    finished = farm.finish(process)
    right, waiting, healthy = (finished.results[name].card for name in ALL_PASS)
    assert finished.outcomes == ALL_PASS and right != waiting == healthy


@pytest.mark.parametrize(("change", "cause"), [("driver", "driver 24.1.0 → 25.0.0"), ("import", "libtorch_cpu.so")])
def test_nothing_of_another_stack_is_filed_under_this_one(farm, ssh, change, cause):
    farm.environ[tries.PAUSES] = "0 0"
    process = farm.launch(counted(farm, ssh), "--device=npu", *CASES)
    assert eventually((farm.folder / "running").exists)
    if change == "driver":
        (farm.folder / "npu-smi").write_text('#!/bin/sh\nPATH=${PATH#*:} npu-smi "$@" | sed s/24.1.0/25.0.0/g\n')
        (farm.folder / "npu-smi").chmod(0o755)
        farm.script.write_text(f"{farm.script.read_text()}PATH={farm.folder}:$PATH\n")
    else:
        farm.export(TORCH_BUILD="unloadable")
    cut(farm)
    finished = farm.finish(process)
    assert (finished.status, finished.outcomes, launches(farm)) == (1, FIRST_PASSES, 3)
    (error,) = finished.setup_errors
    assert cause in error and not any(run.header.is_broken for run in finished.runs)


def test_a_link_that_is_lost_while_the_stack_starts_is_made_again(farm, ssh):
    farm.export(TORCH_BUILD="building")
    process = farm.launch(ssh, "--device=npu", *only("right"))
    assert eventually(lambda: farm.launched("sleep"))
    farm.export(TORCH_BUILD="nvidia")
    farm.launched("ssh")[0].kill()
    finished = farm.finish(process)
    assert (finished.status, finished.outcomes, finished.setup_errors) == (0, {"right": "pass"}, [])


def test_stacks_that_shared_a_link_share_the_new_one(farm, ssh):
    stacks = declare(farm, counted(farm, ssh), "a", "b")
    command = [*OPFARM, "run", *stacks, f"--ops={FAULTY_OPS}", f"--results={farm.results}", *CASES]
    process = farm.start(command, farm.folder)
    cut(farm)
    finished = farm.finish(process)
    assert (finished.status, launches(farm)) == (0, 2)
    assert [run.header.counts for run in finished.runs] == [{"pass": 3}] * 2


@pytest.mark.parametrize("workers", [1, 2])
def test_a_case_that_always_ends_the_link_costs_only_itself(farm, workers):
    cases = only("severing/severs-0/float32/forward", *(f"sparing/never-{n}/float32/forward" for n in range(3)))
    finished = farm.run_behind(counted(farm, CONTAINER), f"--ops={SEVERING_OPS}", f"-n{workers}", *cases)
    assert finished.outcomes == {"severs-0": "not-run", "never-0": "pass", "never-1": "pass", "never-2": "pass"}
    assert "lost twice" in finished.results["severs-0"].detail
    assert (finished.status, finished.setup_errors) == (1, []) and launches(farm) <= 3


def test_an_op_that_always_ends_the_link_waits_for_the_others_and_is_given_up(farm):
    farm.environ[tries.PAUSES] = "0 0"
    cases = only(*(f"severing/severs-{n}/float32/forward" for n in range(8)), "sparing/never-0/float32/forward")
    finished = farm.run_behind(counted(farm, CONTAINER), f"--ops={SEVERING_OPS}", *cases)
    assert finished.outcomes == {"never-0": "pass"} | {f"severs-{n}": "not-run" for n in range(8)}
    assert (finished.status, launches(farm)) == (1, 5)


def test_the_next_night_runs_what_a_lost_launcher_left(farm, ssh, monkeypatch):
    """On the real PyTorch, which hangs in bfloat16 until it is told to go on."""
    (farm.folder / "sitecustomize.py").write_text(
        f"""
import os, pathlib, sys, time
def watch(frame, event, argument):
    if frame.f_code.co_name == "silu" and "bfloat16" in str(getattr(frame.f_locals.get("input"), "dtype", "")):
        pathlib.Path("{farm.folder}/running").touch()
        while not os.path.exists("{farm.folder}/go"):
            time.sleep(0.1)
os.register_at_fork(after_in_child=lambda: "torch" in sys.modules and sys.setprofile(watch))
"""
    )
    farm.export(PYTHONPATH=str(farm.folder))
    farm.environ.update({tries.PAUSES: "0", "XDG_STATE_HOME": str(farm.folder / "state")})
    declare(farm, counted(farm, ssh, refused=[2]), "far")
    (farm.folder / "farm.yaml").write_text(json.dumps({"name": "lab", "tier": "quick", "ops": ["silu"]}))
    monkeypatch.chdir(farm.folder)
    Runner("login", "cron", "x86_64", [], stacks=["*-far"]).save()
    run = [*OPFARM, "night", "run", "--runner=login"]
    verdict = [*OPFARM, "night", "verdict", "--results=state/opfarm/farms/lab/outbox"]

    first = farm.start(run, farm.folder)
    cut(farm)
    assert farm.finish(first).status == 1
    assert "setup-error: login" in farm.finish(farm.start(verdict, farm.folder)).stdout
    second = farm.finish(farm.start(run, farm.folder))
    assert second.status == 0 and f"resuming torch{VERSION}-cpu-far" in second.stdout
    assert farm.finish(farm.start(verdict, farm.folder)).stdout == "the night is green\n"


def test_progress_earns_new_tries_but_not_without_end(monkeypatch):
    monkeypatch.setenv(tries.PAUSES, "0 7")
    assert list(tries.Tries()) == [0, 7]
    lucky = tries.Tries()
    for _ in lucky:
        lucky.note_progress()
    assert lucky.made == tries.MOST


def test_bad_pauses_are_named(monkeypatch):
    monkeypatch.setenv(tries.PAUSES, "5,10")
    with pytest.raises(UsageError, match=tries.PAUSES):
        tries.Tries()


@pytest.mark.parametrize("workers", ["-n0", "-n2"])
def test_under_pytest_stacks_share_one_new_link_and_the_user_is_told(farm, ssh, workers):
    stacks = declare(farm, counted(farm, ssh), "a", "b")
    options = [f"--matrix={farm.folder}/matrix.yaml", f"--ops={FAULTY_OPS}", f"--results={farm.results}", workers]
    process = farm.start([*PYTEST, "-pno:cacheprovider", *stacks, *options, *CASES])
    cut(farm)
    finished = farm.finish(process)
    assert (finished.status, launches(farm)) == (0, 2)
    assert [run.header.counts for run in finished.runs] == [{"pass": 3}] * 2
    assert "the launcher was lost" in finished.output and "launching it again" in finished.output
