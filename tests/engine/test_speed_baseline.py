"""The speed benchmark's baseline borrows the adapters, so a change to them can break it."""

import json
import os
import subprocess
import sys

import pytest
from farm import ROOT

from opfarm.worker.hooks import Hooks

pytestmark = pytest.mark.slow
CASE = "add/odd-tail/float32/forward"
STAND_INS = ROOT / "tests/engine/stand_ins"
PATHS = {"torch": "", "jittor": f"{STAND_INS / 'mock_jittor'}:{STAND_INS}"}  # the real one would build another core


@pytest.mark.parametrize("framework", PATHS)
def test_it_runs_a_case(tmp_path, framework):
    job, outcomes = tmp_path / "job.json", tmp_path / "outcomes"
    job.write_text(json.dumps({"framework": framework, "cases": [CASE], "outcomes": str(outcomes)}))
    variables = {"BASELINE_JOB": job, "PYTHONPATH": PATHS[framework], "SCRATCH": tmp_path, "HOME": tmp_path}
    command = [sys.executable, "-m", "pytest", "-c", os.devnull, f"--rootdir={tmp_path}", "--noconftest"]
    environ = {**os.environ, **Hooks().jittor_environment(), **variables, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    subprocess.run([*command, ROOT / "benchmarks/baseline.py"], env=environ, cwd=tmp_path, check=True)
    assert outcomes.read_text().splitlines()[-1] == f"{CASE} pass"
