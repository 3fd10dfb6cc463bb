"""Kills and garbage are the machine's doing, and never become a stack's verdict."""

import sys

import pytest
from farm import eventually, only

ONCE = "compiler-killed compiler-terminated executor-terminated guard-killed empty-message stray-answer stray-crash"


@pytest.fixture(scope="module")
def farm(new_farm):
    return new_farm("mock_torch")


@pytest.fixture(scope="module")
def finished(farm):
    return farm.run("disturbed")


@pytest.mark.parametrize("sample", [*ONCE.split(), "undisturbed"])
def test_a_case_that_is_disturbed_once_gets_its_true_outcome(finished, sample):
    assert finished.outcomes[sample] == "pass"


def test_a_compiler_that_is_always_killed_leaves_no_evidence(finished):
    result = finished.results["compiler-always-killed"]
    assert result.is_interrupted
    assert "Killed signal terminated program" in result.detail
    assert finished.status == 1


@pytest.mark.usefixtures("finished")
def test_a_killed_guard_leaves_no_compiler(farm):
    assert eventually(lambda: not farm.processes(), 30), farm.processes()


def test_a_python_that_prints_without_end_is_a_setup_error(new_farm):
    farm = new_farm("mock_torch")
    python = farm.folder / "python"
    python.write_text(f'#!/bin/sh\n[ "$1" = -u ] || exec {sys.executable} "$@"\nyes &\ncat >/dev/null\nexit 1\n')
    python.chmod(0o755)
    (error,) = farm.run("faults", *only("right"), f"--python={python}").setup_errors
    assert "printed without end" in error
