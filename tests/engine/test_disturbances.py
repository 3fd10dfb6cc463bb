"""Kills and garbage are the machine's doing, and never become a stack's verdict."""

import shutil
import subprocess
import sys

import pytest
from farm import OPFARM, eventually, only

from opfarm.worker.processes import end_session

ONCE = "compiler-killed compiler-terminated executor-terminated reaper-killed empty-message stray-answer stray-crash"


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
def test_a_killed_reaper_leaves_no_compiler(farm):
    assert eventually(lambda: not farm.processes(), 30), farm.processes()


def test_a_python_that_prints_without_end_is_a_setup_error(new_farm):
    farm = new_farm("mock_torch")
    python = farm.folder / "python"
    python.write_text(f'#!/bin/sh\n[ "$1" = -u ] || exec {sys.executable} "$@"\nyes &\ncat >/dev/null\nexit 1\n')
    python.chmod(0o755)
    (error,) = farm.run("faults", *only("right"), f"--python={python}").setup_errors
    assert "printed without end" in error


def test_a_compiler_that_is_killed_while_it_gives_its_version_does_not_rename_the_stack(new_farm, finished):
    farm = new_farm("mock_torch")
    compiler = farm.folder / "compiler"
    compiler.write_text('#!/bin/sh\nmkdir "$SCRATCH/asked" 2>/dev/null && kill -9 $$\nexec g++ "$@"\n')
    compiler.chmod(0o755)
    farm.environ["CXX"] = str(compiler)
    assert farm.run("faults", *only("right")).header.stack == finished.header.stack


def test_a_results_folder_that_is_deleted_during_the_run(new_farm):
    farm = new_farm("mock_torch")
    process = farm.start(farm.command([*OPFARM, "run"], "faults", *only("waiting")))
    assert eventually((farm.folder / "running").exists)
    shutil.rmtree(farm.results)
    (farm.folder / "go").touch()
    finished = farm.finish(process)
    assert (finished.status, "Traceback" in finished.output) == (1, False)
    assert "a run was not stored" in finished.output


POOL = """
import multiprocessing, signal
from opfarm.worker.jittor.pools import exit_if_a_pool_breaks

with exit_if_a_pool_breaks():
    pool = multiprocessing.get_context("fork").Pool(2)
    print(pool.map(abs, [-1]), flush=True)
    pool.apply_async(signal.raise_signal, [signal.SIGTERM]).wait(120)
"""


def test_a_pool_that_loses_a_process_ends_the_start(tmp_path):
    with (tmp_path / "output").open("w") as output:
        process = subprocess.Popen([sys.executable, "-c", POOL], stdout=output, stderr=output, start_new_session=True)
    status = process.wait()
    end_session(process.pid)
    assert (status, (tmp_path / "output").read_text()) == (1, "[1]\na process of the framework's build was killed\n")
