"""farm.yaml, runners' records, reports and exports: read back as written, or refused by name."""

import json
from dataclasses import asdict, fields
from pathlib import Path

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from made_farm import CPU, stack, store

from opfarm.errors import UsageError
from opfarm.farm.night.job_report import JobReport, reports_of
from opfarm.farm.night.plan import NightPlan
from opfarm.farm.night.settings import FILE, Settings, load_settings
from opfarm.farm.night.transfer import contents, export_runs, import_runs
from opfarm.farm.runners.files import write_whole
from opfarm.farm.runners.runner import Runner, load_runners, path_of
from opfarm.stacks.spec import StackSpec

PLAIN = "name: lab\nbranch: main\ntier: quick\nops: [silu]\nhours: 7.5\ndisk_gib: 50\n"
REPORT = JobReport("box", "2026-03-01T02:00:00.000000Z", {"a": ["s/r.run"]}, {"b": "late"}, ["c@latest"])
RUNNER = Runner("box", "cron", "x86_64", [CPU], ["dcu"], ["*-cpu"])

words = st.sampled_from(["lab", "no", "null", "1.10", "010", "2026-03-01", "农场"])  # to YAML, few of them are text
values = st.sampled_from([None, True, 0, 1.5, "", "x", [], ["x"], [[]], [{}], {}, {"x": "y"}, {"x": ["y"]}, {"x": {}}])


@pytest.fixture(scope="module", autouse=True)
def in_a_scratch_folder(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("farm"))
        yield


@given(
    written=st.builds(
        Settings,
        words,
        words,
        st.sampled_from(["quick", "default", "large"]),
        st.lists(st.sampled_from(["silu", "to"])),
        st.integers(1, 95).map(lambda quarters: quarters / 4),
        st.integers(0, 10**6),
    ),
    newline=st.sampled_from(["\n", "\r\n", "  # why\n\n"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
def test_settings_are_read_as_written(written, newline, encoding):
    FILE.write_bytes("".join(f"{key}: {value}{newline}" for key, value in asdict(written).items()).encode(encoding))
    assert load_settings() == written


@given(st.integers(0, len(PLAIN)), st.integers(0, 6), st.text(":-[]{},&*'#/ \n0.9e", max_size=3))
def test_edited_settings_are_refused_or_sound(start, length, text):
    FILE.write_text(PLAIN[:start] + text + PLAIN[start + length :])
    try:
        read = load_settings()
    except UsageError as error:
        assert str(error).startswith("farm.yaml")
        return
    assert 0 < read.hours < 24 and read.disk_gib >= 0 and read.state.parent.name == "farms"


@given(st.sampled_from([field.name for field in fields(Runner)]), values)
def test_an_edited_record_is_refused_or_can_be_planned_for(key, value):
    write_whole(path_of("box"), json.dumps({**asdict(RUNNER), key: value}).encode())
    try:
        (runner,) = load_runners()
    except UsageError as error:
        assert "box.json" in str(error)
        return
    assert runner.labels and NightPlan([StackSpec("torch", "2.13.0", "cpu")], [runner]).tasks.keys() == {"box"}


@given(st.sampled_from([field.name for field in fields(JobReport)]), values)
@example("unchanged", "c@latest d@latest")
def test_an_edited_report_is_damaged_or_keeps_its_types(key, value):
    write_whole(Path("edited", REPORT.path), json.dumps({**asdict(REPORT), key: value}).encode())
    reports, damaged = reports_of(Path("edited"), "box")
    assert len(reports) + len(damaged) == 1
    for report in reports:
        assert type(getattr(report, key)) is type(getattr(REPORT, key))
        assert all(isinstance(runs, list) for runs in report.runs.values())


@pytest.fixture(scope="module")
def exported(in_a_scratch_folder):
    run = store(Path("outbox"), stack("2.13.0"))
    write_whole(Path("outbox", REPORT.path), REPORT.encode())
    export_runs(Path("outbox"), Path("runs.zip"))
    return Path("runs.zip").read_bytes(), run


@settings(max_examples=2 * settings().max_examples)
@given(back=st.integers(1, 400), bit=st.integers(0, 7))
def test_an_export_with_a_flipped_bit_arrives_whole_or_not_at_all(exported, tmp_path_factory, back, bit):
    """The zip's directory, at its end, has no checksum."""
    (data, run), results = exported, tmp_path_factory.mktemp("results")
    flipped = bytearray(data)
    flipped[-back] ^= 1 << bit
    Path("flipped.zip").write_bytes(flipped)
    try:
        import_runs(Path("flipped.zip"), results)
    except UsageError as error:
        assert "flipped.zip" in str(error) and not str(error).endswith("None") and not contents(results)
        return
    assert contents(results) == contents(Path("outbox"))
    assert (results / run.relative_to("outbox")).read_bytes() == run.read_bytes()
