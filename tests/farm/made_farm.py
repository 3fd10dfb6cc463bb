"""A farm's repository in a scratch folder, with a bare one as its remote."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

from opfarm.farm.runners.runner import Device, Runner

sys.path.extend(str(Path(__file__).parents[1] / folder) for folder in ("runs", "stacks", "engine", "launchers"))
import made_up
from far_sides import ssh_server
from made_runs import shipped, stack, store

__all__ = ["made_up", "shipped", "ssh_server", "stack", "store"]

ROOT = Path(__file__).parents[2]
CPU = Device("cpu", "Test chip", "Test")
TORCH = {"framework": "torch", "versions": ["2.13.0"], "device": "cpu"}


def git(*arguments, folder="."):
    command = ["git", "-C", folder, "-c", "user.name=test", "-c", "user.email=test@localhost", *arguments]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def describe(*entries, **settings):
    """Make the current folder a farm that runs one op."""
    Path("matrix.yaml").write_text(json.dumps({"stacks": entries or [TORCH]}))
    Path("farm.yaml").write_text(json.dumps({"name": "lab", "tier": "quick", "ops": ["silu"], **settings}))


def enlist(name, *devices, agent="cron", **more):
    Runner(name, agent, "x86_64", [CPU, *devices], **more).save()


def push_to_new_remote(remote, branch="main"):
    git("init", "--bare", f"--initial-branch={branch}", remote)
    git("init", f"--initial-branch={branch}")
    git("add", "--all")
    git("commit", "--message=Start the farm")
    git("remote", "add", "origin", remote)
    git("push", "--set-upstream", "origin", branch)


def read_crontab(text):
    """As cron does: the variables, and each line's five fields and command, which ends at a bare percent sign."""
    lines = [line for line in text.splitlines() if line and not line.startswith("#")]
    variables = dict(line.split("=", 1) for line in lines if re.match(r"\w+=", line))
    jobs = [line.split(None, 5) for line in lines if not re.match(r"\w+=", line)]
    return variables, [(job[:5], re.split(r"(?<!\\)%", job[5])[0].replace("\\%", "%")) for job in jobs]


def stopped_clock(folder):
    """A PATH whose `date` takes $NOW for the time."""
    (folder / "date").write_text(f'#!/bin/sh\nexec {shutil.which("date")} --date="$NOW" "$@"\n')
    (folder / "date").chmod(0o755)
    return f"{folder}:/usr/bin:/bin"


def files_at(remote):
    return git("ls-tree", "-r", "--name-only", "HEAD", "results/", folder=remote).split()
