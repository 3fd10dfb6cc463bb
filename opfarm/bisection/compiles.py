"""Bisecting a compile-only stack: its headers first, which take seconds, and only then its import and kernels."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from opfarm.bisection.history import Change, Inconclusive, Step, Trial, bisect
from opfarm.cases.selection import Selection
from opfarm.compiling.cases import IMPORT, HeaderCase, select_builds
from opfarm.compiling.importing import DOES_NOT_BUILD
from opfarm.outcome import Outcome
from opfarm.runs.run import Result, Run


def bisect_compiles(
    releases: Sequence[str], selection: Selection, trial_at: Callable[[str], Trial], report: Callable[[Step], None]
) -> Change:
    """`trial_at` takes a value of --depth."""
    builds = select_builds(selection)
    if any(isinstance(case, HeaderCase) for case in builds):
        try:
            return bisect(releases, trial_at("headers"), report)
        except Inconclusive:
            if IMPORT not in builds:
                raise

    def trial(release: str, cases: Sequence[str]) -> list[Run]:
        runs = trial_at("all")(release, cases)
        return [_with_import(run) if IMPORT in builds else run for run in runs]

    return bisect(releases, trial, report)


def _with_import(run: Run) -> Run:
    """A run whose import does not build holds no results, but that is an answer all the same."""
    _, is_broken, cause = (run.header.setup_error or "").partition(DOES_NOT_BUILD)
    failed = Result(IMPORT.id, IMPORT.fingerprint, Outcome.COMPILE_ERROR, cause)
    return replace(run, results=[failed]) if is_broken else run
