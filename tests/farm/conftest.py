import signal
from typing import NamedTuple

import pytest
from made_farm import describe

from opfarm.commands import main
from opfarm.runs.suite_index import shipped_suite


class Finished(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def opfarm(tmp_path, monkeypatch, capfd):
    """The command, in a scratch farm with its own cache and state."""
    shipped_suite()  # from the cache that the other tests share
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    (tmp_path / "farm").mkdir()
    monkeypatch.chdir(tmp_path / "farm")
    describe()
    handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
    yield lambda *arguments: Finished(main(list(map(str, arguments))), *capfd.readouterr())
    for number, handler in handlers.items():
        signal.signal(number, handler)
