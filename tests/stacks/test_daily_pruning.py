"""A machine with no nightly job keeps its caches within the budget too."""

import os

import pytest

from opfarm.stacks.lease import touch_environment_of
from opfarm.stacks.prune import prune, prune_daily


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    (tmp_path / "opfarm/jittor/old").mkdir(parents=True)
    (tmp_path / "opfarm/jittor/old/kernel").write_bytes(b"x" * 100_000)
    return tmp_path / "opfarm"


@pytest.mark.parametrize(("budget", "is_kept"), [(b"0.00001", False), (b"\xef\xbb\xbf0 GiB\r\n", False), (b"1", True)])
def test_once_a_day_and_to_the_last_budget(cache, budget, is_kept):
    (cache / "budget-gib").write_bytes(budget)
    prune_daily()
    assert (cache / "jittor/old").exists()
    os.utime(cache / "budget-gib", (0, 0))
    assert ("jittor/old" in prune_daily()) != is_kept
    assert (cache / "jittor/old").exists() == is_kept


@pytest.mark.parametrize("budget", [b"0 TB", b"0,500", b"", b"\xff\xfe0\0"])
def test_a_budget_that_is_unclear_deletes_nothing(cache, budget):
    (cache / "budget-gib").write_bytes(budget)
    os.utime(cache / "budget-gib", (0, 0))
    assert "does not hold a number of GiB" in prune_daily()
    assert ((cache / "jittor/old").exists(), (cache / "budget-gib").read_bytes()) == (True, budget)


def test_an_environment_that_is_named_by_its_path_counts_as_used(cache):
    (folder := cache / "environments/old/bin").mkdir(parents=True)
    os.utime(folder.parent, (0, 0))
    touch_environment_of(str(folder / "python"))
    assert folder.parent.stat().st_mtime > 0


def test_a_farms_own_budget_is_remembered(cache):
    prune(200)
    os.utime(cache / "budget-gib", (0, 0))
    prune_daily()
    assert float((cache / "budget-gib").read_text()) == 200
