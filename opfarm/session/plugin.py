"""The pytest plugin. It stays out of a session that is given only other tests to run."""

from collections.abc import Generator
from pathlib import Path

import pytest

from opfarm.cases.catalogue import SUITE
from opfarm.errors import SetupError, UsageError
from opfarm.session.entry_point import JOINED
from opfarm.session.options import declare
from opfarm.stacks.device import device_kinds
from opfarm.stacks.lease import take_lease


def pytest_addoption(parser: pytest.Parser) -> None:
    add = parser.getgroup("opfarm").addoption
    declare(add)
    known = "fail only on a change from the runs in PATH (default: the results folder)"
    add("--baseline", dest="farm_baseline", nargs="?", const="", default=None, metavar="PATH", help=known)


@pytest.hookimpl(wrapper=True)
def pytest_cmdline_main(config: pytest.Config) -> Generator[None, int, int]:
    if JOINED in config.stash or config.option.help or config.option.version or not _runs_suite(config):
        return (yield)
    from opfarm.launch.link import close_links
    from opfarm.session.farm import Farm

    try:
        take_lease()
        config.pluginmanager.register(Farm(config), "opfarm-farm")
        status = yield
        recorder = config.pluginmanager.get_plugin("opfarm-recorder")
        return pytest.ExitCode.INTERNAL_ERROR if recorder and recorder.met_internal_error else status
    except (UsageError, SetupError) as error:
        raise pytest.UsageError(str(error)) from error
    finally:
        close_links()


def pytest_configure(config: pytest.Config) -> None:
    for name in device_kinds():
        config.addinivalue_line("markers", f"{name}: an op case on this kind of device")


def _runs_suite(config: pytest.Config) -> bool:
    folders = [SUITE, *(folder.resolve() for folder in config.option.farm_ops)]
    paths = [Path(config.invocation_params.dir, arg.partition("::")[0]).resolve() for arg in config.args]
    return any(path.is_relative_to(folder) or folder.is_relative_to(path) for path in paths for folder in folders)
