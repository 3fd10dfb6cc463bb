"""The pytest process that has the engine: the only one, or under xdist the one that the user started."""

import contextlib
import os
import shlex
from collections.abc import Generator
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, NamedTuple

import pytest

from opfarm.commands.run_request import engine_settings, options_for
from opfarm.engine import Engine, StartedStack
from opfarm.engine.plan import RunPlan, most_workers
from opfarm.engine.pool import Check
from opfarm.errors import NotStored, UsageError
from opfarm.outcome import Outcome, Reason
from opfarm.reports.check.gate import Gate
from opfarm.reports.running import summary
from opfarm.reports.terminal import printable
from opfarm.runs.run import Result
from opfarm.session.remote import Server
from opfarm.stacks.launch.link import close_links

_RUN_NO_TEST = "collectonly", "setuponly", "setupplan", "showfixtures", "show_fixtures_per_test"  # pytest's options
_UNTRIED = "the import was not tried, since {}; --depth headers asks only about the headers"


class Ruling(NamedTuple):
    """What pytest is to make of a case."""

    kind: Literal["pass", "fail", "skip", "xfail"]
    text: str = ""
    stops_session: bool = False


class Controller:
    """Tests call its first four methods. They name a stack by its name, and a case by its id."""

    def __init__(self, config: pytest.Config, plan: RunPlan) -> None:
        self.config, self._plan = config, plan
        self.stacks: list[str] = []  # those that have started
        self.setup_errors: dict[str, str] = {}  # by the name of a test that is to fail
        self._cases = {name: {str(case.id): case for case in cases} for name, cases in plan.cases.items()}
        self._started: dict[str, StartedStack] = {}
        self._engine: Engine | None = None
        self._gate: Gate | None = None
        self._server: Server | None = None

    def announce(self, stack: str, cases: list[str]) -> None:
        if self._engine:
            self._started[stack].announce(cases)

    def run(self, stack: str, case: str, slot: int = 0, check: Check = lambda: None) -> Ruling:
        rulings = []

        def rule(result: Result) -> None:
            rulings.append(self._ruling(self._started[stack], result))

        try:
            self._started[stack].run_case(self._cases[stack][case], slot, check, before_recording=rule)
        except NotStored as error:
            return Ruling("fail", str(error), stops_session=True)
        return rulings[0]

    def skip(self, stack: str, case: str) -> None:
        """Under --baseline it stays interrupted, since a missing result fails."""
        if self._engine and not self._gate:
            with contextlib.suppress(NotStored):
                self._started[stack].skip(self._cases[stack][case])

    def restore(self, stack: str, slot: int = 0) -> None:
        self._started[stack].pool.restore(slot)

    def _ruling(self, started: StartedStack, result: Result) -> Ruling:
        selection, ruling = self._plan.selection, Ruling("pass")
        if result.reason == Reason.LIMIT and not (selection.workload or selection.ops or selection.cases):
            ruling = Ruling("skip", f"limit: {result.detail}")  # a finding only for someone who asked for what needs it
        elif result.is_finding or result.is_interrupted:
            where = f"on {started.stack.title}\nrerun: {self._rerun_command(started, result)}"
            ruling = Ruling("fail", f"{result.outcome}: {result.detail}\n{where}")
        elif result.outcome is Outcome.NOT_RUN:
            ruling = Ruling("skip", f"not-run: {result.detail}")
        if not self._gate:
            return ruling
        now, change = self._gate.judge(started.spec.name, result)
        if change:
            told = ruling.text if ruling.kind == "fail" else f"{now.outcome}: {now.detail}"
            return Ruling("fail", f"{told}\nchanged: {change}")
        return Ruling("xfail", f"known {now.outcome}: {now.detail}") if ruling.kind == "fail" else ruling

    def _rerun_command(self, started: StartedStack, result: Result) -> str:
        spec = replace(started.spec, headers_only=started.stack.is_headers_only)
        folders = [f"--ops={folder.resolve()}" for folder in self.config.option.farm_ops]
        options = options_for(spec, started.startup.installation.python)
        return shlex.join(["opfarm", "run", *options, *folders, f"--case={result.case}"])

    @pytest.hookimpl(optionalhook=True, tryfirst=True)
    def pytest_xdist_auto_num_workers(self) -> int | None:
        is_set = "PYTEST_XDIST_AUTO_NUM_WORKERS" in os.environ
        return None if is_set else max(map(most_workers, self._plan.installations))

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionstart(self) -> None:
        try:
            workers = self._xdist_processes()
            if any(vars(self.config.option).get(name) for name in _RUN_NO_TEST):
                self.stacks = [installation.spec.name for installation in self._plan.installations]
            else:
                self._start(workers)
            self._server = Server(self) if workers else None
        except UsageError as error:  # inside a session, pytest takes any other for its own bug
            raise pytest.UsageError(str(error)) from error

    def _start(self, workers: int) -> None:
        option = self.config.option
        settings = engine_settings(option, self.config.rootpath / "results")
        engine = self._engine = Engine(self._plan.catalogue, say=self._say, **settings)
        engine.start_plan(self._plan, workers)
        self._started = {started.spec.name: started for started in engine.stacks}
        self.stacks = list(self._started)
        for spec, (stack, error, _, card) in engine.recorder.breakdowns:
            name = "-".join(filter(None, [spec.name, card]))
            self.setup_errors[f"setup[{name}]"] = f"setup-error: {stack.title}: {error}"
        for name, started in self._started.items():
            if obstacle := started.startup.obstacle:  # a job that asks whether the release builds has no answer
                self.setup_errors[f"setup[{name}]"] = f"setup-error: {started.stack.title}: {_UNTRIED.format(obstacle)}"
        if option.farm_baseline is not None:
            self._gate = Gate(Path(option.farm_baseline or settings["results"]), engine, self._plan)

    def _xdist_processes(self) -> int:
        if not self.config.pluginmanager.has_plugin("dsession"):
            return 0
        places = [text.rpartition("*") for text in self.config.option.tx]
        if not all(place.startswith("popen") and "via=" not in place for _, _, place in places):
            raise UsageError("xdist's processes must be on this machine; --launcher runs a stack on another")
        return sum(int(count or 1) for count, _, _ in places)

    def _say(self, text: str) -> None:
        """Also from inside a test."""
        terminal, capture = map(self.config.pluginmanager.get_plugin, ("terminalreporter", "capturemanager"))
        with capture.global_and_fixture_disabled() if capture else contextlib.nullcontext():
            if terminal:
                terminal.write_line(printable(text))
                terminal.flush()

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        assert self._server
        node.workerinput["opfarm"] = self._server.address, self._server.key, self.stacks, self.setup_errors

    def pytest_report_header(self) -> list[str]:
        return [f"opfarm: {started.stack.title} ({started.stack.chip})" for started in self._started.values()]

    @pytest.hookimpl(wrapper=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Generator[None, object, object]:
        """Each of the baseline's objections fails as a test of its own, so that every plugin sees it."""
        finished = yield
        for group, name, text in self._gate.objections() if self._gate else ():
            session.testscollected += 1
            for when, outcome, told in (("call", "failed", printable(text)), ("teardown", "passed", None)):
                report = pytest.TestReport(f"{group}::{name}", (group, None, name), {}, outcome, told, when)  # type: ignore[arg-type]
                self.config.hook.pytest_runtest_logreport(report=report)
        return finished

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if engine := self._engine:
            engine.close()
            if engine.met_internal_error:
                session.exitstatus = pytest.ExitCode.INTERNAL_ERROR
            elif session.exitstatus == pytest.ExitCode.OK and not engine.is_complete:
                session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        sections = {"opfarm": self._engine and list(summary(self._engine, self._plan))}
        for title, lines in {**sections, "baseline": self._gate and self._gate.summary()}.items():
            if lines:
                terminalreporter.section(title)
                terminalreporter.line(printable("\n".join(lines)))

    def pytest_unconfigure(self) -> None:
        for opened in filter(None, [self._server, self._engine]):
            opened.close()
        close_links()
