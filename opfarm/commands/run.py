"""`opfarm run`: pytest on the suite, from any folder and with none of that folder's configuration."""

import argparse
import contextlib
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from opfarm.cases.catalogue import SUITE
from opfarm.errors import SetupError, UsageError
from opfarm.runs.run import Run
from opfarm.runs.table import json_lines, printable
from opfarm.session import options
from opfarm.stacks.device import device_kinds
from opfarm.stacks.stack import Unavailable

USAGE_ERROR = 2

_FINDINGS_SHOWN = 10
# Each of pytest's plugins adds to every case.
_UNUSED_PLUGINS = "cacheprovider capture logging skipping threadexception tmpdir unraisableexception warnings"


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--device", type=str.lower, choices=list(device_kinds()), help="default: cpu, or the stack's")
    options.declare(parser.add_argument)
    parser.add_argument("-n", dest="workers", metavar="N", help="how many workers (default: one per core or card)")
    parser.add_argument("--json", action="store_true", help="print a line of JSON for each case")
    parser.set_defaults(farm_results=Path("results"))


def main(args: argparse.Namespace) -> int:
    with contextlib.redirect_stdout(sys.stderr if args.json else sys.stdout):
        status, runs = run_suite(args)
    if args.json:
        sys.stdout.writelines(f"{line}\n" for run in runs for line in json_lines(run.header, run.results))
    else:
        _print_findings(runs)
    return status


def parse(arguments: Sequence[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="opfarm run")
    configure(parser)
    return parser.parse_args(arguments)


def run_version(
    part: str, version: str, device: str, results: Path, workload: str | None = None, cases: Sequence[str] = ()
) -> int:
    """Run each declared stack with `part` at `version` that this machine can have, as `opfarm run` would.

    A release that matrix.yaml does not list borrows the nearest entry. If there is no such stack, nothing is recorded.
    """
    from opfarm.session.subject import Subject
    from opfarm.stacks.declared import load_declared, named, names_with

    listed, names, reasons = load_declared(), [], []
    for name in names_with(listed, part, version, device):
        try:
            Subject.of(named(listed, name)).prepare(print)
        except Unavailable as error:
            reasons.append(f"{name}: {error}")
            continue
        except SetupError:  # the stack's own failure, which the run records
            pass
        names.append(name)
    if not names:
        raise UsageError("\n".join([f"this machine cannot have {part} {version} on {device}", *reasons]))
    arguments = [*(f"--stack={name}" for name in names), *(f"--case={case}" for case in cases)]
    return run_suite(parse([*arguments, f"--results={results}", *([f"--workload={workload}"] if workload else [])]))[0]


def run_suite(args: argparse.Namespace) -> tuple[int, list[Run]]:
    """The exit status, and the runs that were stored."""
    import pytest

    arguments = ["-c", os.devnull, f"--rootdir={SUITE.parent}", "--noconftest"]
    arguments += [f"-pno:{plugin}" for plugin in _UNUSED_PLUGINS.split()]
    arguments += ["-p", "xdist.plugin", "-p", "opfarm.session.plugin", "--assert=plain"]
    arguments += ["-q", "--tb=no", "-rN", "-m", args.device or "", str(SUITE)]
    arguments += [str(folder.resolve()) for folder in args.farm_ops]
    arguments += [f"--numprocesses={args.workers}"] if args.workers else []
    for name, given in vars(args).items():
        if name.startswith("farm_") and given is not None:
            flag = "--" + name.removeprefix("farm_").replace("_", "-")
            arguments += [f"{flag}={value}" for value in (given if isinstance(given, list) else [given])]
    os.environ.update(PYTEST_DISABLE_PLUGIN_AUTOLOAD="1", PYTEST_ADDOPTS="", PYTEST_PLUGINS="")
    witness = _Witness()
    status = pytest.main(arguments, [witness])
    if status == pytest.ExitCode.USAGE_ERROR:
        return USAGE_ERROR, []
    if witness.interrupted:
        raise KeyboardInterrupt  # pytest has stored the runs, and swallowed it
    if status == pytest.ExitCode.INTERNAL_ERROR:
        return os.EX_SOFTWARE, witness.runs
    finished = status in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED) and not witness.unstored
    return int(not (finished and witness.runs and all(run.header.complete for run in witness.runs))), witness.runs


class _Witness:
    def __init__(self) -> None:
        self.runs: list[Run] = []
        self.interrupted = self.unstored = False

    def pytest_keyboard_interrupt(self, excinfo: Any) -> None:
        self.interrupted = excinfo.type is KeyboardInterrupt

    def pytest_unconfigure(self, config: Any) -> None:
        if recorder := config.pluginmanager.get_plugin("opfarm-recorder"):
            self.runs = [run for _, run in recorder.stored]
            self.unstored = bool(recorder.refusal)


def _print_findings(runs: list[Run]) -> None:
    for run in runs:
        findings = [r for r in run.results if (r.is_finding and not r.is_limit) or r.is_interrupted]
        findings.sort(key=lambda result: (result.is_finding, result.severity, result.case))
        if findings:
            print(f"\n{run.header.stack.title}:")
        for result in findings[:_FINDINGS_SHOWN]:
            print(printable(f"  {result.case}\n    {result.outcome}: {result.detail}"))
        if len(findings) > _FINDINGS_SHOWN:
            print(f"  and {len(findings) - _FINDINGS_SHOWN} more: see `opfarm show --op NAME`")
