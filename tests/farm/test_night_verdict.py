import json
from datetime import datetime, timezone
from pathlib import Path

import pytest
from made_farm import TORCH, describe, enlist, git, push_to_new_remote, shipped, stack, store

from opfarm.farm.night.job_report import JobReport
from opfarm.farm.night.settings import load_settings
from opfarm.farm.runners.files import write_whole
from opfarm.outcome import Outcome

RESULTS, TASK, CASE = Path("results"), "torch2.13.0-cpu", "silu/odd-tail/float16/forward"
STACK, TODAY = stack("2.13.0"), 9


def run(day, outcome="pass", of=STACK, reason="", **header):
    results = [] if header else shipped(of, ["silu"], {CASE: {"outcome": Outcome(outcome), "reason": reason}})
    return store(RESULTS, of, results, day, **header).relative_to(RESULTS).as_posix()


def report(day, *runs, runner="box", arrival=None, tasks=(), **more):
    started, arrived = (f"2026-03-{each:02}T02:00:00.000000Z" for each in (day, arrival or day))
    made = JobReport(runner, started, {TASK: list(runs), **dict(tasks)}, arrived=arrived, **more)
    write_whole(RESULTS / made.path, made.encode())


@pytest.fixture
def reds(opfarm, monkeypatch):
    enlist("box")
    monkeypatch.setattr("opfarm.commands.night.moment", lambda _: datetime(2026, 3, TODAY, 6, tzinfo=timezone.utc))

    def judge():
        status, out, _ = opfarm("night", "verdict", "--json")
        kinds = [item["kind"] for item in json.loads(out)["items"] if item["kind"] != "note"]
        assert status == bool(kinds)
        return kinds

    return judge


@pytest.mark.parametrize(
    ("outcomes", "expected"),
    [
        (["pass", "pass"], []),
        (["fail"], []),
        (["fail", "crash"], ["regression"]),
        (["unsupported", "fail"], ["regression"]),
        (["fail", "unsupported"], []),
        (["pass", "fail", "fail"], []),
        (["fail", "pass"], []),
        (["pass", "flaky"], ["regression"]),
        (["pass", "flaky", "pass", "flaky"], []),
        (["pass", "fail"], ["regression"]),
        (["pass", "flaky", "fail"], ["regression"]),
        (["pass", "not-run", "fail"], ["regression"]),
    ],
)
def test_a_change_for_the_worse_is_red(reds, outcomes, expected):
    for day, outcome in enumerate(outcomes, TODAY + 1 - len(outcomes)):
        report(day, run(day, outcome))
    assert reds() == expected


@pytest.mark.parametrize(("zone", "is_judged"), [("Europe/Berlin", True), ("Asia/Shanghai", False)])
def test_the_day_on_which_summer_time_ends_is_an_hour_longer(opfarm, monkeypatch, zone, is_judged):
    """The run came just after one morning, and the next is half an hour late."""
    describe(timezone=zone)
    enlist("box", agent="manual")
    report(8, run(8))
    late = JobReport(
        "box", "2026-10-23T16:17:00.000000Z", {TASK: [run(9, "fail")]}, arrived="2026-10-24T04:20:00.000000Z"
    )
    write_whole(RESULTS / late.path, late.encode())
    monkeypatch.setattr("opfarm.commands.night.now", lambda: "2026-10-25T05:47:00.000000Z")
    assert ("regression" in opfarm("night", "verdict").out) == is_judged


def test_a_new_driver_is_judged_by_the_old_one_even_over_two_nights(reds):
    upgraded = stack("2.13.0", driver="2")
    report(7, run(7))
    report(8, first := run(8, "not-run", upgraded, "interrupted"))
    report(9, first, run(9, "fail", upgraded))
    assert reds() == ["regression"]


def test_a_new_release_is_judged_by_the_listed_one(reds):
    describe({**TORCH, "latest": "torch"})
    report(9, run(9), unchanged=[f"{TASK}@latest"])
    assert reds() == []
    report(9, run(9), tasks={f"{TASK}@latest": [run(9, "fail", stack("2.14.0"))]})
    assert reds() == ["regression"]
    report(9, run(9))
    assert reds() == ["missing"]


@pytest.mark.parametrize("first_arrival", [6, 9])
def test_runs_that_arrive_late_are_still_judged(reds, first_arrival):
    report(6, run(6), arrival=first_arrival)
    report(7, run(7, "fail"), arrival=9)
    assert reds() == ["regression", "missing"]


def test_a_new_runner_is_judged_by_the_same_stack_elsewhere(reds):
    run(8)
    report(9, run(9, "fail"))
    assert reds() == ["regression"]


@pytest.mark.parametrize("is_removed", [False, True])
def test_a_stack_that_moved_overnight_is_judged_where_it_ran(reds, opfarm, is_removed):
    report(8, run(8))
    report(9, run(9, "fail"))
    enlist("heir", stacks=["*"])
    if is_removed:
        Path("runners/box.json").unlink()
    assert reds() == ["regression", "missing"]
    assert f"regression: box: {TASK}: pass → fail in {CASE}" in opfarm("night", "verdict").out


def test_a_stack_that_has_left_the_matrix_is_not_judged(reds):
    report(8, run(8))
    report(9, run(9, "fail"))
    describe({**TORCH, "label": "renamed"})
    assert reds() == ["missing"]


def test_lost_precision_is_a_regression(reds):
    report(8, run(8))
    report(9, run(9, of=stack("2.13.0", precision={"matmul": 10})))
    assert reds() == ["regression"]


def test_a_setup_error_stays_red_and_hides_no_later_regression(reds):
    report(7, run(7))
    report(8, run(8, setup_error="no card"))
    report(9, run(9, setup_error="no card"))
    assert reds() == ["setup-error"]
    report(9, run(9, "fail"))
    assert reds() == ["regression"]


def test_what_counts_as_missing(reds):
    report(8, run(8))
    assert reds() == ["missing"]
    report(9)
    assert reds() == ["missing"]
    report(9, run(9, "not-run", reason="interrupted"))
    assert reds() == ["missing"]
    report(9, tonight := run(9))
    assert reds() == []
    (RESULTS / tonight).write_bytes((RESULTS / tonight).read_bytes()[:-40])
    assert set(reds()) == {"missing"}


def test_no_run_is_expected_of_a_manual_runner_but_an_empty_farm_is_red(reds):
    enlist("box", agent="manual")
    assert reds() == []
    Path("runners/box.json").unlink()
    assert reds() == ["missing"]


def test_a_cause_stays_text_in_the_summary(reds, opfarm):
    report(9, run(9, setup_error="<img src=x>\n::error::x"))
    assert not {"<img", "::error"} & set(opfarm("night", "verdict", "--markdown").out.split())


def test_a_retry_that_passes_hides_nothing(reds):
    report(8, run(8))
    retry = store(RESULTS, STACK, shipped(STACK, ["silu"]), at="2026-03-09T04:00:00.0Z")
    report(9, run(9, "fail"), retry.relative_to(RESULTS).as_posix())
    assert reds() == ["regression"]


@pytest.mark.parametrize(
    ("moved", "to"),
    [({"versions": ["2.14.0"]}, "2.14.0"), ({"versions": ["2.1.2"]}, "2.1.2"), ({"label": "new"}, "2.13.0")],
)
@pytest.mark.parametrize("arrival", [7, 9])
def test_an_entry_that_moves_is_judged_by_its_predecessor(reds, moved, to, arrival):
    name, new = f"torch{to}-cpu" + "-new" * ("label" in moved), stack(to, driver="2")
    report(7, run(7), arrival=arrival)
    describe({**TORCH, **moved})
    for outcome, expected in ("pass", []), ("fail", ["regression"]):
        for day, result in (8, "not-run"), (9, outcome):
            made = JobReport("box", f"2026-03-0{day}T02:00:00.0Z", {name: [run(day, result, new)]})
            write_whole(RESULTS / made.path, made.encode())
        assert reds() == expected


def test_an_added_release_is_judged_by_an_earlier_one_and_never_by_a_later(reds):
    describe({**TORCH, "versions": ["2.1.2", "2.13.0", "2.14.0"]})
    report(8, run(8))
    for outcome, expected in ("pass", []), ("fail", ["regression"]):
        added = {
            "torch2.1.2-cpu": [run(9, "fail", stack("2.1.2"))],
            "torch2.14.0-cpu": [run(9, outcome, stack("2.14.0"))],
        }
        report(9, run(9), tasks=added)
        assert reds() == expected


@pytest.mark.parametrize(("was", "expected"), [("pass", ["regression"]), ("fail", [])])
def test_new_fingerprints_excuse_nothing(reds, was, expected):
    results = [r._replace(fingerprint="older") for r in shipped(STACK, ["silu"], {CASE: {"outcome": Outcome(was)}})]
    report(8, store(RESULTS, STACK, results, 8).relative_to(RESULTS).as_posix())
    report(9, run(9, "fail"))
    assert reds() == expected


@pytest.mark.parametrize("kept", [0, -40])
def test_a_damaged_baseline_excuses_nothing(reds, kept):
    report(8, earlier := run(8))
    (RESULTS / earlier).write_bytes((RESULTS / earlier).read_bytes()[:kept])
    report(9, run(9))
    assert reds() == []
    report(9, run(9, "fail"))
    assert reds() == ["missing"]


def test_a_damaged_report_of_tonight_is_red(reds):
    report(9, run(9))
    (RESULTS / ".reports/box/20260309T010000000000Z.json").write_text("cut")
    assert reds() == ["missing"]


def test_what_this_clone_has_just_sent_is_judged(reds, opfarm, tmp_path):
    report(8, run(8))
    push_to_new_remote(tmp_path / "remote.git")
    outbox = load_settings().outbox
    sent = store(outbox, STACK, shipped(STACK, ["silu"], {CASE: {"outcome": Outcome.FAIL}}), 9)
    made = JobReport("box", "2026-03-09T02:00:00.0Z", {TASK: [sent.relative_to(outbox).as_posix()]})
    write_whole(outbox / made.path, made.encode())
    assert opfarm("night", "send").status == 0
    assert reds() == ["regression"] and "2026-03-09" in opfarm("runner", "list").out
    assert git("status", "--porcelain") == ""
    git("pull", "--ff-only")
    assert reds() == ["regression"]


def test_a_trial_by_hand_does_not_excuse_a_move(reds):
    report(8, run(8))
    run(7, "fail", new := stack("2.14.0"))
    describe({**TORCH, "versions": ["2.14.0"]})
    made = JobReport("box", "2026-03-09T02:00:00.0Z", {"torch2.14.0-cpu": [run(9, "fail", new)]})
    write_whole(RESULTS / made.path, made.encode())
    assert reds() == ["regression"]


def test_nor_does_the_night_erase_a_failure_by_hand(reds):
    report(8, run(8))
    store(RESULTS, STACK, shipped(STACK, ["silu"], {CASE: {"outcome": Outcome.FAIL}}), at="2026-03-08T15:00:00.0Z")
    report(9, run(9))
    assert reds() == ["regression"]


def test_a_deleted_baseline_excuses_nothing(reds):
    report(8, earlier := run(8))
    (RESULTS / earlier).unlink()
    report(9, run(9, "fail"))
    assert reds() == ["missing"]


@pytest.mark.parametrize(("errors", "expected"), [([1, 3, 9], []), ([1, 3, 9, 20], ["regression"]), ([1, 20, 40], [])])
def test_an_error_that_creeps_up_is_red_at_each_power_of_ten(reds, errors, expected):
    for day, error in enumerate(errors, TODAY + 1 - len(errors)):
        results = shipped(STACK, ["silu"], {CASE: {"outcome": Outcome.FAIL, "error": error}})
        report(day, store(RESULTS, STACK, results, day).relative_to(RESULTS).as_posix())
    assert reds() == expected


def test_a_run_from_the_future_is_named(reds, opfarm):
    report(9, run(9))
    future = store(RESULTS, STACK, shipped(STACK, ["silu"]), at="2999-01-01T00:00:00.0Z")
    assert f"{future.name} is dated in the future" in opfarm("night", "verdict").out
    assert f"{future.name} is dated in the future" in opfarm("show").err


def test_nor_does_a_retired_card(reds, opfarm):
    results = [result._replace(card="c1" if result.case == CASE else "c2") for result in shipped(STACK, ["silu"])]
    report(8, store(RESULTS, STACK, results, 8).relative_to(RESULTS).as_posix())
    assert opfarm("retire", "--runner=lab", "--card=c1").status == 0
    report(9, run(9, "fail"))
    assert reds() == ["missing"]


@pytest.mark.parametrize(("before", "expected"), [([], []), (["pass"], ["regression"]), (["pass", "unsupported"], [])])
def test_a_missing_part_is_red_only_on_the_night_on_which_it_goes(reds, before, expected):
    for day, outcome in enumerate([*before, "unsupported"], TODAY - len(before)):
        report(day, run(day, outcome, reason="missing-part" * (outcome == "unsupported")))
    assert reds() == expected
