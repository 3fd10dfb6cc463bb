"""`opfarm night`: the same steps under GitHub, GitLab and cron. It works in the farm's repository."""

import argparse
import json
import os
import signal
import sys
from collections.abc import Callable
from pathlib import Path

from opfarm.commands import collecting_rarely
from opfarm.errors import UsageError, require
from opfarm.farm.night import ci, transfer, verdict
from opfarm.farm.night.job import Job
from opfarm.farm.night.plan import NightPlan
from opfarm.farm.night.sending import NotSent, send, with_sent
from opfarm.farm.night.settings import FILE, RESULTS, load_settings
from opfarm.farm.night.zone import local_zone_name, repeated_hours, zone_named
from opfarm.farm.runners.runner import GITHUB, GITLAB, load_runners
from opfarm.reports.markdown import table
from opfarm.reports.terminal import printable
from opfarm.runs.run import moment, now
from opfarm.stacks.matrix_file import load_specs
from opfarm.stacks.prune import prune


def configure(parser: argparse.ArgumentParser) -> None:
    verbs = parser.add_subparsers(required=True, metavar="VERB")

    def verb(name: str, action: Callable[[argparse.Namespace], int | None], summary: str) -> argparse.ArgumentParser:
        subparser = verbs.add_parser(name, help=summary, description=summary)
        subparser.set_defaults(action=action)
        return subparser

    add = verb("init", _init, "write the files that make this repository a farm").add_argument
    add("ci", choices=list(ci.FILES), help="what schedules the nights")
    add("--opfarm", required=True, metavar="REQUIREMENT", help="where every job's pip gets opfarm: one fixed version")
    add(
        "--timezone", metavar="ZONE", help="the farm's, such as Asia/Shanghai (default: farm.yaml's, or this machine's)"
    )

    add = verb("plan", _plan, "say which runner takes which stack").add_mutually_exclusive_group().add_argument
    add("--json", action="store_true", help="print one JSON object")
    add("--ci", choices=[GITHUB, GITLAB], help="print a job matrix or a child pipeline")

    add = verb("run", _run, "run this runner's stacks into its outbox, and prune").add_argument
    add("--runner", metavar="NAME", default=os.environ.get("OPFARM_RUNNER"), help="default: $OPFARM_RUNNER")

    verb("send", _send, "push the outbox to the repository; what cannot be pushed is kept")

    add = verb("export", _export, "pack runs into a file").add_argument
    add("file", type=Path, metavar="FILE")
    add("--results", type=Path, metavar="DIR", help="default: this machine's outbox")

    add = verb("import", _import, "add the runs of an exported file").add_argument
    add("file", type=Path, metavar="FILE")
    add("--results", type=Path, default=RESULTS, metavar="DIR", help="default: results")

    add = verb("prune", _prune, "delete unused environments and caches, down to the disk budget").add_argument
    add("--dry-run", action="store_true", help="say what would be deleted")

    judging = verb("verdict", _verdict, "exit 1 on a confirmed regression, a setup error or a missing run")
    judging.add_argument("--results", type=Path, default=RESULTS, metavar="DIR", help="default: results")
    judging.add_argument("--hours", type=int, help=f"how far back to look (default: {verdict.HOURS})")
    add = judging.add_mutually_exclusive_group().add_argument
    add("--json", action="store_true", help="print one JSON object")
    add("--markdown", action="store_true", help="print Markdown, for a CI summary")


def main(args: argparse.Namespace) -> int:
    try:
        return args.action(args) or 0
    except BrokenPipeError:
        raise
    except OSError as error:
        raise UsageError(str(error)) from error


def _load_plan() -> NightPlan:
    return NightPlan(load_specs(), load_runners())


def _init(args: argparse.Namespace) -> None:
    zone = args.timezone
    if zone is None:
        zone = load_settings().timezone if FILE.exists() else local_zone_name()
    for path, is_new in ci.write_templates(args.ci, args.opfarm, zone):
        print(f"{'wrote' if is_new else 'kept'} {path}")
    if others := ", ".join(ci.in_another_zone(args.ci, zone)):
        print(f"opfarm: not in the time zone {zone}: {others}; edit them, or delete them and repeat", file=sys.stderr)
    else:
        print(f"the farm's time zone is {zone}: the night starts after 18:00, and is judged after 06:00")
    if args.ci == GITLAB:
        print("add the two pipeline schedules that the top of .gitlab-ci.yml lists")


def _plan(args: argparse.Namespace) -> None:
    settings, plan = load_settings(), _load_plan()
    names = {runner: [task.name for task in tasks] for runner, tasks in plan.tasks.items()}
    if args.ci:
        print(json.dumps(ci.jobs_for(args.ci, plan, settings)))
    elif args.json:
        print(json.dumps({"runners": names, "unplaced": plan.unplaced}))
    else:
        for runner, tasks in (names | ({"no runner": plan.unplaced} if plan.unplaced else {})).items():
            print(f"{runner}:", *tasks or ["nothing"], sep="\n  ")


def _run(args: argparse.Namespace) -> int:
    settings, plan = load_settings(), _load_plan()
    if not args.runner:
        raise UsageError("say which runner this is, with --runner or $OPFARM_RUNNER")
    require("runner", [args.runner], plan.tasks)
    for number in (signal.SIGINT, signal.SIGTERM):  # how CI cancels a job
        signal.signal(number, signal.default_int_handler)
    with settings.locked():
        job = Job(settings, args.runner, plan.tasks[args.runner])
        print(prune(settings.disk_gib), flush=True)
        job.run()
        print(prune(settings.disk_gib))
    for task, problem in job.report.problems.items():
        print(printable(f"opfarm: {task}: {problem}"), file=sys.stderr)
    return int(bool(job.report.problems))


def _send(args: argparse.Namespace) -> int:
    settings = load_settings()
    try:
        with settings.locked():
            print(f"new files sent: {send(settings.outbox, settings.branch)}")
    except NotSent as error:
        print(printable(f"opfarm: {error}\nopfarm: kept for next time in {settings.outbox}"), file=sys.stderr)
        return 1
    return 0


def _export(args: argparse.Namespace) -> None:
    if args.results:
        count = transfer.export_runs(args.results, args.file)
    else:
        settings = load_settings()
        with settings.locked():
            count = transfer.export_runs(settings.outbox, args.file)
    print(f"files packed into {args.file}: {count}")


def _import(args: argparse.Namespace) -> None:
    print(f"new files in {args.results}: {transfer.import_runs(args.file, args.results)}")


def _prune(args: argparse.Namespace) -> None:
    print(prune(load_settings().disk_gib, args.dry_run))


@collecting_rarely()
def _verdict(args: argparse.Namespace) -> int:
    if args.hours is not None and not 0 < args.hours < 100_000:
        raise UsageError(f"--hours {args.hours}: give a number from 1 to 99999")
    settings, present = load_settings(), moment(now())
    hours = args.hours or verdict.HOURS + repeated_hours(zone_named(settings.timezone), present, verdict.HOURS)
    with with_sent(args.results) as results:
        items = verdict.judge(_load_plan(), results, settings.required, present, hours)
    colour = "red" if verdict.is_red(items) else "green"
    if args.json:
        print(json.dumps({"verdict": colour, "items": [item._asdict() for item in items]}))
    elif args.markdown:
        rows = table(["Kind", "Runner", "Stack", "What happened"], items) if items else ()
        print(printable("\n".join([f"## The night is {colour}\n", *rows, ""])))
    else:
        lines = (": ".join(filter(None, item)).replace("\n", "\n    ") for item in items)
        print(printable("\n".join([*lines, f"the night is {colour}"])))
    return int(verdict.is_red(items))
