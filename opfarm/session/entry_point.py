"""What pytest loads wherever opfarm is installed. It declares no option, and does nothing in other projects.

pytest picks its root folder before it knows the options that a conftest.py brings, and so takes the PATH of
`--python PATH` for a test to run. Where the suite is asked for, this has it pick again, without those paths.
"""

import contextlib
import os
import shlex
from collections.abc import Sequence
from pathlib import Path

import pytest
from _pytest.config.findpaths import determine_setup

from opfarm.commands.run_options import declare

PLUGIN = "opfarm.session.plugin"


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config, parser: pytest.Parser, args: list[str]) -> None:
    given = early_config.invocation_params
    typed = [*shlex.split(os.environ.get("PYTEST_ADDOPTS", "")), *map(str, given.args)]
    if (joined := _joined(typed)) == typed or not _asks_for_suite(joined, given.dir):
        return
    known, seen = early_config.known_args_namespace, parser.parse_known_args(joined)
    root, ini, settings, *_ = determine_setup(
        inifile=seen.inifilename,
        override_ini=seen.override_ini,
        args=seen.file_or_dir,
        rootdir_cmd_arg=seen.rootdir or None,
        invocation_dir=given.dir,
    )
    vars(early_config).update(_rootpath=root, _inipath=ini, _inicfg=settings, _inicache={})
    args[:] = [*early_config.getini("addopts"), *joined]
    early_config.pluginmanager.consider_preparse(args)
    known.file_or_dir, known.confcutdir = seen.file_or_dir, seen.confcutdir or str(ini.parent if ini else root)


def _joined(arguments: list[str]) -> list[str]:
    options, joined, arguments = {"--baseline"}, [], list(arguments)
    declare(lambda name, **settings: options.add(name) if "metavar" in settings else None)
    while arguments:
        argument = arguments.pop(0)
        has_value = argument in options and arguments and not arguments[0].startswith("-")
        joined.append(f"{argument}={arguments.pop(0)}" if has_value else argument)
    return joined


def _asks_for_suite(arguments: Sequence[str], folder: Path) -> bool:
    """By `-p`, or by a conftest.py that pytest will load."""
    if any(text.endswith(PLUGIN) for text in arguments) or PLUGIN in os.environ.get("PYTEST_PLUGINS", ""):
        return True
    paths = [folder, *(folder / text.partition("::")[0] for text in arguments if not text.startswith("-"))]
    for parent in {parent for path in paths for parent in (path, *path.parents)}:
        with contextlib.suppress(OSError):
            if PLUGIN.encode() in (parent / "conftest.py").read_bytes():
                return True
    return False
