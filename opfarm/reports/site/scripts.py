"""The repro scripts of the findings. Releases of a framework that fail a case alike on one kind of device share one."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from concurrent.futures import Executor
from functools import cache
from typing import TYPE_CHECKING, Any

from opfarm.case_id import CaseId
from opfarm.cases.catalogue import Catalogue
from opfarm.errors import SuiteError, UsageError
from opfarm.outcome import Outcome
from opfarm.reports.site.content import SiteContent
from opfarm.runs.run import Result
from opfarm.stacks.stack import Stack

if TYPE_CHECKING:
    from opfarm.cases.case import Case

# Past these, a Case page gives the command that writes its script. One for wrong values costs ten times the others.
_MOST = {True: 800, False: 5000}
_PER_TASK = 20


class Scripts:
    """They are written in `pool`, while the caller does other work."""

    def __init__(self, content: SiteContent, pool: Executor) -> None:
        self._chosen = list(_chosen(content))
        newest = [(content.sides[numbers[-1]], case) for case, numbers in self._chosen]
        stacks, results = [side.stack for side, _ in newest], [side.results[case] for side, case in newest]
        self._texts = pool.map(_script, stacks, results, chunksize=_PER_TASK)

    def wait(self) -> tuple[list[dict[str, Any]], dict[tuple[int, CaseId], int]]:
        """The scripts, and the number of the script for each stack and case that has one."""
        scripts: list[dict[str, Any]] = []
        places = {}
        for (case, numbers), text in zip(self._chosen, self._texts, strict=True):
            if text:
                places.update({(number, case): len(scripts) for number in numbers})
                scripts.append({"stack": numbers[-1], "text": text})
        return scripts, places


def _chosen(content: SiteContent) -> Iterator[tuple[CaseId, list[int]]]:
    """A case, and the stacks that share its script."""
    suite, alike = content.suite, defaultdict(list)
    for number, side in enumerate(content.sides):
        for case in side.findings & suite.ids:
            kind = side.stack.framework, side.stack.device, side.results[case].outcome
            alike[case, kind].append(number)
    turns, queue = Counter[object](), []
    for case, kind in sorted(alike):  # every op and dtype gets one before any gets a second
        turns[case.op, case.dtype, kind] += 1
        queue.append((turns[case.op, case.dtype, kind], case, kind))
    room = dict(_MOST)
    for _, case, kind in sorted(queue):
        has_values = kind[-1] in (Outcome.FAIL, Outcome.FLAKY)
        if room[has_values] and (case in suite.default or not has_values):  # a large reference may take minutes
            room[has_values] -= 1
            yield case, alike[case, kind]


def _script(stack: Stack, result: Result) -> str | None:
    from opfarm.reports.repro.script import repro_script

    try:
        return repro_script(_cases()[result.case], stack, result)
    except (UsageError, SuiteError):  # the command that the page gives instead says why
        return None


@cache
def _cases() -> "dict[str, Case]":
    from opfarm.cases.selection import Selection

    return {case.id: case for case in Selection(tier="large").of(Catalogue())}
