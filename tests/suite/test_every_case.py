"""Sweeps over the whole suite: its references are right, and its cases have teeth."""

import numpy as np
import pytest
import torch

from opfarm.cases.case import cases_of
from opfarm.cases.catalogue import Catalogue, op_names
from opfarm.cases.verdict.expectation import Expectation
from opfarm.cases.verdict.judge import Returned, judge
from opfarm.outcome import Outcome
from opfarm.suite.reference.dtypes import FLOATS

OPS = Catalogue().ops


def ordinary_cases(name):
    return [case for case in cases_of(OPS[name]) if case.tier != "large"]


def reference_outputs(expectation):
    outputs = {}
    for part in expectation:
        whole = outputs.setdefault(part.output, Returned(np.empty(part.shape, part.values.dtype), part.dtype))
        whole.values[part.where] = part.values
    return [outputs[position] for position in sorted(outputs)]


def test_the_suite_has_a_hundred_ops_and_the_quick_tier_touches_each():
    assert len([op for op in OPS.values() if "torch" in op.bindings]) >= 100
    assert [name for name in OPS if not any(case.tier == "quick" for case in ordinary_cases(name))] == []


def test_names_read_from_the_source_are_the_catalogues():
    assert op_names() == sorted(OPS)


@pytest.mark.slow
@pytest.mark.parametrize("name", OPS)
def test_zeros_and_a_quarter_off_are_rejected(name):
    for case in ordinary_cases(name):
        if case.sample.unspecified:  # it has no reference value
            continue
        expectation = Expectation(case, {})
        right = reference_outputs(expectation)
        assert judge(expectation, right).outcome is Outcome.PASS, case.id
        for position, (values, dtype) in enumerate(right):
            for factor in (0, 0.75, 1.25) if (np.isfinite(values) & (values != 0)).any() else ():
                spoilt = np.where(np.isfinite(values), np.nan_to_num(values * 1.0, posinf=0, neginf=0) * factor, values)
                outputs = [*right[:position], Returned(spoilt, dtype), *right[position + 1 :]]
                assert judge(expectation, outputs).outcome is Outcome.FAIL, (case.id, position, factor)


def in_float64(case, expectation):
    """What the case's own binding gives when PyTorch computes in float64."""
    arguments = dict(case.arguments)
    for name, operand in expectation.operands.items():
        tensor = torch.tensor(operand.values)
        arguments[name] = tensor.double().requires_grad_(operand.differentiable) if operand.dtype in FLOATS else tensor
    if "dtype" in arguments:
        arguments["dtype"] = torch.float64 if case.dtype in FLOATS else getattr(torch, case.dtype)
    outputs = case.op.bindings["torch"](torch, *arguments.values())
    outputs = list(outputs) if isinstance(outputs, tuple | list) else [outputs]
    if case.mode == "forward":
        return outputs
    leaves = [arguments[name] for name, operand in expectation.operands.items() if operand.differentiable]
    seeds = [torch.tensor(seed.values).double() for seed in expectation.seeds.values()]
    return torch.autograd.grad([outputs[position] for position in expectation.seeds], leaves, seeds)


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name, op in OPS.items() if "torch" in op.bindings])
def test_references_and_gradients_agree_with_pytorch_in_float64(name):
    cases = [case for case in ordinary_cases(name) if case.mode in ("forward", "backward")]
    cases = [case for case in cases if case.dtype not in ("float16", "bfloat16") and not case.sample.unspecified]
    assert cases
    for case in cases:
        expectation = Expectation(case, {})
        theirs = [output.detach().numpy() for output in in_float64(case, expectation)]
        assert len(theirs) == expectation.count
        for part in expectation:
            got = theirs[part.output][part.where]
            scale = np.median(np.abs(np.nan_to_num(part.values * 1.0))) if part.values.size else 0
            # Some of PyTorch's float64 kernels hold a constant in fp32, such as the 1/6 of hardsigmoid.
            close = np.isclose(got, part.values, rtol=2**-24, atol=1e-8 * scale, equal_nan=True)
            # At a tie any share of the gradient is right; the allowance says so by being that wide.
            ties = False if part.allowance is None else part.allowance > np.abs(part.values)
            assert (close | ties).all(), (case.id, part.name, got[~close][:3], part.values[~close][:3])
