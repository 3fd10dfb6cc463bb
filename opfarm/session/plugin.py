"""The plugin's options. It stays out of a session that is given only other tests to run."""

from collections.abc import Generator
from pathlib import Path
from typing import cast

import pytest

from opfarm.cases.catalogue import SUITE
from opfarm.commands.run_options import declare
from opfarm.errors import UsageError
from opfarm.stacks.device import device_kinds


def pytest_addoption(parser: pytest.Parser) -> None:
    add = parser.getgroup("opfarm").addoption
    declare(add)
    known = "fail only on a change from the runs in PATH (default: the results folder)"
    add("--baseline", dest="farm_baseline", nargs="?", const="", default=None, metavar="PATH", help=known)


@pytest.hookimpl(wrapper=True)
def pytest_cmdline_main(config: pytest.Config) -> Generator[None, int, int]:
    if config.option.help or config.option.version or not _runs_suite(config):
        return (yield)
    from opfarm.session.collection import Collection
    from opfarm.session.controller import Controller
    from opfarm.session.remote import RemoteController

    try:
        collection = Collection(config)
        controller = RemoteController(config) if hasattr(config, "workerinput") else Controller(config, collection.plan)
        collection.controller = cast(Controller, controller)
        config.pluginmanager.register(collection, "opfarm-collection")
        config.pluginmanager.register(controller, "opfarm-controller")
        return (yield)
    except UsageError as error:
        raise pytest.UsageError(str(error)) from error


def pytest_configure(config: pytest.Config) -> None:
    for name in device_kinds():
        config.addinivalue_line("markers", f"{name}: an op case on this kind of device")
    config.addinivalue_line("markers", "slow: an op case of the large tier, or in graph mode")


def _runs_suite(config: pytest.Config) -> bool:
    folders = [SUITE, *(folder.resolve() for folder in config.option.farm_ops)]
    paths = [Path(config.invocation_params.dir, arg.partition("::")[0]).resolve() for arg in config.args]
    return any(path.is_relative_to(folder) or folder.is_relative_to(path) for path in paths for folder in folders)
