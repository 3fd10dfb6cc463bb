"""The quick tier again and again, each time in another order: the same outcomes, in the same memory."""

import contextlib
import time
from argparse import Namespace
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from statistics import median

import psutil
from harness import Place, Run, during

ALLOWED_GROWTH = 1.1  # from the median peak of the earlier repeats to that of the later ones


def trial(folder: Path, options: Namespace) -> Iterator[str]:
    for framework in options.frameworks:
        place = Place(folder / framework, options.cache)
        selection = [f"--framework={framework}", "--tier=quick", *(f"--op={name}" for name in options.op)]
        first = place.run(*selection)  # it also fills the cache
        yield from during(f"{framework}, in order", first.unlike(first.outcomes))
        peaks = []
        for repeat in range(options.repeats):
            shuffle = f"--shuffle={options.seed * 1000 + repeat}"
            run = Run(place, *selection, shuffle, f"-n{1 + repeat % 2}")
            peaks.append(controllers_peak(run))
            yield from during(f"{framework}, {shuffle}", run.finish().unlike(first.outcomes))
        for alike in peaks[::2], peaks[1::2]:
            half = len(alike) // 2
            if half and median(alike[half:]) > ALLOWED_GROWTH * median(alike[:half]):
                yield f"{framework}: the controller's peak grows from repeat to repeat: {alike} MiB"
        counts = ", ".join(f"{count} {outcome}" for outcome, count in Counter(first.outcomes.values()).most_common())
        print(f"  {framework}: {options.repeats} repeats of {counts}")
        print(f"    the controller's peaks in MiB: {peaks[::2]} with -n1, {peaks[1::2]} with -n2")


def controllers_peak(run: Run) -> int:
    peak = 0
    while run.is_live:
        with contextlib.suppress(psutil.Error):
            peak = max(peak, run.process.memory_info().rss >> 20)
        time.sleep(0.05)
    return peak
