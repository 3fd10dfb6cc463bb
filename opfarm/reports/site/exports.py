"""The matrix as CSV, and a summary in Markdown."""

import csv
import io
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from opfarm.reports.markdown import escaped, table
from opfarm.reports.site.content import SiteContent
from opfarm.reports.terminal import outcome_shown, printable

_CSV_FIELDS = (
    "stack framework framework_version device chip case op dtype mode outcome error allowance date detail runner card"
)


def matrix_csv(content: SiteContent) -> str:
    text = io.StringIO()
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(_CSV_FIELDS.split())
    for side in content.sides:
        stack = side.stack
        shared = list(map(_inert, (stack.id, stack.framework, stack.framework_version, stack.device, stack.chip)))
        for case, result in sorted(side.shown.items()):
            measured = outcome_shown(result), result.error, result.allowance, side.column.dates[case]
            told = result.detail, *(("", "") if result.sides else (side.column.runners[case], result.card))
            named = case, case.op, case.dtype, case.mode
            writer.writerow([*shared, *map(_inert, named), *measured, *map(_inert, told)])
    return text.getvalue()


def _inert(text: str) -> str:
    """A spreadsheet takes a cell that starts with one of these for a formula."""
    text = text if text.isprintable() else printable(text)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def label_of(summary: Mapping[str, Any]) -> str:
    return f"{summary['framework']} {summary['version']} {summary['device']}"


def summary_markdown(index: Mapping[str, Any]) -> Iterator[str]:
    yield "## opfarm\n"
    yield from table(["Stack", "Chip", "Last run", "State", "Since the night before"], map(_row, index["stacks"]))
    for stack in index["stacks"]:
        changes = stack["changes"]["cases"] if stack["changes"] else []
        if broken := [(case, f"{was} → {now}") for kind, case, was, now in changes if kind == "regressions"]:
            yield f"\n### Broke in {escaped(label_of(stack))}\n"
            yield from table(["Case", "Outcome"], broken)
            if unlisted := stack["changes"]["counts"]["regressions"] - len(broken):
                yield f"\nAnd {unlisted} more."
    if index["planned"]:
        yield f"\nNever run: {escaped(', '.join(entry['name'] for entry in index['planned']))}."
    for file, cause in index["damaged"]:
        yield f"\nLeft out: {escaped(file)}, as {escaped(cause)}."


def _row(stack: Mapping[str, Any]) -> Sequence[str]:
    changes = stack["changes"]
    moved = ", ".join(f"{kind} {count}" for kind, count in changes["counts"].items()) if changes else "first night"
    state = f"setup-error: {stack['setupError'][:200]}" if stack["setupError"] else stack["state"]
    name = " ".join(filter(None, [label_of(stack), stack["variant"]]))
    return name, stack["chip"], stack["started"][:10], state, "" if stack["setupError"] else moved or "no change"
