"""Reading matrix.yaml: the same stacks however it is saved, and every mistake named with its place."""

import json
import subprocess
import sys
import time
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from jsonschema import Draft202012Validator
from opfarm.devices.ascend import pairing
from yaml import safe_dump, safe_load

from opfarm.errors import UsageError
from opfarm.stacks.device import Probe, device_kinds
from opfarm.stacks.interpreter import FRAMEWORKS
from opfarm.stacks.matrix_file import SCHEMA, SHIPPED, load_specs
from opfarm.stacks.spec import StackSpec

PLAIN = """\
stacks:
  - framework: torch
    versions: [2.10, 2.1.0]
    device: npu
    python: 3.10
    pins: [torch-npu==2.1.0.post3, numpy<2]
    expect: {cann: 8.0.RC1}
    settings: {jit_compile: off}
    activate: [env/set_env.sh, module load cann/8.0]
"""


@pytest.fixture(scope="module")
def load(tmp_path_factory):
    path = tmp_path_factory.mktemp("matrix") / "matrix.yaml"

    def load(content: str | bytes) -> list[StackSpec]:
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return load_specs(path)

    load.folder = path.parent
    return load


def test_an_entry_is_read_as_it_is_written(load):
    first, second = load(PLAIN)
    assert (first.name, second.name, first.python) == ("torch2.10-npu", "torch2.1.0-npu", "3.10")
    assert second.versions == {"torch": "2.1.0", "torch_npu": "2.1.0.post3", "cann": "8.0.RC1"}
    assert first.settings == {"jit_compile": False}
    assert first.activate == (f"{load.folder}/env/set_env.sh", "module load cann/8.0")


@pytest.mark.parametrize(
    "saved",
    [
        PLAIN.encode("utf-8-sig"),
        PLAIN.encode("utf-16"),
        PLAIN.replace("\n", "\r\n"),
        PLAIN.replace("\n", "  \n\n"),
        PLAIN.replace("framework: torch", "Framework: Torch").replace("e: npu", "e: NPU").replace("off", "OFF"),
        PLAIN.replace("cann:", "CANN:").replace("jit_compile", "jit-compile").replace("3.10", '"3.10"'),
    ],
)
def test_how_it_was_saved_changes_nothing(load, saved):
    assert load(saved) == load(PLAIN)


def test_an_entry_can_start_from_another(load):
    stacks = load(PLAIN.replace("- framework", "- &a\n    framework") + "  - {label: b, python: 3.9, <<: *a}\n")
    assert (stacks[2].name, stacks[2].python, stacks[2].pins) == ("torch2.10-npu-b", "3.9", stacks[0].pins)


@pytest.mark.parametrize(
    ("right", "wrong", "message"),
    [
        ("versions:", "version:", r"yaml:3:5: stacks\[0\].version: there is no key 'version'; did you mean versions\?"),
        ("k: torch", "k: pytorch", r"yaml:2:5: .*did you mean torch\?"),
        ("e: npu", "e: nup", r"yaml:4:5: .*no device kind 'nup'; did you mean npu\?"),
        ("jit_compile", "jit_compil", r"yaml:8:16: .*did you mean jit_compile\?"),
        ("jit_compile", "downloads", "there is no setting 'downloads'"),
        ("off", "of", r"did you mean off\?"),
        ("[2.10, 2.1.0]", "2.10", "yaml:3:5: .*expected a list"),
        ("[2.10, 2.1.0]", "[]", "the list is empty"),
        ("2.10,", "../x,", r"yaml:3:16: stacks\[0\].versions\[0\]: expected a version"),
        ("2.10,", "2.1.0,", "torch2.1.0-npu is listed twice"),
        ("3.10", "three", "expected a Python version or range"),
        ("numpy<2", "--pre", r"pins\[1\]: '--pre' is no requirement"),
        ("numpy<2", "Torch==2.2", "torch is pinned by `versions`"),
        ("cann: 8", "torch: 8", "torch is declared by the entry's own keys"),
        ("    device: npu\n", "", "the key device is missing"),
        ("    python", "    Device: cpu\n    python", "yaml:5:5: .*given twice"),
        ("    python", "    compile_only: x\n    python", "it needs jittor"),
        ("    python", "    wheels: a\n    interpreter: b\n    python", "nothing is installed into an existing"),
        ("    python", "\tpython", "yaml:5:1: .*cannot start any token"),
        (PLAIN, "", "the key stacks is missing"),
        (PLAIN, "- a", "expected keys with values"),
    ],
)
def test_a_mistake_is_named_with_its_place(load, right, wrong, message):
    with pytest.raises(UsageError, match=message):
        load(PLAIN.replace(right, wrong))


ALIASES = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 30}]\n" for n in range(9))


@pytest.mark.parametrize(
    "content",
    ["#" * 10**6, "[" * 60_000, "{a: " * 15_000, "stacks: &a [*a]", ALIASES, b"\xff\x00\x01"],
    ids=["large", "lists", "mappings", "cycle", "aliases", "binary"],
)
def test_an_absurd_file_is_refused_quickly(load, content):
    started = time.process_time()
    with pytest.raises(UsageError, match=r"larger than|nested too deeply|not YAML"):
        load(content)
    assert time.process_time() - started < 2


@given(st.lists(st.lists(st.integers(0, 120), min_size=1, max_size=4).map(tuple), min_size=1, max_size=4, unique=True))
def test_an_unquoted_version_keeps_its_digits(load, numbers):
    versions = [".".join(map(str, parts)) for parts in numbers]
    assert [stack.version for stack in load(PLAIN.replace("2.10, 2.1.0", ", ".join(versions)))] == versions


@given(st.integers(0, len(PLAIN)), st.integers(0, 9), st.text(":-[]{},&*!<>'\"#?|%@ \na1.=", max_size=4))
def test_any_edit_is_read_or_refused(load, start, length, text):
    _read_or_refused(load, PLAIN[:start] + text + PLAIN[start + length :])


VALUES = st.recursive(
    st.sampled_from(["", "on", "3.10", "jittor", "dcu", "a b", "\0"]),
    lambda values: st.lists(values, max_size=2) | st.dictionaries(st.sampled_from(["<<", "cann"]), values),
    max_leaves=3,
)


@given(st.sampled_from(list(json.loads(SCHEMA.read_bytes())["$defs"]["entry"]["properties"])), VALUES)
def test_any_value_of_any_key_is_read_or_refused(load, key, value):
    _read_or_refused(load, safe_dump({"stacks": [{**safe_load(PLAIN)["stacks"][0], key: value}]}))


def _read_or_refused(load, content: str) -> None:
    try:
        stacks = load(content)
    except UsageError as error:
        assert "matrix.yaml" in str(error)
        return
    for stack in stacks:
        assert stack.matches(stack.as_asked())
        stack.accepts_python("3.11.2")


def test_a_launchers_paths_are_the_far_sides(tmp_path):
    (path := tmp_path / "matrix.yaml").write_text(f"{PLAIN}    launcher: ssh box\n")
    spec = load_specs(path)[0]
    assert (spec.launcher, spec.interpreter, spec.activate[0]) == ("ssh box", "python3", "env/set_env.sh")
    for rest, cause in [("ssh 'box", "10:5.*no closing quotation"), ("ssh box\n    wheels: w", "11:5.*remove one")]:
        path.write_text(f"{PLAIN}    launcher: {rest}\n")
        with pytest.raises(UsageError, match=cause):
            load_specs(path)


def test_the_current_folder_wins_over_the_shipped_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert "jittor1.3.11.0-cpu" in [stack.name for stack in load_specs()]
    (tmp_path / "matrix.yaml").write_text(PLAIN)
    assert len(load_specs()) == 2
    with pytest.raises(UsageError, match=r"other\.yaml: it cannot be read"):
        load_specs(Path("other.yaml"))


def test_an_editor_accepts_the_shipped_file():
    schema = json.loads(SCHEMA.read_bytes())
    Draft202012Validator(schema).validate(safe_load(SHIPPED.read_bytes()))
    assert schema["$defs"]["entry"]["properties"]["framework"]["enum"] == list(FRAMEWORKS)


def test_the_shipped_file_covers_every_kind_with_valid_pairs():
    stacks = load_specs(SHIPPED)
    assert {stack.device for stack in stacks} == set(device_kinds())
    for stack in stacks:
        if "torch_npu" in stack.versions:
            assert pairing.recommended_cann(stack.versions["torch_npu"]) == stack.versions["cann"]
            assert device_kinds()["npu"].review(stack.versions, Probe(versions=dict(stack.expect))) == []


def test_reading_it_imports_neither_numpy_nor_pytest():
    code = "import sys, opfarm.stacks.matrix_file as d; d.load_specs(); assert not {'numpy', 'pytest'} & {*sys.modules}"
    subprocess.run([sys.executable, "-c", code], check=True)
