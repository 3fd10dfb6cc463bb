"""The search, and what it says about a case's history."""

import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from opfarm.case_id import read_id
from opfarm.commands import main
from opfarm.errors import UsageError
from opfarm.outcome import Outcome
from opfarm.reports.bisect.culprit import Inconclusive, bisect
from opfarm.reports.bisect.search import find_change
from opfarm.runs.run import Header, Result, Run
from opfarm.stacks.stack import Stack

CASE = "a/b/float16/compile"


def search(answers):
    asked = []
    return find_change(len(answers), lambda position: asked.append(position) or answers[position]), asked


@settings(max_examples=100)
@given(st.lists(st.sampled_from([True, False, None]), max_size=60))
def test_any_history_gives_a_verified_adjacent_pair(middle):
    answers = [True, *middle, False]
    (low, high), asked = search(answers)
    assert answers[low : high + 1] == [True, *[None] * (high - low - 1), False]
    assert set(range(low, high + 1)) <= {0, *asked, len(answers) - 1}
    assert len(asked) == len(set(asked))


def test_the_trials_are_logarithmic():
    for change in range(1, 300):
        pair, asked = search([position < change for position in range(300)])
        assert pair == (change - 1, change)
        assert len(asked) <= math.ceil(math.log2(300))


def test_a_long_stretch_that_will_not_install_is_stepped_over():
    pair, asked = search([True] * 100 + [None] * 700 + [True] * 100 + [False] * 100)
    assert pair == (899, 900)
    assert len(asked) <= 20


def history(text, cases=(CASE,)):
    """A letter for each release: good, the fault, another fault, flaky, or x for one that does not install."""

    def trial(release, _):
        header, letter = Header(Stack("jittor", "dcu"), "", "", setup_error="no"), text[int(release)]
        outcome = {"g": Outcome.COMPILED, "?": Outcome.FLAKY}.get(letter, Outcome.COMPILE_ERROR)
        detail = f"/v{release}/a.h:{release}:1: error: {letter}"
        return [Run(header, [] if letter == "x" else [Result(read_id(case), "", outcome, detail) for case in cases])]

    change = bisect(list(map(str, range(len(text)))), trial, lambda step: None)
    return change.verb, int(change.before.release), int(change.after.release), len(change.skipped)


@pytest.mark.parametrize(
    ("text", "answer"),
    [
        ("fffgg", ("fixed", 2, 3, 0)),
        ("ggfff", ("broke", 1, 2, 0)),
        ("ffgoooogg", ("fixed", 1, 2, 0)),
        ("gooooogff", ("broke", 6, 7, 0)),
        ("ggoooofff", ("changed", 5, 6, 0)),
        ("ffx?ggg", ("fixed", 1, 4, 2)),
    ],
)
def test_it_follows_the_fault_of_the_failing_end(text, answer):
    assert history(text) == answer


@pytest.mark.parametrize(("text", "message"), [("fgf", "no case differs"), ("xfg", "0 gives no answer.*: no")])
def test_ends_that_give_nothing_to_search_for(text, message):
    with pytest.raises(Inconclusive, match=message):
        history(text)


def test_several_changed_cases_need_a_choice():
    with pytest.raises(UsageError, match="2 cases differ"):
        history("fg", [CASE, "c/d/float16/compile"])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("jittor==1 torch==2", "two releases of one framework"),
        ("1 2", "two releases of one framework"),
        ("jitor==1 jitor==2", "did you mean jittor?"),
        ("jittor==1 jittor==2", "say what to follow"),
        ("torch==1 torch==2 --compile-only gfx900", "gives no torch compile-only gfx900 stack"),
        ("torch==1 torch==2 --device npu", "choose one with --stack"),
    ],
)
def test_usage_errors(arguments, message, capsys):
    assert main(["bisect", *arguments.split()]) == 2
    assert message in capsys.readouterr().err
