"""Kills at random moments, of the worker, the compiler and opfarm itself, each round followed by an undisturbed run."""

import contextlib
import random
import signal
import time
from argparse import Namespace
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import psutil
from harness import Place, Run, differences, during, evidence, strain
from roles import COMPILER, OPFARM, WORKER, roles

SIGNALS = (signal.SIGKILL, signal.SIGKILL, signal.SIGTERM)


class Kill(NamedTuple):
    after: float  # seconds into the run; from then on, the first process in that role is hit
    role: str
    number: signal.Signals

    def __str__(self) -> str:
        return f"{self.number.name} to {self.role} after {self.after:.2f} s"


def trial(folder: Path, options: Namespace) -> Iterator[str]:
    framework = options.framework or "jittor"
    selection, clean = strain(framework, "gate", "fallback")
    for name in ("warm-up", "clean"):
        run = Place(folder / name, options.cache).run(*selection, "-n1")
        yield from during(f"the {name} run", run.unlike(clean))
    seconds, landed, rounds = run.seconds, Counter[str](), 0
    survivable = WORKER + (COMPILER if framework == "jittor" else ())
    while (left := options.kills - landed.total()) > 0:
        rounds += 1
        rng = random.Random(f"{options.seed} {rounds}")
        # A case gets three tries, so it must outlast two kills. The rarest victims go first, as some are easily missed.
        victims = sorted(rng.sample(survivable, len(survivable)), key=landed.__getitem__)[:2]
        victims += OPFARM if rng.random() < 0.5 else ()
        moments = sorted(rng.uniform(0, seconds) for _ in range(3))  # the controller's is the last
        kills = [Kill(after, role, rng.choice(SIGNALS)) for after, role in zip(moments, victims[:left], strict=False)]
        workers = rng.choice((1, 1, 2))
        place = Place(folder / f"round-{rounds}", options.cache)
        run = Run(place, *selection, f"-n{workers}", f"--shuffle={rng.randrange(1000)}")
        hits = strike(run, kills, rng)
        landed.update(kill.role for kill in hits)
        what = f"{place.folder.name}, -n{workers}, {'; '.join(map(str, hits))}"
        yield from during(what, aftermath(place, run, hits, clean))
        yield from during(f"{what}: the next run", place.run(*selection, "-n1").unlike(clean))
        yield from during(what, place.litter())
    print(f"  {landed.total()} kills in {rounds} runs of {framework}: {tally(landed)}")


def strike(run: Run, kills: Sequence[Kill], rng: random.Random) -> list[Kill]:
    """Until the run ends. Returns the kills that found a victim."""
    waiting, hits = sorted(kills), []
    while waiting and run.is_live:
        if due := [kill for kill in waiting if run.started + kill.after < time.monotonic()]:
            present = list(roles(run.process))
            for kill in due:
                if victims := [process for role, process in present if role == kill.role]:
                    with contextlib.suppress(psutil.NoSuchProcess):
                        if (victim := rng.choice(victims)).status() != psutil.STATUS_ZOMBIE:
                            victim.send_signal(kill.number)
                            waiting.remove(kill)
                            hits.append(kill)
                            break
        time.sleep(0.005)
    run.finish()
    return hits


def aftermath(place: Place, run: Run, hits: Sequence[Kill], clean: Mapping[str, str]) -> Iterator[str]:
    stored, complaints = place.show()
    yield from complaints
    own = any(kill.role in OPFARM for kill in hits)
    yield from run.untidy() if own else run.unlike(clean)
    yield from during("as stored", differences(stored, clean, partial=own or run.status != 0))
    if evidence(stored) < run.reported:
        yield f"{run.reported} cases were reported, and {evidence(stored)} stored: {run.said[-400:]}"
    if run.status == 0 and evidence(stored) < len(clean):
        yield "an incomplete run ended with status 0"
    if "setup-error" in run.said:
        yield f"the stack was blamed: {run.said[-400:]}"


def tally(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{counts[role]} {role}" for role in WORKER + COMPILER + OPFARM if role in counts)
