"""What one job did. A run does not say which night it was for, nor when it reached the repository."""

import json
import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path

import msgspec

from opfarm.farm.runners.files import as_json
from opfarm.farm.runners.runner import NAME
from opfarm.runs.fields import MALFORMED
from opfarm.runs.run import moment
from opfarm.runs.runfile import DamagedRun, stamp_of

RUN_PATH = re.compile(r"\w[\w.-]{0,200}/\w[\w-]{0,100}\.run", re.ASCII)  # both within a results folder
REPORT_PATH = re.compile(rf"\.reports/{NAME}/\w{{1,40}}\.json", re.ASCII)


@dataclass
class JobReport:
    runner: str
    started: str
    runs: dict[str, list[str]] = field(default_factory=dict)  # by task, with the earlier runs that it resumed
    problems: dict[str, str] = field(default_factory=dict)  # by task, why it did not get to its end
    unchanged: list[str] = field(default_factory=list)  # the tasks that found no newer release
    arrived: str = ""

    @property
    def path(self) -> str:
        return f".reports/{self.runner}/{stamp_of(self.started)}.json"

    @property
    def tasks(self) -> set[str]:
        return {*self.runs, *self.problems, *self.unchanged}

    def encode(self) -> bytes:
        return as_json(asdict(self))


def read_report(results: Path, name: str) -> JobReport:
    try:
        report = msgspec.convert(json.loads((results / name).read_bytes()), JobReport)
        moment(report.started), moment(report.arrived or report.started)
        if report.path != name:
            raise ValueError(f"it belongs at {report.path}")
        if not all(RUN_PATH.fullmatch(run) for runs in report.runs.values() for run in runs):
            raise ValueError("it lists something that is no run")
    except MALFORMED as error:
        raise DamagedRun(results / name, error) from error
    return report


def reporters(results: Path) -> list[str]:
    """The runners that have ever reported, removed ones too."""
    return sorted(path.name for path in results.glob(".reports/*") if re.fullmatch(NAME, path.name))


def reports_of(results: Path, runner: str) -> tuple[list[JobReport], list[DamagedRun]]:
    """Newest first."""
    reports, damaged = [], []
    for path in sorted(results.glob(f".reports/{runner}/*.json"), reverse=True):
        try:
            reports.append(read_report(results, path.relative_to(results).as_posix()))
        except DamagedRun as error:
            damaged.append(error)
    return reports, damaged


def runs_of(reports: Sequence[JobReport], task: str) -> set[str]:
    return {run for report in reports for run in report.runs.get(task, ())}


def all_runs(reports: Sequence[JobReport]) -> set[str]:
    return {run for report in reports for runs in report.runs.values() for run in runs}
