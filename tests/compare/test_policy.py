"""What a change means."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from opfarm.case_id import read_id
from opfarm.outcome import Outcome
from opfarm.runs.merging import merged
from opfarm.runs.policy import Change, change
from opfarm.runs.run import Result, Side

RAN = sorted(set(Outcome) - {Outcome.NOT_RUN, Outcome.SETUP_ERROR, Outcome.COMPILED})


def result(outcome, mode="forward", fingerprint="f", **fields):
    return outcome and Result(read_id(f"op/s/float16/{mode}"), fingerprint, Outcome(outcome), **fields)


def on_cards(*outcomes):
    return merged([Side("lab", "2026-03-01", result(each, card=str(card))) for card, each in enumerate(outcomes)])


@pytest.mark.parametrize(
    ("was", "now", "expected"),
    [
        ("pass", "pass", "none"),
        (None, "pass", "none"),
        (None, "not-run", "none"),
        ("not-run", None, "none"),
        ("fail", "pass", "fixed"),
        *((same, same, "remaining") for same in RAN if same != "pass"),
        ("fail", "flaky", "remaining"),
        ("fail", "unsupported", "remaining"),
        ("crash", "error", "remaining"),
        ("unsupported", "fallback", "remaining"),
        *(("pass", now, "regression") for now in RAN if now != "pass"),
        *((was, "fail", "regression") for was in RAN if was != "fail"),
        *((was, "crash", "regression") for was in RAN if was not in ("crash", "timeout")),
        *(("fallback", now, "regression") for now in RAN if now not in ("pass", "fallback")),
        ("unsupported", "flaky", "regression"),
        ("unsupported", "error", "regression"),
        ("fail", "compile-error", "regression"),
        (None, "fail", "new"),
        ("not-run", "fail", "new"),
        ("fail", "not-run", "lost"),
        ("pass", None, "lost"),
    ],
)
def test_outcomes(was, now, expected):
    assert change(result(was), result(now)) is Change(expected)


def test_an_interrupted_case_is_never_safe():
    assert change(None, result("not-run", reason="interrupted")) is Change.LOST


def test_refusing_mixed_operands_is_fair_unless_they_worked():
    refused = result("dtype-mismatch", "mixed")
    assert change(result("pass", "mixed"), refused) is Change.REGRESSION
    assert {change(was, refused) for was in (None, refused, result("unsupported", "mixed"))} == {Change.NONE}


def test_a_new_definition_excuses_nothing():
    assert change(result("pass"), result("fail", fingerprint="g")) is Change.REGRESSION
    assert change(result("fail"), result("fail", fingerprint="g")) is Change.NEW
    assert change(result("fail"), result("pass", fingerprint="g")) is Change.NONE


@pytest.mark.parametrize(
    ("was", "now", "is_worse"),
    [
        ((0.01, 1e-3), (0.1, 1e-3), True),
        ((0.01, 1e-3), (0.09, 1e-3), False),
        ((0.01, 1e-3), (0.2, 1e-2), False),  # a larger element is now the worst, and is hardly more wrong
        ((0.01, 1e-3), (None, 1e-3), True),  # NaN
        ((None, 1e-3), (None, 1e-3), False),
        ((1, 0), (10, 0), True),
        ((1, 0), (1, 1e-3), False),
    ],
)
def test_a_failing_error_that_grows_tenfold(was, now, is_worse):
    results = (result("fail", error=error, allowance=allowance) for error, allowance in (was, now))
    assert (change(*results) is Change.REGRESSION) is is_worse


def test_one_way_of_failing_does_not_excuse_another():
    assert change(result("fail", reason="dtype"), result("fail", reason="values")) is Change.REGRESSION
    assert change(result("flaky", failure="timeout"), result("flaky", failure="fail")) is Change.REGRESSION


def test_one_more_bad_card():
    assert change(on_cards("fail", "pass", "pass"), on_cards("fail", "fail", "pass")) is Change.REGRESSION
    assert change(result("flaky"), on_cards("fail", "pass")) is Change.REGRESSION
    assert change(on_cards("fail", "pass", "pass"), on_cards("fail", "pass")) is Change.REMAINING


outcomes = st.lists(st.sampled_from(RAN), min_size=1, max_size=3)


@given(outcomes)
def test_no_evidence_is_worse_than_itself(cards):
    assert change(on_cards(*cards), on_cards(*cards)).is_safe


@given(outcomes, outcomes, st.sampled_from(RAN))
def test_another_card_never_hides_a_failure_that_is_new(was, now, other):
    new = [
        each
        for each in now
        if change(on_cards(*set(was) - {"pass", "flaky"} or ["pass"]), result(each)) is Change.REGRESSION
    ]
    if new and "flaky" not in was:
        assert change(on_cards(*was), on_cards(*now, other)) is Change.REGRESSION
