"""The answer to a check, before it is put into words."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from opfarm.case_id import CaseId
from opfarm.runs.run import Header

NO_REGRESSIONS, REGRESSIONS, NOT_ENOUGH = "no-regressions", "regressions", "not-enough-evidence"
EXIT_STATUS = {NO_REGRESSIONS: 0, REGRESSIONS: 1, NOT_ENOUGH: 3}

SENTENCES = {
    # A whole stack has regressed.
    "target-broken": "{stack} does not start: {cause}",
    "precision": "fp32 keeps {after} fraction bits in {ops}, down from {before}",
    # The evidence is not enough.
    "no-run": "no run matches {selector}; recorded: {recorded}",
    "no-pair": "the two sides were never run on the same chip: {old}, against {new}",
    "same-stack": "both sides select only {stack}",
    "ambiguous": "{count} pairs of stacks fit, and their {parts} differ; choose one",
    "other-build": "another build of {stack} is on record, {id}; say which one is meant",
    "source-broken": "{stack} does not start, so there is nothing to compare with: {cause}",
    "unavailable": "{runner} could not have {stack}, which says nothing about the release: {cause}",
    "partly-broken": "{stack} does not start on {runner}; run it there again, or retire that evidence: {cause}",
    "missing": "{stack} has no result for {count} of the cases, in {ops}",
    "stale": "{stack} ran {count} of the cases under another definition, in {ops}",
    "unlike": "the two sides ran {count} of the cases under different definitions, in {ops}; run both again",
    "not-run": "{stack} did not run {count} of the cases ({reason}), in {ops}",
    "unbound": "{stack} has no binding for {count} of the cases, in {ops}",
    "compile-only": "{stack}: compiling proves nothing about running",
    "uncovered": "asked for, but not tested on this stack: {ops}",
    "never-passed": "no case passed on either side, in {ops}",
    "damaged": "a damaged run may hold a failure: {file}; restore it, or delete it and run again",
    "nothing": "nothing was compared",
    # Worth knowing.
    "excused": "neither stack ran {count} of the cases ({reason}); other samples stand in for {ops}",
    "no-binding": "not compared for want of a binding: {count} of the cases, in {ops}",
    "one-sided": "beyond the default tier, only one side has a result for {count} of the cases, in {ops}",
    "others": "also recorded, and less alike: {stacks}",
    "was-broken": "the last run of {stack} did not start, so its earlier outcomes are used",
}


class Remark(NamedTuple):
    kind: str
    facts: dict[str, str]
    commands: tuple[str, ...] = ()  # what would produce the evidence

    @property
    def text(self) -> str:
        return SENTENCES[self.kind].format_map(self.facts)


class Group(NamedTuple):
    """Cases of one op that changed in the same way, for the same cause."""

    op: str
    before: str
    after: str
    cause: str  # that of the first case, which is the worst
    cases: list[CaseId]


@dataclass
class CheckReport:
    old: Header | None = None
    new: Header | None = None
    differences: dict[str, tuple[str, str]] = field(default_factory=dict)
    compared: int = 0
    breakages: list[Remark] = field(default_factory=list)
    regressions: list[Group] = field(default_factory=list)
    fixes: list[Group] = field(default_factory=list)
    remaining: list[Group] = field(default_factory=list)
    growth: list[Group] = field(default_factory=list)
    memory: list[Group] = field(default_factory=list)
    gaps: list[Remark] = field(default_factory=list)
    notes: list[Remark] = field(default_factory=list)

    @property
    def verdict(self) -> str:
        if self.breakages or self.regressions:
            return REGRESSIONS
        return NOT_ENOUGH if self.gaps or not self.compared else NO_REGRESSIONS

    def rewritten(self, rewrite: Callable[[str], str]) -> "CheckReport":
        """With every cause and every path passed through `rewrite`."""
        paths = {part: tuple(map(rewrite, pair)) for part, pair in self.differences.items() if "/" in "".join(pair)}
        changed: dict[str, Any] = {"differences": self.differences | paths}
        for name in ("regressions", "fixes", "remaining"):
            changed[name] = [group._replace(cause=rewrite(group.cause)) for group in getattr(self, name)]
        for name in ("breakages", "gaps", "notes"):
            remarks = getattr(self, name)
            changed[name] = [r._replace(facts=r.facts | {"cause": rewrite(r.facts.get("cause", ""))}) for r in remarks]
        return replace(self, **changed)

    @property
    def is_clean(self) -> bool:
        return self.verdict == NO_REGRESSIONS and not self.remaining


def remark(kind: str, *commands: str, **facts: object) -> Remark:
    return Remark(kind, {name: str(fact) for name, fact in facts.items()}, commands)


def size(groups: list[Group]) -> int:
    return sum(len(group.cases) for group in groups)
