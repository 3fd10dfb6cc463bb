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
    was_abandoned = False

    def runtest(self) -> None:
        self.was_abandoned = True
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


class CaseGroup(pytest.Collector):
    """An op that was named on the command line, as in `ops/activations.py::silu`. Its tests keep their ids."""

    cases: Sequence[tuple[StackSpec, AnyCase]]
    controller: Controller

    def collect(self) -> Iterator[Any]:
        file = self.getparent(OpFile)
        assert file
        for spec, case in self.cases:
            name = f"{case.id}[{spec.name}]"
            item = CaseItem.from_parent(self, name=name, nodeid=f"{file.nodeid}::{name}")
            item.case, item.stack, item.controller = case, spec.name, self.controller
            item.add_marker(spec.device)
            if isinstance(case, Case) and (case.tier == "large" or case.mode == "graph"):
                item.add_marker("slow")
            yield item


class OpFile(CaseGroup, pytest.File):
    named_ops: Sequence[str]

    def collect(self) -> Iterator[pytest.Item | pytest.Collector]:
        for op in self.named_ops:
            if cases := [(spec, case) for spec, case in self.cases if case.id.op == op]:
                group = CaseGroup.from_parent(self, name=op)
                group.cases, group.controller = cases, self.controller
                yield group
        yield from (item for item in super().collect() if item.case.id.op not in self.named_ops)
