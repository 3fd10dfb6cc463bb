"""Cases as pytest items."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import pytest

from opfarm.cases.case import Case
from opfarm.engine.compiling.cases import AnyCase
from opfarm.session.controller import Controller
from opfarm.stacks.spec import StackSpec


class _Explained(Exception):
    """A failure whose text says it all."""


class _Item(pytest.Item):
    def repr_failure(self, excinfo: pytest.ExceptionInfo[BaseException], style: Any = None) -> Any:
        is_plain = isinstance(excinfo.value, _Explained | pytest.fail.Exception)  # the latter is a plugin's timeout
        return str(excinfo.value) if is_plain else super().repr_failure(excinfo, style)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, self.name


class CaseItem(_Item):
    case: AnyCase
    stack: str
    controller: Controller
    has_run = was_abandoned = False

    def runtest(self) -> None:
        self.has_run = self.was_abandoned = True
        kind, text, stops_session = self.controller.run(self.stack, str(self.case.id))
        self.was_abandoned = False
        if stops_session:
            self.session.shouldfail = text
        if kind == "fail":
            raise _Explained(text)
        if kind != "pass":
            (pytest.skip if kind == "skip" else pytest.xfail)(text)


class SetupItem(_Item):
    """Stands in for all the cases of a stack that did not start."""

    text: str

    def runtest(self) -> None:
        raise _Explained(self.text)


class OpFile(pytest.File):
    cases: Sequence[tuple[StackSpec, AnyCase]]
    controller: Controller

    def collect(self) -> Iterator[pytest.Item | pytest.Collector]:
        named = {argument.partition("::")[2] for argument in self.config.args}
        groups: dict[str, OpGroup] = {}
        for spec, case in self.cases:
            name, op = f"{case.id}[{spec.name}]", case.id.op
            is_grouped = op in named and name not in named
            if is_grouped and op not in groups:
                groups[op] = OpGroup.from_parent(self, name=op)
                groups[op].items = []
            item = CaseItem.from_parent(groups[op] if is_grouped else self, name=name, nodeid=f"{self.nodeid}::{name}")
            item.case, item.stack, item.controller = case, spec.name, self.controller
            item.add_marker(spec.device)
            if isinstance(case, Case) and (case.tier == "large" or case.mode == "graph"):
                item.add_marker("slow")
            if is_grouped:
                groups[op].items.append(item)
            else:
                yield item
        yield from groups.values()


class OpGroup(pytest.Collector):
    """An op that was named on the command line, as in `ops/activations.py::silu`. Its tests keep their ids."""

    items: list[CaseItem]

    def collect(self) -> list[CaseItem]:
        return self.items
