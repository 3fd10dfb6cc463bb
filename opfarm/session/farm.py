"""One pytest session of the suite: start the stacks, collect their cases, and have crews work through them."""

import gc
import os
import random
from collections import defaultdict
from collections.abc import Generator, Sequence
from contextlib import closing
from itertools import zip_longest
from pathlib import Path

import pytest
from threadpoolctl import threadpool_limits

from opfarm.cases.case import Case
from opfarm.cases.catalogue import SUITE
from opfarm.compare.report import remark
from opfarm.compiling.cases import BuildCase
from opfarm.errors import SetupError, UsageError
from opfarm.runs.privacy import Scrubber
from opfarm.runs.table import printable
from opfarm.session.crew import Crew
from opfarm.session.items import CaseItem, OpFile, SetupItem, cases_on
from opfarm.session.plan import Plan
from opfarm.session.preflight import Bench, Breakdown, Preflight
from opfarm.session.recorder import Recorder
from opfarm.session.relauncher import Relauncher, run_preflight
from opfarm.session.resuming_crew import ResumingCrew
from opfarm.stacks.stack import Stack
from opfarm.suite.op import Op
from opfarm.supervisor import memory

_BUILDS_FILE = (SUITE / "__init__.py").resolve()  # pytest wants a file for each item, and no op has these
_UNTRIED = "the import was not tried, since {}; --depth headers asks only about the headers"


class Farm:
    recorder: Recorder
    relaunchers: dict[str, Relauncher]

    def __init__(self, config: pytest.Config) -> None:
        self.config, self.plan = config, Plan(config.option)
        config.option.numprocesses = 0  # the plan has read xdist's -n, and crews do its work
        self.preflight = Preflight(self.plan, self._say)
        self._cases: dict[tuple[str, Op], list[Case]] = defaultdict(list)  # by compiling device kind, or else by ""
        compiled = [(device, compiles.kernels) for device, compiles in self.plan.compiles.items()]
        for device, cases in ("", self.plan.cases), *compiled:
            for case in cases:
                self._cases[device, case.op].append(case)
        if config.args_source is not pytest.Config.ArgsSource.ARGS:
            config.args += [str(folder.resolve()) for folder in config.option.farm_ops]

    def _say(self, text: str) -> None:
        if terminal := self.config.pluginmanager.get_plugin("terminalreporter"):
            terminal.write_line(printable(text))
            terminal.flush()

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionstart(self) -> None:
        if self.config.option.collectonly:
            self.preflight.benches = [Bench(subject.target, subject.as_asked()) for subject in self.plan.subjects]
        else:
            try:
                self._start_stacks()
            except (UsageError, SetupError) as error:  # inside a session, pytest takes any other for its own bug
                raise pytest.UsageError(str(error)) from error

    def _start_stacks(self) -> None:
        option = self.config.option
        folder = option.farm_results or self.config.rootpath / "results"
        try:
            folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise UsageError(f"runs cannot be stored in {folder}: {error.strerror}") from error
        if not os.access(folder, os.W_OK):
            raise UsageError(f"runs cannot be stored in {folder}: it is not writable")
        scrubber = Scrubber(*self.plan.environments(), launchers=[target.launcher for target in self.plan.targets])
        self.recorder = Recorder(folder, option.farm_runner, scrubber)
        self.config.pluginmanager.register(self.recorder, "opfarm-recorder")
        self.relaunchers = run_preflight(self.preflight, self.recorder)
        self.recorder.benches = self.preflight.benches
        for breakdown in self.preflight.breakdowns:
            self.recorder.record_breakdown(breakdown)
        if option.farm_baseline is not None:
            from opfarm.session.baseline import Baseline

            self.config.pluginmanager.register(Baseline(self.config, self.plan, self.recorder))

    def pytest_report_header(self) -> list[str]:
        return [f"opfarm: {bench.stack.title} ({bench.stack.chip})" for bench in self.preflight.benches]

    @pytest.hookimpl(tryfirst=True)
    def pytest_collect_directory(self, path: Path, parent: pytest.Collector) -> pytest.Dir | None:
        """As a package, it would be looked up and imported for every item."""
        return pytest.Dir.from_parent(parent, path=path) if path.resolve() == SUITE.resolve() else None

    def pytest_collect_file(self, file_path: Path, parent: pytest.Collector) -> OpFile | None:
        path = file_path.resolve()
        cases = {bench: self._cases_in(path, bench.stack) for bench in self.preflight.benches}
        if not (path in self.plan.catalogue.files or any(cases.values())):
            return None
        file: OpFile = OpFile.from_parent(parent, path=file_path)
        file.cases = cases
        return file

    def _cases_in(self, path: Path, stack: Stack) -> Sequence[Case | BuildCase]:
        device = stack.device if stack.is_compile_only else ""
        if device and path == _BUILDS_FILE:
            return self.plan.compiles[device].builds
        return [case for op in self.plan.catalogue.files.get(path, ()) for case in self._cases[device, op]]

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(self, session: pytest.Session, items: list[pytest.Item]) -> Generator[None]:
        # Together, so that one worker loads the compiler for them; and first, since they take the longest.
        items.sort(key=lambda item: not (isinstance(item, CaseItem) and item.case.id.endswith("/graph")))
        yield  # after -k and --lf, which must not hide a broken stack
        if self.config.option.farm_shuffle is not None:
            random.Random(self.config.option.farm_shuffle).shuffle(items)
        untried = [  # its headers are stored, but a job that asks whether the release builds has no answer
            Breakdown(bench.target, bench.stack, SetupError(_UNTRIED.format(bench.obstacle)))
            for bench in self.preflight.benches
            if bench.obstacle
        ]
        for breakdown in *self.preflight.breakdowns, *untried:
            item = SetupItem.from_parent(session, name=f"setup[{breakdown.name}]", nodeid=f"setup[{breakdown.name}]")
            item.breakdown = breakdown
            items.append(item)

    def pytest_runtestloop(self, session: pytest.Session) -> bool | None:
        """As pytest's own, which is left to deal with collection errors and --collect-only."""
        option = self.config.option
        if option.collectonly or (session.testsfailed and not option.continue_on_collection_errors):
            return None
        gc.freeze()  # the items live to the end, and every full collection would walk them
        memory.keep_freed_blocks()
        with closing(self._ready(session.items)) as items:
            for item, following in items:
                self.config.hook.pytest_runtest_protocol(item=item, nextitem=following)
                if session.shouldfail:
                    raise session.Failed(session.shouldfail)
                if session.shouldstop:
                    raise session.Interrupted(session.shouldstop)
        return True

    def _ready(self, items: list[pytest.Item]) -> Generator[tuple[pytest.Item, pytest.Item | None]]:
        """Stack by stack, so that no two share a card; then whatever is no case. Each with the next, if it is known."""
        for bench in self.preflight.benches:
            with closing(self._examined(bench, cases_on(bench, items))) as own:
                yield from ((item, None) for item in own)
        others = [item for item in items if not isinstance(item, CaseItem)]
        yield from zip_longest(others, others[1:])

    def _examined(self, bench: Bench, items: list[CaseItem]) -> Generator[CaseItem]:
        def record(error: SetupError, card: str) -> None:
            self.recorder.record_breakdown(Breakdown(bench.target, bench.stack, error, bench.build, card))

        relauncher = self.relaunchers.get(bench.name)
        crew = ResumingCrew(bench, relauncher) if relauncher else Crew(bench.stations, record)
        try:
            with threadpool_limits(1 if len(bench.stations) > 1 else None):  # every core may have a worker already
                yield from crew.work([item for item in items if not item.may_be_skipped])
                for item in items:
                    if item.may_be_skipped:
                        item.examine = lambda item: list(crew.work([item]))
                        yield item
        finally:
            crew.dismiss()

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self, item: pytest.Item) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if isinstance(item, CaseItem) and report.when == "call":
            vars(report).update(farm_result=item.result, duration=item.seconds)
        return report

    @pytest.hookimpl(trylast=True)
    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        for bench in self.preflight.benches:
            if uncovered := self.plan.uncovered(bench.stack):
                text = remark("uncovered", ops=", ".join(uncovered)).text
                terminalreporter.line(printable(f"{bench.stack.title}: not enough evidence: {text}"), yellow=True)

    def pytest_unconfigure(self) -> None:
        self.preflight.close()
