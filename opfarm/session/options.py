"""The options that pytest and `opfarm run` share.

This module is pytest's entry point, loaded wherever opfarm is installed, so it only declares options. The suite
runs where a conftest.py or `-p` loads `opfarm.session.plugin`.
"""

import argparse
import os
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pytest

CASE_SECONDS = 300.0
_PATH_OPTIONS = ("--launcher", "--python", "--activate", "--workload", "--ops", "--results", "--matrix", "--baseline")


def declare(add: Callable[..., object]) -> None:
    """`add` takes the arguments of argparse's `add_argument`."""

    def option(name: str, metavar: str, help: str, many: bool = False, **more: object) -> None:
        repeats = {"action": "append", "default": []} if many else {}
        add(f"--{name}", dest=f"farm_{name.replace('-', '_')}", metavar=metavar, help=help, **repeats, **more)

    option("stack", "NAME", "a stack of matrix.yaml, built if need be, or NAME@RELEASE; repeatable", many=True)
    option("matrix", "FILE", "where --stack looks (default: ./matrix.yaml, or else the shipped one)", type=Path)
    option("compile-only", "ARCH", "only compile Jittor's device headers, such as for gfx900 or sm_80", type=str.lower)
    option("launcher", "PREFIX", "run the stack behind this, such as 'ssh HOST', 'docker exec -i NAME' or 'srun'")
    option("python", "PATH", "the interpreter whose frameworks are tested (default: this one, or a launcher's python3)")
    option("framework", "NAME", "torch or jittor alone (default: each that is installed)", type=str.lower)
    option("activate", "SCRIPT", "source this first, such as CANN's set_env.sh; repeatable", many=True)
    option("set", "NAME=on|off", "a setting of the stack, such as jit_compile=off; repeatable", many=True)
    option("op", "NAME", "only this op; repeatable", many=True)
    option("case", "ID", "only this case, such as silu/odd-tail/float16/forward; repeatable", many=True)
    option("workload", "NAME", "only one model's cases, such as chatglm-6b, or those of a workload file")
    option("tier", "NAME", "quick, default or large", type=str.lower)
    option("ops", "DIR", "also take ops from this folder; repeatable", many=True, type=Path)
    option("results", "DIR", "where runs are stored (default: results)", type=Path)
    option("runner", "NAME", "what the record calls this machine", default=os.environ.get("OPFARM_RUNNER", "local"))
    option("case-timeout", "SECONDS", "when a case is a timeout (default: 300)", type=_seconds, default=CASE_SECONDS)
    option("shuffle", "SEED", "run the cases in a random order", type=int)


def _seconds(text: str) -> float:
    if not 0 < float(text) < float("inf"):
        raise argparse.ArgumentTypeError(f"{text} is no positive number of seconds")
    return float(text)


def pytest_addoption(parser: "pytest.Parser") -> None:
    add = parser.getgroup("opfarm").addoption
    declare(add)
    known = "fail only on a change from the runs in PATH (default: the results folder)"
    add("--baseline", dest="farm_baseline", nargs="?", const="", default=None, metavar="PATH", help=known)


def pytest_cmdline_main(config: "pytest.Config") -> int | None:
    """Start again with `--python=PATH` for `--python PATH`.

    pytest picks its root folder before it knows a plugin's options, and so takes such a path for a test to run.
    """
    import pytest

    arguments, joined = list(config.invocation_params.args), []
    while arguments:
        argument = arguments.pop(0)
        has_path = argument in _PATH_OPTIONS and arguments and not arguments[0].startswith("-")
        joined.append(f"{argument}={arguments.pop(0)}" if has_path else argument)
    if len(joined) == len(config.invocation_params.args):
        return None
    return int(pytest.main(joined, list(config.invocation_params.plugins or ())))
