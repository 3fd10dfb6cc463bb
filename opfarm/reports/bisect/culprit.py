"""One case across a framework's releases."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from opfarm.case_id import CaseId
from opfarm.errors import UsageError
from opfarm.outcome import Outcome
from opfarm.reports.bisect.search import find_change
from opfarm.runs import policy
from opfarm.runs.run import Result, Run

Trial = Callable[[str, Sequence[str]], Sequence[Run]]  # runs a release on these cases, or with none on all selected

# A flaky case could send the search either way.
_NO_ANSWER = (Outcome.NOT_RUN, Outcome.SETUP_ERROR, Outcome.FLAKY)
_VERBS = {policy.Change.FIXED: "fixed", policy.Change.REGRESSION: "broke"}


class Inconclusive(Exception):
    """The two ends give nothing to search for."""


class Tried(NamedTuple):
    release: str
    outcome: Outcome
    detail: str


@dataclass(frozen=True)
class Culprit:
    case: CaseId
    verb: str  # fixed, broke, or changed: from one failure to another that is no worse
    before: Tried
    after: Tried
    skipped: list[Tried]  # between the two, with no answer
    steps: list[Tried]  # every release tried, in that order


def bisect(releases: Sequence[str], trial: Trial, report: Callable[[Tried], None]) -> Culprit:
    """`releases` run from one end to the other, oldest first."""
    first, last = (_answers(release, trial(release, ())) for release in (releases[0], releases[-1]))
    case = _changed_case(first, last, releases)
    results = {0: first[case], len(releases) - 1: last[case]}
    steps: dict[int, Tried] = {}

    def note(position: int) -> None:
        steps[position] = Tried(releases[position], results[position].outcome, results[position].detail)
        report(steps[position])

    for position in results:
        note(position)
    # The search follows one end's own fault, so that another fault on the way does not lead it astray.
    follows_last = last[case].is_finding
    followed = _state((last if follows_last else first)[case])

    def is_like_first(position: int) -> bool | None:
        result = results[position] = _result(case, trial(releases[position], [case]))
        note(position)
        return None if result.outcome in _NO_ANSWER else (_state(result) == followed) != follows_last

    low, high = find_change(len(releases), is_like_first)
    verb = _VERBS.get(policy.change(results[low], results[high]), "changed")
    return Culprit(case, verb, steps[low], steps[high], [steps[i] for i in range(low + 1, high)], list(steps.values()))


def _state(result: Result) -> tuple[Outcome, str]:
    """What must agree for two results to be the same: for a compile error, its file and message but not its line."""
    if result.outcome is not Outcome.COMPILE_ERROR:
        return result.outcome, ""
    return result.outcome, re.sub(r"\S*/|\S*_op\.cc|[:(]\d+\)?", "", result.detail)


def _result(case: CaseId, runs: Sequence[Run]) -> Result:
    found = (result for run in runs for result in run.results if result.case == case)
    return next(found, None) or Result(case, "", Outcome.SETUP_ERROR, _cause(runs))


def _cause(runs: Sequence[Run]) -> str:
    causes = [run.header.setup_error for run in runs] + [result.detail for run in runs for result in run.results]
    return next(filter(None, causes), "no case ran").partition("\n")[0]


def _answers(release: str, runs: Sequence[Run]) -> dict[CaseId, Result]:
    if answers := {r.case: r for run in runs for r in run.results if r.outcome not in _NO_ANSWER}:
        return answers
    raise Inconclusive(f"{release} gives no answer, so it cannot be an end: {_cause(runs)}")


def _changed_case(first: Mapping[CaseId, Result], last: Mapping[CaseId, Result], releases: Sequence[str]) -> CaseId:
    changed = [case for case in first if case in last and _state(first[case]) != _state(last[case])]
    ends = f"{releases[0]} and {releases[-1]}"
    if not changed:
        raise Inconclusive(f"no case differs between {ends}; a change that was undone in between needs nearer ends")
    if len(changed) > 1:
        changed.sort(key=lambda case: (min(first[case].severity, last[case].severity), case))
        lines = [f"  {case}: {first[case].outcome} -> {last[case].outcome}" for case in changed[:20]]
        raise UsageError("\n".join([f"{len(changed)} cases differ between {ends}; name one with --case", *lines]))
    return changed[0]
