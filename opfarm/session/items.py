"""Cases as pytest items."""

import shlex
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import pytest

from opfarm.cases.case import Case
from opfarm.compiling.cases import BuildCase
from opfarm.outcome import Outcome, Reason
from opfarm.runs.run import Result
from opfarm.session.preflight import Bench, Breakdown


class OpFile(pytest.File):
    cases: Mapping[Bench, Sequence[Case | BuildCase]]

    def collect(self) -> Iterator[pytest.Item]:
        for bench, cases in self.cases.items():
            marker = getattr(pytest.mark, bench.stack.device)
            for case in cases:
                name = f"{case.id}[{bench.name}]"
                item = CaseItem.from_parent(self, name=name, nodeid=f"{self.nodeid}::{name}")
                item.case, item.bench = case, bench
                item.add_marker(marker)
                yield item


def parse_node_id(node_id: str) -> tuple[str, str]:
    """The case's id, and the name of its bench."""
    case, _, bench = node_id.rpartition("::")[2].partition("[")
    return case, bench.removesuffix("]")


class Explained(Exception):
    """A failure whose text says it all."""


class _Item(pytest.Item):
    def repr_failure(self, excinfo: pytest.ExceptionInfo[BaseException], style: Any = None) -> Any:
        return str(excinfo.value) if isinstance(excinfo.value, Explained) else super().repr_failure(excinfo, style)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, self.name


class CaseItem(_Item):
    """A crew examines it. Running it then tells pytest the result."""

    case: Case | BuildCase
    bench: Bench
    result: Result | None = None
    seconds = 0.0
    examine: Callable[["CaseItem"], object] | None = None  # if that waits for pytest's word

    @cached_property
    def may_be_skipped(self) -> bool:
        marks = (mark.name in ("skip", "skipif") or not mark.kwargs.get("run", True) for mark in self.iter_markers())
        return bool(self.config.getoption("setuponly", False)) or any(marks)

    def runtest(self) -> None:
        if self.examine:
            self.examine(self)
        result, stack = self.result, self.bench.stack
        assert result
        option = self.config.option
        if result.reason == Reason.LIMIT and not (option.farm_workload or option.farm_op or option.farm_case):
            pytest.skip(f"limit: {result.detail}")  # a finding only for someone who asked for what needs it
        if result.is_finding or result.is_interrupted:
            raise Explained(f"{result.outcome}: {result.detail}\non {stack.title}\nrerun: {self._rerun_command()}")
        if result.outcome is Outcome.NOT_RUN:
            pytest.skip(f"not-run: {result.detail}")

    def _rerun_command(self) -> str:
        folders = [f"--ops={folder.resolve()}" for folder in self.config.option.farm_ops]
        depth = ["--depth=headers"] * self.bench.stack.is_headers_only
        return shlex.join(["opfarm", "run", *self.bench.target.options(), *depth, *folders, f"--case={self.case.id}"])


def cases_on(bench: Bench, items: Sequence[pytest.Item]) -> list[CaseItem]:
    return [item for item in items if isinstance(item, CaseItem) and item.bench is bench]


class SetupItem(_Item):
    """Stands in for all the cases of a stack that did not start."""

    breakdown: Breakdown

    def runtest(self) -> None:
        raise Explained(f"setup-error: {self.breakdown.stack.title}: {self.breakdown.error}")
