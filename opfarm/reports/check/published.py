"""The JSON that a published site offers, written and read. docs/site.md describes it."""

import http.client
import json
import urllib.error
import urllib.parse
import urllib.request
from collections.abc import Callable, Iterable
from dataclasses import asdict
from typing import Any, TypeVar

from opfarm.errors import UsageError
from opfarm.reports.check.rule import Evidence
from opfarm.runs.fields import MALFORMED, Table, columns_of, header_of, result_document, table_of
from opfarm.runs.matrix import Column
from opfarm.runs.run import Header, Side
from opfarm.runs.suite_index import SuiteIndex
from opfarm.stacks.stack import Stack

FORMAT = 1
INDEX, SUITE = "api/index.json", "api/suite.json"
_SECONDS = 30
_LIMIT = 128 << 20

T = TypeVar("T")


def column_path(stack: Stack) -> str:
    return f"api/stacks/{stack.id}.json"


def index_document(headers: Iterable[Header], built: str) -> dict[str, Any]:
    return {"format": FORMAT, "built": built, "stacks": {header.stack.id: asdict(header) for header in headers}}


def column_document(side: Evidence) -> dict[str, Any]:
    column, cases = side.column, sorted(side.column.cells)
    results = [column.cells[case] for case in cases]
    derived = {
        "date": [column.dates[case] for case in cases],
        "runner": [column.runners[case] for case in cases],
        "outdated": [case in side.outdated for case in cases],
    }
    return {
        "newest": asdict(column.newest),
        "doubts": column.doubts,
        "breakdowns": list(map(asdict, column.breakdowns)),
        "columns": columns_of(results) | derived,
        "sides": {result.case: result_document(result)["sides"] for result in results if result.sides},
    }


class Site:
    def __init__(self, url: str) -> None:
        address = url.partition("#")[0].partition("?")[0].removesuffix("index.html").removesuffix(INDEX)
        self.url = address.rstrip("/") + "/"
        self.headers = self._read(INDEX, _headers)

    def suite(self) -> SuiteIndex:
        """As it was when the site was built."""
        return self._read(SUITE, _suite)

    def column(self, stack: Stack) -> Column:
        def parse(document: Any) -> Column:
            header, columns = header_of(document["newest"]), document["columns"]
            if header.stack != stack:
                raise ValueError("it is another stack's")
            cells = {result.case: result for result in Table.of(columns).results()}
            for case, rows in document.get("sides", {}).items():
                sides = zip(rows, table_of(rows).results(), strict=True)
                cells[case] = cells[case]._replace(sides=tuple(Side(r["runner"], r["date"], each) for r, each in sides))
            dates = dict(zip(cells, columns["date"], strict=True))
            runners = dict(zip(cells, columns.get("runner", ()), strict=False))
            breakdowns = list(map(header_of, document.get("breakdowns", ())))
            return Column(header, cells, dates, runners, document["doubts"], breakdowns)

        return self._read(column_path(stack), parse)

    def _read(self, path: str, parse: Callable[[Any], T]) -> T:
        url = self.url + urllib.parse.quote(path)
        try:
            with urllib.request.urlopen(url, timeout=_SECONDS) as response:
                data = response.read(_LIMIT + 1)
        except (OSError, ValueError, http.client.HTTPException) as error:
            raise UsageError(f"cannot read {url}: {getattr(error, 'reason', error)}") from error
        if len(data) > _LIMIT:
            raise UsageError(f"{url} is larger than {_LIMIT >> 20} MiB")
        try:
            return parse(json.loads(data))
        except MALFORMED as error:
            raise UsageError(f"{url} is not what `opfarm publish` writes: {error}") from error


def _headers(index: Any) -> list[Header]:
    if index["format"] != FORMAT:
        raise ValueError(f"it has format {index['format']}, and this opfarm reads format {FORMAT}")
    return [header_of(fields) for fields in index["stacks"].values()]


def _suite(fields: Any) -> SuiteIndex:
    suite = SuiteIndex.of(fields)
    count = len(suite.cases)
    numbers = {number for found in (*suite.tiers.values(), *suite.workloads.values()) for number in found}
    lengths = {
        len(found) for name, modules in suite.fingerprints.items() for found in (modules[name], *modules.values())
    }
    if not (numbers <= set(range(count)) and lengths <= {count} and "default" in suite.tiers):
        raise ValueError("its lists do not fit its cases")
    return suite
