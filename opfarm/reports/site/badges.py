"""A badge under each stack's id, and under its name in matrix.yaml, which outlives a driver update."""

from collections import defaultdict
from collections.abc import Sequence
from html import escape
from typing import NamedTuple

from opfarm.outcome import Outcome
from opfarm.reports.check.rule import Evidence, standing
from opfarm.reports.terminal import printable
from opfarm.runs.matrix import Archive
from opfarm.runs.scope import scope_of
from opfarm.runs.suite_index import SuiteIndex
from opfarm.stacks.matrix_file import owners
from opfarm.stacks.spec import StackSpec

COLOURS = RED, AMBER, GREY, GREEN = "#c0362c", "#9a6700", "#687080", "#1a7f4b"  # from worst to best

_GAP_WORDS = {"damaged": "a damaged run", "partly-broken": "a setup-error"}


class Badge(NamedTuple):
    label: str
    message: str
    colour: str

    @classmethod
    def of(cls, side: Evidence, suite: SuiteIndex) -> "Badge":
        stack, (message, colour) = side.stack, state_of(side, suite)
        label = f"{stack.framework} {stack.framework_version} {stack.device}"
        return cls(label, f"{message}, {side.header.started[:10]}", colour)

    def svg(self) -> str:
        label, message = (printable(text[:80]).encode("ascii", "replace").decode() for text in self[:2])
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
            f'<rect x="{left}" width="{right}" height="20" fill="{self.colour}"/></g>'
            f'<g fill="#fff" font-family="Verdana,DejaVu Sans,sans-serif" font-size="11">{words}</g></svg>\n'
        )


def state_of(side: Evidence, suite: SuiteIndex) -> tuple[str, str]:
    """A few words and a colour. Green needs no finding, and evidence that `opfarm check` would call enough."""
    report, limited = standing(side, scope_of(suite)), sum(side.results[case].is_limit for case in side.findings)
    passes = sum(result.outcome is Outcome.PASS for result in side.results.values())
    if report.breakages:
        return "setup-error", RED
    if side.findings:
        counts = {"failing": len(side.findings) - limited, "pass": passes, "beyond its limits": limited}
        return ", ".join(f"{count} {words}" for words, count in counts.items() if count), AMBER if passes else RED
    if side.header.setup_error:
        return "setup-error on its machine", GREY
    if side.compile_only and side.results:
        return "compiled only", GREY
    if report.is_clean and side.header.complete and not side.outdated:
        return f"{passes} pass", GREEN
    causes = [f"{len(side.outdated)} outdated"] * bool(side.outdated)
    causes += [words for kind, words in _GAP_WORDS.items() if any(gap.kind == kind for gap in report.gaps)]
    return ", ".join([f"partial, {passes} pass", *causes]), GREY


def named_badges(sides: Sequence[Evidence], archive: Archive, declared: Sequence[StackSpec]) -> dict[str, Badge]:
    """Each entry's worst. A stack replaces the one before it on the same runner, and nothing else hides a result."""
    latest: dict[str, dict[object, Badge]] = defaultdict(dict)
    for side in sorted(sides, key=lambda side: side.header.recency):
        header, stack = side.header, side.stack
        for entry in owners(stack, header.entries, declared):
            runs = [run for run in archive.runs[stack.id] if run.header.entries in ([], [entry.name])]
            own = archive.only(runs) if len(header.entries) > 1 else None
            badge = Badge.of(Evidence(own.column(stack), archive.suite) if own else side, archive.suite)
            is_unavailable = bool(header.setup_error) and not header.is_broken
            place = () if header.entries else (stack.chip, *sorted(stack.settings.items()))
            kind = is_unavailable, stack.is_headers_only, *place
            latest[entry.name].update({(run.header.runner, kind): badge for run in runs})
    worst = {name: min(found.values(), key=lambda b: COLOURS.index(b.colour)) for name, found in latest.items()}
    return {entry.name: worst.get(entry.name, Badge(entry.name, "never run", GREY)) for entry in declared}
