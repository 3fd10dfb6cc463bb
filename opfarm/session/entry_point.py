"""What pytest loads wherever opfarm is installed. It declares no option, and does nothing in other projects.

pytest picks its root folder and its conftest.py before it knows the options that those bring, and so takes the PATH
of `--python PATH` for a test to run. Where the suite is asked for, this starts pytest again with `--python=PATH`.
"""

import contextlib
import os
import shlex
from collections.abc import Sequence
from pathlib import Path

import pytest

from opfarm.session.options import declare

PLUGIN = "opfarm.session.plugin"

JOINED = pytest.StashKey[list[str]]()


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config, args: list[str]) -> None:
    given = early_config.invocation_params
    joined = _joined(list(map(str, given.args)))
    more = shlex.split(os.environ.get("PYTEST_ADDOPTS", ""))
    if len(joined) + len(_joined(more)) < len(given.args) + len(more) and _asks_for_suite(joined, given.dir):
        os.environ["PYTEST_ADDOPTS"] = shlex.join(_joined(more))
        early_config.stash[JOINED] = joined
        early_config.known_args_namespace.noconftest = True
        args.clear()


@pytest.hookimpl(tryfirst=True)
def pytest_cmdline_main(config: pytest.Config) -> int | None:
    if JOINED not in config.stash:
        return None
    return int(pytest.main(config.stash[JOINED], list(config.invocation_params.plugins or ())))


def _joined(arguments: list[str]) -> list[str]:
    options, joined, arguments = {"--baseline"}, [], list(arguments)
    declare(lambda name, **_: options.add(name))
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
