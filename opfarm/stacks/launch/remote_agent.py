"""The one program that a launcher starts. It observes the far side and starts its workers, and ends them all."""

from __future__ import annotations

import contextlib
import importlib
import json
import os
import pwd
import socket
import subprocess
from pathlib import Path
from typing import Any

from opfarm.stacks.host import Host, parse_environment
from opfarm.stacks.launch.multiplexer import GREETING, Multiplexer, Severed, in_background, write_all
from opfarm.worker.processes import reaping

SHELL_ID = "OPFARM_LAUNCHED_SHELL"  # the process whose environment no activation script has touched
ANSWER_MARK = "opfarm-answer:"


def main(config: dict[str, Any]) -> None:
    with reaping(lambda: _serve(config["silence"])) as server:
        pid = status = 0
        while pid != server:
            pid, status = os.wait()
    if status and os.environ.get("SLURM_JOB_NAME") == config["job"]:
        Host().run("scancel", f"--name={config['job']}")  # a killed srun leaves its job in Slurm, with the card


def evaluate(config: dict[str, Any]) -> None:
    """The far half of `FarHost.evaluate`, in a process of its own."""
    print(ANSWER_MARK + json.dumps(getattr(importlib.import_module(config["module"]), config["function"])()))


def _serve(silence: float) -> None:
    streams = Multiplexer(0, 1, silence)

    def obey(data: bytes) -> None:
        order = json.loads(data)
        (stdin, feed), (results, stdout), (errors, stderr) = os.pipe(), os.pipe(), os.pipe()
        streams.deliver(order["stream"], feed)
        streams.forward(order["stream"] + 1, results)
        streams.forward(order["stream"] + 2, errors)
        in_background(_carry_out, order, stdin, stdout, stderr)

    write_all(1, GREETING)
    try:
        streams.listen(obey)
    except Severed:
        os._exit(1)


def _carry_out(order: dict[str, Any], stdin: int, stdout: int, stderr: int) -> None:
    name, arguments, environ = order["do"], order["arguments"], order["environ"]
    process = None
    try:
        if name == "spawn":
            process = subprocess.Popen(
                arguments, stdin=stdin, stdout=stdout, stderr=stderr, env=environ, start_new_session=True
            )
        else:
            method = _introduce if name == "introduce" else getattr(Host(environ), name)
            write_all(stdout, json.dumps([method(*arguments, **order["options"])]).encode())
    except (OSError, ValueError) as error:
        write_all(stderr, str(error).encode(errors="replace"))
    finally:
        for descriptor in (stdin, stdout, stderr):
            os.close(descriptor)
    if process:
        process.wait()


def _introduce() -> list[dict[str, str]]:
    """The environment that the launcher gives, and the names that it may leave out."""
    names = {"HOSTNAME": socket.gethostname()}
    with contextlib.suppress(KeyError):  # a container run with an arbitrary user id
        account = pwd.getpwuid(os.getuid())
        names.update(USER=account.pw_name, HOME=account.pw_dir)
    return [parse_environment(os.fsdecode(Path(f"/proc/{os.environ[SHELL_ID]}/environ").read_bytes())), names]
