"""Stored inputs and references are those that would be made anew, whatever happens to the files."""

import os
import random

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from opfarm.cases.case import Case, cases_of
from opfarm.cases.catalogue import Catalogue
from opfarm.cases.selection import Selection
from opfarm.cases.verdict.expectation import Expectation
from opfarm.engine import reference_cache
from opfarm.engine.reference_cache import ReferenceCache
from opfarm.suite import Sample, normal, op

CASES = {case.id: case for case in Selection().of(Catalogue())}
SMALL, PRODUCT = CASES["silu/size-1/float16/backward"], CASES["matmul/odd-tail/float32/forward"]


@pytest.fixture
def references(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    for name, value in {"_WORTH_SECONDS": -1, "_WORTH_SECONDS_PER_BYTE": 1e-30, "_SPARE_BYTES": 0}.items():
        monkeypatch.setattr(reference_cache, name, value)
    return ReferenceCache()


def described(thing):
    if isinstance(thing, np.ndarray | np.generic):
        return thing.dtype.str, thing.shape, thing.tobytes()
    if isinstance(thing, dict):
        return described(list(thing.items()))
    return [described(part) for part in thing] if isinstance(thing, list | tuple) else thing


def is_as_new(references, case, declared):
    return described(references.expectation(case, declared).made) == described(Expectation(case, declared).made)


def test_a_stored_case_comes_back_bit_for_bit_without_being_drawn(references, monkeypatch):
    small = [case for case in CASES.values() if sum(x.size for x in case.inputs.values()) < 5000]
    cases = [case for case in random.Random(0).sample(small, 300) if not case.sample.chunks]
    made = [described(references.expectation(case, {}).made) for case in cases]
    monkeypatch.delattr(Case, "draw")
    assert [described(ReferenceCache().expectation(cases[0], {}).made)] == made[:1]
    assert [described(references.expectation(case, {}).made) for case in cases] == made


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.data())
def test_a_damaged_file_is_made_again(references, data):
    references.expectation(SMALL, {})
    (path,) = references.folder.iterdir()
    whole = path.read_bytes()
    at = data.draw(st.integers(0, len(whole) - 1))
    rest = data.draw(st.sampled_from([b"", whole[at + 1 :], bytes(len(whole) - at)]))
    path.write_bytes(whole[:at] + data.draw(st.binary(max_size=2)) + rest)
    assert is_as_new(references, SMALL, {})
    assert path.read_bytes() == whole


def test_a_file_under_another_cases_name_is_not_believed(references):
    references.expectation(SMALL, {})
    (first,) = references.folder.iterdir()
    references.expectation(PRODUCT, {})
    (second,) = set(references.folder.iterdir()) - {first}
    first.replace(second)
    assert is_as_new(references, PRODUCT, {})


def test_the_precision_the_sample_and_the_source_are_in_the_key(references, tmp_path, monkeypatch):
    namesake = Case(SMALL.op, Sample(SMALL.sample.name, x=normal(3)), SMALL.dtype, SMALL.mode)
    for case, declared in [
        (PRODUCT, {}),
        (PRODUCT, {"matmul": 10}),
        (PRODUCT, {"all": 10}),
        (SMALL, {}),
        (namesake, {}),
    ]:
        assert is_as_new(references, case, declared)
    (tmp_path / "edited.py").write_text("SIGMAS = 5")
    monkeypatch.setattr(reference_cache, "_SOURCES", [*reference_cache._SOURCES, tmp_path])
    ReferenceCache().expectation(SMALL, {})
    assert len(list(references.folder.iterdir())) == 6


def test_a_users_own_op_is_never_stored(references):
    @op([Sample("any", x=normal(3))])
    def own(x):
        return x

    assert is_as_new(references, next(cases_of(own)), {})
    assert not references.folder.exists()


def test_it_keeps_within_its_budget_what_was_used_last(references, monkeypatch):
    references.expectation(SMALL, {})
    (kept,) = references.folder.iterdir()
    references.expectation(PRODUCT, {})
    (other,) = set(references.folder.iterdir()) - {kept}
    os.utime(other, (0, 0))
    monkeypatch.setattr(reference_cache, "BUDGET_BYTES", other.stat().st_size)
    references.trim()
    assert list(references.folder.iterdir()) == [kept]


@pytest.mark.parametrize("trouble", ["no folder", "no room"])
def test_it_works_without_a_place_to_write(references, monkeypatch, trouble):
    if trouble == "no folder":
        references.folder.parent.write_text("a file")
    else:
        monkeypatch.setattr(reference_cache, "_SPARE_BYTES", 1 << 60)
    assert is_as_new(references, SMALL, {})
    references.trim()
    assert not list(references.folder.glob("*"))
