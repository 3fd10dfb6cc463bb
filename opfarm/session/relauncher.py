"""Starting a stack again, through a new link, after its launcher was lost."""

import hashlib
import time
from collections.abc import Iterator
from dataclasses import replace

from opfarm.compare.pairing import differences
from opfarm.errors import SetupError, UsageError
from opfarm.launch.far_host import LOST
from opfarm.launch.link import far_environments, hang_up, has_lost
from opfarm.launch.tries import Tries
from opfarm.session.preflight import Bench, Breakdown, Preflight
from opfarm.session.recorder import Recorder
from opfarm.session.subject import Subject
from opfarm.stacks.stack import Unavailable

_Start = tuple[Bench | None, list[Breakdown]]


class Relauncher:
    def __init__(self, subject: Subject, preflight: Preflight, recorder: Recorder) -> None:
        self.subject, self.preflight, self.recorder = subject, preflight, recorder
        self.name, self.launcher = subject.target.name, subject.target.launcher
        self.tries = Tries()
        self._cause = ""  # why the last try failed
        self._nodes: dict[str, str] = {}  # by a card's label, the Slurm node that had it first

    def repeat_preflight(self) -> None:
        """What a lost link has made of the first start says nothing about the stack."""
        preflight, first = self.preflight, self.subject
        preflight.benches = [bench for bench in preflight.benches if bench.name != self.name]
        preflight.breakdowns = [each for each in preflight.breakdowns if each.target.name != self.name]
        bench, breakdowns = next(self._starts(), (None, []))
        preflight.benches += filter(None, [bench])
        preflight.breakdowns += breakdowns
        if not (bench or breakdowns):
            preflight.breakdowns.append(Breakdown(first.target, first.as_asked(), self._failure()))

    def restaff(self, bench: Bench) -> list[Breakdown]:
        """Give it new stations with the very same stack, or raise SetupError. Returns the cards that did not start."""
        for station in bench.stations:
            self._nodes.setdefault(station.card, self.subject.node)
        for new, breakdowns in self._starts():
            if new and (new.stack, new.build, new.capabilities) == (bench.stack, bench.build, bench.capabilities):
                for station in new.stations:
                    station.card = self._label(station.card)
                bench.stations = new.stations
                return [replace(breakdown, card=self._label(breakdown.card)) for breakdown in breakdowns]
            self._cause = self._mismatch(bench, new) if new else str(breakdowns[0].error)
            hang_up(self.launcher)
        raise self._failure()

    def _starts(self) -> Iterator[_Start]:
        """Of the tries that are left, those whose link has lasted through the start."""
        self._cause = ""
        if has_lost(self.launcher):  # or else another stack has made a new link already
            hang_up(self.launcher)
        for pause in self.tries:
            self.preflight.say(f"\n{self.name}: {self._cause or LOST}; launching it again in {pause} s")
            time.sleep(pause)
            try:
                start = self._start()
            except (SetupError, UsageError) as error:
                self._cause = str(error)
                hang_up(self.launcher)
            else:
                yield start

    def _start(self) -> _Start:
        """Nothing that was observed before is trusted: a new job can be on another machine."""
        subject = Subject(self.subject.target, self.subject.declared)
        try:
            self.recorder.scrub = self.recorder.scrub.also(subject.host.environ)
        finally:
            self.recorder.scrub = self.recorder.scrub.also(*far_environments())
        if subject.target.framework not in subject.interpreter.packages:
            raise Unavailable(f"the far side has no {subject.target.framework}")
        known = len(self.preflight.breakdowns)
        bench = self.preflight.start(subject)
        breakdowns, self.preflight.breakdowns[known:] = self.preflight.breakdowns[known:], []
        if subject.is_cut_off():
            raise Unavailable(LOST)
        self.subject = subject
        return bench, breakdowns

    def _label(self, card: str) -> str:
        """Like nodes have their cards at the same addresses, and so under the same labels."""
        node = self.subject.node
        if not card or self._nodes.setdefault(card, node) == node:
            return card
        return hashlib.sha256(f"{node} {card}".encode()).hexdigest()[: len(card)]

    def _mismatch(self, old: Bench, new: Bench) -> str:
        changes = differences(self.recorder.header_of(old), self.recorder.header_of(new))
        told = ", ".join(f"{part} {was} → {now}" for part, (was, now) in changes.items())
        return f"the new launch has another stack ({told or 'its files or its capabilities differ'})"

    def _failure(self) -> Unavailable:
        """Always the machine's: what failed on a new launch is not known to be the stack of this run."""
        return Unavailable(
            f"{LOST}; new launches: {self.tries.made}" + f"; the last: {self._cause}" * bool(self._cause)
        )


def run_preflight(preflight: Preflight, recorder: Recorder) -> dict[str, Relauncher]:
    """Start every stack. Returns, by name, a relauncher for each that has a launcher."""
    launched = [Relauncher(each, preflight, recorder) for each in preflight.plan.subjects if each.target.launcher]
    preflight.run()
    for relauncher in [each for each in launched if each.subject.is_cut_off()]:
        relauncher.repeat_preflight()
    return {relauncher.name: relauncher for relauncher in launched}
