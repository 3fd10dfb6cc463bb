"""Starting a stack, and starting it again through a new link when its launcher has been lost."""

import hashlib
import threading
from collections import defaultdict
from collections.abc import Iterator

from opfarm.engine.recorder import Recorder
from opfarm.engine.resources import Resources
from opfarm.engine.startup import Breakdown, Startup
from opfarm.errors import Abandoned, NotStored, SetupError, Unavailable, UsageError
from opfarm.runs.differences import differences
from opfarm.stacks.installation import Installation
from opfarm.stacks.launch.far_host import LOST
from opfarm.stacks.launch.link import hang_up, has_lost
from opfarm.stacks.launch.tries import Tries

_relaunching: dict[str, threading.Lock] = defaultdict(threading.Lock)  # by launcher, which stacks may share


class Relauncher:
    def __init__(self, installation: Installation, resources: Resources, recorder: Recorder, workers: int) -> None:
        self.installation, self.spec, self.tries = installation, installation.spec, Tries()
        self._resources, self._recorder, self._workers = resources, recorder, workers
        self._cause = ""  # why the last try failed
        self._nodes: dict[str, str] = {}  # by a card's label, the Slurm node that had it first
        self._broken_cards: set[str] = set()

    def start(self) -> Startup:
        """Or raise SetupError. What a lost link has made of the first try says nothing about the stack."""
        startup = self._try(self.installation)
        if self.installation.is_cut_off():
            startup.close()
            with _relaunching[self.spec.launcher]:
                again = next(self._relaunches(), None)
            if not again:
                self.record(Breakdown(self.installation.as_asked(), error := self._failure()))
                raise error
            startup = again
        self._admit(startup)
        if not startup.case_runners:
            raise startup.breakdowns[0].error
        return startup

    def restart(self, first: Startup) -> Startup:
        """With the very same stack as the first time, or raise SetupError."""
        with _relaunching[self.spec.launcher]:
            for new in self._relaunches():
                self._cause = self._mismatch(first, new) if new.case_runners else str(new.breakdowns[0].error)
                if not self._cause:
                    self._admit(new, is_again=True)
                    return new
                new.close()
                hang_up(self.spec.launcher)
        raise self._failure()

    def record(self, breakdown: Breakdown) -> None:
        self._broken_cards.add(breakdown.card)
        self._recorder.add_breakdown(self.spec, breakdown)

    def _admit(self, startup: Startup, is_again: bool = False) -> None:
        for case_runner in startup.case_runners:
            case_runner.card = self._label(case_runner.card)
        try:
            for breakdown in startup.breakdowns:
                if not (is_again and self._label(breakdown.card) in self._broken_cards):
                    self.record(breakdown._replace(card=self._label(breakdown.card)))
        except NotStored:
            startup.close()
            raise

    def _try(self, installation: Installation) -> Startup:
        try:
            return Startup(installation, self._resources, self._workers)
        finally:
            self._recorder.keep_private(installation)

    def _relaunches(self) -> Iterator[Startup]:
        """Of the tries that are left, those whose link has lasted through the start."""
        self._cause, launcher = "", self.spec.launcher
        if has_lost(launcher):  # or else another stack has made a new link already
            hang_up(launcher)
        for pause in self.tries:
            self._resources.say(f"{self.spec.name}: {self._cause or LOST}; launching it again in {pause} s")
            if self._resources.closed.wait(pause):
                raise Abandoned
            installation = Installation(self.spec)  # nothing observed is trusted: a new job can be on another machine
            try:
                if self.spec.framework not in installation.interpreter.packages:
                    raise Unavailable(f"the far side has no {self.spec.framework}")
                startup = self._try(installation)
                if installation.is_cut_off():
                    startup.close()
                    raise Unavailable(LOST)
            except (SetupError, UsageError) as error:
                self._recorder.keep_private(installation)
                self._cause = str(error)
                hang_up(launcher)
            else:
                self.installation = installation
                yield startup

    def _label(self, card: str) -> str:
        """Like nodes have their cards at the same addresses, and so under the same labels."""
        node = self.installation.environ.get("SLURMD_NODENAME", "") if card else ""
        if self._nodes.setdefault(card, node) == node:
            return card
        return hashlib.sha256(f"{node} {card}".encode()).hexdigest()[: len(card)]

    def _mismatch(self, old: Startup, new: Startup) -> str:
        """Empty if they are the same."""
        before, after = map(self._recorder.header_of, (old, new))
        if (old.stack, before) == (new.stack, after):
            return ""
        told = ", ".join(f"{part} {was} → {now}" for part, (was, now) in differences(before, after).items())
        return f"the new launch has another stack ({told or 'its files or its capabilities differ'})"

    def _failure(self) -> Unavailable:
        """Always the machine's: what failed on a new launch is not known to be the stack of this run."""
        last = f"; the last: {self._cause}" * bool(self._cause)
        return Unavailable(f"{LOST}; new launches: {self.tries.made}{last}")
