"""Laws that hold for any version and any selector."""

import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from packaging.version import Version

from opfarm.errors import UsageError
from opfarm.reports.check.selector import parse_selector
from opfarm.stacks.matrix_file import SHIPPED, load_specs, named, nearest
from opfarm.stacks.stack import Stack
from opfarm.stacks.versions import is_newer, same_version, version_key

LISTED = load_specs(SHIPPED)
FULL_WIDTH = {code: code + 0xFEE0 for code in range(0x21, 0x7F)}  # as a Chinese input method types them

numbers = st.integers(0, 12).map(str)
releases = st.lists(numbers, min_size=3, max_size=3).map(".".join)
pep440 = st.builds("{}{}".format, releases, st.sampled_from(["", ".dev1", "a1", "b2", "rc1", "rc10", ".post2"]))
vendors = st.builds("{}.{}.{}{}".format, numbers, numbers, st.sampled_from(["T", "RC", ""]), numbers)
versions = pep440 | vendors
scraps = st.text("01.+-v?rcRC ²٣" + "2".translate(FULL_WIDTH), max_size=6)


@given(st.lists(pep440, max_size=8))
def test_the_order_is_pips_wherever_pip_has_one(texts):
    assert sorted(texts, key=version_key) == sorted(texts, key=Version)


@given(releases, numbers)
def test_a_suffix_stays_beside_its_release(release, number):
    steps = [f".T{number}", f".RC{number}.alpha001", f".RC{number}", "", "+cpu", f".post{number}", ".1"]
    keys = [version_key(release + step) for step in steps]
    assert keys == sorted(keys)


@given(versions, versions)
def test_two_versions_are_the_same_only_if_neither_is_older(one, other):
    assert same_version(one, other) == same_version(other, one) == (version_key(one) == version_key(other))


@given(releases, releases)
def test_neither_trailing_zeros_nor_a_build_make_a_release_newer(one, other):
    assert is_newer(f"{one}.0+cpu", other) == is_newer(one, f"{other}.0") == (Version(one) > Version(other))


@given(versions, st.sampled_from([str.upper, str.lower, "v{}".format, " {}\r\n".format]), st.booleans())
def test_how_a_version_is_typed_changes_nothing(version, retype, is_wide):
    typed = retype(version).translate(FULL_WIDTH if is_wide else {})
    assert version_key(typed) == version_key(version)
    assert same_version(typed, f"{version}+cpu") and not same_version(f"{typed}+cu121", f"{version}+cpu")


@given(scraps)
@example("?")
def test_no_version_selects_a_stack_that_lacks_the_part(text):
    assert not same_version(text, "")


@given(st.sampled_from(LISTED), st.sampled_from(["{}", "{}.0", "v{}"]))
@example(named(LISTED, "jittor1.3.10.0-cpu"), "1.3.10")
def test_a_listed_release_is_its_own_nearest(entry, spelling):
    alike = [other for other in LISTED if other.framework == entry.framework]
    assert nearest(alike, spelling.format(entry.version)).version == entry.version


@given(st.sampled_from(["", "torch==", "torch-npu==", "numpy==", "=="]), versions | scraps)
@example("torch_npu==", "2.x")
def test_a_derived_name_gives_that_release_or_is_refused(package, version):
    try:
        entry = named(LISTED, f"torch2.1.0-npu-910b-cann8.2.rc1@{package}{version}")
    except UsageError:
        return
    assert version.strip() in entry.versions.values()


@given(versions, versions, st.booleans(), st.sampled_from(["==", "=", " == "]), st.permutations(range(4)))
def test_a_selector_matches_its_own_stack_and_no_neighbour(torch, cann, on, equals, order):
    def stack(torch=torch, cann=cann, on=on, family="A2"):
        return Stack("torch", "npu", "Ascend", family, {"torch": torch, "cann": cann}, {"jit_compile": on})

    terms = [("PyTorch", torch), ("CANN", cann), ("jit-compile", "ON" if on else "off"), ("chip", "a2")]
    selector = parse_selector(", ".join(equals.join(terms[index]) for index in order), [stack()])
    assert selector.matches(stack())
    neighbours = stack(torch=f"{torch}.1"), stack(cann=f"{cann}.1"), stack(on=not on), stack(family="310P")
    assert not any(map(selector.matches, neighbours))


@given(st.sampled_from(["torch", "cann", "chip", "downloads", ""]), st.text("=<>,*@ ", max_size=3), scraps)
def test_any_selector_is_refused_or_leaves_out_another_framework(name, operator, value):
    other = Stack("jittor", "cpu", "EPYC", "x86_64", {"jittor": "1.3.11.0"})
    try:
        selector = parse_selector(f"{name}={operator}{value}", [other])
    except UsageError:
        return
    assert not selector.matches(other) or selector.settings == {"downloads": False}


@pytest.mark.parametrize("suffix", ["", "@2.1.1", "@torch_npu==2.1.0.post17"])
def test_whatever_names_a_stack_also_selects_it(suffix):
    name = f"torch2.1.0-npu-910b-cann8.2.rc1{suffix}"
    assert parse_selector(name, []).declared == named(LISTED, name)
