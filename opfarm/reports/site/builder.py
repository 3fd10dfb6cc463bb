"""From a results folder to the files of a site."""

import json
import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any

from opfarm.reports.check import published
from opfarm.reports.check.remedy import Remedies
from opfarm.reports.check.report import SENTENCES
from opfarm.reports.check.rule import Evidence
from opfarm.reports.site import exports
from opfarm.reports.site.badges import Badge, named_badges
from opfarm.reports.site.cells import matrix_document, op_documents
from opfarm.reports.site.comparisons import Comparisons
from opfarm.reports.site.content import FINDINGS, STATES, SiteContent
from opfarm.reports.site.history import history_of
from opfarm.reports.site.overview import changes, planned, stack_summary
from opfarm.reports.site.scripts import Scripts
from opfarm.runs.listing import Listing
from opfarm.runs.matrix import Archive, Column
from opfarm.runs.privacy import Scrubber
from opfarm.runs.run import now
from opfarm.runs.runfile import DamagedRun, stamp_of
from opfarm.runs.suite_index import shipped_suite
from opfarm.stacks.spec import StackSpec
from opfarm.worker.processes import die_with_parent

ASSETS = Path(__file__).with_name("assets")
SCRIPTS_PER_FILE = 50
_MOST_WORKERS = 4

Files = Iterator[tuple[str, str]]


class SiteBuilder:
    def __init__(self, results: Path, declared: Sequence[StackSpec]) -> None:
        self.results, self.declared, self.built = results, declared, now()
        self._archive, self._scrub = Archive(Listing(results), shipped_suite()), Scrubber()
        stored = [self._archive.column(header.stack) for header in self._archive.headers]
        public = [self._public(column) for column in stored]
        self._stored = {id(shown): column for shown, column in zip(public, stored, strict=True)}
        self.content, self.damaged = SiteContent(public, shipped_suite()), self._archive.damaged
        self.warnings = self._archive.listing.warnings
        # Each build has its own folder, and index.html comes last: a page never mixes the files of two builds.
        self._folder = f"build-{stamp_of(self.built)}"

    def _public(self, column: Column) -> Column:
        """A run may have been stored by a release that let more through."""
        return replace(
            column,
            newest=self._scrub.header(column.newest),
            cells={case: self._scrub.result(result) for case, result in column.cells.items()},
            breakdowns=list(map(self._scrub.header, column.breakdowns)),
        )

    def files(self) -> Files:
        content, comparisons = self.content, Comparisons(self.content, Remedies(declared=self.declared))
        stored = [self._stored[id(side.column)] for side in content.sides]
        with ProcessPoolExecutor(min(_MOST_WORKERS, os.cpu_count() or 1), initializer=die_with_parent) as pool:
            pending = pool.map(history_of, [self._archive.runs[column.stack.id] for column in stored])
            try:
                writing = Scripts(content, pool)
                yield from self._api()
                yield from (self._data(f"compare-{n}", found) for n, found in enumerate(comparisons.documents()))
                nights = [{"changes": changes(self._archive, column)} for column in stored]
                scripts, places = writing.wait()
                histories = list(pending)
            finally:
                pool.shutdown(cancel_futures=True)
        self.damaged.update({path: DamagedRun(path, cause) for h in histories for path, cause in h.damaged.items()})
        for start in range(0, len(scripts), SCRIPTS_PER_FILE):
            yield self._data(f"scripts-{start // SCRIPTS_PER_FILE}", scripts[start : start + SCRIPTS_PER_FILE])
        yield from (self._data(f"op-{n}", found) for n, found in enumerate(op_documents(content, histories, places)))
        yield self._data("matrix", matrix_document(content))
        stacks = [stack_summary(content, n, history, self.declared) | nights[n] for n, history in enumerate(histories)]
        index = self._index(stacks, comparisons)
        yield self._data("index", index)
        badges = named_badges([Evidence(column, content.suite) for column in stored], self._archive, self.declared)
        badges |= {side.stack.id: Badge.of(side, content.suite) for side in content.sides}
        yield from ((f"badges/{name}.svg", badge.svg()) for name, badge in badges.items())
        yield "summary.md", "\n".join(exports.summary_markdown(index)) + "\n"
        for path in sorted(ASSETS.glob("*.*s")):  # .js and .css
            yield f"{self._folder}/{path.name}", path.read_text(encoding="utf-8")
        yield "index.html", (ASSETS / "index.html").read_text(encoding="utf-8").replace("BUILD", self._folder)

    def _api(self) -> Files:
        sides = self.content.sides
        yield from ((published.column_path(s.stack), _json(published.column_document(s))) for s in sides)
        yield published.SUITE, self.content.suite.as_json()
        yield published.INDEX, _json(published.index_document((side.header for side in sides), self.built))
        yield "matrix.csv", exports.matrix_csv(self.content)

    def _index(self, stacks: list[dict[str, Any]], comparisons: Comparisons) -> dict[str, Any]:
        return {
            "built": self.built,
            "stacks": stacks,
            "planned": planned(stacks, self.declared),
            "damaged": [
                (str(p.relative_to(self.results)), self._scrub(e.cause)) for p, e in sorted(self.damaged.items())
            ],
            "upgrades": comparisons.upgrades(),
            "workloads": list(self.content.suite.workloads),
            "states": STATES,
            "findings": FINDINGS,
            "sentences": SENTENCES,
            "scriptsPerFile": SCRIPTS_PER_FILE,
        }

    def _data(self, name: str, document: object) -> tuple[str, str]:
        """A script, since a page that is opened from disk may not fetch."""
        return f"{self._folder}/data/{name}.js", f"receive({json.dumps(name)}, {json.dumps(_json(document))});\n"


def _json(document: object) -> str:
    return json.dumps(document, separators=(",", ":"), allow_nan=False, check_circular=False)
