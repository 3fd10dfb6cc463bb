"""Naming, deriving and recognising declared stacks, and refusing those that are not as declared."""

import re
import sys
from dataclasses import replace

import made_up
import pytest

from opfarm.commands import main
from opfarm.errors import Unavailable, UsageError
from opfarm.stacks.activation import activated
from opfarm.stacks.device import Card, Probe
from opfarm.stacks.installation import Installation
from opfarm.stacks.matrix_file import SHIPPED, load_specs, named, names_with
from opfarm.stacks.spec import StackSpec
from opfarm.stacks.stack import Stack

LISTED = load_specs(SHIPPED)
ASCEND = named(LISTED, "torch2.1.0-npu-310p-cann8.0.rc1-nojit")
VERSIONS = {"torch": "2.1.0+cpu", "torch_npu": "2.1.0.post3", "cann": "8.0.rc1", "python": "3.10.4"}
OBSERVED = Stack("torch", "npu", "Ascend310P3", "310P", VERSIONS, {"jit_compile": False, "hf32_conv": False})


def test_an_observed_stack_is_recognised():
    assert ASCEND.matches(OBSERVED)


@pytest.mark.parametrize(
    "change",
    [
        {"versions": {**VERSIONS, "cann": "8.0.RC2"}},
        {"versions": {**VERSIONS, "torch_npu": "2.1.0"}},
        {"versions": {**VERSIONS, "python": "3.1.4"}},
        {"versions": {"torch": "2.1.0"}},
        {"chip": "Ascend910B3", "family": "A2"},
        {"settings": {"jit_compile": True}},
        {"settings": {"jit_compile": False, "compile_only": True}},
        {"device": "cpu"},
    ],
)
def test_a_stack_that_differs_is_not(change):
    assert not ASCEND.matches(replace(OBSERVED, **change))


def test_names():
    assert named(LISTED, " Jittor1.3.11.0-CPU").name == "jittor1.3.11.0-cpu"
    assert named(LISTED, "jittor1.3.11.0-cpu@1.3.9.13").name == "jittor1.3.9.13-cpu"
    with pytest.raises(UsageError, match=r"did you mean jittor1\.3\.11\.0-cpu\?"):
        named(LISTED, "jitor1.3.11.0-cpu")
    with pytest.raises(UsageError, match="a release follows the @"):
        named(LISTED, "jittor1.3.11.0-cpu@1/../x")


@pytest.mark.parametrize(
    ("part", "version", "name"),
    [
        ("Jittor", "1.3.10", "jittor1.3.10.0-cpu"),
        ("jittor", "1.3.9.13", "jittor1.3.8.5-cpu@1.3.9.13"),
        ("jittor", "1.3.6.3", "jittor1.3.7.16-cpu@1.3.6.3"),
        ("torch", "2.14.1", "torch2.13.0-cpu@2.14.1"),
    ],
)
def test_an_unlisted_release_borrows_the_nearest_entry(part, version, name):
    assert names_with(LISTED, part, version, "cpu") == [name]


def test_a_version_starts_no_launcher():
    assert names_with(LISTED, "torch", "2.3.0", "dcu") == ["torch2.3.0-dcu-dtk24.04.3"]
    with pytest.raises(UsageError, match=r"name torch2\.3\.0-dcu-slurm"):
        names_with([stack for stack in LISTED if stack.launcher], "dtk", "24.04.3", "dcu")


def test_a_version_that_this_machine_cannot_have_records_nothing(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    entry = {"framework": "torch", "versions": ["2.1.0"], "device": "npu", "expect": {"cann": "8.0.RC1"}}
    made_up.write_matrix(tmp_path, {**entry, "activate": ["absent.sh"]})
    assert main(["check", "cann==8.0.rc1", "cann==9.0", "--device=npu", "--run"]) == 3
    assert re.search(
        r"(?s)cannot have cann==8\.0\.rc1.*absent\.sh.*no npu stack with cann 9\.0", capsys.readouterr().err
    )
    assert not (tmp_path / "results").exists()


@pytest.mark.parametrize(
    ("card", "cann", "message"),
    [
        (None, "8.0.RC1", "there is no npu device"),
        (Card("0", "Ascend910B3", "A2", 1, "0"), "8.0.RC1", r"no 310P chip here, only Ascend910B3 \(A2\)"),
        (Card("0", "Ascend310P3", "310P", 1, "0"), "8.2.RC1", r"refused.*cann is 8\.2\.RC1, not 8\.0\.RC1"),
    ],
)
def test_the_wrong_machine_is_refused_before_any_install(card, cann, message):
    installation = Installation(replace(ASCEND, activate=()))
    installation.probe = Probe([card] if card else [], {"cann": cann})
    with pytest.raises(Unavailable, match=message):
        installation.prepare(pytest.fail)


def test_an_interpreter_with_another_release_is_refused(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", made_up.unpacked(tmp_path, "1.2", None))
    with pytest.raises(Unavailable, match=r"jittor is 1\.2, not 1\.3"):
        Installation(StackSpec("jittor", "1.3", "cpu", interpreter=sys.executable)).prepare(pytest.fail)


def test_a_python_that_is_not_here_is_named():
    with pytest.raises(Unavailable, match=r"it needs Python 3\.1,"):
        installation = Installation(StackSpec("jittor", "1.3", "cpu", python="3.1"))
        installation.host = replace(installation.host, environ={"PATH": ""})
        installation.prepare(pytest.fail)


def test_activation_runs_scripts_and_module_commands_in_order(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "init.sh").write_text('module() { export LOADED="$2"; }\n')
    assert activated((str(tmp_path / "init.sh"), "module load dtk/25.04")).environ["LOADED"] == "dtk/25.04"
