import subprocess
from datetime import datetime, timedelta, timezone
from pathlib import Path
from zoneinfo import ZoneInfo

import pytest
import yaml
from made_farm import describe, git, read_crontab, stopped_clock

from opfarm.farm.night.settings import load_settings

WORKFLOWS = Path(".github/workflows")


@pytest.fixture
def init(opfarm, monkeypatch):
    Path("farm.yaml").unlink()
    monkeypatch.setenv("TZ", "UTC")
    return lambda ci, *options: opfarm("night", "init", ci, "--opfarm=x", *options)


def schedules():
    workflows = (yaml.safe_load((WORKFLOWS / f"{name}.yml").read_text()) for name in ("night", "morning"))
    return [schedule for workflow in workflows for schedule in workflow[True]["schedule"]]  # YAML reads `on` as true


def test_every_route_gets_the_zone_and_a_second_route_keeps_it(init):
    assert "Asia/Shanghai" in init("github", "--timezone=Asia/Shanghai").out
    assert schedules() == [{"cron": f"17 {hour} * * *", "timezone": "Asia/Shanghai"} for hour in (18, 6)]
    assert load_settings().timezone == "Asia/Shanghai"
    assert init("gitlab").err == ""
    assert "cron time zone Asia/Shanghai" in Path(".gitlab-ci.yml").read_text()


@pytest.mark.parametrize(
    ("setting", "zone"),
    [("Asia/Kolkata", "Asia/Kolkata"), (":/usr/share/zoneinfo/Asia/Tokyo", "Asia/Tokyo"), ("CST-8", "UTC")],
)
def test_the_default_is_this_machines(init, monkeypatch, setting, zone):
    monkeypatch.setenv("TZ", setting)
    assert f"time zone is {zone}" in init("cron").out
    assert load_settings().timezone == zone


def test_utc_needs_nothing_of_github_or_of_this_machine(init, opfarm, monkeypatch):
    monkeypatch.setattr("opfarm.farm.night.zone.available_timezones", set)
    assert init("github").status == 0
    assert schedules() == [{"cron": "17 18 * * *"}, {"cron": "17 6 * * *"}]
    describe(timezone="Asia/Shanghai")
    assert "install its package tzdata" in opfarm("runner", "register", "box", "--cron").err


@pytest.mark.parametrize(
    ("zone", "hint"),
    [
        *((zone, "Asia/Shanghai") for zone in ("Asia/Beijing", "shanghai", "UTC+8", "", "localtime", "../UTC")),
        ("new york", "did you mean America/New_York?"),
    ],
)
def test_a_wrong_zone_is_named_and_nothing_is_written(init, zone, hint):
    status, _, err = init("github", f"--timezone={zone}")
    assert status == 2 and f"no time zone {zone!r}" in err and hint in err
    assert not Path("ci").exists()


def test_kept_files_in_another_zone_are_named(init):
    init("github")
    (WORKFLOWS / "night.yml").unlink()
    err = init("github", "--timezone=Asia/Shanghai").err
    assert "Asia/Shanghai: .github/workflows/morning.yml, ci/crontab, farm.yaml;" in err


@pytest.mark.parametrize("machine", ["UTC", "Asia/Shanghai"])
@pytest.mark.parametrize("zone", ["Asia/Shanghai", "Asia/Kathmandu", "Europe/Berlin"])
def test_cron_starts_each_phase_once_a_day_in_the_farms_zone(init, tmp_path, machine, zone):
    """Over the two days in which Berlin's summer time ends."""
    init("cron", f"--timezone={zone}")
    Path("ci/opfarm").write_text('#!/bin/sh\necho "$2"\n')
    variables, jobs = read_crontab(Path("ci/crontab").read_text())
    assert {" ".join(fields) for fields, _ in jobs} == {"0 * * * *"}
    variables |= {"FARM": str(Path.cwd()), "PATH": stopped_clock(tmp_path), "TZ": machine}
    started = []
    for hour in range(48):
        now = datetime(2026, 10, 24, tzinfo=timezone.utc) + timedelta(hours=hour)
        script, environ = "\n".join(command for _, command in jobs), {**variables, "NOW": now.isoformat()}
        said = subprocess.run(["sh", "-c", script], env=environ, capture_output=True, text=True).stdout.split()
        started += [(verb, now.astimezone(ZoneInfo(zone)).hour) for verb in ("run", "verdict") if verb in said]
    assert sorted(started) == [("run", 18)] * 2 + [("verdict", 6)] * 2


def test_the_branch_is_the_repositorys_own(init):
    git("init", "--initial-branch=master")
    init("cron")
    assert load_settings().branch == "master"
    Path("farm.yaml").unlink()
    git("symbolic-ref", "refs/remotes/origin/HEAD", "refs/remotes/origin/trunk")
    init("cron")
    assert load_settings().branch == "trunk"
