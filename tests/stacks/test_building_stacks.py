"""Real installs, from a folder of made-up wheels."""

import json
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import made_up
import pytest

from opfarm.errors import Unavailable
from opfarm.stacks.environment import BUILT, python_of
from opfarm.stacks.host import Host
from opfarm.stacks.matrix_file import SHIPPED, load_specs
from opfarm.stacks.spec import StackSpec

pytestmark = pytest.mark.slow

ENTRY = {"framework": "jittor", "device": "dcu", "compile_only": "gfx900", "wheels": "wheels"}


def test_concurrent_builds_install_once_and_a_half_built_one_is_made_again(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setenv("PYTHONPATH", made_up.unpacked(tmp_path / "elsewhere", "1.0", None))
    wheels = made_up.wheel(tmp_path / "wheels", "1.0").parent
    declared, said = StackSpec("jittor", "1.0", "dcu", wheels=str(wheels), compile_only="gfx900"), []
    with ThreadPoolExecutor() as pool:
        (python,) = set(pool.map(lambda _: python_of(declared, Host(), said.append, bare=True), range(3)))
    folder = Path(python).parent.parent
    assert sum(line.startswith("installing") for line in said) == 1
    assert {path.name for path in folder.glob("lib/*/site-packages/*")} == {
        "jittor",
        "jittor_utils.py",
        "jittor-1.0.dist-info",
    }

    (folder / BUILT).rename(folder / "left-over")
    assert python_of(declared, Host(), said.append, bare=True) == python
    assert (folder / BUILT).exists() and not (folder / "left-over").exists()


@pytest.mark.parametrize(("version", "message"), [("3.0", "pip finds no jittor==3.0"), ("2.0", "allow only jittor<2")])
def test_a_release_that_is_out_of_reach_is_no_fault_of_the_stack(tmp_path, monkeypatch, version, message):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    if version == "2.0":
        (tmp_path / "limits.txt").write_text("jittor<2\n")
        monkeypatch.setenv("PIP_CONSTRAINT", str(tmp_path / "limits.txt"))
    wheels = made_up.wheel(tmp_path / "wheels", "2.0").parent
    with pytest.raises(Unavailable, match=message):
        python_of(
            StackSpec("jittor", version, "dcu", wheels=str(wheels), compile_only="gfx900"), Host(), print, bare=True
        )
    assert not list(tmp_path.glob("opfarm/environments/*/bin"))


def test_each_broken_stack_is_a_setup_error_and_the_others_go_on(tmp_path):
    made_up.wheel(tmp_path / "wheels", "1.0").write_text("no zip file")
    made_up.wheel(tmp_path / "wheels", "2.0")
    hidden = tmp_path / "hide.sh"
    hidden.write_text("export CUDA_VISIBLE_DEVICES=\n")
    matrix = made_up.write_matrix(
        tmp_path,
        {**ENTRY, "versions": ["1.0", "2.0"]},
        {**ENTRY, "versions": ["2.0"], "label": "other", "expect": {"hipcc": "5.0"}},
        {"framework": "torch", "versions": ["3.0"], "device": "cuda", "activate": [str(hidden)]},
    )
    stacks = [f"--stack={stack.name}" for stack in load_specs(matrix)]
    done = made_up.opfarm(tmp_path, "run", *stacks, "--tier=quick", "-n2", hipcc_path=made_up.hipcc(tmp_path))
    assert done.returncode == 1, done.stdout + done.stderr
    headers = {(h.stack.framework_version, h.complete): h for h in (run.header for run in made_up.stored(tmp_path))}
    assert headers["1.0", False].setup_error.startswith("could not install")
    assert headers["2.0", True].counts["compiled"] == 1 and len(headers["2.0", True].counts) == 2
    assert "only headers can be compiled, since this machine lacks numpy" in done.stdout
    assert headers["2.0", False].setup_error.endswith("hipcc is 9.9.1, not 5.0")
    assert headers["3.0", False].setup_error.startswith("there is no cuda device")


def test_bisect_skips_a_release_that_will_not_install(tmp_path):
    made_up.wheel(tmp_path / "wheels", "1.8", made_up.rejected("no"))
    made_up.wheel(tmp_path / "wheels", "1.9").write_text("no zip file")
    made_up.wheel(tmp_path / "wheels", "1.10")
    made_up.write_matrix(tmp_path, {**ENTRY, "versions": ["1.8"]})
    arguments = "bisect", "jittor==1.10", "jittor==1.8", "--compile-only=gfx900", "--json"
    done = made_up.opfarm(tmp_path, *arguments, hipcc_path=made_up.hipcc(tmp_path))
    assert done.returncode == 0, done.stderr
    answer = json.loads(done.stdout)
    assert (answer["change"], answer["before"]["release"], answer["after"]["release"]) == ("fixed", "1.8", "1.10")
    assert [(step["release"], step["outcome"]) for step in answer["skipped"]] == [("1.9", "setup-error")]


def test_tox_runs_the_stacks_of_the_matrix(tmp_path):
    pytest.importorskip("tox")

    def tox(*arguments: str) -> str:
        command = [sys.executable, "-m", "tox", f"--workdir={tmp_path}", *arguments]
        return subprocess.check_output(command, cwd=SHIPPED.parent, text=True)

    assert sorted(tox("list", "--no-desc").split()) == sorted(stack.name for stack in load_specs(SHIPPED))
    listing = tox("run", "-e", "jittor1.3.11.0-cpu", "--", "--collect-only", "-q", "--op=silu", "--tier=quick")
    assert "/float32/forward[jittor1.3.11.0-cpu]" in listing
    with pytest.raises(subprocess.CalledProcessError):
        tox("run", "-e", "torch2.1.2-npu")


def test_tox_r_rebuilds_a_stack_once_and_never_under_another_run(tmp_path):
    pytest.importorskip("tox")
    made_up.wheel(tmp_path / "wheels", "1.0")
    made_up.write_matrix(tmp_path, {**ENTRY, "versions": ["1.0"]})
    for name in ("tox.ini", "toxfile.py"):
        shutil.copy(SHIPPED.with_name(name), tmp_path)
    environ = {**os.environ, "XDG_CACHE_HOME": str(tmp_path), "hipcc_path": made_up.hipcc(tmp_path)}
    options = (
        "--",
        "-popfarm.session.plugin",
        "--depth=headers",
        f"--results={tmp_path}/results",
        SHIPPED.with_name("ops"),
    )

    def tox(*arguments):
        command = [sys.executable, "-m", "tox", "run", "-e", "jittor1.0-dcu-gfx900", *arguments, *options]
        return subprocess.run(command, cwd=tmp_path, env=environ, capture_output=True, text=True)

    assert [tox(*flags).stdout.count("installing jittor") for flags in ((), (), ["-r"])] == [1, 0, 1]
    (folder,) = tmp_path.glob("opfarm/environments/*/bin")
    user = f"from opfarm.stacks.lease import take_lease; take_lease({folder.parent.name!r}); print(flush=True); input()"
    with subprocess.Popen([sys.executable, "-c", user], env=environ, stdin=-1, stdout=-1) as live:
        live.stdout.readline()
        assert "cannot be rebuilt while another run uses it" in tox("-r").stderr and folder.exists()
        live.kill()
