"""Bisecting a compile-only stack: its headers first, which take seconds, and only then its import and kernels."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from opfarm.cases.selection import Selection
from opfarm.engine.compiling.cases import IMPORT, HeaderCase, select_builds
from opfarm.engine.compiling.importing import DOES_NOT_BUILD
from opfarm.outcome import Outcome
from opfarm.reports.bisect.culprit import Culprit, Inconclusive, Trial, Tried, bisect
from opfarm.runs.run import Result, Run


def bisect_compiles(
    releases: Sequence[str], selection: Selection, of_headers: Trial, whole: Trial, report: Callable[[Tried], None]
) -> Culprit:
    builds = select_builds(selection)
    if any(isinstance(case, HeaderCase) for case in builds):
        try:
            return bisect(releases, of_headers, report)
        except Inconclusive:
            if IMPORT not in builds:
                raise
    causes: list[str] = []

    def trial(release: str, cases: Sequence[str]) -> list[Run]:
        runs = whole(release, cases)
        causes.extend(f"  {release}: {run.header.setup_error}" for run in runs if run.header.is_broken)
        return list(map(_with_import, runs))

    if IMPORT not in builds:
        return bisect(releases, whole, report)
    try:
        return bisect(releases, trial, report)
    except Inconclusive as error:  # two ends that fail alike must not read as two that work
        raise Inconclusive("\n".join([str(error), *causes])) from error


def _with_import(run: Run) -> Run:
    """A run whose import does not build holds no results, but that is an answer all the same."""
    _, is_broken, cause = (run.header.setup_error or "").partition(DOES_NOT_BUILD)
    failed = Result(IMPORT.id, IMPORT.fingerprint, Outcome.COMPILE_ERROR, cause)
    return replace(run, results=[failed]) if is_broken else run
