"""The data of the Matrix page, and of the Case pages, which load one op at a time."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from typing import Any

from opfarm.case_id import CaseId
from opfarm.outcome import Outcome
from opfarm.reports.site.content import STATES, SiteContent
from opfarm.reports.site.history import History, minute_of
from opfarm.runs.policy import Change, change

_LETTERS = {state: chr(ord("a") + rank) for rank, state in enumerate(STATES)}


def matrix_document(content: SiteContent) -> dict[str, Any]:
    """A stack is a string with a letter for each case: its state's rank, in capitals if the definition is outdated.

    `?` stands for a case that the stack could run and has not, and a space for one that it is not expected to.
    """
    suite, columns = content.suite, []
    for side, states in zip(content.sides, content.states, strict=True):
        letters = dict.fromkeys(() if side.compile_only else side.bound.keys() & suite.default, "?")
        letters.update((case, _LETTERS[state]) for case, state in states.items())
        letters.update((case, letters[case].upper()) for case in side.outdated)
        columns.append("".join(letters.get(case, " ") for case in content.cases))
    members = {name: [suite.cases[number] for number in numbers] for name, numbers in suite.workloads.items()}
    workloads = {name: [content.numbers[c] for c in cases if c in content.numbers] for name, cases in members.items()}
    return {"cases": content.cases, "columns": columns, "workloads": workloads}


def op_documents(
    content: SiteContent, histories: Sequence[History], scripts: Mapping[tuple[int, CaseId], int]
) -> Iterator[dict[str, Any]]:
    """In the order of the ops in `content.cases`. Each has, for each case, a cell or null for each stack."""
    minutes = {date: minute_of(date) for side in content.sides for date in set(side.column.dates.values())}

    def cell(number: int, case: CaseId) -> dict[str, Any] | None:
        column = content.sides[number].column
        if not (result := content.sides[number].shown.get(case)):
            return None
        points = histories[number].points.get(case, ())
        fields = {
            "detail": result.detail,
            "error": result.error,
            "allowance": result.allowance,
            "wrongness": float(f"{min(result.wrongness, 1e30):.3g}") if result.outcome is Outcome.FAIL else None,
            "log": result.log,
            "peak": result.peak_mib,
            "minute": minutes[column.dates[case]],
            "history": [
                (point.minute, _LETTERS[point.outcome], float(f"{min(point.share, 1e30):.2g}")) for point in points
            ],
            "script": scripts.get((number, case)),
            **(_good_neighbours(content, number, case) if result.is_finding else {}),
        }
        return {name: value for name, value in fields.items() if value is not None and value != ""}

    for _, cases in groupby(content.cases, key=lambda case: case.op):
        yield {case: [cell(number, case) for number in range(len(content.sides))] for case in cases}


def _good_neighbours(content: SiteContent, number: int, case: CaseId) -> dict[str, int | None]:
    """The nearest older and newer versions in which the case, as this stack ran it, works."""
    failed = content.sides[number].column.cells[case]
    good = [
        other
        for other in content.lineages[number]
        if (result := content.sides[other].results.get(case)) and change(failed, result) is Change.FIXED
    ]
    return {
        "lastGood": max((other for other in good if other < number), default=None),
        "nextGood": min((other for other in good if other > number), default=None),
    }
