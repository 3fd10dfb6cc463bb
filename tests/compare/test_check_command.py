"""`opfarm check` and triage's list of passing stacks, as a user runs them."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

sys.path.append(str(Path(__file__).parents[1] / "runs"))

from made_runs import shipped, stack, store

from opfarm.commands import main
from opfarm.outcome import Outcome
from opfarm.stacks.device import device_kinds
from opfarm.stacks.host import Host

OLD, NEW = stack("2.1.2"), stack("2.13.0+cpu")
CAUSE = "no Half | <b>*kernel*</b> \x1b[2J[x](y)"
UPGRADE = ["check", "torch==2.1.2", "torch==2.13.0"]
Capture = pytest.CaptureFixture[str]


@pytest.fixture(autouse=True)
def results(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Path:
    monkeypatch.chdir(tmp_path)
    store(tmp_path / "results", OLD, shipped(OLD, ["softmax"], {"": {"outcome": Outcome.UNSUPPORTED, "detail": CAUSE}}))
    store(tmp_path / "results", NEW, shipped(NEW, ["softmax"]))
    return tmp_path / "results"


def test_exit_statuses(capsys: Capture) -> None:
    assert main([*UPGRADE, "--op", "softmax"]) == 0
    out = capsys.readouterr().out
    assert "softmax: unsupported → pass" in out and "0 still failing" in out and "\x1b" not in out
    assert main(["check", "torch==2.13.0", "torch==2.1.2"]) == 1
    assert main([*UPGRADE, "--workload", "Llama2-Swin"]) == 3
    assert "opfarm run --stack torch2.1.2-cpu --workload llama2-swin" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("sides", "command"),
    [
        (["torch==2.1.2", "torch==2.5.0"], "opfarm check torch==2.1.2 torch==2.5.0 --device cpu --run"),
        (["cann==8.0.rc1", "cann==8.2.RC1"], "opfarm run --stack torch2.1.0-npu-"),
        (["driver==1", "driver==2"], "opfarm run --python PYTHON"),
    ],
)
def test_a_version_with_no_run(sides: list[str], command: str, capsys: Capture) -> None:
    assert main(["check", *sides]) == 3
    assert command in capsys.readouterr().out


def test_json_and_markdown(capsys: Capture) -> None:
    main([*UPGRADE, "--op=softmax", "--json"])
    report = json.loads(capsys.readouterr().out)
    assert (report["verdict"], report["to"]["id"], report["fixes"][0]["cause"]) == ("no-regressions", NEW.id, CAUSE)
    main([*UPGRADE, "--op=softmax", "--markdown"])
    row = capsys.readouterr().out.splitlines()[-1]
    assert row.count("|") == 5 and not set("<*[") & set(row)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["jitor==1", "torch==2"], "did you mean jittor"),
        (["torch>=2", "torch==2"], "no single version"),
        (["torch==", "torch==2"], "no single version"),
        (["2.1.2", "2.13.0"], "PART==VERSION"),
        (["torch==1,torch==2", "torch==2"], "twice"),
        (["jit_compile=maybe", "torch==2"], "jit_compile=on"),
        (["torch==" + "1" * 999, "torch==2"], "at most"),
        ([*UPGRADE[1:], "--workload=chatglm6b"], "did you mean chatglm-6b"),
        ([*UPGRADE[1:], "--device=gpu"], "device kind"),
        ([*UPGRADE[1:], "--results=nowhere"], "no such folder"),
    ],
)
def test_usage_errors(arguments: list[str], message: str, capsys: Capture) -> None:
    assert main(["check", *arguments]) == 2
    assert message in capsys.readouterr().err


def test_a_traced_workload_with_an_uncovered_op(capsys: Capture) -> None:
    workload = {"calls": [{"op": "softmax", "dtype": "float16", "mode": "forward"}], "uncovered": ["aten.fft"]}
    Path("model.json").write_text(json.dumps(workload))
    assert main([*UPGRADE, "--workload=model.json"]) == 3
    assert "aten.fft" in capsys.readouterr().out


def test_run_fills_in_only_what_this_machine_lacks(results: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    chip, ran = device_kinds()["cpu"].probe(Host()).cards[0].name, []
    here = stack("2.1.2", chip=chip)
    store(results, here, shipped(here, ["softmax"]))
    elsewhere = stack("2.13.0", chip=chip, numpy="1.26.4")
    store(results, elsewhere, shipped(elsewhere, ["softmax"])[:3])

    def run_aloud(plan, results: Path) -> None:
        ((name, cases),) = plan.cases.items()
        ran.append(name)
        built, ids = stack(plan.specs[name].version, chip=chip), {case.id for case in cases}
        store(results, built, [result for result in shipped(built, ["softmax"]) if result.case in ids], 1 + len(ran))

    monkeypatch.setattr("opfarm.stacks.installation.Installation.prepare", lambda *_: None)
    monkeypatch.setattr("opfarm.reports.running.run_aloud", run_aloud)
    assert [main([*UPGRADE, "--op=softmax", "--run"]) for _ in range(2)] == [0, 0]
    assert ran == ["torch2.13.0-cpu"] * 2  # the gaps, then what only the other stack had


def test_the_usual_path_imports_nothing_heavy() -> None:
    script = f"from opfarm.commands import main; import sys; main({[*UPGRADE, '--op=softmax']}); print(*sys.modules)"
    imported = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert not {"numpy", "pytest", "yaml"} & set(imported)


def test_triage_names_the_stacks_that_pass(capsys: Capture) -> None:
    Path("log").write_text("RuntimeError: \"softmax_cpu\" not implemented for 'Half'\n")
    main(["triage", "log", "--json"])
    assert [found["id"] for found in json.loads(capsys.readouterr().out)["passes_in"]] == [NEW.id]
    main(["triage", "log"])
    assert "passes in  torch 2.13.0+cpu on cpu" in capsys.readouterr().out


def test_triage_names_no_stack_that_fails_in_another_mode(results: Path, capsys: Capture) -> None:
    Path("log").write_text("RuntimeError: expected m1 and m2 to have the same dtype, but got: float != c10::Half\n")
    good, bad, partial = (stack(version, "jittor") for version in "123")
    store(results, good, shipped(good, ["matmul_transpose"]))
    wrong = {"matmul_transpose/odd-tail/float16/forward": {"outcome": Outcome.FAIL}}
    store(results, bad, shipped(bad, ["matmul_transpose"], wrong))
    store(
        results, partial, [result for result in shipped(partial, ["matmul_transpose"]) if result.case.mode == "mixed"]
    )
    main(["triage", "log", "--json"])
    assert [found["id"] for found in json.loads(capsys.readouterr().out)["passes_in"]] == [good.id]
