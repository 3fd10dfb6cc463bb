"""The answers of `opfarm check`, worked out beforehand for each pair of stacks and each workload."""

from collections.abc import Iterator
from typing import Any

from opfarm.reports.check.remedy import Remedies
from opfarm.reports.check.render import SECTIONS
from opfarm.reports.check.report import CheckReport, size
from opfarm.reports.check.rule import compare
from opfarm.reports.site.content import SiteContent
from opfarm.runs.scope import scope_of

MOST_STACKS = 40  # the pairs grow with its square, so older stacks are compared only with nearby versions


class Comparisons:
    def __init__(self, content: SiteContent, remedies: Remedies) -> None:
        self.content, self.remedies = content, remedies
        self.scopes = {name: scope_of(content.suite, name or None) for name in ("", *content.suite.workloads)}
        by_age = sorted(range(len(content.sides)), key=lambda number: content.sides[number].header.started)
        self._recent = set(by_age[-MOST_STACKS:])

    def documents(self) -> Iterator[dict[int, dict[str, Any]]]:
        """One for each target, by source and workload."""
        for new, lineage in enumerate(self.content.lineages):
            place = lineage.index(new)
            olds = {*lineage[max(0, place - 2) : place + 3], *(self._recent if new in self._recent else ())}
            yield {old: {name: self._compact(self._report(old, new, name)) for name in self.scopes} for old in olds}

    def upgrades(self) -> list[dict[str, Any]]:
        """From each version to the next."""
        steps = [
            (lineage[lineage.index(new) - 1], new)
            for new, lineage in enumerate(self.content.lineages)
            if new != lineage[0]
        ]
        return [{"from": old, "to": new, **_summary(self._report(old, new, ""))} for old, new in steps]

    def _report(self, old: int, new: int, workload: str) -> CheckReport:
        return compare(self.content.sides[old], self.content.sides[new], self.scopes[workload], self.remedies.for_stack)

    def _compact(self, report: CheckReport) -> dict[str, Any]:
        numbers = self.content.numbers
        sections = {
            name: [(*group[:-1], [numbers[case] for case in group.cases]) for group in getattr(report, name)]
            for name in SECTIONS
        }
        remarks = {"breakages": report.breakages, "gaps": report.gaps, "notes": report.notes}
        return {**_summary(report), "differences": report.differences, **sections, **remarks}


def _summary(report: CheckReport) -> dict[str, Any]:
    counts = {name: size(getattr(report, name)) for name in SECTIONS}
    counts["regressions"] += len(report.breakages)
    return {"verdict": report.verdict, "counts": {**counts, "compared": report.compared}}
