"""A case is plain data: JSON carries all of it."""

import json
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from opfarm.case_id import CaseId, read_id
from opfarm.cases.case import Case, cases_of
from opfarm.cases.catalogue import CASE_LIMIT, Catalogue
from opfarm.cases.encoding import decoded, encoded
from opfarm.cases.fingerprint.code import meaning
from opfarm.cases.fingerprint.digests import fingerprint
from opfarm.cases.selection import Selection
from opfarm.errors import UsageError
from opfarm.suite import Sample, cast, normal, op
from opfarm.suite.layouts import at_strides
from opfarm.suite.reference.dtypes import FLOAT8, rounded

CATALOGUE = Catalogue()
SILU = {"op": "silu", "sample": "s", "dtype": "float32", "arguments": {"x": encoded(normal(3))}}

numbers = st.floats() | st.just(-math.nan) | st.integers()
leaves = st.none() | st.booleans() | st.text() | numbers | st.complex_numbers() | st.slices(9) | st.just(...)
arrays = st.lists(st.floats(width=32)).map(np.float32) | st.integers(0, 9).map(np.int16)
arrays |= st.text("ab", min_size=1).map(np.str_) | st.binary() | st.frozensets(st.integers())
plain = st.recursive(leaves | arrays, lambda x: st.lists(x) | st.lists(x).map(tuple) | st.dictionaries(st.text(), x))


@given(plain)
def test_a_plain_value_comes_back_as_it_was(value):
    back = decoded(json.loads(json.dumps(encoded(value), allow_nan=False)))
    assert meaning(back) == meaning(value)


@pytest.mark.parametrize("name", CATALOGUE.ops)
def test_a_shipped_case_keeps_its_id_and_its_fingerprint(name):
    for case in {case.sample: case for case in Selection([name], tier="large").of(CATALOGUE)}.values():
        back, module = CATALOGUE.read_case(case.as_json()), next(iter(case.op.bindings))
        assert (back, back.id, fingerprint(back, module)) == (case, case.id, fingerprint(case, module))


def tensor(**fields):
    return {**SILU, "arguments": {"x": {"tensor": {"shape": [3], "values": ["normal", 0, 1], **fields}}}}


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        ({**SILU, "op": "siul"}, "did you mean silu"),
        ({"op": "silu"}, "the key 'sample' is missing"),
        ({**SILU, "dtyp": "float16"}, "unknown key 'dtyp'"),
        ({**SILU, "dtype": "fp16"}, "unknown dtype"),
        ({**SILU, "sample": "a/b"}, "sample name"),
        ({**SILU, "training": "no"}, "training of a case must be a bool"),
        ({**SILU, "arguments": {}}, "missing a required argument"),
        ({**SILU, "arguments": {"x": {"tensr": {}}}}, "one key of"),
        (tensor(shape=[-1]), "whole numbers"),
        (tensor(strides=[1, 1]), "cannot have the strides"),
        (tensor(offset=2), "strides and an offset"),
        (tensor(layout="sideways"), "unknown layout"),
        (tensor(values=["gauss"]), "unknown distribution"),
        (tensor(values=["normal"]), "parameters: mean, std"),
        (tensor(values=["cycle", []]), "needs values"),
        (tensor(fixed="false"), "must be a bool"),
        (tensor(layout="transposed"), "too few axes"),
        (tensor(stride=[1]), "unknown key 'stride'"),
        ({**SILU, "only": "tourch"}, "unknown framework"),
        ({**SILU, "expands_to": -5}, "from 0 up"),
        ([], "must be a dict"),
    ],
)
def test_what_is_no_case_is_refused_with_the_cause(data, cause):
    with pytest.raises(UsageError, match=cause):
        CATALOGUE.read_case(json.dumps(data))


@pytest.mark.parametrize(
    ("text", "cause"), [("[" * 100_000, "recursion"), (" " * (CASE_LIMIT + 1), "larger")], ids="ab"
)
def test_past_a_limit(text, cause):
    with pytest.raises(UsageError, match=cause):
        CATALOGUE.read_case(text)


def test_a_file_as_windows_saves_it():
    text = json.dumps(SILU, indent=1)
    assert CATALOGUE.read_case("\ufeff" + text.replace("\n", "\r\n")) == CATALOGUE.read_case(text)


def test_an_argument_must_be_plain():
    with pytest.raises(UsageError, match="no plain value"):
        CATALOGUE.case("softmax", Sample("s", x=normal(3), dim=abs), "float32")


@given(st.lists(st.tuples(st.integers(0, 4), st.integers(0, 9)), max_size=3), st.integers(0, 5))
def test_any_strides_show_the_drawn_values_and_nan_between_them(axes, offset):
    shape, steps = (tuple(axis[part] for axis in axes) for part in (0, 1))
    values = normal(*shape).with_strides(*steps, offset=offset).draw(np.random.RandomState(0), "float32")
    whole, _ = at_strides(values.copy(), steps, offset)
    seen = np.lib.stride_tricks.as_strided(whole[offset:], shape, [4 * step for step in steps])
    assert np.array_equal(seen, values) and np.isfinite(whole).sum() == np.unique(values).size


@pytest.mark.slow
@pytest.mark.parametrize("dtype", FLOAT8)
def test_8_bit_floats_round_as_pytorchs_do(dtype):
    torch = pytest.importorskip("torch")
    halves = torch.arange(1 << 16).to(torch.int16).view(torch.float16).float()
    halves = halves[halves.abs() <= torch.finfo(getattr(torch, dtype)).max]
    assert np.array_equal(rounded(halves.numpy(), dtype), halves.to(getattr(torch, dtype)).float().numpy())


def test_an_id_is_its_text_and_has_its_parts():
    made = CaseId("silu", "odd-tail", "float16", "forward")
    assert made == "silu/odd-tail/float16/forward" and read_id(str(made)).dtype == "float16"
    with pytest.raises(ValueError, match="op/sample"):
        read_id("silu/float16")


def test_a_dtype_that_is_named_stays_though_it_is_the_default():
    def down(x, dtype="float16"):
        return x

    made = op([Sample("named", x=normal(3), dtype="float16"), Sample("own", x=normal(3))], ["float32"])(down)
    back = [Case.from_data(case.as_data(), made) for case in cases_of(made) if case.mode == "forward"]
    assert [case.arguments["dtype"] for case in back] == ["float16", "float32"]


def test_a_reference_cannot_go_on_from_an_8_bit_overflow():
    assert cast(cast(np.array([448.0]), "float8_e4m3fn"), "float32").value == 448
    with pytest.raises(ValueError, match="past the range of float8_e4m3fn"):
        cast(cast(np.array([1e6]), "float8_e4m3fn"), "float32")
