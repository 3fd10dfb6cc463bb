"""Cards, builds and private text, from real runs."""

import json
import lzma
import os
import re
import subprocess
import sys
from importlib import metadata
from pathlib import Path

import pytest
from farm import OPFARM, PYTEST, ROOT, only

from opfarm.stacks.build import build_of
from opfarm.stacks.host import Host

pytestmark = pytest.mark.slow
SECRET = "opensesame"
PLANT = """
import os, sys
def plant():
    if torch := sys.modules.get("torch"):
        silu, gain = torch.nn.functional.silu, float(os.environ["GAIN"])
        torch.nn.functional.silu = lambda x: silu(x) * gain if x.dtype == torch.float32 else silu(x)
os.register_at_fork(after_in_child=plant)
"""


def opfarm(farm, *arguments):
    return farm.finish(farm.start([*OPFARM, *arguments], farm.folder))


def test_a_planted_silu_through_every_gate(new_farm):
    farm = new_farm()
    (farm.folder / "sitecustomize.py").write_text(PLANT)
    selection = ["--framework=torch", "--op=silu", "--tier=quick", f"--results={farm.results}"]

    def gate(gain, *options):
        farm.environ.update(PYTHONPATH=str(farm.folder), GAIN=gain)
        return farm.finish(farm.start([*PYTEST, "-pno:cacheprovider", "--baseline", *selection, *options]))

    assert gate("1").status == 0
    assert gate("1.01").status == 1
    retry = gate("1", "--runner=b")
    assert retry.status == 1 and "flaky: fail on local" in retry.output
    assert "pass on b" in opfarm(farm, "show", "--op=silu").stdout
    assert opfarm(farm, "retire", "--runner=b").status == 0
    for marker in farm.results.glob("*/*.unaccepted"):
        marker.unlink()
    assert gate("1.02").status == 0
    assert gate("1.08").status == 0
    assert gate("1.15").status == 1  # ten times the first error, though not the last
    worse = gate("2")
    assert worse.status == 1 and "the error has grown" in worse.output
    wrong = next(result for result in worse.runs[0].results if result.is_finding and result.case.mode == "forward")
    assert (wrong.reason, wrong.tensor, len(wrong.position)) == ("values", "output", 2)
    assert wrong.actual == pytest.approx(2 * wrong.expected, 1e-5)


def test_what_a_workload_lacks_is_said_and_fails_a_baseline(new_farm):
    farm = new_farm()
    calls = [{"op": "sign", "dtype": "float32", "mode": "forward"}]
    (farm.folder / "w.json").write_text(json.dumps({"calls": calls, "uncovered": ["fft"], "status": 139}))
    options = ["--framework=torch", f"--workload={farm.folder / 'w.json'}", f"--results={farm.results}"]
    ran = opfarm(farm, "run", *options)
    gated = farm.finish(farm.start([*PYTEST, "-pno:cacheprovider", "--baseline", *options]))
    checked = opfarm(farm, "check", "torch==2.13.0", "torch==2.13.0", *options[1:])
    for finished, status in (ran, 0), (gated, 1), (checked, 3):
        assert finished.status == status and "status 139), fft" in finished.output


def test_each_result_names_its_card_and_no_serial_number(new_farm):
    farm = new_farm("mock_torch", CARDS="2")
    devices = json.loads(opfarm(farm, "probe", "--device=npu", "--json").stdout)["devices"]
    for device in devices:
        farm.environ["ASCEND_RT_VISIBLE_DEVICES"] = device["id"]
        finished = farm.run("faults", "--device=npu", *only("right"))
        assert [finished.results["right"].card] == finished.header.cards == [device["label"]]
    assert len({device["label"] for device in devices}) == 2
    broken = new_farm("mock_torch", TORCH_BUILD="unloadable", CUDA_VISIBLE_DEVICES="0").run("faults", "--device=cuda")
    assert broken.setup_errors and "GPU-" not in repr(broken.runs)


@pytest.mark.parametrize(
    "script",
    [f"set -x\nLICENCE={SECRET}\nfalse", f"export KEY= {SECRET}-1", f"x={SECRET} )", f"echo [ERROR] {SECRET}; exit 3"],
    ids=["set -x", "export", "syntax", "echo"],
)
@pytest.mark.parametrize("key", ["activate", "interpreter"])
def test_what_a_failing_script_prints_stays_on_the_machine(new_farm, key, script):
    farm = new_farm("mock_torch")
    (farm.folder / "env.sh").write_text(f"#!/bin/bash\n{script}\n")
    (farm.folder / "env.sh").chmod(0o755)
    entry = {"framework": "torch", "versions": ["2.13.0"], "device": "cpu", "interpreter": sys.executable}
    entry[key] = ["env.sh"] if key == "activate" else "./env.sh"
    (farm.folder / "matrix.yaml").write_text(json.dumps({"stacks": [entry]}))
    finished = opfarm(farm, "run", "--stack=torch2.13.0-cpu", "--op=silu")
    ((header, _),) = (vars(run).values() for run in finished.runs)
    assert (finished.status, header.setup_fault) == (1, "machine")
    assert SECRET not in finished.output + repr(header) and str(farm.folder) not in repr(header)
    log = farm.folder / "cache/opfarm" / header.log_file
    assert SECRET in log.read_text() and str(log) in finished.output and log.stat().st_mode & 0o077 == 0


@pytest.mark.parametrize(
    ("name", "value"), [("TORCH_LOGS", "nonsense"), ("TORCH_LOGS_OUT", "/absent/log"), ("PYTHONHASHSEED", "x")]
)
def test_a_wrong_variable_is_the_machines_fault(new_farm, name, value):
    farm = new_farm()
    (farm.folder / "env.sh").write_text(f"export {name}={value}\n")
    entry = {"framework": "torch", "versions": ["2.13.0"], "device": "cpu", "interpreter": sys.executable}
    (farm.folder / "matrix.yaml").write_text(json.dumps({"stacks": [{**entry, "activate": ["env.sh"]}]}))
    finished = opfarm(farm, "run", "--stack=torch2.13.0-cpu", "--op=silu")
    (run,) = finished.runs
    assert (finished.status, run.header.setup_fault, len(run.results)) == (1, "machine", 0)
    assert name in (farm.folder / "cache/opfarm" / run.header.log_file).read_text()


def test_two_wrong_variables_are_both_named(new_farm):
    farm = new_farm(TORCH_LOGS="nonsense", TORCH_LOGS_OUT="/absent/log")
    (run,) = opfarm(farm, "run", "--framework=torch", "--op=silu").runs
    assert run.header.setup_fault == "machine"
    assert {"TORCH_LOGS", "TORCH_LOGS_OUT"} <= set(re.findall(r"\w+", run.header.setup_error))


def test_a_release_that_only_mentions_a_variable_keeps_its_fault(new_farm, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(
        "import sys\n"
        "class Broken:\n"
        "    def find_spec(name, *_):\n"
        "        if name == 'torch._C': raise ValueError('broken; set VERBOSE or PYTHONPATH to see why')\n"
        "sys.meta_path.insert(0, Broken)\n"
    )
    farm = new_farm(PYTHONPATH=f"{tmp_path}:{ROOT}", VERBOSE="1")
    (run,) = opfarm(farm, "run", "--framework=torch", "--op=silu").runs
    assert run.header.setup_fault == "stack" and "broken" in run.header.setup_error


def test_a_private_op_leaves_neither_its_source_nor_its_folder(new_farm):
    farm = new_farm("mock_torch")
    (folder := farm.folder / "wang-project").mkdir()
    (folder / "recipe.py").write_text(
        "from opfarm.suite import FORWARD, Sample, normal, op\n"
        "@op([Sample('s', x=normal(3))], ['float32'], FORWARD)\n"
        "def own(x): return x\n"
        f"own.bind(torch=lambda torch, x: print('{SECRET}') or torch.absent(x * 0.7312))\n"
    )
    assert opfarm(farm, "run", f"--ops={folder}", "--op=own", "--framework=torch").status == 0
    head, _, body = next(farm.results.glob("*/*.run")).read_bytes().partition(b"\n")
    stored = (head + lzma.decompress(body)).decode()
    assert "has no attribute 'absent'" in stored
    assert [word for word in (SECRET, "0.7312", "wang", "recipe") if word in stored] == []


def test_a_patched_build_is_another_stack(new_farm, tmp_path):
    installed = metadata.distribution("torch")
    for folder in {file.parts[0] for file in installed.files if file.parts[0] != ".."}:
        subprocess.run(["cp", "-rs", installed.locate_file(folder), tmp_path], check=True)
    farm = new_farm(PYTHONPATH=f"{tmp_path}:{ROOT}")
    selection = "run", "--framework=torch", "--case=silu/odd-tail/float32/forward"
    stock = opfarm(farm, *selection).header
    text = (source := tmp_path / "torch/nn/functional.py").read_text()
    source.unlink()
    source.write_text(text.replace("return torch._C._nn.silu(input)", "return torch._C._nn.gelu(input)"))
    patched = opfarm(farm, *selection)
    assert "build" not in stock.stack.versions and patched.outcomes == {"odd-tail": "fail"}
    assert patched.header.stack.versions == {**stock.stack.versions, "build": patched.header.build}


def test_an_edit_that_keeps_a_files_size_and_time_is_seen(tmp_path):
    (source := Path(tmp_path, "torch", "__init__.py")).parent.mkdir()
    host, digests = Host({**os.environ, "PYTHONPATH": str(tmp_path), "XDG_CACHE_HOME": str(tmp_path)}), []
    for text in "a = 1", "a = 2", "a = 1":
        source.write_text(text)
        os.utime(source, (1, 1))
        digests.append(build_of("torch", sys.executable, host).digest)
    assert digests[0] == digests[2] != digests[1]


def test_a_baseline_fails_an_op_that_was_asked_for_and_has_never_passed(new_farm):
    farm = new_farm()
    assert farm.run("never_cast").outcomes == {"unengaged": "unsupported"}
    finished = farm.pytest("never_cast", "--baseline")
    assert finished.status == 1 and "no case passed on either side, in never_cast" in finished.output


def test_a_card_that_does_not_start_fails_a_baseline_until_it_does(new_farm):
    farm = new_farm("mock_torch", CARDS="2")
    (farm.folder / "broken0").touch()
    assert farm.run("faults", "--device=npu", "-n2", *only("right")).setup_errors
    (farm.folder / "broken0").unlink()
    for card, status in ("1", 1), ("0", 0), ("1", 0):
        farm.environ["ASCEND_RT_VISIBLE_DEVICES"] = card
        assert farm.pytest("faults", "-m", "npu", "--baseline", *only("right")).status == status
