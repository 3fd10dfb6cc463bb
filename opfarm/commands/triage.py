"""`opfarm triage`: what a failure log means."""

import argparse
import contextlib
import json
import sys
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

from opfarm.cases.catalogue import op_names
from opfarm.commands import collecting_rarely
from opfarm.diagnosis.triage import Triage, triage
from opfarm.errors import UsageError

if TYPE_CHECKING:
    from opfarm.stacks.stack import Stack

LOG_LIMIT = 200 << 20


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("log", nargs="?", default="-", metavar="LOG", help="a text file (default: standard input)")
    parser.add_argument("--results", type=Path, default=Path("results"), metavar="DIR", help="default: results")
    parser.add_argument("--json", action="store_true", help="print one JSON object")


@collecting_rarely()
def main(args: argparse.Namespace) -> int:
    result = triage(_read(args.log), op_names())
    passing = _passing(result, args.results)
    if args.json:
        print(json.dumps({**asdict(result), "passes_in": [{"id": stack.id, **asdict(stack)} for stack in passing]}))
    else:
        print(_describe(result, passing))
    return 0


def _read(path: str) -> str:
    name = "standard input" if path == "-" else repr(path)
    if path == "-" and sys.stdin.isatty():
        print("Paste the log, then press Ctrl-D.", file=sys.stderr)
    try:
        with contextlib.nullcontext(sys.stdin.buffer) if path == "-" else open(path, "rb") as file:
            data = file.read(LOG_LIMIT + 1)
    except OSError as error:
        raise UsageError(f"cannot read {name}: {error.strerror}") from error
    if len(data) > LOG_LIMIT:
        cut = f"tail -c {LOG_LIMIT >> 20}M LOG | opfarm triage"
        raise UsageError(f"{name} is larger than {LOG_LIMIT >> 20} MiB; give the part with the failure, as in `{cut}`")
    if not data or data.isspace():
        raise UsageError(f"{name} is empty")
    if b"\0" in data[:256]:  # read as text, it would match nothing and pass for a harmless log
        raise UsageError(f"{name} is not UTF-8 text; unpack it, or convert it with `iconv -f UTF-16 -t UTF-8`")
    return data.decode(errors="replace")


def _passing(result: Triage, results: Path) -> "list[Stack]":
    if result.outcome == "none" or not (result.op and results.is_dir()):
        return []
    from opfarm.reports.check.passing import stacks_passing

    return stacks_passing(results, result.op, result.dtype, result.outcome, result.framework)


def _describe(result: Triage, passing: "list[Stack]") -> str:
    rows = {
        "outcome": result.outcome,
        "vendor": result.vendor,
        "framework": result.framework,
        "versions": ", ".join(f"{part} {version}" for part, version in result.versions.items()),
        "op": result.op,
        "dtype": result.dtype,
        "cause": result.cause,
        "advice": result.advice,
        "run": "; ".join(result.commands),
        "passes in": f"\n{'':<11}".join(map(_named, passing)),
    }
    return "\n".join(f"{label:<10} {value}" for label, value in rows.items() if value)


def _named(stack: "Stack") -> str:
    from opfarm.reports.terminal import printable

    return printable(f"{stack.title} ({stack.chip}): {stack.id}")
