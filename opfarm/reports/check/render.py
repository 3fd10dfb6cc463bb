"""A report as text, Markdown or JSON."""

from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from opfarm.reports.check.report import EXIT_STATUS, NOT_ENOUGH, REGRESSIONS, CheckReport, Group, Remark, size
from opfarm.reports.markdown import code, escaped, table
from opfarm.runs.run import Header
from opfarm.runs.scope import Scope

SECTIONS = {
    "regressions": "Regressions",
    "memory": "Peak device memory has doubled",
    "fixes": "Fixed",
    "growth": "Growth in error, as a share of the allowance",
    "remaining": "Still failing",
}
_GROUPS_SHOWN = 12  # of a section, unless all are asked for; regressions and doubled peaks are never cut
_CAUSE_CHARACTERS = 160


def headline(report: CheckReport) -> str:
    counts = f"{size(report.fixes)} fixed, {size(report.remaining)} still failing, {report.compared} compared"
    counts += f"; peak memory has doubled in {size(report.memory)}" * bool(report.memory)
    if report.verdict == REGRESSIONS:
        count = size(report.regressions) + len(report.breakages)
        verdict = f"{count} regression{'s' * (count > 1)}{', on partial evidence' * bool(report.gaps)}"
    else:
        verdict = "not enough evidence" if report.verdict == NOT_ENOUGH else "no regressions"
    return f"{verdict}: {counts}" if report.compared else verdict


def as_text(report: CheckReport, scope: Scope, everything: bool) -> Iterator[str]:
    yield from _heading(report, scope)
    for title, groups, hidden in _sections(report, everything):
        yield f"\n{title}"
        for group in groups:
            yield f"  {group.op}: {_change(group)}, {_extent(group)}"
            yield from (f"      {line}" for line in [_cause(group), *(group.cases if everything else ())] if line)
        if hidden:
            yield f"  and {hidden} more: add --all"
    for title, remarks in _remarks(report):
        yield f"\n{title}"
        for remark in remarks:
            yield f"  {remark.text}".replace("\n", "\n    ")
            yield from (f"      {command}" for command in remark.commands)
    yield f"\n{headline(report)}"


def as_markdown(report: CheckReport, scope: Scope, everything: bool) -> Iterator[str]:
    yield f"## {escaped(headline(report))}\n"
    yield from (f"- {escaped(line)}" for line in _heading(report, scope))
    for title, groups, hidden in _sections(report, everything):
        yield f"\n### {title}\n"
        yield from table(
            ["Op", "Outcome", "Cases", "Cause"], [[g.op, _change(g), _extent(g), _cause(g)] for g in groups]
        )
        if hidden:
            yield f"\nAnd {hidden} more."
    for title, remarks in _remarks(report):
        yield f"\n### {title}\n"
        for remark in remarks:
            yield f"- {escaped(remark.text)}"
            yield from (f"  - {code(command)}" for command in remark.commands)


def as_json(report: CheckReport, scope: Scope) -> dict[str, Any]:
    def side(header: Header | None) -> dict[str, Any] | None:
        if not header:
            return None
        return {
            "id": header.stack.id,
            **asdict(header.stack),
            "runner": header.runner,
            "last_run": header.started,
        }

    def remarks(found: list[Remark]) -> list[dict[str, Any]]:
        return [{"kind": remark.kind, "text": remark.text, "commands": remark.commands} for remark in found]

    return {
        "verdict": report.verdict,
        "exit_status": EXIT_STATUS[report.verdict],
        "summary": headline(report),
        "from": side(report.old),
        "to": side(report.new),
        "scope": {"workload": scope.workload, "tier": scope.tier, "ops": scope.ops},
        "differences": report.differences,
        "counts": {"compared": report.compared, **{name: size(getattr(report, name)) for name in SECTIONS}},
        **{name: [group._asdict() for group in getattr(report, name)] for name in SECTIONS},
        **{name: remarks(getattr(report, name)) for name in ("breakages", "gaps", "notes")},
    }


def _heading(report: CheckReport, scope: Scope) -> Iterator[str]:
    if report.old and report.new:
        old, new = report.old.stack, report.new.stack
        chip = f" ({new.chip})" if new.chip not in new.title and "chip" not in report.differences else ""
        yield f"{old.title} → {new.title}{chip}, for {scope.title}"
        others = {name: pair for name, pair in report.differences.items() if name not in (old.framework, new.framework)}
        if others:
            yield "differs in: " + ", ".join(f"{name} {was} → {now}" for name, (was, now) in others.items())
        yield "last runs: " + ", ".join(f"{run.started[:10]} on {run.runner}" for run in (report.old, report.new))


def _sections(report: CheckReport, everything: bool) -> Iterator[tuple[str, list[Group], int]]:
    for name, title in SECTIONS.items():
        if groups := getattr(report, name):
            shown = groups if everything or name in ("regressions", "memory") else groups[:_GROUPS_SHOWN]
            yield f"{title} ({size(groups)})", shown, size(groups[len(shown) :])


def _remarks(report: CheckReport) -> list[tuple[str, list[Remark]]]:
    titled = (
        ("Regressions of the whole stack", report.breakages),
        ("Missing evidence", report.gaps),
        ("Notes", report.notes),
    )
    return [(title, remarks) for title, remarks in titled if remarks]


def _change(group: Group) -> str:
    return group.after if group.before == group.after else f"{group.before} → {group.after}"


def _extent(group: Group) -> str:
    if len(group.cases) == 1:
        return group.cases[0].removeprefix(f"{group.cases[0].op}/")
    dtypes, modes = sorted({case.dtype for case in group.cases}), sorted({case.mode for case in group.cases})
    return f"{len(group.cases)} cases ({', '.join(dtypes)}; {', '.join(modes)})"


def _cause(group: Group) -> str:
    cause = " ".join(group.cause.split())
    return cause if len(cause) <= _CAUSE_CHARACTERS else f"{cause[:_CAUSE_CHARACTERS]}…"
