import json
import subprocess
import sys

import pytest
from made_farm import TORCH, describe, enlist, made_up, shipped, stack, store

from opfarm.farm.night.job import Job
from opfarm.farm.night.settings import load_settings
from opfarm.outcome import Outcome
from opfarm.runs.matrix import load_matrix

TASK = "torch2.13.0-cpu"


@pytest.fixture
def machine(opfarm, monkeypatch):
    """Stands in for the engine. It has time for `room` cases."""

    class Machine:
        room, stack = 10_000, stack("2.13.0")

        def execute(self, step, name, selection):
            cases = selection.cases or step.cases
            self.calls.append((name, len(cases)))
            cut = {case: {"outcome": Outcome.NOT_RUN, "reason": "interrupted"} for case in cases[self.room :]}
            results = [result for result in shipped(self.stack, ["silu"], cut) if result.case in cases]
            store(step.folder, self.stack, results, len(self.calls))
            return None if cut else 0

    made = Machine()
    made.calls = []
    monkeypatch.setattr(Job, "_execute", made.execute)
    enlist("box")
    return made


def night(opfarm):
    return opfarm("night", "run", "--runner", "box").status


def verdict(opfarm):
    items = json.loads(opfarm("night", "verdict", "--json", "--results", load_settings().outbox).out)["items"]
    return [item["kind"] for item in items]


def test_a_cut_run_resumes_and_then_starts_afresh(opfarm, machine):
    machine.room = 3
    assert (night(opfarm), verdict(opfarm)) == (1, ["missing"])
    assert (night(opfarm), verdict(opfarm)) == (0, [])
    night(opfarm)
    assert [count for _, count in machine.calls] == [4, 1, 4]


def test_a_stack_that_changed_meanwhile_owes_every_case(opfarm, machine):
    machine.room = 3
    night(opfarm)
    machine.stack = stack("2.13.0", driver="2")
    assert (night(opfarm), verdict(opfarm)) == (0, [])
    assert [count for _, count in machine.calls] == [4, 1, 3]


def test_a_lost_launcher_is_resumed_for_as_long_as_that_gets_further(opfarm, machine, monkeypatch):
    def lose_it(job, step, *arguments):
        machine.execute(step, *arguments)
        store(step.folder, machine.stack, [], len(machine.calls), setup_error="lost", setup_fault="machine")
        return 1

    describe({**TORCH, "launcher": "ssh box"})
    enlist("box", stacks=["*"])
    monkeypatch.setattr(Job, "_execute", lose_it)
    for machine.room in (1, 1, 0, 0):
        assert night(opfarm) == 1
    assert [count for _, count in machine.calls] == [4, 3, 2, 4]


def test_the_large_tier_comes_last(opfarm, machine, monkeypatch):
    describe(TORCH, {**TORCH, "label": "b"})
    monkeypatch.setattr("opfarm.farm.night.settings.Settings.optional", ["silu/odd-tail/float32/forward"])
    assert night(opfarm) == 0
    assert machine.calls == [(TASK, 4), (f"{TASK}-b", 4), (TASK, 1), (f"{TASK}-b", 1)]


def test_the_stack_that_had_no_time_goes_first_next_time(opfarm, machine, monkeypatch):
    describe(TORCH, {**TORCH, "label": "b"})

    def use_up(job, *arguments):
        job.deadline = 0
        return machine.execute(*arguments)

    monkeypatch.setattr(Job, "_execute", use_up)
    assert [night(opfarm) for _ in range(3)] == [1, 1, 1]
    assert [name for name, _ in machine.calls] == [TASK, f"{TASK}-b", TASK]


def test_what_a_killed_job_left_is_sent_even_if_its_stack_is_gone(opfarm, machine):
    left = store(load_settings().state / "steps/box/gone", stack("1.0"))
    night(opfarm)
    assert (load_settings().outbox / left.parent.name / left.name).exists() and not left.exists()


def test_one_job_at_a_time(opfarm, machine):
    with load_settings().locked():
        assert "another job" in opfarm("night", "run", "--runner", "box").err


def test_pruning_takes_the_oldest_and_spares_what_a_live_run_touched(opfarm, tmp_path):
    def fill(name):
        (folder := tmp_path / "cache/opfarm" / name).mkdir(parents=True)
        (folder / "data").write_bytes(bytes(range(256)) * 4096)
        return folder

    old, newer, foreign = fill("environments/old"), fill("jittor/newer"), fill("bisect/runs")
    subprocess.run(["touch", "--date=2020-01-01", old], check=True)
    subprocess.run(["touch", "--date=2021-01-01", newer], check=True)
    program = "from opfarm.stacks.lease import take_lease; take_lease(); print(flush=True); input()"
    with subprocess.Popen([sys.executable, "-c", program], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as live:
        live.stdout.readline()
        used = fill("torch/used")
        describe(disk_gib="0.0025")
        assert "would prune" in opfarm("night", "prune", "--dry-run").out and old.exists()
        opfarm("night", "prune")
        assert (old.exists(), newer.exists()) == (False, True)
        describe(disk_gib="0")
        assert "in use" in opfarm("night", "prune").out
        assert (newer.exists(), used.exists()) == (False, True)
        live.kill()
    opfarm("night", "prune")
    assert (used.exists(), foreign.exists()) == (False, True)


def test_pruning_spares_the_opfarm_that_another_farm_may_be_running(opfarm, tmp_path):
    running, retired = (tmp_path / "cache/opfarm/environments" / name for name in ("opfarm-1", "opfarm-2"))
    for folder in (running, retired):
        folder.mkdir(parents=True)
        (folder / "data").write_bytes(bytes(range(256)) * 64)
    subprocess.run(["touch", "--date=2020-01-01", retired], check=True)
    describe(disk_gib="0")
    opfarm("night", "prune")
    assert (running.exists(), retired.exists()) == (True, False)


@pytest.mark.slow
def test_a_real_run_stops_at_its_budget_and_resumes(opfarm, tmp_path):
    # The stack hangs in bfloat16 for as long as this file exists.
    (tmp_path / "hang").touch()
    (tmp_path / "activate.sh").write_text(f"export PYTHONPATH={tmp_path}/hook\n")
    (tmp_path / "hook").mkdir()
    (tmp_path / "hook/sitecustomize.py").write_text(
        f"""
import os, sys, time
def watch(frame, event, argument):
    if frame.f_code.co_name == "silu" and "bfloat16" in str(getattr(frame.f_locals.get("input"), "dtype", "")):
        while os.path.exists("{tmp_path}/hang"):
            time.sleep(1)
os.register_at_fork(after_in_child=lambda: "torch" in sys.modules and sys.setprofile(watch))
"""
    )
    entry = {**TORCH, "interpreter": sys.executable, "activate": [str(tmp_path / "activate.sh")]}
    describe(entry, hours="0.004")
    enlist("box")
    status, out, _ = opfarm("night", "run", "--runner", "box")
    assert status == 1 and "the time budget is spent" in out
    assert verdict(opfarm) == ["missing"]
    (tmp_path / "hang").unlink()
    describe(entry)
    assert (night(opfarm), verdict(opfarm)) == (0, [])
    (column,) = load_matrix(load_settings().outbox).columns
    assert [result.outcome for result in column.cells.values()] == [Outcome.PASS] * 4


@pytest.mark.slow
def test_a_new_release_is_built_and_judged_beside_a_stack_that_cannot_start(opfarm, tmp_path, monkeypatch):
    monkeypatch.setenv("hipcc_path", made_up.hipcc(tmp_path))
    made_up.wheel(tmp_path / "wheels", "98.0")
    made_up.wheel(tmp_path / "wheels", "99.0", made_up.rejected("no such type"))
    headers = {"framework": "jittor", "versions": ["98.0"], "device": "dcu", "compile_only": "gfx900"}
    describe({**TORCH, "activate": ["absent.sh"]}, {**headers, "wheels": str(tmp_path / "wheels"), "latest": "jittor"})
    enlist("box", compilers=["dcu"])
    assert night(opfarm) == 1
    assert verdict(opfarm)[:2] == ["regression", "setup-error"] and "missing" not in verdict(opfarm)
    recorded = {column.stack.framework_version for column in load_matrix(load_settings().outbox).columns}
    assert recorded == {"2.13.0", "98.0", "99.0"}
