"""`--baseline`: known findings are expected, so a job goes red only on a change, or for want of evidence."""

import threading
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

from opfarm.case_id import COMPILE, CaseId
from opfarm.engine import Engine
from opfarm.engine.plan import RunPlan
from opfarm.errors import UsageError, some
from opfarm.outcome import Outcome
from opfarm.reports.check.lineage import predecessors
from opfarm.reports.check.report import Remark, remark
from opfarm.reports.check.rule import Evidence, cause_of, doubts_about, looser_precision
from opfarm.runs.listing import Listing, Stored
from opfarm.runs.matrix import Archive, Column, is_in_place_of
from opfarm.runs.merging import merged
from opfarm.runs.policy import Change, change, never_works
from opfarm.runs.run import Header, Result, Side
from opfarm.runs.runfile import stamp_of
from opfarm.runs.suite_index import SuiteIndex, index_suite, shipped_suite

UNACCEPTED = ".unaccepted"  # beside a run that changed something, which no later baseline then reads


class _Past:
    """What is on record for one stack before this session."""

    def __init__(self, header: Header, accepted: Archive, everything: Archive) -> None:
        self.header, self.stack = header, header.stack
        others = [other.id for other in predecessors(header.stack, accepted.headers)]
        stacks = {each.stack.id: each.stack for each in accepted.headers}
        self._stacks = [stacks[name] for name in (self.stack.id, *others) if name in stacks]
        self._column = cache(lambda number: accepted.column(self._stacks[number]))
        self.origin = partial(accepted.origin, self.stack)
        self.nearest = next(self._columns(), None)
        is_recorded = any(each.stack == self.stack for each in everything.headers)
        unread = Column(header, doubts=everything.unreadable(self.stack.id))
        self.own = everything.column(self.stack) if is_recorded else unread
        broken = everything.breakdowns(self.stack)
        self.own.breakdowns = [
            old for old in broken if not (old.started == header.started or is_in_place_of(header, old))
        ]

    def _columns(self) -> Iterator[Column]:
        """The stack's own, then the nearest others: an upgrade is judged by what it changes."""
        return (column for column in map(self._column, range(len(self._stacks))) if column.cells)

    def known(self, case: CaseId) -> Result | None:
        found = (column.cells.get(case) for column in self._columns())
        return next((result for result in found if result and result.outcome is not Outcome.NOT_RUN), None)

    def with_result(self, result: Result) -> Result:
        """A pass does not erase a failure, accepted or not."""
        if result.outcome is Outcome.NOT_RUN:
            return result
        sides = [side for side in self.own.sides(result.case) if side.result.fingerprint == result.fingerprint]
        sides = [side for side in sides if side.result.outcome is not Outcome.NOT_RUN]
        return merged([Side(self.header.runner, self.header.started, result), *sides])

    def objections(self, suite: SuiteIndex) -> Iterator[Remark]:
        yield from doubts_about([Evidence(column, suite) for column in filter(None, [self.nearest, self.own])])
        yield from looser_precision(self.nearest.stack, self.stack) if self.nearest else ()


class Objection(NamedTuple):
    """A reason to fail that no case of this run gives."""

    group: str
    name: str
    text: str


class Gate:
    def __init__(self, folder: Path, engine: Engine, plan: RunPlan) -> None:
        """Make it once the stacks have started. `folder` has the runs that are known."""
        if not folder.is_dir():
            raise UsageError(f"--baseline {folder}: there is no such folder of runs")
        self.folder, self.plan, self.recorder = folder, plan, engine.recorder
        self.results = engine.recorder.folder or folder
        own_folders = list(plan.catalogue.packages.values())[1:]
        self.suite = index_suite(own_folders) if own_folders else shipped_suite()
        self._unaccepted = {(path.parent.name, path.stem) for path in folder.glob(f"*/*{UNACCEPTED}")}
        listing = Listing(folder)
        self.accepted = Archive(listing, self.suite, filter(self._is_accepted, listing.runs))
        self.accepted.is_dropped = self._has_left
        everything = Archive(listing if folder == self.results else Listing(self.results), self.suite)
        self.pasts = {}  # by the stack's name, as are the next two
        for started in engine.stacks:
            cards = [case_runner.card for case_runner in started.startup.case_runners]
            header = replace(self.recorder.header_of(started.startup), cards=cards)
            self.pasts[started.spec.name] = _Past(header, self.accepted, everything)
        self.seen: dict[str, dict[CaseId, Result]] = defaultdict(dict)
        self.working: dict[str, set[str]] = defaultdict(set)  # the ops of which a case has passed, now or before
        self.markers: set[Path] = set()
        self.passed = 0
        self._lock = threading.Lock()

    def _has_left(self, case: CaseId) -> bool:
        return case not in self.suite.ids and case.mode != COMPILE

    def _is_accepted(self, run: Stored) -> bool:
        is_marked = (run.path.parent.name, stamp_of(run.header.started)) in self._unaccepted
        return not (is_marked or run.header.setup_error)

    def judge(self, name: str, result: Result) -> tuple[Result, str]:
        """All that is known of the case now, and how that has changed: empty if it has not, or for the better.

        Call it before the result is recorded, so that not even a killed run can make a change known.
        """
        with self._lock:
            past, result = self.pasts[name], self.recorder.as_stored(result)
            earlier = self.seen[name].get(result.case)
            result = self.seen[name][result.case] = earlier.then(result) if earlier else result
            now = past.with_result(result)
            if now.works:
                self.working[name].add(result.op)
                known = past.nearest and past.nearest.cells.get(result.case)
                self.passed += bool(known and known.is_finding)
                return now, ""
            origin = past.origin(known := past.known(result.case), now)
            if not never_works(known, now):
                self.working[name].add(result.op)
            if (verdict := change(known, now, origin)).is_safe:
                self.passed += result.works
                return now, ""
            self._withhold(name)
            return now, _explained(verdict, known, now, origin)

    def objections(self) -> Iterator[Objection]:
        """At the end."""
        for name in self.seen:
            for known in self._vanished(name):
                if not change(known, None).is_safe:
                    self._withhold(name)
                    yield Objection("vanished", f"{known.case}[{name}]", _explained(Change.LOST, known, None))
            remarks = list(self.pasts[name].objections(self.suite))
            if any(each.kind == "precision" for each in remarks):
                self._withhold(name)
            if uncovered := self.plan.uncovered(self.pasts[name].stack):
                remarks.append(remark("uncovered", ops=some(uncovered, 20)))
            if unproven := sorted(self._whole_ops(name) - self.working[name] - set(uncovered)):
                remarks.append(remark("never-passed", ops=some(unproven)))
            yield from (Objection("evidence", f"{each.kind}[{name}]", each.text) for each in remarks)

    def _withhold(self, name: str) -> None:
        marker = self.results / self.pasts[name].stack.id / f"{stamp_of(self.recorder.started)}{UNACCEPTED}"
        if marker not in self.markers:
            marker.write_text("This run differs from its baseline. Delete this file to accept it.\n")
            self.markers.add(marker)

    def _whole_ops(self, name: str) -> set[str]:
        """Those that were asked for, and from which nothing such as -k has taken a case."""
        if self.pasts[name].stack.is_compile_only:
            return set()
        cut = {case.id.op for case in self.plan.cases[name] if case.id not in self.seen[name]}
        return {case.op for case in self.seen[name]}.intersection(self.plan.asked) - cut

    def _vanished(self, name: str) -> Iterator[Result]:
        """Cases that this session would have run if the suite still had them."""
        if not (column := self.pasts[name].nearest) or self.plan.selection.cases:
            return
        ran, ids = {case.op for case in self.seen[name]}, self.suite.ids
        in_use = {date for case, date in column.dates.items() if case in ids} | {max(column.dates.values())}
        is_whole = ran >= {result.op for result in column.cells.values() if result.case in ids}
        for case, known in sorted(column.cells.items()):
            is_selected = known.op in ran if known.op in self.suite.ops else is_whole
            if self._has_left(case) and is_selected and column.dates[case] in in_use:
                yield known

    def summary(self) -> list[str]:
        lines = [f"left out: {error}" for error in self.accepted.damaged.values()]
        for past in self.pasts.values():
            if not past.nearest:
                lines.append(f"{past.stack.title}: {self.folder} holds no run of a like stack, so every finding is new")
            elif past.nearest.stack != past.stack:
                lines.append(f"{past.stack.title}: compared with the nearest stack on record, {past.nearest.stack.id}")
        if self.passed:
            lines.append(f"known findings that passed this time: {self.passed}")
        lines += [f"to accept these changes, delete {marker}" for marker in sorted(self.markers)]
        return lines or ["no case has changed"]


def _explained(verdict: Change, known: Result | None, now: Result | None, origin: Result | None = None) -> str:
    if not known:
        return "it was interrupted" if verdict is Change.LOST else "the baseline has no outcome for it"
    if not now:
        return f"it was {known.outcome}, and has left the suite"
    if verdict is Change.NEW:
        return "the baseline knows it only under another definition"
    return f"it was {known.outcome}" + (
        f", and is {now.outcome}: {cause_of(known, now, origin)}" if now.is_finding else ""
    )
