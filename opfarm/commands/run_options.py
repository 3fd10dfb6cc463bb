"""The options that pytest and `opfarm run` share. pytest imports this in every project, so it stays light."""

import argparse
from collections.abc import Callable
from pathlib import Path


def declare(add: Callable[..., object]) -> None:
    """`add` takes the arguments of argparse's `add_argument`."""

    def option(name: str, metavar: str, help: str, many: bool = False, **more: object) -> None:
        repeats = {"action": "append", "default": []} if many else {}
        add(f"--{name}", dest=f"farm_{name.replace('-', '_')}", metavar=metavar, help=help, **repeats, **more)

    option("stack", "NAME", "a stack of matrix.yaml, built if need be, or NAME@RELEASE; repeatable", many=True)
    option("matrix", "FILE", "where --stack looks (default: ./matrix.yaml, or else the shipped one)", type=Path)
    add("--rebuild", dest="farm_rebuild", action="store_true", help="install the stacks that --stack names again")
    option("compile-only", "ARCH", "only compile Jittor and its kernels, such as for gfx900 or sm_80", type=str.lower)
    option("depth", "NAME", "all, or headers: a compile-only stack is then not imported", choices=("all", "headers"))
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
    option("runner", "NAME", "what the record calls this machine (default: $OPFARM_RUNNER, or local)")
    option("case-timeout", "SECONDS", "when a case is a timeout (default: 300)", type=_seconds)
    option("compile-shim", "on|off", "speed up Jittor's compiles (default: on verified releases)", type=_switch)
    option("shuffle", "SEED", "run the cases in a random order", type=int)


def _switch(text: str) -> bool:
    if text.lower() not in ("on", "off"):
        raise argparse.ArgumentTypeError(f"{text} is neither on nor off")
    return text.lower() == "on"


def _seconds(text: str) -> float:
    if not 0 < float(text) < float("inf"):
        raise argparse.ArgumentTypeError(f"{text} is no positive number of seconds")
    return float(text)
