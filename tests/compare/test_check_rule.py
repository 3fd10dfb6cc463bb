"""What a check calls safe, on a suite of five cases."""

import sys
from itertools import product
from pathlib import Path
from typing import Any

import pytest

sys.path.append(str(Path(__file__).parents[1] / "runs"))

from made_runs import stack, store

from opfarm.case_id import read_id
from opfarm.outcome import Outcome
from opfarm.reports.check.answer import Question, answer
from opfarm.reports.check.remedy import Remedies
from opfarm.reports.check.render import headline
from opfarm.reports.check.report import NO_REGRESSIONS, NOT_ENOUGH, REGRESSIONS, CheckReport
from opfarm.reports.check.rule import Evidence, compare, looser_precision
from opfarm.reports.check.selector import parse_selector
from opfarm.runs.listing import Listing
from opfarm.runs.matrix import Archive, Column
from opfarm.runs.policy import Change, change
from opfarm.runs.run import Header, Result
from opfarm.runs.scope import scope_of
from opfarm.runs.suite_index import SuiteIndex
from opfarm.stacks.stack import Stack

CASES = SMALL, WIDE, HUGE, MIXED, VENDOR = [
    read_id("mm/small/float16/forward"),
    read_id("mm/wide/float16/forward"),
    read_id("mm/huge/float16/forward"),
    read_id("conv/small/float16/mixed"),
    read_id("npu_mm/small/float16/forward"),
]
SUITE = SuiteIndex(
    CASES,
    {"quick": [0, 3, 4], "default": [0, 1, 3, 4], "large": [0, 1, 2, 3, 4]},
    {"model": [1, 2, 3, 4], "giant": [2], "traced": [0]},
    {"traced": ["fft"]},
    {
        "torch": {"torch": ["t", "t", "t", "t", None], "torch_npu": [None, None, None, None, "n"]},
        "jittor": {"jittor": ["j", "j", "j", None, None]},
    },
)
OLD, NEW = stack("1.0"), stack("2.0")
TOO_LARGE = {"outcome": Outcome.NOT_RUN, "reason": "too-large"}
REMEDIES = Remedies()


def rows(of: Stack, changed: dict[str, Any] | None = None) -> list[Result]:
    """All pass, but for `changed`: an outcome, a result's fields, or None for no result."""
    found = []
    for case, fingerprint in SUITE.bound(of).items():
        if (given := (changed or {}).get(case, {})) is not None:
            fields = given if isinstance(given, dict) else {"outcome": given}
            found.append(Result(case, fingerprint, Outcome.PASS, "", 0.01, 1.0)._replace(**fields))
    return found


def between(
    before: dict[str, Any], after: dict[str, Any], old: Stack = OLD, new: Stack = NEW, **scope: Any
) -> CheckReport:
    columns = [Column(Header(s, "lab", ""), {r.case: r for r in rows(s, c)}) for s, c in ((old, before), (new, after))]
    return compare(Evidence(columns[0], SUITE), Evidence(columns[1], SUITE), scope_of(SUITE, **scope), lambda *_: "run")


def ask(folder: Path, old: str = "torch==1.0", new: str = "torch==2.0", **more: Any) -> CheckReport:
    archive = Archive(Listing(folder), SUITE)
    stacks = [header.stack for header in archive.headers]
    question = Question(parse_selector(old, stacks), parse_selector(new, stacks), scope_of(SUITE), **more)
    return answer(question, archive, SUITE, REMEDIES)


def record(folder: Path, *stacks: Stack) -> None:
    for each in stacks:
        store(folder, each, rows(each))


def gaps(report: CheckReport) -> list[str]:
    assert (report.verdict == NOT_ENOUGH) == bool(report.gaps) or report.verdict == REGRESSIONS
    return [gap.kind for gap in report.gaps]


def test_every_pair_of_outcomes() -> None:
    ran = set(Outcome) - {Outcome.SETUP_ERROR, Outcome.COMPILED}
    for was, now in product(ran, ran):
        report = between({SMALL: was}, {SMALL: now})
        broke = change(*(Result(SMALL, "t", outcome) for outcome in (was, now))) is Change.REGRESSION
        expected = NOT_ENOUGH if Outcome.NOT_RUN in (was, now) else REGRESSIONS if broke else NO_REGRESSIONS
        assert report.verdict == expected, (was, now)
        assert bool(report.fixes) == (was.is_finding("forward") and now is Outcome.PASS)
        assert bool(report.remaining) == (was.is_finding("forward") and now.is_finding("forward") and not broke)


@pytest.mark.parametrize(
    ("was", "now", "verdict"),
    [
        (Outcome.DTYPE_MISMATCH, Outcome.DTYPE_MISMATCH, NO_REGRESSIONS),
        (Outcome.DTYPE_MISMATCH, Outcome.PASS, NO_REGRESSIONS),
        (Outcome.DTYPE_MISMATCH, Outcome.FAIL, REGRESSIONS),
        (Outcome.PASS, Outcome.DTYPE_MISMATCH, REGRESSIONS),
    ],
)
def test_mixed_operands(was: Outcome, now: Outcome, verdict: str) -> None:
    assert between({MIXED: was}, {MIXED: now}).verdict == verdict


@pytest.mark.parametrize(
    ("before", "after", "scope", "expected"),
    [
        ({WIDE: None}, {WIDE: None}, {}, ["missing", "missing"]),
        ({WIDE: None}, {}, {}, ["missing"]),
        ({WIDE: None}, {}, {"tier": "quick"}, []),
        ({WIDE: None}, {}, {"ops": ["conv"]}, []),
        ({}, {HUGE: None}, {}, []),
        ({}, {HUGE: None}, {"workload": "model"}, ["missing"]),
        ({}, {WIDE: {"fingerprint": "x", "outcome": Outcome.FAIL}}, {}, ["stale"]),
        ({WIDE: {"fingerprint": "x"}}, {WIDE: {"fingerprint": "x"}}, {}, ["stale", "stale"]),
        ({}, {HUGE: TOO_LARGE}, {"workload": "model"}, ["not-run"]),
        ({HUGE: TOO_LARGE}, {HUGE: TOO_LARGE}, {"workload": "model"}, []),
        ({HUGE: TOO_LARGE}, {HUGE: TOO_LARGE}, {"workload": "giant"}, ["not-run", "not-run"]),
        (*[{WIDE: {"outcome": Outcome.NOT_RUN, "reason": "interrupted"}}] * 2, {}, ["not-run", "not-run"]),
        ({}, {}, {"workload": "traced"}, ["uncovered"]),
        ({}, {}, {"ops": ["npu_mm"]}, ["uncovered"]),
        ({}, {}, {"ops": ["mm", "npu_mm"]}, ["uncovered"]),
        ({}, {}, {"ops": ["mm", "conv"], "workload": "giant"}, ["uncovered"]),
        ({}, {}, {"workload": "model", "tier": "quick"}, ["uncovered"]),
        (*[{MIXED: Outcome.UNSUPPORTED}] * 2, {"ops": ["conv", "mm"]}, ["never-passed"]),
        (*[{MIXED: Outcome.FAIL}] * 2, {"workload": "model"}, ["never-passed"]),
        (*[{MIXED: Outcome.FAIL}] * 2, {}, []),
        (*[dict.fromkeys(CASES, Outcome.FAIL)] * 2, {}, ["never-passed"]),
        (*[{SMALL: Outcome.FAIL}] * 2, {"ops": ["mm"]}, []),
    ],
)
def test_gaps(before: dict[str, Any], after: dict[str, Any], scope: dict[str, Any], expected: list[str]) -> None:
    report = between(before, after, **scope)
    assert (gaps(report), report.regressions) == (expected, [])


def test_a_regression_counts_on_partial_evidence_and_beyond_the_default_tier() -> None:
    assert between({}, {WIDE: None, HUGE: Outcome.CRASH}).verdict == REGRESSIONS


def test_missing_bindings() -> None:
    jittors = stack("1.0", "jittor"), stack("2.0", "jittor")
    assert gaps(between({}, {}, *jittors)) == []
    assert gaps(between({}, {}, *jittors, workload="model")) == ["uncovered"]
    assert gaps(between({}, {}, OLD, jittors[1])) == ["unbound"]


def test_looser_precision() -> None:
    loose = stack("2.0", precision={"matmul": 10})
    assert "10 fraction bits in matmul" in between({}, {}, OLD, loose).breakages[0].text
    assert between({}, {}, loose, OLD).verdict == NO_REGRESSIONS


def test_growth_is_reported_and_is_no_regression() -> None:
    report = between({}, {SMALL: {"error": 0.05}, WIDE: {"error": 0.6}})
    assert (report.verdict, [(g.cases, g.cause) for g in report.growth]) == (NO_REGRESSIONS, [([WIDE], "1% → 60%")])


def test_cases_with_one_cause_are_one_group() -> None:
    details = {SMALL: "out[1, 2] is 2048, expected 4096", WIDE: "out[7] is -inf, expected 1e-05", HUGE: "bad shape"}
    report = between({}, {case: {"outcome": Outcome.FAIL, "detail": detail} for case, detail in details.items()})
    assert [group.cases for group in report.regressions] == [[HUGE], [SMALL, WIDE]]


def test_chips_are_crossed_only_when_asked(tmp_path: Path) -> None:
    other = stack("2.0", chip="Other chip")
    record(tmp_path, OLD, other)
    assert gaps(ask(tmp_path)) == ["no-pair"]
    assert ask(tmp_path, OLD.id, other.id).differences["chip"] == ("Test chip", "Other chip")
    assert ask(tmp_path, "torch==1.0,chip=test", "torch==2.0,chip=other").verdict == NO_REGRESSIONS


def test_the_most_alike_pair_is_taken_and_a_tie_is_ambiguous(tmp_path: Path) -> None:
    old, new = stack("1.0", numpy="1.26"), stack("2.0", numpy="1.26")
    record(tmp_path, old, new, stack("2.0", numpy="2.4"))
    report = ask(tmp_path)
    assert report.new and (report.new.stack, report.notes[-1].kind) == (new, "others")
    record(tmp_path, stack("1.0", numpy="2.4"))
    assert gaps(ask(tmp_path)) == ["ambiguous"]
    assert ask(tmp_path, "Torch==1.0,numpy==1.26").verdict == NO_REGRESSIONS


def test_a_device_on_which_neither_started_is_no_rival(tmp_path: Path) -> None:
    record(tmp_path, OLD, NEW)
    for version in "1.0", "2.0":
        store(tmp_path, stack(version, device="cuda", chip=""), setup_error="no card")
    assert ask(tmp_path).verdict == NO_REGRESSIONS
    assert ask(tmp_path, device="cuda").verdict == REGRESSIONS


@pytest.mark.parametrize(("fingerprint", "verdict"), [("a", REGRESSIONS), ("b", NOT_ENOUGH)])
def test_a_users_own_op(fingerprint: str, verdict: str, tmp_path: Path) -> None:
    store(tmp_path, OLD, [*rows(OLD), Result(read_id("own/s/float32/forward"), "a", Outcome.PASS)])
    store(tmp_path, NEW, [*rows(NEW), Result(read_id("own/s/float32/forward"), fingerprint, Outcome.FAIL)])
    assert ask(tmp_path).verdict == verdict


@pytest.mark.parametrize(("outcome", "verdict"), [(Outcome.PASS, NO_REGRESSIONS), (Outcome.FAIL, REGRESSIONS)])
def test_a_partial_run_yields_to_a_full_one_if_they_agree(outcome: Outcome, verdict: str, tmp_path: Path) -> None:
    record(tmp_path, stack("1.0", numpy="1.26"), stack("2.0", numpy="2.4"))
    quick = stack("2.0", numpy="1.26")
    store(tmp_path, quick, rows(quick, {SMALL: outcome, WIDE: None}))
    assert ask(tmp_path).verdict == verdict


def test_two_devices_need_a_choice(tmp_path: Path) -> None:
    record(tmp_path, OLD, NEW, stack("1.0", device="cuda"), stack("2.0", device="cuda"))
    assert gaps(ask(tmp_path)) == ["ambiguous"]
    assert ask(tmp_path, device="cuda").verdict == NO_REGRESSIONS


def test_a_stack_does_not_vouch_for_a_change_from_itself(tmp_path: Path) -> None:
    record(tmp_path, stack("1.0", settings={"tf32_matmul": True}))
    assert gaps(ask(tmp_path, "torch==1.0", "torch==1.0,tf32_matmul=on")) == ["same-stack"]


def test_other_parts_are_named(tmp_path: Path) -> None:
    record(
        tmp_path, *(stack("2.1", device="npu", cann=c, torch_npu=p) for c, p in [("8.0.RC1", "4"), ("8.2.RC1", "13")])
    )
    assert list(ask(tmp_path, "CANN==8.0.rc1", "torch-npu==13").differences) == ["cann", "torch_npu"]


def test_setup_errors(tmp_path: Path) -> None:
    record(tmp_path, OLD)
    store(tmp_path, stack("2.0", chip=""), setup_error="no wheel")
    assert "no wheel" in ask(tmp_path).breakages[0].text
    assert gaps(ask(tmp_path, "torch==2.0", "torch==1.0")) == ["source-broken"]
    store(tmp_path, NEW, rows(NEW), 2)
    assert ask(tmp_path).verdict == NO_REGRESSIONS
    store(tmp_path, stack("2.0", chip=""), day=3, setup_error="no wheel", runner="laptop")
    assert gaps(ask(tmp_path)) == ["partly-broken"]
    store(tmp_path, stack("2.0", chip=""), day=4, setup_error="no wheel")
    assert ask(tmp_path).verdict == REGRESSIONS


def test_compiling_is_never_enough(tmp_path: Path) -> None:
    for version, outcome in ("1.0", Outcome.COMPILE_ERROR), ("2.0", Outcome.COMPILED):
        compiler = stack(version, "jittor", "dcu", settings={"compile_only": True})
        store(tmp_path, compiler, [Result(read_id("fp16_compute/header/float16/compile"), "f", outcome)])
    report = ask(tmp_path, "jittor==1.0", "jittor==2.0")
    assert (report.verdict, len(report.fixes)) == (NOT_ENOUGH, 1)
    assert ask(tmp_path, "jittor==2.0", "jittor==1.0").verdict == REGRESSIONS


def test_a_damaged_setup_error_is_a_doubt_too(tmp_path: Path) -> None:
    store(tmp_path, OLD, setup_error="once")
    for each in OLD, NEW:
        store(tmp_path, each, rows(each), 2)
    store(tmp_path, NEW, day=3, setup_error="no card").write_text("cut")
    assert gaps(ask(tmp_path)) == ["damaged"]


def test_a_damaged_run_does_not_leave_an_older_pass_standing(tmp_path: Path) -> None:
    record(tmp_path, OLD, NEW)
    (cut := store(tmp_path, NEW, rows(NEW, {SMALL: Outcome.FAIL}), 2)).write_text("cut")
    assert gaps(ask(tmp_path)) == ["damaged"]
    store(tmp_path, NEW, rows(NEW), 3)
    assert gaps(ask(tmp_path)) == ["damaged"]
    cut.unlink()
    assert gaps(ask(tmp_path)) == []


def test_a_machines_own_trouble_is_no_regression(tmp_path: Path) -> None:
    record(tmp_path, OLD)
    store(tmp_path, stack("2.0", chip=""), setup_error="there is no activation script", setup_fault="machine")
    assert gaps(ask(tmp_path)) == ["unavailable"]
    store(tmp_path, NEW, rows(NEW), 2)
    for each in stack("2.0", chip=""), NEW:
        store(tmp_path, each, day=3, setup_error="there is no activation script", setup_fault="machine")
        assert ask(tmp_path).verdict == NO_REGRESSIONS


def test_a_card_that_does_not_start_is_not_hidden_by_the_others(tmp_path: Path) -> None:
    record(tmp_path, OLD)
    store(tmp_path, NEW, setup_error="the known answers did not come out", cards=["a"])
    for day in 1, 2:
        store(tmp_path, NEW, [row._replace(card="b") for row in rows(NEW)], day)
        assert gaps(ask(tmp_path)) == ["partly-broken"]
    store(tmp_path, NEW, [row._replace(card="a") for row in rows(NEW)], 3)
    assert ask(tmp_path).verdict == NO_REGRESSIONS


@pytest.mark.parametrize("named", [True, False])
def test_no_build_answers_for_another(named: bool, tmp_path: Path) -> None:
    record(tmp_path, OLD)
    store(tmp_path, NEW, rows(NEW), 1, build="aaaa")
    patched = stack("2.0", build="bbbb")
    store(tmp_path, patched if named else NEW, rows(NEW, {SMALL: Outcome.FAIL}), 2, build="bbbb")
    assert gaps(ask(tmp_path)) == ["other-build"]
    assert ask(tmp_path, new=NEW.id).verdict == NO_REGRESSIONS
    assert ask(tmp_path, new="torch==2.0,build==bbbb").verdict == REGRESSIONS


@pytest.mark.parametrize("probed", [{"cuda": "13.0.88"}, {"torch_npu": "unknown"}, {"torch_npu": "2.1.0"}])
def test_a_probe_that_words_a_stack_otherwise_hides_no_breakdown(probed: dict[str, str], tmp_path: Path) -> None:
    old, new = (stack(version, device="cuda", cuda="12.4") for version in ("1.0", "2.0"))
    record(tmp_path, old, new)
    store(tmp_path, stack("2.0", device="cuda", **probed), day=2, setup_error="it does not import")
    assert ask(tmp_path).verdict == REGRESSIONS
    store(tmp_path, new, rows(new), 3)
    assert (ask(tmp_path).verdict, len(Archive(Listing(tmp_path), SUITE).headers)) == (NO_REGRESSIONS, 2)


@pytest.mark.parametrize(("was", "verdict"), [(Outcome.PASS, NO_REGRESSIONS), (Outcome.FAIL, NOT_ENOUGH)])
def test_runs_that_know_no_build_give_way_to_one_that_agrees(was: Outcome, verdict: str, tmp_path: Path) -> None:
    record(tmp_path, OLD)
    store(tmp_path, NEW, rows(NEW, {SMALL: was}))
    for version in "1.0", "2.0":
        store(tmp_path, stack(version, build=version), rows(NEW), 2, build=version)
    assert ask(tmp_path).verdict == verdict


@pytest.mark.parametrize(
    ("was", "now", "is_told"), [(100, 200, True), (100, 199, False), (1, 2, False), (None, 900, False)]
)
def test_a_doubled_peak_is_reported_and_is_no_regression(was, now, is_told):
    report = between({WIDE: {"peak_mib": was}}, {WIDE: {"peak_mib": now}})
    assert [(group.cases, group.cause) for group in report.memory] == [([WIDE], "100 MiB → 200 MiB")] * is_told
    assert ("peak memory has doubled in 1" in headline(report)) == is_told
    assert report.verdict == NO_REGRESSIONS


def wrong(error, allowance, expected=1.0):
    return {"outcome": Outcome.FAIL, "error": error, "allowance": allowance, "expected": expected, "detail": f"{error}"}


@pytest.mark.parametrize(
    "garbage",
    [wrong(50.0, 1.0), wrong(None, 1.0), wrong(1.0, 0.0, expected=7), wrong(None, None)],
    ids=["far off", "NaN", "another index", "another shape"],
)
def test_garbage_comes_before_a_near_miss(garbage):
    report = between({}, {MIXED: wrong(1.04, 1.0), SMALL: wrong(1e-7, 0.0), WIDE: garbage})
    assert report.regressions[0].cases[0] == WIDE


def test_a_limit_is_one_group_whatever_the_ops_and_still_a_finding_for_a_model():
    limit = {"outcome": Outcome.UNSUPPORTED, "reason": "limit", "detail": "this stack has no float16"}
    lacking = {SMALL: limit, MIXED: limit, WIDE: wrong(1.04, 1.0)}
    report = between({}, lacking)
    assert [(group.op, len(group.cases)) for group in report.regressions] == [("mm", 1), ("conv, mm", 2)]
    assert MIXED in [case for group in between(lacking, lacking, workload="model").remaining for case in group.cases]


def test_a_missing_part_yields_only_to_a_later_result_of_its_runner(tmp_path):
    missing = {WIDE: {"outcome": Outcome.UNSUPPORTED, "reason": "missing-part"}}
    store(tmp_path, OLD, rows(OLD))
    store(tmp_path, NEW, rows(NEW, missing), day=1)
    assert ask(tmp_path).verdict == REGRESSIONS
    store(tmp_path, NEW, rows(NEW), day=2)
    assert ask(tmp_path).verdict == NO_REGRESSIONS
    store(tmp_path, NEW, rows(NEW, missing), day=3, runner="bare")
    store(tmp_path, NEW, rows(NEW), day=4)
    assert ask(tmp_path).verdict == REGRESSIONS


def test_a_stack_that_lowered_every_op_loses_no_precision_by_naming_fewer():
    old, new = stack("1.0", precision={"all": 10}), stack("2.0", precision={"half": 10, "some": 10})
    assert list(looser_precision(old, new)) == []
    assert len(list(looser_precision(OLD, new))) == 2


def test_a_workspace_that_stays_on_the_card_neither_fakes_a_doubling_nor_hides_one():
    def doubles(was, now):
        return bool(between(*({WIDE: dict(zip(("peak_mib", "own_mib"), x, strict=True))} for x in (was, now))).memory)

    assert not doubles((5, 5), (69, 5))
    assert doubles((69, 5), (84, 20))
    assert not doubles((69, 5), (69, None))  # an older run has the whole peak alone
