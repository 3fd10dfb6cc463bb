"""The benchmarks time the commands on a made-up farm, which a change to runs or case ids can break."""

import json
import subprocess
import sys

import pytest
from farm import ROOT

MAKE = "import history, pathlib; history.make_farm(pathlib.Path(), 1, 31); print(*history.CHECK)"


@pytest.mark.slow
def test_a_farm_whose_suite_has_changed_can_be_checked(tmp_path):
    program = f"import sys; sys.path.insert(0, {str(ROOT / 'benchmarks')!r}); {MAKE}"
    question = subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, text=True).split()
    done = subprocess.run([sys.executable, "-m", "opfarm", *question, "--json"], cwd=tmp_path, capture_output=True)
    assert json.loads(done.stdout)["counts"]["compared"] > 5000
    assert not done.stderr
