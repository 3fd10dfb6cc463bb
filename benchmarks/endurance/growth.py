"""One long run, in which the controller and one executor live through every case."""

import contextlib
import time
from argparse import Namespace
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from statistics import linear_regression

import psutil
from harness import OPS, Place, Run, during
from roles import roles

# The engine keeps each case's id and fingerprint. Keeping any one of a case's arrays would add 64 KiB.
ALLOWED_KIB_PER_CASE = {"controller": 8, "reaper": 0.5, "fork server": 0.5, "executor": 0.5}


def trial(folder: Path, options: Namespace) -> Iterator[str]:
    for framework in options.frameworks:
        place = Place(folder / framework, options.cache, CASES=str(options.cases))
        run = Run(place, f"--framework={framework}", f"--ops={OPS}", "--op=wear", "-n1")
        sizes = watch(run, options.cases // 4, options.cases)
        yield from during(framework, run.finish().unlike(dict.fromkeys(run.outcomes, "pass")))
        for role, allowed in ALLOWED_KIB_PER_CASE.items():
            if len(kib := sizes[role]) < 3:
                yield f"{framework}: the run was too short to measure its {role}; give more --cases"
                continue
            slope = linear_regression(list(kib), list(kib.values())).slope
            first, last = min(kib), max(kib)
            span = f"{kib[first] / 1024:.1f} MiB at case {first}, {kib[last] / 1024:.1f} MiB at case {last}"
            print(f"  {framework} {role}: {span}, {slope:+.2f} KiB a case")
            if slope > allowed:
                yield f"{framework}: the {role} grows by {slope:.1f} KiB a case"


def watch(run: Run, settled: int, end: int) -> dict[str, dict[int, float]]:
    """By role and by the number of finished cases, the KiB of a process's own memory."""
    sizes: dict[str, dict[int, float]] = defaultdict(dict)
    while run.is_live:
        now = {}
        for role, process in roles(run.process):
            with contextlib.suppress(psutil.Error):
                memory = process.memory_info()
                now[role] = (memory.rss - memory.shared) / 1024
        if settled <= (finished := run.reported) < end:
            for role, kib in now.items():
                sizes[role][finished] = kib
        time.sleep(0.05)
    return sizes
