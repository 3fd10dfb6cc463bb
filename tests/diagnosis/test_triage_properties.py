"""All that triage says of a log is the same however the log was captured, and is in the log."""

from hypothesis import example, given, settings
from hypothesis import strategies as st
from test_diagnose import CALLERS_MISTAKES, FAILURES, SILENT_FAILURES
from test_reading import HARMLESS, UNLISTED
from test_triage_facts import FUSED_MATMUL, traceback

from opfarm.diagnosis.triage import triage

MESSAGES = [text.replace(">>", "") for *_, text in (*FAILURES, *SILENT_FAILURES, *UNLISTED)]
MESSAGES += [*CALLERS_MISTAKES, *HARMLESS, f"{FUSED_MATMUL}float16[9,8,]fc.weight, float16[2,8,],"]
SOURCES = ["y = F.conv2d(x, w)", 'log.error("the GPU is not available")', None]
PREFIXES = ["", "[rank3]: ", "2025-01-02T03:04:05.678Z ", "12: ", "(Worker pid=9) ", "> "]


@st.composite
def logs(draw):
    message, source = draw(st.sampled_from(MESSAGES)), draw(st.sampled_from(SOURCES))
    return "torch==2.1.0\n" + (traceback(source, message) if source else message)


@settings(max_examples=3 * settings().max_examples)
@given(
    log=logs(),
    prefix=st.sampled_from(PREFIXES),
    colour=st.sampled_from(["", "\x1b[1;31m"]),
    newline=st.sampled_from(["\n", "\r\n", "\n\n", "\r\r\n", "  \n"]),
    bom=st.sampled_from(["", "\ufeff"]),
)
@example(log="loading\nKilled", prefix="", colour="", newline="  \n", bom="")
@example(log=traceback(SOURCES[1], "KeyError: 3"), prefix="", colour="", newline="\n\n", bom="")
def test_how_a_log_was_captured_changes_nothing(log, prefix, colour, newline, bom):
    captured = bom + "".join(f"{prefix}{colour}{line}{colour}{newline}" for line in log.splitlines())
    assert triage(captured) == triage(log)


@given(logs(), st.integers(0, 300), st.integers(0, 300))
def test_the_progress_around_a_failure_changes_nothing(log, before, after):
    step = "epoch 1 step 20: loss 0.507, lr 1e-4\n"
    assert triage(f"{step * before}{log}\n{step * after}") == triage(log)


@given(logs(), st.integers(0, 300), st.integers(0, 40), st.text(max_size=4))
def test_a_damaged_log_is_quoted_and_never_made_up(log, start, length, noise):
    damaged = log[:start] + noise + log[start + length :]
    result = triage(damaged)
    assert result.outcome == "none" or result.cause.isprintable()
    assert not noise.isascii() or not noise.isprintable() or (result.cause or "") in damaged
