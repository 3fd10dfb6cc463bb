"""The rules that keep searching fast, and that the index finds what a plain scan finds."""

import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from opfarm.diagnosis import diagnose, registry
from opfarm.diagnosis.builtin.families import FAMILIES
from opfarm.diagnosis.index import BLOCK, Index
from opfarm.diagnosis.log import INDEXED_FROM, keyword
from opfarm.diagnosis.triage import triage

SYNTAXES = registry.vendors() + registry.FRAMEWORKS
SIGNATURE_PATTERNS = [pattern for signature in registry.signatures() for pattern in signature.patterns]
PATTERNS = SIGNATURE_PATTERNS + [
    pattern
    for dialect in SYNTAXES
    for patterns in (dialect.marks, dialect.dtypes, dialect.ops, dialect.calls, *dialect.versions.values())
    for pattern in patterns
]


def operators(pattern: str) -> str:
    """`pattern` without its escapes and character classes."""
    return re.sub(r"\\.|\[(?:\\.|[^\]])*\]", "x", pattern)


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [("ab cd", "ab cd"), (r"a\.b\d", "a.b"), ("abs? c", "ab"), (r"a\({2}", "a"), ("ab(?:c|d)", "ab"), ("[ab]c", "")],
)
def test_keyword(pattern: str, expected: str) -> None:
    assert keyword(pattern) == expected


def test_every_pattern_compiles_and_bounds_its_repeats() -> None:
    for pattern in PATTERNS + [pattern for family in FAMILIES for pattern in family.patterns]:
        re.compile(pattern)
        assert not re.search(r"[*+]|,\}", operators(pattern)), pattern


def test_every_match_starts_with_the_keyword() -> None:
    for pattern in PATTERNS:
        outside_groups = operators(pattern)
        while "(" in outside_groups:
            outside_groups = re.sub(r"\([^()]*\)", "", outside_groups)
        assert keyword(pattern) and "|" not in outside_groups, pattern


def test_few_signatures_are_too_short_for_the_index() -> None:
    assert len({keyword(pattern) for pattern in SIGNATURE_PATTERNS if len(keyword(pattern).encode()) < 6}) <= 8


@settings(max_examples=50)
@given(
    offset=st.integers(-30, 5),
    filler=st.sampled_from("x\n错"),
    word=st.sampled_from(["ab", "EZ1001", "an illegal access", "段错误"]),
)
def test_the_index_finds_a_match_once_at_any_block_edge(offset: int, filler: str, word: str) -> None:
    text = filler * (BLOCK + offset) + word + filler * BLOCK + word
    found = Index(text).search(re.compile(word), word)
    assert [match.span() for match in found] == [match.span() for match in re.finditer(word, text)]


def test_a_failure_in_the_middle_of_a_large_log_of_near_matches() -> None:
    clipped = (keyword(pattern)[:-1] + "~\n" for pattern in SIGNATURE_PATTERNS)
    near_matches = "".join(line for line in clipped if not diagnose(line))
    half = near_matches * (INDEXED_FROM // len(near_matches))
    failure = "EZ1001: self not implemented for DT_BFLOAT16\n"
    result = triage(half + failure + half)
    assert (result.outcome, result.dtype) == ("unsupported", "bfloat16")
    assert result.cause == failure.strip()


def test_the_cause_in_a_giant_line_is_clipped() -> None:
    diagnosis = diagnose("x" * 50_000 + " CUDA out of memory " + "y" * 50_000)
    assert diagnosis and "CUDA out of memory" in diagnosis.cause and len(diagnosis.cause) < 1000
