"""The matrix as CSV, a badge for a stack, and a summary in Markdown."""

import csv
import io
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from html import escape
from typing import Any

from opfarm.runs.markdown import escaped, table
from opfarm.runs.table import outcome_shown, printable
from opfarm.site.record import FINDINGS, Record

_CSV_FIELDS = (
    "stack framework framework_version device chip case op dtype mode outcome error allowance date detail runner card"
)
RED, AMBER, GREEN, GREY = "#c0362c", "#9a6700", "#1a7f4b", "#687080"
_GAP_WORDS = {"damaged": "a damaged run", "partly-broken": "a setup-error"}


def matrix_csv(record: Record) -> str:
    text = io.StringIO()
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(_CSV_FIELDS.split())
    for side in record.sides:
        stack = side.stack
        shared = list(map(_inert, (stack.id, stack.framework, stack.framework_version, stack.device, stack.chip)))
        for case, result in sorted(side.shown.items()):
            op, _, dtype, mode = case.split("/")
            measured = outcome_shown(result), result.error, result.allowance, side.column.dates[case]
            told = result.detail, *(("", "") if result.sides else (side.column.runners[case], result.card))
            writer.writerow([*shared, *map(_inert, (case, op, dtype, mode)), *measured, *map(_inert, told)])
    return text.getvalue()


def _inert(text: str) -> str:
    """A spreadsheet takes a cell that starts with one of these for a formula."""
    text = text if text.isprintable() else printable(text)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def state_of(summary: Mapping[str, Any]) -> tuple[str, str]:
    """A few words and a colour. Green needs no finding, and evidence that `opfarm check` would call enough."""
    counts = summary["counts"]
    findings, passes = sum(counts.get(state, 0) for state in FINDINGS), counts.get("pass", 0)
    if summary["broken"]:
        return "setup-error", RED
    if findings:
        return f"{findings} failing, {passes} pass" if passes else f"{findings} failing", AMBER if passes else RED
    if summary["setupError"]:
        return "setup-error on its machine", GREY
    if "compiled" in counts:
        return "compiled only", GREY
    if summary["gaps"] or summary["outdated"] or not summary["complete"]:
        causes = [f"{summary['outdated']} outdated"] * bool(summary["outdated"])
        causes += [words for gap, words in _GAP_WORDS.items() if gap in summary["gaps"]]
        return ", ".join([f"partial, {passes} pass", *causes]), GREY
    return f"{passes} pass", GREEN


def badges(index: Mapping[str, Any]) -> dict[str, str]:
    """Under each stack's id, and under its name in matrix.yaml, which outlives a driver update."""
    shown = {entry["name"]: (entry["name"], "never run", GREY) for entry in index["planned"]}
    latest: dict[str, dict[object, tuple[str, str, str]]] = defaultdict(dict)
    for stack in sorted(index["stacks"], key=lambda stack: stack["recency"]):
        message, colour = state_of(stack)
        shown[stack["id"]] = label_of(stack), f"{message}, {stack['started'][:10]}", colour
        for name in stack["names"]:  # a new driver replaces the old on that runner; nothing else hides a result
            kind = () if stack["isNamed"] else (stack["chip"], *sorted(stack["settings"].items()))
            latest[name].update({(runner, kind): shown[stack["id"]] for runner in stack["runners"]})
    for name, states in latest.items():
        shown[name] = min(states.values(), key=lambda state: (RED, AMBER, GREY, GREEN).index(state[2]))
    return {f"badges/{name}.svg": badge(*state) for name, state in shown.items()}


def badge(label: str, message: str, colour: str) -> str:
    label, message = (printable(text[:80]).encode("ascii", "replace").decode() for text in (label, message))
    left, right = (round(6.4 * len(text)) + 14 for text in (label, message))
    words = "".join(
        f'<text x="{x + 7}" y="14" textLength="{width - 14}">{escape(text)}</text>'
        for text, x, width in ((label, 0, left), (message, left, right))
    )
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{left + right}" height="20" role="img">'
        f"<title>{escape(label)}: {escape(message)}</title>"
        f'<clipPath id="round"><rect width="{left + right}" height="20" rx="3"/></clipPath>'
        f'<g clip-path="url(#round)"><rect width="{left}" height="20" fill="#3d4451"/>'
        f'<rect x="{left}" width="{right}" height="20" fill="{colour}"/></g>'
        f'<g fill="#fff" font-family="Verdana,DejaVu Sans,sans-serif" font-size="11">{words}</g></svg>\n'
    )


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
    state = f"setup-error: {stack['setupError'][:200]}" if stack["setupError"] else state_of(stack)[0]
    name = " ".join(filter(None, [label_of(stack), stack["variant"]]))
    return name, stack["chip"], stack["started"][:10], state, "" if stack["setupError"] else moved or "no change"
