"""A run in the terminal: a mark for each case, and then what was stored."""

import gc
import os
import sys
from collections.abc import Iterator
from contextlib import closing
from typing import Any

from opfarm.engine.engine import Engine, WorkerCount
from opfarm.engine.plan import RunPlan
from opfarm.outcome import Outcome
from opfarm.reports.check.report import remark
from opfarm.reports.terminal import limit_lines, printable, tally
from opfarm.runs.run import Result, Run

_MARKS_PER_LINE = 72
_FINDINGS_SHOWN = 10


class Marks:
    """As pytest prints them. `say` is for the engine's own messages, which any thread may have."""

    def __init__(self) -> None:
        self._column = 0

    def add(self, result: Result, share: float) -> None:
        is_skipped = result.is_limit or (result.outcome is Outcome.NOT_RUN and not result.is_interrupted)
        mark = "s" if is_skipped else "F" if result.is_finding or result.is_interrupted else "."
        self._column = (self._column + 1) % _MARKS_PER_LINE
        sys.stdout.write(mark if self._column else f"{mark} [{share:4.0%}]\n")
        sys.stdout.flush()

    def say(self, text: str) -> None:
        print("\n" * bool(self._column) + printable(text), flush=True)
        self._column = 0


def run_aloud(
    plan: RunPlan, workers: WorkerCount = None, shuffle: int | None = None, **settings: Any
) -> tuple[int, list[Run]]:
    """The exit status of `opfarm run`, and the stored runs. `settings` are the engine's."""
    marks = Marks()
    engine = Engine(plan.catalogue, say=marks.say, **settings)
    gc.freeze()  # the suite lives to the end, and every full collection would walk it
    try:
        with engine, closing(engine.run_plan(plan, workers, shuffle)) as results:
            for count, result in enumerate(results, 1):
                marks.add(result, count / sum(len(plan.cases[started.spec.name]) for started in engine.stacks))
    finally:
        for line in summary(engine, plan):
            marks.say(line)
    return os.EX_SOFTWARE if engine.met_internal_error else int(not engine.is_complete), engine.runs


def summary(engine: Engine, plan: RunPlan) -> Iterator[str]:
    recorder = engine.recorder
    for path, run in recorder.stored.items():
        header = run.header
        state = f"setup-error: {header.setup_error}" if header.setup_error else tally(header.counts)
        yield f"{header.stack.title}: {state}{'' if header.complete or header.setup_error else ' (incomplete)'}"
        yield f"  stored in {path}"
        yield from (f"  {line}" for line in limit_lines(run.results))
    if recorder.log.is_used:
        yield f"the full logs are in {recorder.log.path}"
    if recorder.refusal:
        yield recorder.refusal
    for started in engine.stacks:
        if uncovered := plan.uncovered(started.stack):
            yield f"{started.stack.title}: not enough evidence: {remark('uncovered', ops=', '.join(uncovered)).text}"


def findings(runs: list[Run]) -> Iterator[str]:
    for run in runs:
        found = [r for r in run.results if (r.is_finding and not r.is_limit) or r.is_interrupted]
        found.sort(key=lambda result: (result.is_finding, result.severity, result.case))
        if found:
            yield f"\n{run.header.stack.title}:"
        yield from (f"  {result.case}\n    {result.outcome}: {result.detail}" for result in found[:_FINDINGS_SHOWN])
        if len(found) > _FINDINGS_SHOWN:
            yield f"  and {len(found) - _FINDINGS_SHOWN} more: see `opfarm show --op NAME`"
