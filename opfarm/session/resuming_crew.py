"""The crew of a stack behind a launcher. It goes on through a new link when the old one is lost."""

from collections.abc import Collection, Iterator, Sequence

from opfarm.errors import SetupError
from opfarm.outcome import Outcome
from opfarm.session.crew import Crew
from opfarm.session.items import CaseItem
from opfarm.session.preflight import Bench, Breakdown
from opfarm.session.relauncher import Relauncher

_LOST_TWICE = "the launcher's connection was lost twice during this case, which may be the cause"


class ResumingCrew:
    def __init__(self, bench: Bench, relauncher: Relauncher) -> None:
        self.bench, self.relauncher = bench, relauncher
        self._crew = self._new_crew()
        self._suspects: set[CaseItem] = set()  # under way when a link was lost
        self._risky_ops: set[str] = set()  # a case of each has been given up
        self._broken_cards = {each.card for each in relauncher.preflight.breakdowns if each.target.name == bench.name}
        self._failure: SetupError | None = None  # once no new link can be had

    def work(self, items: Sequence[CaseItem]) -> Iterator[CaseItem]:
        left = dict.fromkeys(items)
        while left and self._is_linked():
            for item in self._crew.work(self._next_batch(left)):
                del left[item]
                if item.result and item.result.outcome is not Outcome.NOT_RUN:
                    self.relauncher.tries.note_progress()
                yield item
            for item in self._suspects.intersection(self._crew.cut_short):
                del left[item]
                self._risky_ops.add(_op(item))
                yield self._crew.give_up(item, _LOST_TWICE)
            self._suspects.update(self._crew.cut_short)
        yield from (self._crew.give_up(item, str(self._failure)) for item in left)

    def dismiss(self) -> None:
        self._crew.dismiss()

    def _next_batch(self, left: Collection[CaseItem]) -> list[CaseItem]:
        """A suspect runs alone, so that it takes no other case with it. Risky ops wait, or they might use every try."""
        suspects = [item for item in left if item in self._suspects]
        return suspects[:1] or [item for item in left if _op(item) not in self._risky_ops] or list(left)

    def _is_linked(self) -> bool:
        if not self._failure and (self._crew.cut_short or self.relauncher.subject.is_cut_off()):
            self._crew.dismiss()
            try:
                for breakdown in self.relauncher.restaff(self.bench):
                    if breakdown.card not in self._broken_cards:
                        self._record(breakdown)
                self._crew = self._new_crew()
            except SetupError as error:
                self._failure = error
                self._on_breakdown(error, "")
        return not self._failure

    def _new_crew(self) -> Crew:
        return Crew(self.bench.stations, self._on_breakdown, self.relauncher.subject.is_cut_off)

    def _on_breakdown(self, error: SetupError, card: str) -> None:
        self._record(Breakdown(self.bench.target, self.bench.stack, error, self.bench.build, card))

    def _record(self, breakdown: Breakdown) -> None:
        self._broken_cards.add(breakdown.card)
        self.relauncher.recorder.record_breakdown(breakdown)


def _op(item: CaseItem) -> str:
    return item.case.id.partition("/")[0]
