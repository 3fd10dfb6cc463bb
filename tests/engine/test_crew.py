"""Sharing cases among stations."""

import threading
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from opfarm.outcome import Outcome
from opfarm.session.crew import Backlog, Crew
from opfarm.session.items import CaseItem
from opfarm.supervisor.examiner import OutOfOrder
from opfarm.verdict.judge import Verdict


class Station:
    card = "3f9a1c"

    def __init__(self, lasts=1000):
        self.lasts, self.closed = lasts, False

    def examine(self, case):
        self.lasts -= 1
        if self.lasts < 0:
            raise OutOfOrder("its card died")
        return Verdict(Outcome.PASS)

    def fingerprint(self, case):
        return ""

    def on_wait(self, check):
        self.check = check

    def close(self):
        self.closed = True


def items(count):
    made = [object.__new__(CaseItem) for _ in range(count)]
    for number, item in enumerate(made):
        item.case = SimpleNamespace(id=number)
    return made


@given(st.integers(0, 40), st.integers(1, 5), st.randoms())
def test_each_case_is_taken_once_whoever_asks(count, takers, random):
    backlog = Backlog(range(1, count + 1), takers)
    taken = list(iter(lambda: backlog.take(random.randrange(takers)), None))
    assert sorted(taken) == list(range(1, count + 1))


@given(st.integers(1, 30), st.lists(st.integers(0, 12), min_size=1, max_size=4))
def test_a_case_goes_without_a_result_only_when_every_station_is_broken(count, lifetimes):
    breakdowns = []
    crew = Crew(list(map(Station, lifetimes)), lambda error, card: breakdowns.append(card))
    results = [item.result for item in crew.work(items(count))]
    assert sorted(result.case for result in results) == list(range(count))
    assert sum(result.outcome is Outcome.PASS for result in results) == min(count, sum(lifetimes))
    assert all(result.is_interrupted for result in results if result.outcome is not Outcome.PASS)
    assert len(breakdowns) == len(lifetimes) or count <= sum(lifetimes)


@pytest.mark.parametrize("error", [MemoryError("no room"), OSError("no room")])
def test_opfarms_own_error_is_no_finding(error):
    class Failing(Station):
        def examine(self, case):
            raise error

    (item,) = Crew([Failing()], print).work(items(1))
    assert (item.result.outcome, item.result.is_interrupted) == (Outcome.NOT_RUN, True)
    assert "no room" in item.result.detail


def test_a_dismissed_crew_leaves_a_case_that_hangs():
    class Hanging(Station):
        def examine(self, case):
            while case.id:
                self.check()
            return super().examine(case)

    before, station = set(threading.enumerate()), Hanging()
    crew = Crew([station], print)
    assert next(crew.work(items(5))).result.case == 0
    crew.dismiss()
    for thread in set(threading.enumerate()) - before:
        thread.join()
    assert station.closed
