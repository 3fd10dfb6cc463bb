"""The verdict rule, on ops made for the purpose."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from opfarm.cases.case import Case
from opfarm.cases.verdict import expectation as expectation_module
from opfarm.cases.verdict.expectation import Expectation
from opfarm.cases.verdict.judge import Returned, judge
from opfarm.errors import SuiteError
from opfarm.outcome import Outcome
from opfarm.suite import Chunks, Sample, cycle, full, integers, normal, op
from opfarm.suite.reference.dtypes import rounded


def expect(reference, dtype="float32", mode="forward", declared=None, products="matmul", **arguments):
    made = op(samples=[Sample("s", **arguments)], products=products)(reference)
    return Expectation(Case(made, made.samples[0], dtype, mode), declared or {})


def values(expectation):
    return [operand.values for operand in expectation.operands.values()]


def verdict(expectation, output, dtype=None):
    return judge(expectation, [Returned(np.asarray(output), dtype or expectation.case.dtype)])


def product(a, b):
    return a @ b


def double(x):
    return x * 2


def total(x):
    return x.sum(-1)


@settings(max_examples=200)
@given(st.floats(width=32))
def test_bfloat16_rounds_as_pytorch_does(number):
    np.testing.assert_array_equal(rounded(number, "bfloat16"), torch.tensor(number).bfloat16().float().numpy())


@settings(max_examples=40)
@given(st.integers(1, 16384), st.floats(0.01, 100), st.booleans())
def test_serial_fp32_sums_pass(length, level, is_constant):
    expectation = expect(total, x=full(2, length, value=level) if is_constant else normal(2, length, mean=level))
    assert verdict(expectation, np.cumsum(*values(expectation), -1, np.float32)[:, -1]).outcome is Outcome.PASS


def test_no_order_of_summation_excuses_more_than_the_ceiling():
    expectation = expect(total, x=full(1, 500_000))
    assert verdict(expectation, [500_000 * 0.9995]).outcome is Outcome.PASS
    assert verdict(expectation, [500_000 * 0.998]).outcome is Outcome.FAIL


def test_a_half_accumulator_fails():
    expectation = expect(total, "float16", x=normal(8, 4096))
    (x,) = values(expectation)
    assert verdict(expectation, x.sum(-1, np.float32).astype(np.float16)).outcome is Outcome.PASS
    assert verdict(expectation, np.cumsum(x, -1, np.float16)[:, -1]).outcome is Outcome.FAIL


@pytest.mark.parametrize(
    ("declared", "products", "outcome"),
    [
        ({}, "matmul", "fail"),
        ({"matmul": 10}, "matmul", "pass"),
        ({"conv": 10}, "matmul", "fail"),
        ({"conv": 10}, "conv", "pass"),
        ({"all": 10}, "conv", "pass"),
    ],
)
def test_ten_bit_products_pass_only_where_declared(declared, products, outcome):
    expectation = expect(product, declared=declared, products=products, a=normal(9, 256), b=normal(256, 9))
    a, b = (x.astype(np.float16).astype(np.float32) for x in values(expectation))
    assert verdict(expectation, a @ b).outcome == outcome


def test_tf32_does_not_widen_other_ops():
    expectation = expect(double, declared={"matmul": 10, "conv": 10}, x=normal(99))
    assert verdict(expectation, values(expectation)[0].astype(np.float16) * 2).outcome is Outcome.FAIL


def test_one_outlier_fails_and_is_named():
    expectation = expect(double, x=normal(100, 1000))
    output = values(expectation)[0] * 2
    output[7, 13] += 0.001
    result = verdict(expectation, output)
    assert result.outcome is Outcome.FAIL
    assert "output[7, 13]" in result.detail and "1 of 100000 wrong" in result.detail
    assert result.error == pytest.approx(0.001, rel=0.01) and result.allowance < 1e-5


@pytest.mark.parametrize(
    ("output", "outcome"),
    [
        ([2, np.nan, -np.inf, np.inf], "pass"),
        ([2, np.nan, -np.inf, 120000], "pass"),
        ([2, 0, -np.inf, np.inf], "fail"),
        ([np.nan, np.nan, -np.inf, np.inf], "fail"),
        ([np.inf, np.nan, -np.inf, np.inf], "fail"),
        ([2, np.nan, np.inf, np.inf], "fail"),
        ([2, np.nan, -np.inf, 65504], "fail"),
    ],
)
def test_nan_infinity_and_overflow(output, outcome):
    assert verdict(expect(double, "float16", x=cycle(4, of=[1, np.nan, -np.inf, 60000])), output).outcome == outcome


@pytest.mark.parametrize(
    ("case", "got", "outcome"),
    [
        ("float16", "float32", "pass"),
        ("float32", "float16", "fail"),
        ("float16", "bfloat16", "fail"),
        ("float16", "int32", "fail"),
    ],
)
def test_a_wider_dtype_is_noted_and_any_other_fails(case, got, outcome):
    result = verdict(expect(double, case, x=full(3)), [2, 2, 2], got)
    assert (result.outcome, result.detail) == (outcome, f"output is {got}, expected {case}")


def test_shapes_must_agree_though_they_would_broadcast():
    assert verdict(expect(double, x=full(1, 3)), [2, 2, 2]).outcome is Outcome.FAIL
    scalar = expect(total, x=full(3))
    assert verdict(scalar, [3]).outcome is Outcome.FAIL
    assert judge(scalar, [Returned(np.array([3.0]), "float32")], has_scalars=False).outcome is Outcome.PASS


def test_zeros_moves_and_integers_are_exact():
    assert verdict(expect(double, x=full(3, value=0)), [0, 0, 1e-30]).outcome is Outcome.FAIL
    moved = expect(lambda x: x.T, x=normal(3, 2))
    assert verdict(moved, np.nextafter(values(moved)[0].T, np.float32(9))).outcome is Outcome.FAIL
    large = expect(double, "int64", x=integers(3, low=1 << 60, high=1 << 61))
    assert verdict(large, values(large)[0] * 2 + 1).outcome is Outcome.FAIL


def test_an_ill_conditioned_sample_is_the_suites_defect():
    expectation = expect(lambda x: (x + 1000) - 1000, "bfloat16", x=normal(9))
    with pytest.raises(SuiteError, match="ill-conditioned"):
        verdict(expectation, np.zeros(9))


@pytest.mark.parametrize(("share", "outcome"), [(0, "pass"), (0.5, "pass"), (1, "pass"), (2, "fail"), (-1, "fail")])
def test_any_share_of_a_ties_gradient_passes(share, outcome):
    expectation = expect(lambda x: np.maximum(x, 0), mode="backward", x=cycle(2, of=[0, 1]))
    assert verdict(expectation, expectation.seeds[0].values * [share, 1]).outcome == outcome


@pytest.mark.parametrize(("output", "outcome"), [([0, 0], "pass"), ([np.nan] * 2, "pass"), ([0, 1], "fail")])
def test_an_unspecified_answer_must_be_uniform(output, outcome):
    assert verdict(expect(double, x=full(2, value=np.nan), unspecified=True), output).outcome == outcome


@pytest.mark.parametrize("mode", ["forward", "backward"])
def test_chunks_judge_every_element_and_name_its_true_place(mode, monkeypatch):
    monkeypatch.setattr(expectation_module, "CHUNK_ELEMENTS", 64)
    expectation = expect(product, mode=mode, a=normal(3, 16), b=normal(16, 41), chunks=Chunks({"b": 1}, -1))
    a, b = values(expectation)
    outputs = [a @ b] if mode == "forward" else [(seed := expectation.seeds[0].values) @ b.T, a.T @ seed]
    assert len(list(expectation)) > 10
    assert judge(expectation, [Returned(x, "float32") for x in outputs]).outcome is Outcome.PASS
    outputs[-1][2, 40] += 1
    assert "[2, 40]" in judge(expectation, [Returned(x, "float32") for x in outputs]).detail


def test_an_output_too_coarse_to_judge_hides_no_wrong_one():
    expectation = expect(lambda x: ((x + 30000) - 30000, x * 2), declared={"all": 10}, x=normal(9))
    (x,) = values(expectation)
    for second, outcome in [(x * 2, Outcome.NOT_RUN), (x * 3, Outcome.FAIL)]:
        assert judge(expectation, [Returned(x, "float32"), Returned(second, "float32")]).outcome is outcome


def test_positions_returned_as_floats_fail():
    expectation = expect(lambda x: np.argmax(x, 0), x=cycle(3, of=[1, 5, 2]))
    assert verdict(expectation, 1, "int32").outcome is Outcome.PASS
    assert verdict(expectation, 1.0, "float32").outcome is Outcome.FAIL


HALF_PRODUCTS = {"matmul": 10, "conv": 10, "half": 10}


def test_half_products_take_a_bias_and_small_values_through_float16():
    recipes = {"a": normal(9, 64, std=1e-3), "b": normal(64, 9, std=1e-2), "c": normal(9, std=1e-3)}
    expectation = expect(lambda a, b, c: a @ b + c, declared=HALF_PRODUCTS, **recipes)
    a, b, c = (x.astype(np.float16).astype(np.float32) for x in values(expectation))
    assert verdict(expectation, (a @ b + c).astype(np.float16).astype(np.float32)).outcome is Outcome.PASS
    assert verdict(expectation, (a @ b + c) * np.float32(1.02)).outcome is Outcome.FAIL


@pytest.mark.parametrize(("products", "outcome"), [("matmul", "fail"), (None, "fail"), ("pool", "pass")])
def test_half_products_widen_no_other_op_but_average_pooling(products, outcome):
    expectation = expect(total, declared=HALF_PRODUCTS, products=products, x=normal(99, 4))
    assert verdict(expectation, values(expectation)[0].sum(-1) * np.float32(1.001)).outcome == outcome
