"""A limit on the size of files stands for the disk: writes are cut short and then refused in the same way."""

import contextlib
import resource

import pytest

from opfarm.case_id import read_id
from opfarm.outcome import Outcome
from opfarm.runs.journal import Journal, read_journal, seal_abandoned
from opfarm.runs.run import Header, Result, now
from opfarm.runs.runfile import read_run
from opfarm.stacks.stack import Stack

TORCH = Stack("torch", "cpu", "EPYC", "x86_64", {"torch": "2.13.0"})
ROWS = [Result(read_id(f"add/{number}/float32/forward"), "f", Outcome.PASS) for number in range(2)]


@contextlib.contextmanager
def refused_beyond(size):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    with pytest.raises(OSError, match="too large"):
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
        try:
            yield
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def begin(folder):
    return Journal(folder, Header(TORCH, "lab", now()), [row.case for row in ROWS])


def test_one_that_cannot_begin_leaves_no_file(tmp_path):
    with refused_beyond(10):
        begin(tmp_path)
    assert list(tmp_path.glob("*/*")) == []


def test_a_refused_result_is_written_once_there_is_room(tmp_path):
    journal = begin(tmp_path)
    journal.add(ROWS[0])
    with refused_beyond(journal.path.stat().st_size + 10):
        journal.add(ROWS[1])
    assert [result.outcome for result in read_journal(journal.path).results] == ["pass", "not-run"]
    assert journal.seal()[1].results == ROWS


def test_one_that_cannot_be_sealed_is_left_whole_for_the_next_run(tmp_path):
    journal = begin(tmp_path)
    for row in ROWS:
        journal.add(row)
    with refused_beyond(10):
        journal.seal()
    assert list(tmp_path.glob("*/*")) == [journal.path]
    seal_abandoned(tmp_path)
    assert [read_run(path).results for path in tmp_path.glob("*/*")] == [ROWS]
