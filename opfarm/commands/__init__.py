"""The `opfarm` command. Each subcommand is a module with `configure(parser)` and `main(args)`, imported on demand."""

import argparse
import contextlib
import gc
import importlib
import io
import sys
from collections.abc import Iterator, Sequence

from opfarm.errors import exit_status_of

COMMANDS = {
    "run": "run the op suite and record the outcomes",
    "show": "print the matrix of recorded outcomes",
    "check": "say what an upgrade breaks and fixes",
    "retire": "withdraw the evidence of a runner or a card",
    "bisect": "find the release that broke or fixed a case",
    "publish": "write the static site",
    "repro": "write a standalone script for a case",
    "trace": "record a model's ops as a workload",
    "probe": "list this machine's devices and stack versions, or say why none work",
    "triage": "say what a failure log means",
    "runner": "register, list and remove the farm's machines",
    "night": "set up, plan, run, send and judge the farm's nightly",
}


@contextlib.contextmanager
def collecting_rarely() -> Iterator[None]:
    """For reading runs. The garbage collector would walk their results again and again, and they hold no cycles."""
    usual = gc.get_threshold()
    gc.set_threshold(1_000_000)
    try:
        yield
    finally:
        gc.freeze()  # or it would walk what is left now, and once more at exit
        gc.set_threshold(*usual)


def main(argv: Sequence[str] | None = None) -> int:
    argv = sys.argv[1:] if argv is None else argv
    parser = argparse.ArgumentParser(prog="opfarm", description="Will my ops be right on this framework and card?")
    subparsers = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")  # a terminal may lack a character
    for name, summary in COMMANDS.items():
        subparsers.add_parser(name, help=summary, description=summary)

    def work() -> int:
        if argv[:1] and argv[0] in COMMANDS:
            command = importlib.import_module(f"{__name__}.{argv[0]}")
            command.configure(subparsers.choices[argv[0]])
        args = parser.parse_args(argv)
        return int(command.main(args))

    return exit_status_of(work)
