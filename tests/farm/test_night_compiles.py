"""What the night, `check` and the site make of a compile-only stack."""

import json
from datetime import datetime, timezone
from pathlib import Path

import pytest
from made_farm import describe, enlist, shipped, stack, store

from opfarm.case_id import read_id
from opfarm.engine.compiling.cases import IMPORT, LIBRARIES
from opfarm.engine.compiling.importing import DOES_NOT_BUILD
from opfarm.farm.night.job_report import JobReport
from opfarm.farm.runners.files import write_whole
from opfarm.outcome import Outcome
from opfarm.runs.run import Result

RESULTS, TASK = Path("results"), "jittor2.0-cuda-sm_80"
BUILT = Result(IMPORT.id, IMPORT.fingerprint, Outcome.COMPILED)
BROKEN = {"setup_error": DOES_NOT_BUILD + "no computeMode", "setup_fault": "stack"}


def compiler(version="2.0", **settings):
    return stack(version, "jittor", "cuda", "sm_80", settings={"compile_only": True, **settings})


@pytest.fixture(autouse=True)
def farm(opfarm):
    describe({"framework": "jittor", "versions": ["2.0"], "device": "cuda", "compile_only": "sm_80"})
    enlist("box", compilers=["cuda"])


@pytest.mark.parametrize(
    ("results", "header", "expected"),
    [
        ([BUILT], {}, []),
        ([BUILT, Result(LIBRARIES.id, "", Outcome.NOT_RUN, "lacks cudnn.h")], {}, [("note", "lacks cudnn.h")]),
        ([], BROKEN, [("setup-error", "no computeMode")]),
    ],
)
def test_the_night_says_what_was_not_built(opfarm, monkeypatch, results, header, expected):
    monkeypatch.setattr("opfarm.commands.night.moment", lambda _: datetime(2026, 3, 9, 6, tzinfo=timezone.utc))
    run = store(RESULTS, compiler(), results, 9, **header).relative_to(RESULTS).as_posix()
    report = JobReport("box", "2026-03-09T02:00:00.000000Z", {TASK: [run]})
    write_whole(RESULTS / report.path, report.encode())
    items = json.loads(opfarm("night", "verdict", "--json").out)["items"]
    assert [(item["kind"], item["text"].rpartition(": ")[2]) for item in items] == expected


def test_headers_alone_do_not_mend_the_badge(opfarm):
    store(RESULTS, compiler(), day=1, entries=[TASK], **BROKEN)
    header = Result(read_id("fp16_compute/header/float16/compile"), "f", Outcome.COMPILED)
    store(RESULTS, compiler(headers_only=True), [header], 2, entries=[TASK])
    assert opfarm("publish", "--out=site").status == 0
    assert "setup-error" in next(Path("site").rglob(f"{TASK}.svg")).read_text()


def test_a_check_keeps_to_its_workload(opfarm):
    for version, outcome in ("1.0", Outcome.COMPILED), ("2.0", Outcome.COMPILE_ERROR):
        store(RESULTS, compiler(version), [BUILT, *shipped(compiler(), ["argsort"], {"": {"outcome": outcome}})])
    assert opfarm("check", "jittor==1.0", "jittor==2.0").status == 1
    assert opfarm("check", "jittor==1.0", "jittor==2.0", "--workload=gaugan").status == 3
