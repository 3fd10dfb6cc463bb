import json
import subprocess
import sys
from pathlib import Path

import pytest
from made_farm import TORCH, describe, enlist

from opfarm.farm.night.plan import Task
from opfarm.farm.runners.runner import Device
from opfarm.stacks.matrix_file import load_specs, named

P310, A2 = Device("npu", "Ascend310P3", "310P"), Device("npu", "Ascend910B3", "A2")
NPU = {"framework": "torch", "versions": ["2.1.0"], "device": "npu"}


def plan(opfarm):
    return json.loads(opfarm("night", "plan", "--json").out)


def test_each_stack_goes_to_one_runner_of_each_chip(opfarm):
    headers = {"framework": "jittor", "versions": ["1.3.6.3"], "device": "dcu", "compile_only": "gfx900"}
    describe(TORCH, NPU, {**NPU, "label": "a2", "chip": "A2"}, {**TORCH, "device": "cuda"}, headers)
    enlist("plain", compilers=["dcu"])
    enlist("small", P310)
    enlist("big", A2)
    assert plan(opfarm) == {
        "runners": {
            "plain": ["torch2.13.0-cpu", "jittor1.3.6.3-dcu-gfx900"],
            "small": ["torch2.1.0-npu"],
            "big": ["torch2.1.0-npu", "torch2.1.0-npu-a2"],
        },
        "unplaced": ["torch2.13.0-cuda"],
    }
    enlist("twin", A2)
    assert sum(map(len, plan(opfarm)["runners"].values())) == 5


def test_a_runner_can_claim_stacks_that_it_has_no_card_for(opfarm):
    describe(TORCH, {**TORCH, "device": "dcu"})
    enlist("login", stacks=["*-DCU"])
    assert plan(opfarm) == {"runners": {"login": ["torch2.13.0-dcu"]}, "unplaced": ["torch2.13.0-cpu"]}


def test_a_stack_behind_a_launcher_goes_only_to_a_runner_that_claims_it(opfarm):
    describe({**NPU, "launcher": "srun"})
    enlist("small", P310)
    assert plan(opfarm) == {"runners": {"small": []}, "unplaced": ["torch2.1.0-npu"]}
    enlist("login", stacks=["*-npu"])
    assert plan(opfarm) == {"runners": {"login": ["torch2.1.0-npu"], "small": []}, "unplaced": []}


def test_each_ci_gets_only_its_own_runners(opfarm):
    enlist("hub", agent="github", stacks=["*"])
    enlist("box", stacks=["*"])
    jobs = json.loads(opfarm("night", "plan", "--ci", "github").out)
    assert jobs == [{"runner": "hub", "label": "opfarm-hub", "minutes": 525}]
    assert "no gitlab runner" in opfarm("night", "plan", "--ci", "gitlab").err


def test_latest_follows_the_newest_listed_release(opfarm):
    describe({**TORCH, "versions": ["2.13.0", "2.9.0"], "latest": "torch"})
    enlist("box")
    assert plan(opfarm)["runners"]["box"] == ["torch2.13.0-cpu", "torch2.13.0-cpu@latest", "torch2.9.0-cpu"]


def test_the_shipped_matrix_follows_jittor_on_the_cpu(opfarm):
    Path("matrix.yaml").unlink()
    enlist("box")
    assert [task for task in plan(opfarm)["runners"]["box"] if "@" in task] == ["jittor1.3.11.0-cpu@latest"]


def test_latest_is_resolved_within_what_the_entry_can_take(opfarm, monkeypatch):
    describe({**NPU, "pins": ["torch-npu==2.1.0.post4", "numpy<2"]})
    (entry,) = stacks = load_specs()
    found = {"torch": ["2.0.1", "2.1.0"], "torch_npu": ["2.1.0.post4", "2.1.0.post13", "2.8.0"]}
    monkeypatch.setattr("opfarm.farm.night.plan.releases", lambda _, package: found[package])
    assert Task(entry, "torch").resolve() is None
    found["torch"].append("2.2.0")
    assert named(stacks, Task(entry, "torch").resolve()).version == "2.2.0"
    assert named(stacks, Task(entry, "torch_npu").resolve()).versions == {"torch": "2.1.0", "torch_npu": "2.1.0.post13"}


@pytest.mark.parametrize(
    ("entry", "settings", "cause"),
    [
        ({"latest": "scipy"}, {}, "`latest` must name"),
        ({}, {"hours": "0"}, "a number of hours"),
        ({}, {"name": "../x"}, "a word"),
        ({}, {"branch": "--force"}, "a branch"),
        ({}, {"teir": "quick"}, "did you mean tier"),
        ({}, {"ops": ["silo"]}, "did you mean silu"),
    ],
)
def test_bad_settings_are_named(opfarm, entry, settings, cause):
    describe(TORCH | entry, **settings)
    status, _, err = opfarm("night", "verdict")
    assert status == 2 and cause in err


def test_an_edited_name_never_reaches_a_workflow(opfarm):
    enlist("box", agent="github")
    record = Path("runners/box.json")
    record.write_text(record.read_text().replace('"box"', '"box; echo"'))
    assert "cannot name a runner" in opfarm("night", "plan", "--ci", "github").err


def test_init_keeps_what_exists(opfarm):
    before = Path("farm.yaml").read_text()
    assert "kept farm.yaml" in opfarm("night", "init", "github", "--opfarm", "./opfarm.whl").out
    assert Path("farm.yaml").read_text() == before and Path(".github/workflows/night.yml").exists()
    assert "no user or token" in opfarm("night", "init", "cron", "--opfarm", "git+https://a:b@git.example/x").err


def test_the_night_command_loads_no_engine_until_it_runs_cases():
    script = "import sys, opfarm.commands.night; print(*sys.modules)"
    imported = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"numpy", "opfarm.engine"} & set(imported)
