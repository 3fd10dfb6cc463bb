"""Evidence that its owner has withdrawn, as when a faulty card was taken out. The runs themselves stay."""

import json
import os
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from opfarm.runs.run import Header, now
from opfarm.runs.runfile import DamagedRun, reading, stamp_of

FOLDER = ".retired"
EVERY_CARD = "*"


def retire(results: Path, runs: Iterable[Header], card: str) -> Path:
    """The file names each run, so that what the card does afterwards counts, whatever any clock says."""
    listed = sorted({_key(header) for header in runs})
    path = results / FOLDER / f"{stamp_of(now())}-{os.urandom(2).hex()}.json"
    path.parent.mkdir(exist_ok=True)
    path.with_suffix(".draft").write_text(json.dumps({"card": card, "runs": listed}, indent=1) + "\n")
    return path.with_suffix(".draft").replace(path)


class Retirements:
    def __init__(self, results: Path) -> None:
        self.damaged: list[DamagedRun] = []
        self._cards: dict[str, set[str]] = defaultdict(set)
        for path in sorted(results.glob(f"{FOLDER}/*.json")):
            try:
                with reading(path):
                    record = json.loads(path.read_bytes())
                    for run in record["runs"]:
                        self._cards[run].add(record["card"])
            except DamagedRun as error:
                self.damaged.append(error)

    def cards(self, header: Header) -> frozenset[str]:
        return frozenset(self._cards.get(_key(header), ()) if self._cards else ())


def _key(header: Header) -> str:
    return f"{header.runner} {header.stack.id} {header.started}"
