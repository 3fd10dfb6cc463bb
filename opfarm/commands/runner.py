"""`opfarm runner`: the farm's machines. It works in the farm's repository."""

import argparse
import json
import os
import shutil
from dataclasses import asdict
from fnmatch import filter as matching
from pathlib import Path

from opfarm.errors import SetupError, UsageError, require
from opfarm.farm.night.job_report import reports_of
from opfarm.farm.night.sending import with_sent
from opfarm.farm.night.settings import RESULTS, load_settings
from opfarm.farm.night.zone import zone_named
from opfarm.farm.runners import registration
from opfarm.farm.runners.actions import TOKEN, Actions
from opfarm.farm.runners.agent import installation_of
from opfarm.farm.runners.runner import AGENTS, CRON, MANUAL, Runner, load_runners, path_of, probe_runner
from opfarm.reports.terminal import printable, warn_of
from opfarm.stacks.activation import activated
from opfarm.stacks.matrix_file import load_specs


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = f"GitHub and GitLab need an access token in ${TOKEN}."
    verbs = parser.add_subparsers(required=True, metavar="VERB")
    register = verbs.add_parser("register", help="probe this machine, set up its agent, and list it in runners/")
    listing = verbs.add_parser("list", help="show each runner's devices and last report")
    remove = verbs.add_parser("remove", help="undo a registration; its runs stay")
    for verb, action in ((register, _register), (listing, _list), (remove, _remove)):
        verb.set_defaults(action=action)
    for verb in (register, remove):
        verb.add_argument("name", metavar="NAME", help="what the farm calls the machine; it is published")
        verb.add_argument("--dry-run", action="store_true", help="say what would be done, and do nothing")
    agent = register.add_mutually_exclusive_group(required=True).add_argument
    agent("--github", metavar="URL", help="the farm's repository on GitHub")
    agent("--gitlab", metavar="URL", help="the farm's project on GitLab")
    agent("--cron", action="store_true", help="no agent: cron starts its job")
    agent("--manual", action="store_true", help="no agent, and no run is expected, as with no network")
    add = register.add_argument
    add("--agent", metavar="PATH", help="GitHub's unpacked runner (default: ~/actions-runner), or gitlab-runner")
    add("--activate", metavar="SCRIPT", action="append", default=[], help="source this before probing; repeatable")
    add("--stack", metavar="PATTERN", action="append", default=[], help="take these stacks and no others; repeatable")
    listing.add_argument("--results", type=Path, default=RESULTS, metavar="DIR", help="default: results")
    listing.add_argument("--json", action="store_true", help="print a line of JSON for each runner")


def main(args: argparse.Namespace) -> int:
    load_settings()
    try:
        args.action(args)
    except (SetupError, OSError) as error:
        raise UsageError(error.in_full if isinstance(error, SetupError) else str(error)) from error
    return 0


def _register(args: argparse.Namespace) -> None:
    record, names = path_of(args.name), [stack.name.lower() for stack in load_specs()]
    for pattern in args.stack:
        if not matching(names, pattern.lower()):
            raise UsageError(f"--stack {pattern} matches no stack of matrix.yaml")
    agent = next(name for name in AGENTS if getattr(args, name) not in (None, False))
    if agent == CRON:  # `date` would take a zone that it does not know for UTC
        zone_named(load_settings().timezone)
    runner = probe_runner(args.name, agent, activated(tuple(args.activate)), args.stack)
    print(printable(f"{runner.name}: {_devices(runner)}\nlabels: {', '.join(runner.labels)}"))
    program = os.path.expanduser(args.agent or ("~/actions-runner" if args.github else "gitlab-runner"))
    program = os.path.abspath(program if args.github else shutil.which(program) or program)
    registration.register(runner, args.github or args.gitlab or "", program, Actions(args.dry_run))
    if not args.dry_run:
        print(f"now commit and push {record}" + ", and add the lines of ci/crontab with `crontab -e`" * (agent == CRON))


def _remove(args: argparse.Namespace) -> None:
    record, runners = path_of(args.name), {runner.name: runner for runner in load_runners()}
    if not installation_of(args.name):  # one that failed half way is in no list
        require("runner", [args.name], runners)
    runner = runners.get(args.name) or Runner(args.name, MANUAL, "", [])
    registration.remove(runner, Actions(args.dry_run))
    if not args.dry_run:
        print(f"now commit and push the removal of {record}" + ", and edit the crontab" * (runner.agent == CRON))


def _list(args: argparse.Namespace) -> None:
    with with_sent(args.results) as results:
        found = [(runner, *reports_of(results, runner.name)) for runner in load_runners()]
    for runner, reports, damaged in found:
        warn_of(damaged)
        last = reports[0].started if reports else None
        if args.json:
            print(json.dumps({**asdict(runner), "labels": runner.labels, "last_report": last}))
        else:
            print(printable(f"{runner.name:<16} {runner.agent:<7} {(last or 'never')[:16]:<17} {_devices(runner)}"))


def _devices(runner: Runner) -> str:
    return ", ".join([runner.architecture, *(f"{d.count} x {d.name} ({d.kind})" for d in runner.devices)])
