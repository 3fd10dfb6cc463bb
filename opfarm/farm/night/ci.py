"""The files that make a repository a farm, and a plan in the form that each CI takes."""

import contextlib
import math
import re
import subprocess
from collections.abc import Iterator
from pathlib import Path

from opfarm.errors import UsageError
from opfarm.farm.night.plan import NightPlan
from opfarm.farm.night.settings import FILE, RESULTS, Settings
from opfarm.farm.night.zone import UTC, zone_named
from opfarm.farm.runners.runner import CRON, GITHUB, GITLAB
from opfarm.stacks.matrix_file import SHIPPED

TEMPLATES = SHIPPED.with_name("ci")
FILES = {  # from the place in the farm's repository to the template
    GITHUB: {".github/workflows/night.yml": "github-night.yml", ".github/workflows/morning.yml": "github-morning.yml"},
    GITLAB: {".gitlab-ci.yml": "gitlab-ci.yml"},
    CRON: {},
}
_COMMON = {"ci/opfarm": "opfarm.sh", "ci/crontab": "crontab", ".gitignore": "gitignore", FILE.name: FILE.name}
_ZONE = "TIMEZONE"  # in the templates
_NAMED_ZONE = re.compile(r"""(?:timezone"?: +|TZ=|cron time zone )["']?([\w/+-]+)""")
_SPARE_MINUTES = 45  # to install opfarm, prune and send


def write_templates(ci: str, requirement: str, zone: str) -> Iterator[tuple[Path, bool]]:
    """Each file, and whether it was written. One that exists is kept."""
    if not (requirement.strip() and requirement.isprintable()):
        raise UsageError("--opfarm takes one requirement for pip, such as a wheel's path or a git+ address")
    if re.search(r"https?://[^/\s]*@", requirement):
        raise UsageError("--opfarm is written into the repository, so its address must hold no user or token")
    zone_named(zone)
    name = re.sub(r"[^\w.-]", "-", Path.cwd().name)[:100].lstrip(".-") or "farm"
    texts = {place: text.replace(_ZONE, zone) for place, text in _templates(ci).items()}
    if zone == UTC:  # the default, and all that an older GitHub server takes
        texts = {place: text.replace(f"      timezone: {UTC}\n", "") for place, text in texts.items()}
    values = {"NAME": name, "BRANCH": _default_branch()}
    texts[FILE.name] = re.sub("NAME|BRANCH", lambda word: values[word[0]], texts[FILE.name])
    texts[SHIPPED.name] = SHIPPED.read_text().partition("\n")[2]  # without the line that names its schema
    texts |= {"ci/requirements.txt": f"{requirement}\n", f"{RESULTS}/.gitkeep": ""}
    for place, text in sorted(texts.items()):
        path = Path(place)
        if is_new := not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)
            if text.startswith("#!"):
                path.chmod(0o755)
        yield path, is_new


def in_another_zone(ci: str, zone: str) -> list[str]:
    """The farm's files that should name this zone, and do not. One that names none counts as UTC."""
    places = sorted(place for place, text in _templates(ci).items() if _ZONE in text)
    return [place for place in places if set(_NAMED_ZONE.findall(Path(place).read_text()) or [UTC]) != {zone}]


def _templates(ci: str) -> dict[str, str]:
    return {place: (TEMPLATES / template).read_text() for place, template in (_COMMON | FILES[ci]).items()}


def _default_branch() -> str:
    """The remote's, or else the one that the first commit will be on. Some hosts call it master."""
    for reference in ("refs/remotes/origin/HEAD", "HEAD"):
        with contextlib.suppress(OSError, subprocess.CalledProcessError):
            found = subprocess.check_output(["git", "symbolic-ref", reference], text=True, stderr=subprocess.DEVNULL)
            return found.strip().removeprefix("refs/remotes/origin/").removeprefix("refs/heads/")
    return Settings.branch


def jobs_for(ci: str, plan: NightPlan, settings: Settings) -> object:
    """A matrix for GitHub, or a child pipeline for GitLab, with a job for each of its runners."""
    runners = [runner for runner in plan.runners if runner.agent == ci and plan.tasks[runner.name]]
    if not runners:
        raise UsageError(f"no {ci} runner has a stack to run; see `opfarm night plan` and `opfarm runner register`")
    minutes = math.ceil(settings.hours * 60) + _SPARE_MINUTES
    if ci == GITHUB:
        return [{"runner": runner.name, "label": runner.label, "minutes": minutes} for runner in runners]
    return {
        runner.label: {
            "tags": [runner.label],
            "timeout": f"{minutes} minutes",
            "variables": {"OPFARM_RUNNER": runner.name},
            "script": ["ci/opfarm night run || status=$?", "ci/opfarm night send", 'exit "${status:-0}"'],
        }
        for runner in runners
    }
