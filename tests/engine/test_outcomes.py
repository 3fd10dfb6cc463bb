"""Each outcome, from the real PyTorch on the CPU."""

import json
import socket

import pytest
from farm import only

FAULTS = {
    "right": ("pass", ""),
    "wrong": ("fail", "off by"),
    "wrong-shape": ("fail", "has shape (1, 3, 67)"),
    "narrower": ("fail", "is float16, expected float32"),
    "wider": ("pass", "is float64, expected float32"),
    "overwriting": ("fail", "input x was overwritten"),
    "compile-error": ("compile-error", "nowhere"),
    "unsupported": ("unsupported", "not implemented for 'Float'"),
    "mismatch": ("dtype-mismatch", "same dtype"),
    "refused-allocation": ("oom", "allocate"),
    "refusal-hidden-once": ("oom", "allocation was refused"),
    "segfault": ("crash", "signal 11"),
    "abort": ("crash", "signal 6"),
    "quiet-exit": ("crash", "exit status 0"),
    "unknown-error": ("error", "RuntimeError: the flux is out of phase"),
    "indiscreet": ("error", "<secret>"),
    "flaky": ("flaky", "fail, then pass"),
    "flood": ("error", "printed without end"),
    "chatty": ("pass", ""),
    "killed-once": ("pass", ""),
    "garbling-once": ("pass", ""),
    "too-large": ("not-run", "too large for this machine"),
    "full-disk": ("not-run", "interrupted: RuntimeError: No space left"),
    "missing-part": ("unsupported", "a part is missing: RuntimeError: libextra.so"),
    "misfit": ("error", "undefined symbol"),
    "file-gone-once": ("pass", ""),
    "name-error": ("not-run", "bug in the op"),
    "key-error": ("not-run", "bug in the op"),
    "no-tensor": ("not-run", "bug in the op"),
    "two-outputs": ("not-run", "bug in the op"),
}
OTHERS = {
    "stale/written/float32/forward": ("pass", ""),
    "stale/unwritten/float32/forward": ("fail", "300 of 300 wrong"),
    "never_cast/unengaged/float16/autocast": ("unsupported", "did not engage"),
    "mixing/mixed/float16/mixed": ("dtype-mismatch", "same dtype"),
    "unbound/unbound/float32/forward": ("not-run", "no binding"),
    "bad_reference/bad-reference/float32/forward": ("not-run", "bug in the op"),
    "too_few_roots/too-few-roots/float32/backward": ("not-run", "bug in the op"),
}
EXPECTED = FAULTS | {case.split("/")[1]: expected for case, expected in OTHERS.items()}
PRIVATE = {"DEPLOY_TOKEN": "t0p-s3cret-value", "USER": "wilhelmina", "HOME": "/srv/people/w.h"}


@pytest.fixture(scope="module")
def finished(new_farm):
    return new_farm(**PRIVATE).run("faults", *only(*FAULTS, *OTHERS), "--json")


@pytest.mark.parametrize("sample", EXPECTED)
def test_a_fault_is_recorded_as_what_it_is(finished, sample):
    outcome, words = EXPECTED[sample]
    assert finished.results[sample].outcome == outcome
    assert words in finished.results[sample].detail


def test_refusing_mixed_operands_is_a_finding_only_outside_mixed_mode(finished):
    assert finished.results["mismatch"].is_finding
    assert not finished.results["mixed"].is_finding


def test_a_bug_in_an_op_leaves_the_run_incomplete(finished):
    assert (finished.status, finished.header.complete, finished.setup_errors) == (1, False, [])


def test_json_is_alone_on_standard_output(finished):
    lines = [json.loads(line) for line in finished.stdout.splitlines()]
    assert {line["case"].split("/")[1]: line["outcome"] for line in lines} == finished.outcomes


def test_names_and_secrets_are_not_stored(finished):
    stored = repr(finished.runs)
    assert [value for value in PRIVATE.values() if value in stored] == []
    assert socket.gethostname() not in finished.results["indiscreet"].detail.split()
