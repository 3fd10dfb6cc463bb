"""`opfarm retire`: withdraw what a runner, or one of its cards, has said so far."""

import argparse
from pathlib import Path

from opfarm.errors import UsageError, require
from opfarm.reports.terminal import printable
from opfarm.runs.listing import Listing
from opfarm.runs.retirement import EVERY_CARD, retire
from opfarm.runs.runfile import read_header


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "The runs stay, and later ones count as usual. To undo it, delete the file that it writes."
    add = parser.add_argument
    add("--runner", required=True, metavar="NAME", help="as `opfarm show --op NAME` prints it")
    add("--card", metavar="LABEL", type=str.lower, help="only this card (default: all)")
    add("--stack", metavar="ID", help="only this recorded stack, by the name of its folder (default: all)")
    add("--results", type=Path, default=Path("results"), metavar="DIR", help="default: results")


def main(args: argparse.Namespace) -> int:
    if not (runs := Listing(args.results).runs):
        raise UsageError(f"{args.results} holds no runs")
    require("runner", [args.runner], {run.header.runner for run in runs})
    runs = [run for run in runs if run.header.runner == args.runner]
    if args.stack:
        require(f"stack of {args.runner} named", [args.stack], {run.header.stack.id for run in runs})
        runs = [run for run in runs if run.header.stack.id == args.stack]
    if args.card:
        require(f"card of {args.runner} named", [args.card], {card for run in runs for card in run.header.cards})
        runs = [run for run in runs if args.card in run.header.cards or run.path.suffix != ".run"]
    try:
        path = retire(args.results, [read_header(run.path) for run in runs], args.card or EVERY_CARD)
    except OSError as error:
        raise UsageError(f"cannot write in {args.results}: {error.strerror}") from error
    whose = f"card {args.card} of {args.runner}" if args.card else args.runner
    print(
        printable(
            f"retired the results of {whose} in {len(runs)} run{'s' * (len(runs) > 1)}; to undo it, delete {path}"
        )
    )
    return 0
