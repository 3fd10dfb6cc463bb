"""Runs reach the repository through git, or as a file."""

import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from made_farm import files_at, git, push_to_new_remote, shipped, stack, store

from opfarm.farm.night.job_report import JobReport, reports_of
from opfarm.farm.night.sending import _Git, send
from opfarm.farm.night.settings import load_settings
from opfarm.farm.night.transfer import contents
from opfarm.farm.runners.files import write_whole


def post(outbox, runner="box", day=1):
    of = stack("2.13.0", driver=runner)
    run = store(outbox, of, shipped(of, ["isin"]), day)
    report = JobReport(runner, f"2026-03-{day:02}T02:00:00.000000Z", {"a": [f"{of.id}/{run.name}"]})
    write_whole(outbox / report.path, report.encode())
    return run


@pytest.fixture
def remote(opfarm, tmp_path):
    push_to_new_remote(tmp_path / "remote.git")
    return tmp_path / "remote.git"


def test_what_cannot_be_pushed_outlives_a_clean_and_goes_next_time(opfarm, remote, monkeypatch):
    monkeypatch.setattr("opfarm.farm.night.sending._PAUSE_SECONDS", 0)
    outbox, hook = load_settings().outbox, remote / "hooks/pre-receive"
    post(outbox)
    write_whole(hook, b"#!/bin/sh\necho closed for the night; exit 1\n")
    hook.chmod(0o755)
    status, _, err = opfarm("night", "send")
    assert status == 1 and "closed for the night" in err
    hook.unlink()
    git("clean", "-ffdx")
    post(outbox, day=2)
    assert opfarm("night", "send").status == 0
    assert (len(files_at(remote)), contents(outbox), git("status", "--porcelain")) == (4, [], "")
    git("pull")
    assert all(report.arrived for report in reports_of(Path("results"), "box")[0])


def test_sending_again_changes_nothing_and_replaces_nothing(opfarm, remote):
    outbox = load_settings().outbox
    post(outbox)
    opfarm("night", "send")
    tip = git("rev-parse", "main", folder=remote)
    post(outbox)
    assert opfarm("night", "send").status == 0
    (other := post(outbox)).write_bytes(b"other")
    assert "another file of that name" in opfarm("night", "send").err and other.exists()
    assert git("rev-parse", "main", folder=remote) == tip


def test_a_farm_may_be_a_folder_of_its_repository(remote, tmp_path):
    Path("lab").mkdir()
    post(tmp_path / "outbox")
    send(tmp_path / "outbox", "main", Path("lab"))
    assert git("ls-tree", "-r", "--name-only", "main", folder=remote).count("lab/results/") == 2


def test_git_gets_the_token_from_the_environment(opfarm, tmp_path, monkeypatch):
    git("init")
    monkeypatch.setenv("OPFARM_GIT_TOKEN", "made up $(token)")
    answer = _Git(Path(), tmp_path / "index")("credential", "fill", data=b"url=https://git.example\n")
    assert answer.endswith("password=made up $(token)")


@pytest.mark.slow
def test_twenty_runners_at_once_lose_nothing(remote, tmp_path):
    names = [f"box{number}" for number in range(20)]
    for name in names:
        git("clone", "--depth=1", remote.as_uri(), tmp_path / name)
        post(tmp_path / f"{name}.outbox", name)
    with ThreadPoolExecutor(len(names)) as pool:
        counts = list(pool.map(lambda name: send(tmp_path / f"{name}.outbox", "main", tmp_path / name), names))
    assert (counts, len(files_at(remote))) == ([2] * 20, 40)


def snapshot():
    return {path: path.read_bytes() for path in Path("results").rglob("*") if path.is_file()}


def test_importing_twice_changes_nothing(opfarm):
    post(load_settings().outbox)
    opfarm("night", "export", "runs.zip")
    assert opfarm("night", "import", "runs.zip").out.endswith(": 2\n")
    before = snapshot()
    assert opfarm("night", "import", "runs.zip").out.endswith(": 0\n") and snapshot() == before


@pytest.mark.parametrize(
    ("name", "cause"),
    [("../a.run", "no run or report"), ("a/b.run", "is damaged"), (".reports/box/a.json", "is damaged")],
)
def test_a_bad_export_adds_nothing(opfarm, name, cause):
    post(load_settings().outbox)
    opfarm("night", "export", "runs.zip")
    with zipfile.ZipFile("runs.zip", "a") as archive:
        archive.writestr(name, "{}")
    status, _, err = opfarm("night", "import", "runs.zip")
    assert status == 2 and cause in err and not snapshot()
    assert "cannot be read as an export" in opfarm("night", "import", "farm.yaml").err
