import json
import sys
from pathlib import Path

import pytest

from opfarm.cases.catalogue import Catalogue
from opfarm.cases.workload import load_workload, workload_text
from opfarm.commands import main

PROGRAM = """
import multiprocessing, os, subprocess, sys, threading
import torch

x = torch.ones(3, requires_grad=True)
torch.compile(lambda x: x.tanh())(x).sum().backward()
conv, image = torch.nn.Conv1d(1, 1, 1), torch.ones(1, 1, 2)
assert torch.jit.trace(conv, image)(image * 2).tolist() == conv(image * 2).tolist()
for start, work in [(threading.Thread, x.cos), (multiprocessing.get_context("fork").Process, x.erf)]:
    other = start(target=work)
    other.start()
    other.join()
subprocess.run([sys.executable, "-c", "import torch; torch.ones(3).lgamma().floor()"], check=True)
print(sys.argv[1:], x.grad, flush=True)
os._exit(3)
"""


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.slow
def test_threads_children_and_an_abrupt_exit(capfd):
    pytest.importorskip("torch")
    Path("model.py").write_text(PROGRAM)
    assert main(["trace", "--", sys.executable, "-m", "model", "--json", "--"]) == 3
    out, err = capfd.readouterr()
    assert out == "['--json', '--'] tensor([0.4200, 0.4200, 0.4200])\n"
    assert "not covered: lgamma" in err
    workload = load_workload("workload.json", Catalogue())
    modes = {(case.op.name, case.mode) for case in workload.cases}
    assert {("tanh", "backward"), ("cos", "forward"), ("erf", "forward"), ("floor", "forward")} <= modes
    assert workload.uncovered == ["all that the traced program did not reach (it ended with status 3)", "lgamma"]


@pytest.mark.slow
def test_json_is_alone_on_standard_output(capfd):
    pytest.importorskip("torch")
    assert main(["trace", "--json", "--out=a.json", sys.executable, "-c", "import torch; print(torch.ones(1))"]) == 0
    assert json.loads(capfd.readouterr().out)["calls"] == json.loads(Path("a.json").read_text())["calls"] != []


def test_the_programs_own_sitecustomize_and_path_survive(capfd, monkeypatch, tmp_path):
    Path("sitecustomize.py").write_text("MINE = True")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    program = "import sys; print(sys.modules['sitecustomize'].MINE, sys.path[1], 'torch' in sys.modules)"
    main(["trace", "--", sys.executable, "-c", program])
    assert capfd.readouterr().out == f"True {tmp_path} False\n"


@pytest.mark.parametrize(
    ("program", "status"), [("pass", 2), ("exit(7)", 7), ("import os; os.kill(os.getpid(), 9)", 137)]
)
def test_a_program_that_calls_no_op_leaves_the_file_alone(capfd, program, status):
    Path("workload.json").write_text(earlier := workload_text([], ["fft"]))
    assert main(["trace", "--", sys.executable, "-c", program]) == status
    assert "called no op" in capfd.readouterr().err
    assert Path("workload.json").read_text() == earlier


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--"], "name the program"),
        (["--", "model.py"], "put its interpreter first"),
        (["--out", "absent/a.json", "--", "true"], "cannot write absent/a.json"),
    ],
)
def test_a_usage_error_names_its_cause(capfd, arguments, cause):
    assert main(["trace", *arguments]) == 2
    assert cause in capfd.readouterr().err


@pytest.mark.parametrize("text", ["notes", '{"calls": []}', workload_text([], ["fft"]).replace("fft", "mine")])
def test_a_file_that_it_did_not_write_is_kept(capfd, text):
    Path("workload.json").write_text(text)
    assert main(["trace", "--", "touch", "ran"]) == 2
    assert "so it is kept" in capfd.readouterr().err
    assert (Path("workload.json").read_text(), Path("ran").exists()) == (text, False)


@pytest.mark.slow
def test_so_is_one_that_the_program_writes():
    program = "import torch; torch.ones(1).cos(); open('workload.json', 'w').write('mine')"
    assert main(["trace", "--", sys.executable, "-c", program]) == 0
    assert Path("workload.json").read_text() == "mine"
    assert load_workload(str(next(Path().glob("workload-*.json"))), Catalogue()).cases
