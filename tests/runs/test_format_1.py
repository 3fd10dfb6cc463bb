"""Runs of format 1 open whole, and still count."""

import json
import lzma
from pathlib import Path

import pytest

from opfarm.outcome import Outcome
from opfarm.reports.check.rule import Evidence
from opfarm.runs import format1
from opfarm.runs.journal import seal_abandoned
from opfarm.runs.matrix import load_matrix
from opfarm.runs.runfile import read_run
from opfarm.runs.suite_index import shipped_suite

ROOT = Path(__file__).parents[2]
FOLDERS = [ROOT / "results", ROOT.parent / "shared/h100/runs"]
WRONG_UPLOADS = {"sort/nan/bfloat16/forward", "argsort/nan/bfloat16/forward"}  # blamed the H100 for our negative NaN
SMALL = min((ROOT / "results").glob("torch2.13.0*/202701*.run"), key=lambda path: path.stat().st_size)


def plainly(path):
    head, _, body = path.read_bytes().partition(b"\n")
    columns = {name: values for line in lzma.decompress(body).splitlines() for name, values in json.loads(line).items()}
    return json.loads(head), columns


@pytest.fixture(params=FOLDERS, ids=["results", "h100"])
def folder(request):
    if not request.param.exists():
        pytest.skip("those runs are not here")
    return request.param


def test_every_value_is_read(folder):
    for path in folder.glob("*/*.run"):
        (header, columns), run = plainly(path), read_run(path)
        if header["format"] > 1:
            continue
        assert run.header.stack.id == path.parent.name and run.header.counts == header["counts"]
        for name in set(format1.COLUMNS) - {"fingerprint"}:
            assert [getattr(result, name) for result in run.results] == columns[name]
        assert all(result.reason for result in run.results if result.outcome in (Outcome.FAIL, Outcome.NOT_RUN))


def test_every_cell_still_counts(folder):
    """If this fails, a change has outdated results that cannot be made again at will."""
    matrix = load_matrix(folder)
    assert matrix.columns and not matrix.damaged
    for column in matrix.columns:
        outdated = Evidence(column, shipped_suite()).outdated
        if column.stack.is_compile_only and column.newest.is_broken:  # its headers compiled, but its import does not
            assert outdated == column.cells.keys()
        else:
            assert outdated == (WRONG_UPLOADS & column.cells.keys() if "NVIDIA" in column.stack.chip else set())


@pytest.mark.parametrize(
    ("outcome", "detail", "fields"),
    [
        (
            "fail",
            "output 1[2, 0] is -inf, expected 3.5e-07; 7 of 9 wrong",
            ("values", "output 1", (2, 0), "-inf", 3.5e-7),
        ),
        ("fail", "gradient of x is False, expected True (off by 1)", ("values", "gradient of x", (), 0, 1)),
        ("fail", "output has shape (21,), expected (22,)", ("shape", "output")),
        ("fail", "output is float16, expected float32", ("dtype", "output")),
        ("flaky", "fail, then pass: input x was overwritten", ("overwritten", "input x")),
        ("not-run", "too large for this machine: needs 40 GiB", ("too-large",)),
        ("not-run", "interrupted by a bug in the op", ("interrupted",)),
    ],
)
def test_its_english_becomes_fields(outcome, detail, fields):
    expected = dict(zip(("reason", "tensor", "position", "actual", "expected"), fields, strict=False))
    assert format1.fields_in(Outcome(outcome), detail) == expected | ({"failure": "fail"} if outcome == "flaky" else {})


def test_whose_fault_a_setup_error_was():
    causes = "sourcing <path>/env.sh failed: no", "there is no npu device to run on", "ImportError: undefined symbol"
    assert list(map(format1.setup_fault, causes)) == ["machine", "machine", "stack"]


def test_a_journal_that_it_left_is_sealed_whole(tmp_path):
    header, columns = plainly(SMALL)
    lines = [{**header, "counts": {}}, columns["case"], *zip(*columns.values(), strict=True)]
    (tmp_path / SMALL.parent.name).mkdir()
    (tmp_path / SMALL.parent.name / "x-0.journal").write_text("".join(f"{json.dumps(line)}\n" for line in lines))
    seal_abandoned(tmp_path)
    assert read_run(next(tmp_path.glob("*/*.run"))).results == read_run(SMALL).results
