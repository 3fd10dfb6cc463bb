"""The rule against what an H100 really returned. The outputs are large, and no part of a clone."""

from collections import defaultdict
from pathlib import Path

import numpy as np
import pytest

from opfarm.case_id import read_id
from opfarm.cases.catalogue import Catalogue
from opfarm.cases.selection import Selection
from opfarm.cases.verdict.expectation import Expectation
from opfarm.cases.verdict.judge import Returned, judge
from opfarm.runs.run import Result

RECORDED = Path(__file__).parents[3] / "shared/h100"
PRECISIONS = {"torch": {"conv": 10}, "torch-tf32": {"conv": 10, "matmul": 10}, "jittor": {"conv": 10}}

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not RECORDED.is_dir(), reason="the card's outputs are not here")]


@pytest.fixture(scope="module")
def judged():
    """By file and case: the outcome on the card, and today's result for the same outputs."""
    cases, found = {case.id: case for case in Selection(tier="large").of(Catalogue())}, {}
    for name, precision in PRECISIONS.items():
        outputs, outcomes = defaultdict(dict), {}
        for key, values in np.load(RECORDED / f"outputs-{name}.npz").items():
            case, position, dtype, outcomes[case] = key.split()
            outputs[case][int(position)] = Returned(values, dtype)
        for case, returned in outputs.items():
            verdict = judge(
                Expectation(cases[case], precision), [x for _, x in sorted(returned.items())], name != "jittor"
            )
            found[name, case] = outcomes[case], Result(read_id(case), "", **vars(verdict))
    return found


def test_no_right_output_is_flagged_and_no_wrong_one_passes(judged):
    assert len(judged) == 1020
    assert [key for key, (outcome, result) in judged.items() if result.outcome != outcome] == []


@pytest.mark.parametrize(("op", "count"), [("avg_pool2d", 6), ("scaled_dot_product_attention", 2)])
def test_pytorchs_faults_read_as_garbage(judged, op, count):
    wrong = [result for (name, _), (_, result) in judged.items() if name == "torch" and result.is_finding]
    assert [result.wrongness > 10 for result in wrong if result.op == op] == [True] * count


def test_garbage_sorts_before_a_near_miss_which_says_how_near_it_is(judged):
    wrong = sorted((result for _, result in judged.values() if result.is_finding), key=lambda result: result.severity)
    assert " is nan" in wrong[0].detail or "must be exact" in wrong[0].detail
    assert "1.01 times the allowance" in wrong[-1].detail
