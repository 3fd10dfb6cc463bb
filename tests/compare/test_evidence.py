"""A pass never erases a failure, and nothing that happens to a results folder makes a broken stack look safe."""

import json
import random
import shutil
from collections import defaultdict

import pytest
from test_check_rule import CASES, NEW, OLD, SMALL, SUITE, WIDE, ask, gaps, record, rows, stack, store

from opfarm.commands import main
from opfarm.outcome import Outcome
from opfarm.reports.check.lineage import predecessors
from opfarm.reports.check.report import NO_REGRESSIONS, REGRESSIONS
from opfarm.runs.listing import Listing
from opfarm.runs.matrix import Archive
from opfarm.runs.merging import merged
from opfarm.runs.run import Header, Side

PASS, FAIL = Outcome.PASS, Outcome.FAIL


def run(folder, outcome, day=1, runner="a", card="", of=NEW, at="", **changed):
    results = [row._replace(card=card) for row in rows(of, {SMALL: {"outcome": outcome, **changed}})]
    return store(folder, of, results, day, at, runner=runner)


def column(folder, of=NEW):
    return Archive(Listing(folder), SUITE).column(of)


def cell(folder):
    return column(folder).cells[SMALL]


@pytest.fixture
def folder(tmp_path):
    record(tmp_path, OLD)
    return tmp_path


@pytest.mark.parametrize("where", [{}, {"runner": "b"}, {"card": "c2"}], ids=["retry", "runner", "card"])
def test_a_later_pass_makes_it_flaky(folder, where):
    run(folder, FAIL, card="c1", detail="it is wrong")
    run(folder, PASS, 2, **{"card": "c1", **where})
    place = f"{where.get('runner', 'a')} card {where.get('card', 'c1')}"
    assert cell(folder).outcome is Outcome.FLAKY
    assert cell(folder).detail == f"fail on a card c1 (2026-03-01), pass on {place} (2026-03-02): it is wrong"
    assert ask(folder).verdict == REGRESSIONS


def test_it_clears_once_that_card_has_passed_on_three_later_nights(folder):
    run(folder, FAIL, card="c1")
    for day in range(2, 9):
        run(folder, PASS, day, card="c2")
    for day, expected in (9, "flaky"), (10, "flaky"), (11, "pass"):
        run(folder, PASS, day, card="c1")
        assert cell(folder).outcome == expected
    assert ask(folder).verdict == NO_REGRESSIONS


def test_retries_and_midnight_make_no_nights(folder):
    run(folder, FAIL, at="2026-03-01T23:50:00.0Z")
    for time in "02T00:10", "02T13:00", "02T23:50", "03T00:10", "03T09:00":
        run(folder, PASS, at=f"2026-03-{time}:00.0Z")
    assert cell(folder).outcome is Outcome.FLAKY


def test_nights_that_skip_the_case_do_not_count(folder):
    run(folder, FAIL)
    for day in range(2, 8):
        run(folder, Outcome.NOT_RUN, day)
    assert cell(folder).outcome is FAIL


def test_a_milder_failure_erases_none_either(folder):
    run(folder, Outcome.UNSUPPORTED, 2, of=OLD)
    run(folder, FAIL)
    run(folder, Outcome.UNSUPPORTED, 2)
    assert (cell(folder).outcome, ask(folder).verdict) == (FAIL, REGRESSIONS)


def test_a_run_by_an_older_suite_hides_nothing(folder):
    run(folder, FAIL)
    for day in range(2, 8):
        run(folder, PASS, day, fingerprint="older")
    assert cell(folder).outcome is FAIL


def test_a_result_that_names_no_card_gives_way_to_that_runners_cards(folder):
    run(folder, FAIL)
    for day, expected in (2, "flaky"), (3, "flaky"), (4, "pass"):
        run(folder, PASS, day, card="c1")
        assert cell(folder).outcome == expected
    run(folder, FAIL, 5, card="c1")
    assert cell(folder).outcome is FAIL


def test_runs_from_the_future_hide_nothing(folder):
    for day in range(1, 6):
        run(folder, PASS, at=f"2999-01-0{day}T02:00:00.0Z")
    run(folder, FAIL)
    assert (cell(folder).outcome, ask(folder).verdict) == (FAIL, REGRESSIONS)
    store(folder, NEW, day=2, runner="a", setup_error="it does not import")
    assert ask(folder).breakages


def test_a_stray_copy_hides_nothing(folder):
    shutil.copy(run(folder, PASS), folder / NEW.id / "backup.run")
    run(folder, FAIL, 2)
    assert (cell(folder).outcome, column(folder).newest.started[:10]) == (FAIL, "2026-03-02")


def test_a_build_whose_only_run_is_damaged_is_not_forgotten(folder):
    run(folder, PASS)
    run(folder, FAIL, of=stack("2.0", build="bbbb")).write_text("")
    assert gaps(ask(folder)) == ["damaged"]


def test_retiring_a_card(folder, capsys):
    run(folder, FAIL, card="c1")
    run(folder, PASS, 2, card="c2")
    assert main(["retire", "--runner=a", "--card=c3", f"--results={folder}"]) == 2
    assert "there is no card of a named 'c3'" in capsys.readouterr().err
    assert main(["retire", "--runner=a", "--card=C1", f"--results={folder}"]) == 0
    assert (cell(folder).outcome, ask(folder).verdict) == (PASS, NO_REGRESSIONS)
    run(folder, FAIL, 3, card="c1")
    assert ask(folder).verdict == REGRESSIONS
    assert main(["retire", "--runner=a", f"--results={folder}"]) == 0
    assert gaps(ask(folder)) == ["no-run"]


def test_a_damaged_retirement_is_a_doubt(folder):
    run(folder, PASS)
    (folder / ".retired").mkdir()
    (folder / ".retired/x.json").write_text(json.dumps({"runs": [["x"]]}))
    assert gaps(ask(folder)) == ["damaged"]


def random_history(folder, rng, of):
    sides, usual = defaultdict(list), rng.choice([PASS, PASS, Outcome.UNSUPPORTED, FAIL])
    for day in sorted(rng.sample(range(1, 15), rng.randint(1, 9))):
        runner, cards = rng.choice("aab"), rng.choice([["c1"], ["c1", "c2"]])
        odd = rng.choice([usual, usual, usual, PASS, FAIL, Outcome.CRASH, Outcome.FLAKY, Outcome.NOT_RUN])
        results = rows(of, {SMALL: odd, WIDE: rng.choice([PASS, PASS, None])})
        results = [result._replace(card=rng.choice(cards)) for result in results]
        store(folder, of, results, day, runner=runner)
        for result in results:
            if result.outcome is not Outcome.NOT_RUN:
                sides[result.case, runner, result.card].append(
                    Side(runner, f"2026-03-{day:02}T02:00:00.000000Z", result)
                )
    return sides


@pytest.mark.parametrize("seed", range(12))
def test_it_equals_reading_every_run(seed, tmp_path):
    sides, cells = random_history(tmp_path, random.Random(seed), NEW), column(tmp_path).cells
    for case in CASES:
        if standing := [side for key, found in sides.items() if key[0] == case for side in found[-3:]]:
            assert cells[case] == merged(standing)


def copy(folder, path, rng):
    name = rng.choice(["backup.run", "0.run", path.name.replace("2026", "2030")])
    shutil.copy(path, rng.choice([path.parent, folder, folder / OLD.id, folder / NEW.id]) / name)


def rename(folder, path, rng):
    other = rng.choice(sorted(path.parent.iterdir()))
    path.rename(folder / "held"), other.exists() and other.rename(path), (folder / "held").rename(other)


def move(folder, path, rng):
    path.rename(rng.choice([folder, folder / OLD.id, folder / NEW.id]) / f"moved-{path.name}")


def damage(folder, path, rng):
    data = path.read_bytes()
    at = rng.choice([rng.randrange(len(data)), data.index(b"\n") + 1, data.rindex(b"\xfd7zXZ")])
    path.write_bytes(rng.choice([data[:at], data[:at] + bytes(8) + data[at + 8 :]]))


def add_passes(folder, path, rng):
    """As many as there may be, short of three nights on the card itself."""
    passes = [row._replace(card="c1") for row in rows(NEW, {WIDE: None})]
    for day in range(20, 25):
        store(folder, NEW, passes, day, runner="c")
        store(folder, NEW, passes, at=f"2999-01-{day}T02:00:00.0Z", runner="a")
        store(folder, NEW, [row._replace(fingerprint="older") for row in passes], day, runner="a")


def has_good_and_bad_cards(result):
    """A good card more can then make the new stack just as the old one was."""
    return {side.result.ever_works for side in {s.source: s for s in result.sides[::-1]}.values()} == {True, False}


@pytest.mark.parametrize("mishap", [copy, rename, move, damage, add_passes])
def test_no_mishap_makes_it_safe(mishap, tmp_path):
    unsafe = 0
    for seed in range(14):
        rng, folder = random.Random(seed), tmp_path / str(seed)
        record(folder, OLD)
        for of in OLD, NEW:
            random_history(folder, rng, of)
        before = ask(folder)
        if before.verdict == NO_REGRESSIONS or (mishap is add_passes and not before.regressions):
            continue
        unsafe += 1
        mishap(folder, rng.choice(sorted(folder.glob("*/*.run"))), rng)
        after = ask(folder)
        is_as_before = mishap is add_passes and has_good_and_bad_cards(column(folder, OLD).cells[SMALL])
        assert after.verdict != NO_REGRESSIONS or is_as_before, seed
    assert unsafe > 3


def test_the_nearest_earlier_release_comes_first():
    ours = stack("2.5", cann="8.1")
    expected = [
        stack("2.5", cann="8.0"),
        stack("2.5", cann="8.2"),
        stack("2.4"),
        stack("2.1"),
        stack("2.6"),
        stack("2.13"),
    ]
    others = [*expected, stack("2.4", device="npu"), stack("2.4", "jittor"), ours]
    for seed in range(5):
        days = random.Random(seed).sample(range(10, 28), len(others))
        headers = [Header(each, "a", f"2026-03-{day}T02:00:00.0Z") for each, day in zip(others, days, strict=True)]
        assert predecessors(ours, headers) == expected
