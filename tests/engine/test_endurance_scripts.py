"""The endurance trials at their smallest. The one with mounts also holds the full-disk faults down."""

import subprocess
import sys

import pytest
from farm import ROOT

pytestmark = pytest.mark.slow


def endurance(*arguments):
    command = [sys.executable, ROOT / "benchmarks/endurance", "--framework=torch", *arguments]
    return subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)


def test_a_few_kills_and_repeats():
    done = endurance("together", "kills", "repeats", "--kills=3", "--repeats=2", "--op=silu")
    assert done.returncode == 0, done.stdout
    assert "3 kills" in done.stdout


def test_a_violation_gives_status_1():
    done = endurance("repeats", "--repeats=0", "--op=misspelt")
    assert (done.returncode, "VIOLATION" in done.stdout) == (1, True)


def test_full_disks_and_a_read_only_home():
    done = endurance("disks")
    if "allows no private mount namespace" in done.stdout:
        pytest.skip("needs a mount namespace")
    assert done.returncode == 0, done.stdout
