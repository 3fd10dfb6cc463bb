"""What changed between two stacks, and whether the evidence is enough to say that nothing broke."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, cached_property, lru_cache

from opfarm.case_id import CaseId
from opfarm.errors import some
from opfarm.outcome import Outcome, Reason
from opfarm.reports.check.report import CheckReport, Group, Remark, remark
from opfarm.runs import policy
from opfarm.runs.differences import differences
from opfarm.runs.matrix import Column
from opfarm.runs.policy import Change, change
from opfarm.runs.run import Result
from opfarm.runs.scope import Scope
from opfarm.runs.suite_index import SuiteIndex
from opfarm.stacks.stack import Stack

FP32_BITS = 23
GROWTH = 3  # an error has grown if its share of the allowance is this many times what it was,
NOTICEABLE = 0.1  # and at least this much
PEAK_NOISE_MIB = 4  # peaks are rounded up to whole MiB, so a smaller rise may be no doubling at all

Remedy = Callable[[Stack, Scope, Sequence[CaseId]], str]  # the command that runs these cases on a stack

_PASSING_REASONS = Reason.INTERRUPTED, Reason.INTERNAL, Reason.SKIPPED  # for not running a case
_LOWERED = {"all": "every op", "half": "average pooling", "some": "ops that have no fp32 kernel"}
_SECTIONS = {Change.REGRESSION: "regressions", Change.FIXED: "fixes", Change.REMAINING: "remaining"}


class Evidence:
    """A column, sorted against today's suite."""

    def __init__(self, column: Column, suite: SuiteIndex) -> None:
        self.column, self.stack, self.header = column, column.stack, column.newest
        self.compile_only = self.stack.is_compile_only
        self.bound = suite.bound(self.stack)
        not_run = Outcome.NOT_RUN
        foreign = {case for case in column.cells.keys() - suite.ids if not suite.is_dropped(case)}
        self.results = {
            case: result
            for case, result in column.cells.items()
            if result.outcome is not not_run and (result.fingerprint == self.bound.get(case) or case in foreign)
        }
        if self.compile_only and self.header.is_broken:  # what compiled without the import is no yes
            self.results = {case: result for case, result in self.results.items() if not result.works}
        self.foreign = foreign & self.results.keys()  # a user's own ops, and headers to compile
        self.troubled = {case for case, result in self.results.items() if not result.works}
        self.findings = {case for case in self.troubled if self.results[case].is_finding}

    @cached_property
    def shares(self) -> dict[CaseId, float]:
        return {case: share(r.error, r.allowance) for case, r in self.results.items() if r.allowance}

    @cached_property
    def noticeable(self) -> set[CaseId]:
        return {case for case, taken in self.shares.items() if taken >= NOTICEABLE}

    @cached_property
    def peaks(self) -> dict[CaseId, tuple[int, int | None]]:
        return {case: (r.peak_mib, r.own_mib) for case, r in self.results.items() if r.peak_mib is not None}

    @cached_property
    def outdated(self) -> set[CaseId]:
        """The cases that ran under another definition, or have left the suite."""
        unused = self.column.cells.keys() - self.results.keys()
        return {case for case in unused if self.column.cells[case].outcome is not Outcome.NOT_RUN}

    @cached_property
    def shown(self) -> dict[CaseId, Result]:
        """Every cell, for those who list them. One that is outdated is no evidence, and does not read as any."""
        return self.column.cells | {case: _as_outdated(self.column.cells[case]) for case in self.outdated}

    def due(self, cases: Iterable[CaseId]) -> list[CaseId]:
        """Those for which another run could give evidence."""
        lacks = ((case, lack) for case in cases if case in self.bound and (lack := self.lack(case)))
        return [case for case, (kind, reason) in lacks if kind != "not-run" or reason in _PASSING_REASONS]

    def lack(self, case: CaseId) -> tuple[str, str] | None:
        """The kind of gap in the evidence for a case, and its reason."""
        if case in self.results:
            return None
        if case not in self.bound:
            return "unbound", ""
        if not (result := self.column.cells.get(case)):
            return "missing", ""
        if result.is_interrupted or result.fingerprint == self.bound[case]:
            return "not-run", result.reason or Reason.INTERRUPTED
        return "stale", ""


def _as_outdated(result: Result) -> Result:
    detail = f"it was {result.outcome} under another definition of the case"
    return Result(result.case, result.fingerprint, Outcome.NOT_RUN, detail, reason=Reason.OUTDATED)


def standing(side: Evidence, scope: Scope) -> CheckReport:
    """A stack against itself: what it still fails, and whether its evidence is enough to say that the rest is right."""
    return compare(side, side, scope, lambda *_: "")


def compare(old: Evidence, new: Evidence, scope: Scope, remedy: Remedy) -> CheckReport:
    report = CheckReport(old.header, new.header, differences(old.header, new.header))
    if new.header.is_broken:
        report.breakages.append(remark("target-broken", stack=new.stack.title, cause=new.header.setup_error))
        return report
    sides = [old] if old.stack == new.stack else [old, new]
    for side in (side for side in sides if side.header.setup_error):
        facts = {"stack": side.stack.title, "runner": side.header.runner, "cause": side.header.setup_error}
        if side.results:
            report.notes.append(remark("was-broken", **facts))
        else:
            kind = "source-broken" if side.header.is_broken else "unavailable"
            report.gaps.append(remark(kind, remedy(side.stack, scope, scope.cases), **facts))
    if report.gaps:
        return report
    report.breakages += looser_precision(old.stack, new.stack)
    shared = _shared_cases(old, new, scope, report)
    report.compared = len(shared)
    _sort_changes(old, new, shared, report)
    report.gaps += doubts_about(sides)
    for side in sides:
        if side.compile_only:
            report.gaps.append(remark("compile-only", remedy(side.stack, scope, scope.cases), stack=side.stack.title))
    if not (old.compile_only or new.compile_only):
        _find_gaps(sides, scope, shared, remedy, report)
        _find_unproven(old, new, scope, shared, report)
    if not (shared or report.gaps):
        report.gaps.append(remark("nothing"))
    return report


def doubts_about(sides: Sequence[Evidence]) -> Iterator[Remark]:
    """What may hide a failure of the last side, or a pass of the first."""
    for file in dict.fromkeys(file for side in sides for file in side.column.doubts):
        yield remark("damaged", file=file)
    for header in sides[-1].column.breakdowns:
        place = " card ".join([header.runner, *header.cards])
        yield remark("partly-broken", stack=sides[-1].stack.title, runner=place, cause=header.setup_error)


def looser_precision(old: Stack, new: Stack) -> Iterator[Remark]:
    for ops, bits in new.precision.items():
        if bits < (before := old.precision.get(ops, old.precision.get("all", FP32_BITS))):
            yield remark("precision", ops=_LOWERED.get(ops, ops), before=before, after=bits)


def _shared_cases(old: Evidence, new: Evidence, scope: Scope, report: CheckReport) -> set[CaseId]:
    """Those with a like result on both sides."""
    if not (scope.is_open or new.compile_only):
        return {case for case in scope.cases if case in old.results and case in new.results}
    olds, news = set(old.results), set(new.results)
    if not scope.is_open:
        olds, news = (side.foreign.union(side.results.keys() & scope.cases) for side in (old, new))
    if scope.ops:
        olds, news = ({case for case in cases if case.op in scope.ops} for cases in (olds, news))
    shared = olds & news
    if unlike := {c for c in shared & old.foreign if old.results[c].fingerprint != new.results[c].fingerprint}:
        report.gaps.append(_about("unlike", unlike))
    if apart := (olds ^ news).difference(scope.cases):
        report.notes.append(_about("one-sided", apart))
    return shared - unlike


def _sort_changes(old: Evidence, new: Evidence, shared: set[CaseId], report: CheckReport) -> None:
    changes, troubled = defaultdict(list), old.troubled | new.troubled
    for case in shared & troubled:
        was, now = old.results[case], new.results[case]
        if kind := _SECTIONS.get(change(was, now)):
            changes[kind].append((was, now, was.detail if kind == "fixes" else cause_of(was, now)))
    for case in (shared & new.noticeable) - troubled:
        before, after = old.shares.get(case, 1.0), new.shares[case]
        if after >= GROWTH * before:
            changes["growth"].append((old.results[case], new.results[case], f"{before:.0%} → {after:.0%}"))
    for case in shared.intersection(new.peaks, old.peaks):
        (was_mib, was_own), (now_mib, now_own) = old.peaks[case], new.peaks[case]
        if was_own is not None and now_own is not None:
            was_mib, now_mib = was_own, now_own
        if now_mib >= max(2 * was_mib, was_mib + PEAK_NOISE_MIB):
            changes["memory"].append((old.results[case], new.results[case], f"{was_mib} MiB → {now_mib} MiB"))
    for kind, found in changes.items():
        setattr(report, kind, grouped(found))


def cause_of(was: Result, now: Result, origin: Result | None = None) -> str:
    if was.fingerprint.split(".")[:2] != now.fingerprint.split(".")[:2]:  # a third part tells of the stack
        return f"the case's definition has changed too: {now.detail}"
    if origin and policy.has_crept(origin, was, now):
        return f"the error has grown from {origin.error:.2g}: {now.detail}"
    has_grown = was.as_failed.outcome is now.as_failed.outcome is Outcome.FAIL and policy.has_grown(was, now)
    return f"the error has grown from {was.error:.2g}: {now.detail}" if has_grown else now.detail


def share(error: float | None, allowance: float | None) -> float:
    """How much of its allowance an error takes."""
    return error / allowance if error and allowance else 0.0


def grouped(changes: list[tuple[Result, Result, str]]) -> list[Group]:
    """The worst first, among the groups and within each. A limit of the stack is one group, whatever the ops."""
    groups: dict[tuple[str, str, str, str], Group] = {}
    for was, now, cause in sorted(changes, key=lambda change: (_troubled(*change[:2]).severity, change[0].case)):
        key = "" if _troubled(was, now).is_limit else now.op, was.outcome, now.outcome, _gist(cause)
        if key not in groups:
            groups[key] = Group(key[0], was.outcome.value, now.outcome.value, cause, [])
        groups[key].cases.append(now.case)
    return [
        group._replace(op=group.op or some(sorted({case.op for case in group.cases}), 3)) for group in groups.values()
    ]


def _troubled(was: Result, now: Result) -> Result:
    return was if now.works else now


@lru_cache(maxsize=1 << 16)
def _gist(cause: str) -> str:
    """A cause without the places, values and sizes that differ from one case to the next."""
    return re.sub(r"\[[\d, ]*\]|\([\d, ]*\)|\b0x\w+|[-+]?\b(?:\d[\d.]*(?:e[-+]?\d+)?|inf|nan)\b", "", cause)


def _find_gaps(sides: list[Evidence], scope: Scope, shared: set[CaseId], remedy: Remedy, report: CheckReport) -> None:
    old, new = sides[0], sides[-1]
    open_cases = [case for case in scope.cases if case not in shared]
    sampled = cache(lambda: set(map(_without_sample, shared)))
    gaps: dict[tuple[Evidence, str, str], list[CaseId]] = defaultdict(list)
    notes: dict[tuple[str, str], list[CaseId]] = defaultdict(list)
    for case in open_cases:
        lacks = {side: lack for side in sides if (lack := side.lack(case))}
        kind, reason = next(iter(lacks.values()))
        if _needs_no_pair(old, new, case):
            notes["no-binding", ""].append(case)
        elif _neither_can(sides, list(lacks.values())) and _without_sample(case) in sampled():
            notes["excused", reason].append(case)
        else:
            for side, (kind, reason) in lacks.items():
                gaps[side, kind, reason].append(case)
    for (side, kind, reason), cases in gaps.items():
        commands = [] if kind == "unbound" else [remedy(side.stack, scope, cases)]
        report.gaps.append(_about(kind, cases, *commands, stack=side.stack.title, reason=reason))
    report.notes += [_about(kind, cases, reason=reason) for (kind, reason), cases in notes.items()]
    if lacking := sorted({name for side in sides for name in scope.untested(side.bound)}):
        report.gaps.append(remark("uncovered", ops=some(lacking, 20)))


def _find_unproven(old: Evidence, new: Evidence, scope: Scope, shared: set[CaseId], report: CheckReport) -> None:
    failing = {
        case
        for case in shared & old.troubled & new.troubled
        if policy.never_works(old.results[case], new.results[case])
    }
    if failing and (ops := sorted({case.op for case in failing} - {case.op for case in shared - failing})):
        is_asked = scope.workload or scope.ops or failing == shared
        (report.gaps if is_asked else report.notes).append(remark("never-passed", ops=some(ops)))


def _needs_no_pair(old: Evidence, new: Evidence, case: CaseId) -> bool:
    """A case that one side cannot express is harmless if it had no way to break."""
    if case in new.bound:
        return case not in old.bound and case in new.results and case not in new.findings
    return case not in old.bound or case in old.findings


def _neither_can(sides: list[Evidence], lacks: list[tuple[str, str]]) -> bool:
    """Both tried, and stood back for the same reason, such as the size of the card."""
    limits = {("not-run", Reason.TOO_LARGE)}, {("not-run", Reason.TOO_COARSE)}
    return len(lacks) == len(sides) and set(lacks) in limits


def _about(kind: str, cases: Iterable[CaseId], *commands: str, **facts: str) -> Remark:
    ops = [case.op for case in cases]
    return remark(kind, *commands, count=len(ops), ops=some(sorted(set(ops))), **facts)


def _without_sample(case: CaseId) -> tuple[str, str, str]:
    return case.op, case.dtype, case.mode
