"""Results as the terminal shows them, and as lines of JSON."""

import json
import re
import sys
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict

from opfarm.outcome import Outcome, Reason
from opfarm.runs.fields import result_document
from opfarm.runs.matrix import Column
from opfarm.runs.run import Header, Result

RANKED = [outcome.value for outcome in Outcome]
RANKED.insert(RANKED.index(Outcome.NOT_RUN), Reason.OUTDATED)
_ORDER = {name: rank for rank, name in enumerate([*RANKED, Reason.LIMIT])}


def printable(text: str) -> str:
    """Run files come from other machines, so nothing in them may steer the terminal."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]", "?", text)


def warn_of(damaged: Iterable[Exception], warnings: Iterable[str] = ()) -> None:
    for text in (*(f"left out: {error}" for error in damaged), *warnings):
        print(printable(f"opfarm: {text}"), file=sys.stderr)


def outcome_shown(result: Result) -> str:
    return Reason.OUTDATED if result.reason == Reason.OUTDATED else result.outcome._value_  # quicker than .value


def tally(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{counts[outcome]} {outcome}" for outcome in reversed(RANKED) if counts.get(outcome))


def limit_lines(results: Iterable[Result]) -> list[str]:
    """Each limit of a stack once, however many cases meet it."""
    counts = Counter(result.detail for result in results if result.reason and result.is_limit)
    return [f"limit: {detail} ({count} case{'s' * (count > 1)})" for detail, count in counts.most_common()]


def json_lines(header: Header, results: Iterable[Result]) -> Iterator[str]:
    """A line for each result, and one without a case for a setup error."""
    stack = header.stack
    shared = json.dumps({"stack": stack.id, "framework_version": stack.framework_version, **asdict(stack)})[1:]
    if header.setup_error:
        unknown = dict.fromkeys((*Result._fields, "op", "dtype", "mode"))
        yield f"{json.dumps({**unknown, 'outcome': Outcome.SETUP_ERROR, 'detail': header.setup_error})[:-1]}, {shared}"
    for result in results:
        parts = {"op": result.case.op, "dtype": result.case.dtype, "mode": result.case.mode}
        fields = {**result_document(result), "outcome": outcome_shown(result), **parts}
        yield f"{json.dumps(fields)[:-1]}, {shared}"


def legend(columns: Sequence[Column]) -> Iterator[str]:
    for number, column in enumerate(columns, 1):
        header, stack = column.newest, column.stack
        parts = [f"{name} {version}" for name, version in stack.versions.items() if name != stack.framework]
        parts += [f"{name} {'on' if on else 'off'}" for name, on in stack.settings.items()]
        state = "" if header.complete or header.setup_error else ", incomplete"
        yield f"[{number}] {stack.title}: {', '.join(filter(None, [stack.chip, *parts]))}"
        yield f"    last run {header.started[:16].replace('T', ' ')} UTC on {header.runner}{state}"
        if column.cells:
            yield f"    {tally(Counter(map(outcome_shown, column.cells.values())))}"
            yield from (f"    {line}" for line in limit_lines(column.cells.values()))
        if header.setup_error:
            yield f"    setup-error: {header.setup_error}".replace("\n", "\n    ")
        for other in column.breakdowns:
            yield f"    setup-error on {other.runner}: {other.setup_error}".replace("\n", "\n    ")
        yield from (f"    a damaged run may hold a failure: {file}" for file in column.doubts)


def grid(columns: Sequence[Column], by_case: bool) -> Iterator[str]:
    """Ops, or cases, against stacks. A cell shows its worst outcome, and how many of its cases have it.

    A limit of the stack is the legend's to name, and shows only in an op that has nothing else.
    """
    shown = {f"[{n}] {column.stack.framework}": column for n, column in enumerate(columns, 1) if column.cells}
    cells = [_cells(column.cells.values(), by_case) for column in shown.values()]
    rows = [["", *shown]] + [[name, *(c.get(name, "") for c in cells)] for name in sorted(set().union(*cells))]
    widths = [max(map(len, texts)) for texts in zip(*rows, strict=True)]
    for row in rows:
        yield "  ".join(map(str.ljust, row, widths)).rstrip()


def _cells(results: Iterable[Result], by_case: bool) -> dict[str, str]:
    if by_case:
        return {result.case: outcome_shown(result) for result in results}
    groups: dict[str, list[str]] = defaultdict(list)
    mismatch = Outcome.DTYPE_MISMATCH
    for result in results:
        if (result.outcome is not mismatch or result.is_finding) and result.reason != Reason.NO_BINDING:
            state = Reason.LIMIT if result.reason and result.is_limit else outcome_shown(result)
            groups[result.case.op].append(state)
    cells = {}
    for op, outcomes in groups.items():
        worst = min(set(outcomes), key=_ORDER.__getitem__)
        count = outcomes.count(worst)
        cells[op] = worst if count == len(outcomes) else f"{worst} {count}/{len(outcomes)}"
    return cells
