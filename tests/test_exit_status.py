"""Status 1 is a finding. Nothing else that goes wrong may read as one."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from opfarm.commands import main, triage

ROOT = Path(__file__).parents[1]


def test_a_bug_in_opfarm_has_its_own_status(monkeypatch, capsys):
    monkeypatch.setattr("opfarm.commands.check.answer", lambda *_: 1 / 0)
    assert main(["check", "torch==1", "torch==2"]) == 70
    assert "ZeroDivisionError" in capsys.readouterr().err


@pytest.mark.slow
@pytest.mark.parametrize("broken", ["engine.case_runner.request_for", "engine.started_stack.Backlog"])
def test_also_within_a_run(broken, tmp_path):
    module, _, name = f"opfarm.{broken}".rpartition(".")
    script = f"import {module} as m, opfarm.commands as c; m.{name} = None; exit(c.main())"
    command = [sys.executable, "-c", script, "run", "--framework=torch", "--case=silu/odd-tail/float32/forward"]
    assert subprocess.run(command, cwd=tmp_path).returncode == 70


def test_a_latin_1_terminal():
    command = [sys.executable, "-m", "opfarm", "check", "torch==2.1.2", "torch==2.13.0", "--workload=llama2-swin"]
    done = subprocess.run(command, cwd=ROOT, env={**os.environ, "PYTHONIOENCODING": "latin-1"}, capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"") and b"no regressions" in done.stdout


def test_output_that_cannot_be_written():
    with open("/dev/full", "w") as full:
        command = [sys.executable, "-m", "opfarm", "check", "torch==2.1.2", "torch==2.13.0", "--op=silu"]
        assert subprocess.run(command, cwd=ROOT, stdout=full, stderr=full).returncode not in (0, 1, 3)


def test_a_log_past_the_limit(tmp_path, capsys):
    with (tmp_path / "log").open("w") as log:
        log.truncate(3 << 30)
    assert main(["triage", str(tmp_path / "log")]) == 2
    assert f"larger than {triage.LOG_LIMIT >> 20} MiB" in capsys.readouterr().err


def test_a_deeply_nested_runner(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("farm.yaml").write_text("name: lab")
    Path("runners").mkdir()
    Path("runners/box.json").write_text("[" * 100_000)
    assert main(["night", "verdict"]) == 2
    assert "nested too deeply" in capsys.readouterr().err
