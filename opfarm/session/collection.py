"""Turning the plan into tests. Under xdist, each of its processes does this."""

import gc
import random
import re
from collections import defaultdict
from collections.abc import Generator
from pathlib import Path

import pytest

from opfarm.cases.case import Case
from opfarm.cases.catalogue import SUITE
from opfarm.commands.run_request import plan_of
from opfarm.engine.compiling.cases import AnyCase
from opfarm.errors import UsageError, unknown
from opfarm.session.controller import Controller
from opfarm.session.items import CaseItem, OpFile, SetupItem
from opfarm.stacks.device import device_kinds
from opfarm.stacks.spec import StackSpec

_BUILDS_FILE = (SUITE / "__init__.py").resolve()  # pytest wants a file for each item, and no op has these


class Collection:
    controller: Controller

    def __init__(self, config: pytest.Config) -> None:
        self.config, option = config, config.option
        self._marks = re.findall(r"\w+", re.sub(r"\bnot\s*(\w+|\(.*?\))", "", option.markexpr))  # those it asks for
        self.plan = plan_of(option, [name for name in device_kinds() if name in self._marks])
        self._cases: dict[Path, list[tuple[StackSpec, AnyCase]]] = defaultdict(list)
        if config.args_source is not pytest.Config.ArgsSource.ARGS:
            config.args += [str(folder.resolve()) for folder in option.farm_ops]

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_sessionstart(self) -> Generator[None]:
        """What was asked for must not go untested in silence, as by a misspelt kind of device."""
        known = {"and", "or", *(re.split(r"\W", line)[0] for line in self.config.getini("markers"))}
        for word in set(self._marks) - known:
            raise pytest.UsageError(unknown("device kind or marker", word, device_kinds()))
        files = {op: path.resolve() for path, ops in self.plan.catalogue.files.items() for op in ops}
        for op, path in files.items():
            if op.name in self.plan.selection.ops and not self._is_among_paths(op.name, path):
                raise pytest.UsageError(f"--op {op.name} is not among the tests that were named; add {path}")
        yield
        for spec in map(self.plan.specs.__getitem__, self.controller.stacks):
            for case in self.plan.cases[spec.name]:
                self._cases[files[case.op] if isinstance(case, Case) else _BUILDS_FILE].append((spec, case))

    def _is_among_paths(self, op: str, file: Path) -> bool:
        named = (argument.partition("::") for argument in self.config.args)
        paths = (
            Path(self.config.invocation_params.dir, path) for path, _, test in named if re.match(f"$|{op}\\b", test)
        )
        return any(file.is_relative_to(path.resolve()) for path in paths)

    @pytest.hookimpl(tryfirst=True)
    def pytest_collect_directory(self, path: Path, parent: pytest.Collector) -> pytest.Dir | None:
        """As a package, it would be looked up and imported for every item."""
        return pytest.Dir.from_parent(parent, path=path) if path.resolve() == SUITE.resolve() else None

    def pytest_collect_file(self, file_path: Path, parent: pytest.Collector) -> OpFile | None:
        if (path := file_path.resolve()) not in self._cases and path not in self.plan.catalogue.files:
            return None
        file: OpFile = OpFile.from_parent(parent, path=file_path)
        file.cases, file.controller = self._cases.get(path, []), self.controller
        return file

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(self, session: pytest.Session, items: list[pytest.Item]) -> Generator[None]:
        stacks, plan = self.controller.stacks, self.plan
        order = {(name, case.id): n for n, (name, case) in enumerate((s, c) for s in stacks for c in plan.cases[s])}
        items.sort(key=lambda item: order[item.stack, item.case.id] if isinstance(item, CaseItem) else len(order))
        if (seed := self.config.option.farm_shuffle) is not None:
            random.Random(seed).shuffle(items)
            items.sort(key=lambda item: stacks.index(item.stack) if isinstance(item, CaseItem) else len(stacks))
        yield  # what follows comes after -k and --lf, which must not hide a broken stack
        for name, text in self.controller.setup_errors.items():
            items.append(item := SetupItem.from_parent(session, name=name, nodeid=name))
            item.text = text

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_finish(self, session: pytest.Session) -> None:
        gc.freeze()  # the items live to the end, and every full collection would walk them
        for stack in self.controller.stacks:
            items = (item for item in session.items if isinstance(item, CaseItem) and item.stack == stack)
            try:
                self.controller.announce(stack, [str(item.case.id) for item in items])
            except UsageError as error:
                raise pytest.UsageError(str(error)) from error

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self, item: pytest.Item) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if report.skipped and isinstance(item, CaseItem) and not item.has_run:
            self.controller.skip(item.stack, str(item.case.id))
        return report

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, object, object]:
        """A plugin's timeout ends a worker. The next one starts here, where no test's clock is running."""
        finished = yield
        if isinstance(item, CaseItem) and item.was_abandoned:
            self.controller.restore(item.stack)
        return finished
