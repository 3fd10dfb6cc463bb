"""Kills while Jittor builds its core in an empty cache. Each run goes on from what the last one left."""

import random
import signal
from argparse import Namespace
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from harness import Place, Run, differences, during, strain
from kills import SIGNALS, Kill, strike, tally

VICTIMS = ("guard", "keeper", "shell", "g++", "cc1plus")


def trial(folder: Path, options: Namespace) -> Iterator[str]:
    if "jittor" not in options.frameworks:
        return
    rng, landed = random.Random(options.seed), Counter[str]()
    selection, clean = strain("jittor")
    place = Place(folder, folder / "cache")
    for _ in range(options.build_kills // 2):
        first = Kill(rng.uniform(1, 10), rng.choice(VICTIMS), rng.choice(SIGNALS))
        run = Run(place, *selection)
        hits = strike(run, [first, Kill(first.after + rng.uniform(2, 8), "controller", signal.SIGKILL)], rng)
        landed.update(kill.role for kill in hits)
        stored, complaints = place.show()
        blame = ["the stack was blamed"] if "setup-error" in run.said else []
        yield from during("; ".join(map(str, hits)), [*run.untidy(), *complaints, *blame])
        yield from differences(stored, clean, partial=True)
    yield from during("the next run", place.run(*selection).unlike(clean))
    print(f"  {landed.total()} kills: {tally(landed)}")
