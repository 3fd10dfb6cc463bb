"""Sharing cases among workers, with stand-ins for the workers."""

import threading
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from opfarm.cases.verdict.judge import Verdict
from opfarm.engine.backlog import Backlog
from opfarm.engine.card_locks import CardLocks, CardPlace
from opfarm.engine.case_runner import OutOfOrder
from opfarm.engine.compiling.cases import ImportCase
from opfarm.engine.started_stack import StartedStack
from opfarm.outcome import Outcome
from opfarm.stacks.launch.tries import Tries


class CaseRunner:
    card = "3f9a1c"

    def __init__(self, lasts=1000):
        self.lasts, self.closed = lasts, False
        self.worker = self

    def run(self, case):
        self.lasts -= 1
        if self.lasts < 0:
            raise OutOfOrder("its card died")
        return Verdict(Outcome.PASS)

    def close(self):
        self.closed = True


def started(case_runners, breakdowns=None):
    installation = SimpleNamespace(is_cut_off=lambda: False, build=SimpleNamespace(digest=""))
    startup = SimpleNamespace(case_runners=case_runners, stack=None, capabilities={}, installation=installation)
    record = print if breakdowns is None else breakdowns.append
    relauncher = SimpleNamespace(
        start=lambda: startup, spec=None, installation=installation, tries=Tries(), record=record
    )
    return StartedStack(relauncher, SimpleNamespace(announce=lambda *_: None, add=lambda *_: None))


def cases(count):
    return [ImportCase(str(n)) for n in range(count)]


@given(st.integers(0, 40), st.integers(1, 5), st.randoms())
def test_each_case_is_taken_once_whoever_asks_and_those_that_can_wait_come_last(count, slots, random):
    backlog = Backlog(range(count), slots, can_wait=lambda case: case % 3 == 0)
    taken = [backlog.take(random.randrange(slots)) for _ in range(count)]
    assert sorted(taken) == list(range(count))
    assert taken == sorted(taken, key=lambda case: case % 3 == 0)


@given(st.integers(1, 30), st.lists(st.integers(0, 12), min_size=1, max_size=4), st.sampled_from([list, iter]))
def test_a_case_goes_without_a_result_only_when_every_worker_is_broken(count, lifetimes, form):
    breakdowns = []
    results = list(started(list(map(CaseRunner, lifetimes)), breakdowns).run(form(cases(count))))
    assert sorted(int(result.case.sample) for result in results) == list(range(count))
    assert sum(result.outcome is Outcome.PASS for result in results) == min(count, sum(lifetimes))
    assert all(result.is_interrupted for result in results if result.outcome is not Outcome.PASS)
    assert len(breakdowns) == len(lifetimes) or count <= sum(lifetimes)


@pytest.mark.parametrize("error", [MemoryError("no room"), OSError("no room")])
def test_opfarms_own_error_is_no_finding(error):
    class Failing(CaseRunner):
        def run(self, case):
            raise error

    (result,) = started([Failing()]).run(cases(1))
    assert (result.outcome, result.is_interrupted) == (Outcome.NOT_RUN, True)
    assert "no room" in result.detail


def test_a_caller_that_stops_listening_leaves_a_case_that_hangs():
    hangs = threading.Event()

    class Hanging(CaseRunner):
        def run(self, case):
            while case.id.sample != "0":
                hangs.set()
                self.on_wait("")
            return super().run(case)

    before, case_runner = set(threading.enumerate()), Hanging()
    results = started([case_runner]).run(cases(5))
    assert next(results).case.sample == "0" and hangs.wait(60)
    results.close()
    for thread in set(threading.enumerate()) - before:
        thread.join()
    assert case_runner.closed


def test_a_stack_leaves_a_card_before_another_runs_on_it():
    locks, first, second = CardLocks(), CaseRunner(), CaseRunner()
    for card, worker in ("npu-0", first), ("npu-0", first), ("npu-1", second):
        with locks.turn(CardPlace("here", card), worker.close):
            assert not (first.closed or second.closed)
    with locks.turn(CardPlace("here", "npu-0"), second.close):
        assert (first.closed, second.closed) == (True, False)
