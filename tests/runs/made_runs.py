"""Made-up runs for the tests of the record, the check and the site."""

import zlib
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from opfarm.outcome import Outcome
from opfarm.runs.run import Header, Result, Run
from opfarm.runs.runfile import stamp_of, write_run
from opfarm.runs.suite_index import shipped_suite
from opfarm.stacks.stack import Stack


def stack(version: str, framework: str = "torch", device: str = "cpu", chip: str = "Test chip", **more: Any) -> Stack:
    settings, precision = more.pop("settings", {}), more.pop("precision", {})
    return Stack(
        framework, device, chip, chip.split()[0] if chip else "", {framework: version, **more}, settings, precision
    )


def store(folder: Path, of: Stack, results: Iterable[Result] = (), day: int = 1, at: str = "", **header: Any) -> Path:
    rows = list(results)
    started = at or f"2026-03-{day:02}T02:00:00.000000Z"
    cards = sorted({result.card for result in rows} - {""})
    fields = {"runner": "lab", "complete": "setup_error" not in header, "cards": cards, **header}
    counts = dict(Counter(result.outcome.value for result in rows))
    (folder / of.id).mkdir(parents=True, exist_ok=True)
    run = Run(Header(of, started=started, finished=started, counts=counts, **fields), rows)
    return write_run(
        run, folder / of.id / f"{stamp_of(started)}-{zlib.crc32(fields['runner'].encode(errors='replace')):x}"
    )


def shipped(of: Stack, ops: Iterable[str], changed: dict[str, dict[str, Any]] | None = None) -> list[Result]:
    """Passes for these ops of the real suite, but for the cases that start with a key of `changed`."""
    prefixes = tuple(f"{op}/" for op in ops)
    results = []
    for case, fingerprint in shipped_suite().bound(of).items():
        if case.startswith(prefixes):
            fields = next((fields for prefix, fields in (changed or {}).items() if case.startswith(prefix)), {})
            results.append(Result(case, fingerprint, Outcome.PASS, "", 1e-7, 1e-5)._replace(**fields))
    return results
