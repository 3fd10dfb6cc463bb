"""The matrix is each case's evidence, however few runs are read for it."""

import random
from pathlib import Path

import pytest
from made_runs import stack, store

from opfarm.case_id import read_id
from opfarm.outcome import Outcome
from opfarm.runs.listing import Listing, Stored
from opfarm.runs.matrix import Archive, load_matrix
from opfarm.runs.run import Result
from opfarm.runs.suite_index import shipped_suite

TORCH = stack("2.1.2", numpy="1.26.4")


def row(name: object, outcome: Outcome = Outcome.PASS, detail: str = "") -> Result:
    return Result(read_id(f"own/{name}/float32/forward"), "f", outcome, detail)


def dropping_old(folder: Path) -> Archive:
    archive = Archive(Listing(folder), shipped_suite())
    archive.is_dropped = lambda case: "/old/" in case
    return archive


@pytest.mark.parametrize("seed", range(6))
def test_some_ops_have_the_cells_that_they_have_in_the_whole(seed: int, tmp_path: Path) -> None:
    rng, cases = random.Random(seed), [f"{op}/{name}/float32/forward" for op in ("a", "ab") for name in ("x", "old")]
    for day in range(1, 8):
        chosen = rng.sample(cases, rng.randint(1, 3))
        store(tmp_path, TORCH, [Result(c, "f", rng.choice([Outcome.PASS, Outcome.NOT_RUN])) for c in chosen], day)
    whole, part = (dropping_old(tmp_path).column(TORCH, ops) for ops in ([], ["a"]))
    assert part.cells == {case: result for case, result in whole.cells.items() if result.op == "a"}
    assert part.dates.items() <= whole.dates.items()


def test_repeated_nights_are_not_read(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    paths = [store(tmp_path, TORCH, [row("a")], day) for day in range(1, 10)]
    table, seen = Stored.table, set()
    monkeypatch.setattr(Stored, "table", lambda run: seen.add(run.path) or table(run))
    load_matrix(tmp_path)
    assert seen == set(paths[-4:])


def test_a_dropped_case_goes_when_its_run_is_repeated(tmp_path: Path) -> None:
    def cases() -> set[str]:
        return {case.split("/")[1] for case in dropping_old(tmp_path).column(TORCH).cells}

    store(tmp_path, TORCH, [row("a"), row("b"), row("old")])
    store(tmp_path, TORCH, [row("a")], 2)
    assert cases() == {"a", "b", "old"}
    store(tmp_path, TORCH, [row("b")], 3)
    assert cases() == {"a", "b"}


def test_damaged_and_misplaced_runs_are_named(tmp_path: Path) -> None:
    store(tmp_path, TORCH, [row("a")])
    cut = store(tmp_path, TORCH, [row("a", Outcome.FAIL)], 2)
    cut.write_bytes(cut.read_bytes()[:-9])
    other = store(tmp_path, stack("2.13.0"), [row("b")], 3)
    moved = other.replace(cut.with_name(other.name))
    found = load_matrix(tmp_path)
    assert {error.path for error in found.damaged} == {cut, moved}
    doubts = [f"{TORCH.id}/{path.name}" for path in (cut, moved)]
    assert [(list(c.cells.values()), c.doubts) for c in found.columns] == [([row("a")], doubts)]


def test_a_setup_error_goes_once_the_stack_is_mended(tmp_path: Path) -> None:
    store(tmp_path, stack("2.1.2", chip=""), setup_error="no wheel")
    store(tmp_path, TORCH, [row("a")], 2, runner="elsewhere")
    assert len(load_matrix(tmp_path).columns) == 2
    store(tmp_path, TORCH, [row("a")], 3)
    assert [column.stack for column in load_matrix(tmp_path).columns] == [TORCH]


@pytest.mark.parametrize("complete", [True, False])
def test_a_broken_card_is_the_last_word_only_if_no_other_finished(complete: bool, tmp_path: Path) -> None:
    store(tmp_path, TORCH, setup_error="card 1 stopped working")
    store(tmp_path, TORCH, [row("a")], complete=complete)
    assert bool(load_matrix(tmp_path).columns[0].newest.setup_error) is not complete
