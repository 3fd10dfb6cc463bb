"""`opfarm publish`: the static site."""

import argparse
import json
from pathlib import Path

from opfarm.commands import collecting_rarely
from opfarm.errors import UsageError
from opfarm.reports.site.builder import SiteBuilder
from opfarm.reports.site.folder import replace_site
from opfarm.reports.terminal import warn_of
from opfarm.stacks.matrix_file import load_specs


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--out", type=Path, default=Path("site"), metavar="DIR", help="where the site goes (default: site)")
    add("--results", type=Path, default=Path("results"), metavar="DIR", help="default: results")
    add("--matrix", type=Path, metavar="FILE", help="the planned stacks (default: ./matrix.yaml, or the shipped one)")
    add("--json", action="store_true", help="print one JSON object")


@collecting_rarely()
def main(args: argparse.Namespace) -> int:
    if not args.results.is_dir():
        raise UsageError(f"there is no folder {args.results}; `opfarm run` makes it, or name another with --results")
    build = SiteBuilder(args.results, load_specs(args.matrix))
    replace_site(args.out, build.files())
    warn_of(build.damaged.values(), build.warnings)
    page, stacks = args.out.absolute() / "index.html", len(build.content.sides)
    if args.json:
        print(json.dumps({"index": str(page), "stacks": stacks, "damaged": list(map(str, build.damaged))}))
    else:
        print(f"published {stacks} stack{'s' * (stacks != 1)}: {page}")
    return 0
