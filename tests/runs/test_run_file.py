"""Run files and journals: what is written is read back, and damage is never read as data."""

import json
import lzma
import random
from pathlib import Path
from typing import Any

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from made_runs import stack, store

from opfarm.case_id import read_id
from opfarm.outcome import Outcome
from opfarm.runs import runfile
from opfarm.runs.journal import Journal, read_journal, seal_abandoned
from opfarm.runs.run import COLUMNS, Header, Result, now
from opfarm.runs.runfile import DamagedRun, open_run, read_run

TORCH = stack("2.1.2")
ROWS = [Result(read_id(f"op/s{n}/float32/forward"), "f", Outcome.PASS, "", n / 7, 1.0) for n in range(5)]
numbers = st.none() | st.floats(0, 1e300)
texts = st.text(max_size=12)
cases = st.integers(0, 99).map("op/s{}/float16/forward".format).map(read_id)
places = st.none() | st.tuples(st.integers(0, 9))
values = numbers | st.sampled_from(["nan", "-inf"])
results = st.tuples(
    *(cases, texts, st.sampled_from(Outcome), texts, numbers, numbers, texts, st.none(), texts),
    *(st.sampled_from(["", "values"]), st.sampled_from(["", "crash"]), texts, places, values, values),
).map(lambda fields: Result(*fields))


@settings(max_examples=20)
@given(rows=st.lists(results, unique_by=lambda result: result.case, max_size=6))
def test_round_trip(rows: list[Result], tmp_path_factory: pytest.TempPathFactory) -> None:
    run = read_run(store(tmp_path_factory.mktemp("runs"), TORCH, rows))
    assert (run.header.stack, run.results) == (TORCH, sorted(rows))


def test_standard_tools_read_it(tmp_path: Path) -> None:
    head, _, body = store(tmp_path, TORCH, ROWS).read_bytes().partition(b"\n")
    assert json.loads(head)["format"] == 2
    assert [next(iter(json.loads(line))) for line in lzma.decompress(body).splitlines()] == list(COLUMNS)


def test_no_cut_or_flipped_body_is_read_as_other_results(tmp_path: Path) -> None:
    path = store(tmp_path, TORCH, ROWS)
    data, rng = path.read_bytes(), random.Random(0)
    read_run(path)
    for at in rng.sample(range(data.index(b"\n") + 1, len(data)), 60):
        for damaged in data[:at], data[:at] + bytes([data[at] ^ 4]) + data[at + 1 :]:
            path.write_bytes(damaged)
            with pytest.raises(DamagedRun, match=path.name):
                read_run(path)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"format": 3}, "upgrade opfarm"),
        ({"started": "yesterday"}, "yesterday"),
        ({"runner": 7}, "Expected `str`, got `int` - at .*runner"),
        ({"counts": {"pass": 4}}, "counts other results"),
        ({"counts": {"fine": 5}}, "does not know"),
        ({"stack": {"framework": "../x", "device": "cpu"}}, "no plain name"),
        ({"stack": {"framework": "torch", "device": "cpu", "precision": {"all": "low"}}}, "got `str` - at .*precision"),
    ],
)
def test_bad_header(fields: dict[str, Any], message: str, tmp_path: Path) -> None:
    path = store(tmp_path, TORCH, ROWS)
    head, _, body = path.read_bytes().partition(b"\n")
    path.write_bytes(json.dumps({**json.loads(head), **fields}).encode() + b"\n" + body)
    with pytest.raises(DamagedRun, match=message):
        read_run(path)


def test_oversized_run_is_refused(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    path = store(tmp_path, TORCH, [ROWS[0]._replace(log="x" * (5 << 20))])
    monkeypatch.setattr(runfile, "BODY_LIMIT", 4 << 20)
    with pytest.raises(DamagedRun, match="more than 4 MiB"):
        read_run(path)


def test_unchanged_columns_keep_their_bytes(tmp_path: Path) -> None:
    _, first = open_run(store(tmp_path, TORCH, ROWS))
    _, second = open_run(store(tmp_path, TORCH, [ROWS[0]._replace(error=0.5), *ROWS[1:]], day=2))
    assert [name for name in COLUMNS if first[name] is not second[name]] == ["error"]


def repacked(path: Path, change: Any) -> Path:
    head, _, body = path.read_bytes().partition(b"\n")
    header, columns = json.loads(head), [json.loads(line) for line in lzma.decompress(body).splitlines()]
    columns = change(header, columns)
    path.write_bytes(
        json.dumps(header).encode() + b"\n" + b"".join(lzma.compress(f"{json.dumps(c)}\n".encode()) for c in columns)
    )
    return path


def test_a_later_release_may_add_and_reorder_fields(tmp_path: Path) -> None:
    def grow(header: dict[str, Any], columns: list[Any]) -> list[Any]:
        header.update(weather="fine", columns=["seconds", *header["columns"]])
        return [*reversed(columns[2:]), {"seconds": [[0.5]] * len(ROWS)}, *columns[:2]]

    assert read_run(repacked(store(tmp_path, TORCH, ROWS), grow)).results == ROWS


def test_a_column_is_missed_only_if_the_run_had_it(tmp_path: Path) -> None:
    path = repacked(store(tmp_path, TORCH, ROWS), lambda header, columns: columns[:-1])
    with pytest.raises(DamagedRun, match="cut short"):
        read_run(path)
    assert read_run(repacked(path, lambda header, columns: header["columns"].pop() and columns)).results == ROWS


def test_what_is_wrong_and_where_are_fields(tmp_path: Path) -> None:
    fields = {"reason": "values", "tensor": "output", "position": (2, 0), "expected": "nan", "actual": 1 << 60}
    wrong = ROWS[0]._replace(outcome=Outcome.FAIL, card="3f9a1c", **fields)
    journal = Journal(tmp_path, Header(TORCH, "lab", now()), [wrong.case])
    journal.add(wrong)
    run = read_run(journal.seal()[0])
    assert (run.results, run.header.cards) == ([wrong], ["3f9a1c"])


def test_a_journal_cut_anywhere_keeps_its_whole_lines(tmp_path: Path) -> None:
    journal = Journal(tmp_path, Header(TORCH, "lab", now()), [row.case for row in ROWS])
    start = journal.path.stat().st_size
    for row in ROWS:
        journal.add(row)
    data, copy = journal.path.read_bytes(), tmp_path / "copy.journal"
    for end in range(start, len(data), 13):
        copy.write_bytes(data[:end])
        run, kept = read_journal(copy), data[start:end].count(b"\n")
        assert run.results[:kept] == ROWS[:kept]
        assert all(result.is_interrupted for result in run.results[kept:])
        assert not run.header.complete
    assert journal.seal()[1].header.complete


def test_only_abandoned_journals_are_sealed(tmp_path: Path) -> None:
    live = Journal(tmp_path, Header(TORCH, "lab", now()), [ROWS[0].case])
    live.path.with_name("20260101T000000000000Z-dead.journal").write_bytes(live.path.read_bytes())
    seal_abandoned(tmp_path)
    assert list(tmp_path.glob("*/*.journal")) == [live.path]
    assert read_run(next(tmp_path.glob("*/*.run"))).header.finished is None
    live.seal()
