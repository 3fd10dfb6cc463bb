"""The processes of one run, by what they do."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

import psutil

WORKER = ("reaper", "fork server", "executor")
COMPILER = ("shell", "shim", "g++", "cc1plus", "as", "ld")  # a shim is any Python script between Jittor and g++
OPFARM = ("controller",)


def roles(controller: psutil.Process) -> Iterator[tuple[str, psutil.Process]]:
    """Only the controller and its descendants, so nothing else can be hit."""
    yield "controller", controller
    yield from _below(controller, "controller")


def _below(parent: psutil.Process, parents_role: str) -> Iterator[tuple[str, psutil.Process]]:
    for child in _children(parent):
        with contextlib.suppress(psutil.Error, OSError):
            role = _role(child, parent, parents_role)
            yield role, child
            yield from _below(child, role)


def _children(parent: psutil.Process) -> list[psutil.Process]:
    """psutil would read every process of the machine, and miss an assembler meanwhile."""
    children = []
    with contextlib.suppress(psutil.Error, OSError):
        for thread in os.listdir(f"/proc/{parent.pid}/task"):
            children += map(
                psutil.Process, map(int, Path(f"/proc/{parent.pid}/task/{thread}/children").read_text().split())
            )
    return children


def _role(process: psutil.Process, parent: psutil.Process, parents_role: str) -> str:
    command, name = process.cmdline(), process.name()
    if parents_role == "controller":
        return "reaper" if os.getsid(process.pid) == process.pid else "probe"
    if parents_role in WORKER[:2] and command == parent.cmdline() and os.getpgid(process.pid) == process.pid:
        return WORKER[WORKER.index(parents_role) + 1]
    if parents_role == "probe":
        return "probe"
    if name.startswith("python"):
        return "shim"
    return {"sh": "shell", "collect2": "ld"}.get(name, name.rpartition("-")[2])
