import pytest
from hypothesis import given
from hypothesis import strategies as st

from opfarm.cases.catalogue import Catalogue
from opfarm.cases.workload import Call, load_workload, workload_text
from opfarm.errors import UsageError

CATALOGUE = Catalogue()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_selects_its_calls_and_names_the_rest(tmp_path, encoding):
    calls = [Call("SiLU ", "float16", "forward"), Call("silu", "float64", "forward")]
    (tmp_path / "model.json").write_text(workload_text(calls, ["myLib::op"]), encoding)
    workload = load_workload(str(tmp_path / "model.json"), CATALOGUE)
    assert {(case.op.name, case.dtype, case.mode) for case in workload.cases} == {("silu", "float16", "forward")}
    assert workload.uncovered == ["myLib::op", "silu (float64, forward)"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "line 1 column 1"),
        ("[]", "Expected `object`, got `array`"),
        ('{"calls": [], "uncovered": "fft"}', "Expected `array`, got `str` - at `.*uncovered"),
        ('{"calls": [], "uncoverd": []}', "unknown field `uncoverd`"),
        ('{"calls": [{"op": "silu", "dtype": null, "mode": "forward"}]}', r"got `null` - at .*calls\[0\].dtype"),
        ('{"calls": [{"op": "silu", "dtype": "float16", "mode": "train"}]}', "unknown mode 'train'"),
    ],
)
def test_a_bad_file_is_refused_with_the_cause(tmp_path, text, cause):
    (tmp_path / "model.json").write_text(text)
    with pytest.raises(UsageError, match=cause):
        load_workload(str(tmp_path / "model.json"), CATALOGUE)


calls = st.builds(
    Call,
    st.sampled_from(["silu", "isin", "fft"]),
    st.sampled_from(["float16", "int64", "fp16"]),
    st.sampled_from(["forward", "backward", "mixed"]),
)


@pytest.fixture(scope="module")
def load(tmp_path_factory):
    path = tmp_path_factory.mktemp("workload") / "model.json"
    few = Catalogue()
    few.ops = {name: few.ops[name] for name in ("silu", "isin")}

    def load(text):
        path.write_text(text)
        return load_workload(str(path), few)

    return load


@given(listed=st.lists(calls, max_size=5), uncovered=st.lists(st.text(max_size=4), max_size=2))
def test_each_call_is_either_selected_or_named_in_any_order(load, listed, uncovered):
    workload = load(workload_text(listed, uncovered))
    selected = {Call(case.op.name, case.dtype, case.mode) for case in workload.cases}
    named = {call for call in listed if "{} ({}, {})".format(*call) in workload.uncovered}
    assert selected ^ named == set(listed) and set(uncovered) <= set(workload.uncovered)
    assert load(workload_text([*reversed(listed), *listed], uncovered).replace("\n", "\r\n")) == workload


@given(start=st.integers(0, 110), length=st.integers(0, 12), noise=st.text('{}[]":,0 ', max_size=2))
def test_an_edit_is_refused_or_drops_no_call_silently(load, start, length, noise):
    text = workload_text([Call("silu", "float16", "forward")], [])
    try:
        workload = load(text[:start] + noise + text[start + length :])
    except UsageError as error:
        assert "model.json" in str(error)
        return
    assert workload.cases or workload.uncovered
