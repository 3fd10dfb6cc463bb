"""Two runs at once, into one results folder and on one empty cache.

Jittor builds its core there, so its first pairs are killed during that build. Each goes on from what the last left.
"""

import random
import signal
from argparse import Namespace
from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path

from harness import Place, Run, differences, during, strain
from kills import SIGNALS, Kill, aftermath, strike, tally

BUILDERS = ("reaper", "fork server", "shell", "shim", "g++", "cc1plus")


def trial(folder: Path, options: Namespace) -> Iterator[str]:
    for framework in options.frameworks:
        selection, clean = strain(framework)
        place = Place(folder / framework, folder / framework / "cache")
        if framework == "jittor":
            yield from killed_builds(place, selection, clean, options)
        earlier = len(list(place.results.glob("*/*")))
        runs = [Run(place, *selection, f"-n{workers}", f"--shuffle={options.seed}") for workers in (1, 2)]
        for run in runs:
            yield from during(framework, run.finish().unlike(clean))
        stored, complaints = place.show()
        yield from during(f"{framework}, as stored", [*complaints, *differences(stored, clean), *place.litter()])
        if len(files := list(place.results.glob("*/*.run"))) != earlier + len(runs):
            yield f"{framework}: {len(runs)} runs left {len(files) - earlier} files"
        yield from during(f"{framework}, the next run", place.run(*selection).unlike(clean))
        print(f"  {framework}: {len(runs)} runs of {len(clean)} cases, stored in {len(files) - earlier} files")


def killed_builds(place: Place, selection: list[str], clean: Mapping[str, str], options: Namespace) -> Iterator[str]:
    rng, landed = random.Random(options.seed), Counter[str]()
    for _ in range(options.build_kills // 4):
        after = 0.0
        for run in [Run(place, *selection) for _ in range(2)]:
            kills = []
            for role, number in (rng.choice(BUILDERS), rng.choice(SIGNALS)), ("controller", signal.SIGKILL):
                after += rng.uniform(2, 8)
                kills.append(Kill(after, role, number))
            hits = strike(run, kills, rng)
            landed.update(kill.role for kill in hits)
            yield from during(f"jittor's build, {'; '.join(map(str, hits))}", aftermath(place, run, hits, clean))
    print(f"  jittor: {landed.total()} kills during its build: {tally(landed)}")
