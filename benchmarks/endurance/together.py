"""Two runs at once, into one results folder and on one empty cache."""

from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path

from harness import Place, Run, differences, during, strain


def trial(folder: Path, options: Namespace) -> Iterator[str]:
    for framework in options.frameworks:
        selection, clean = strain(framework)
        place = Place(folder / framework, folder / framework / "cache")
        runs = [Run(place, *selection, f"-n{workers}", f"--shuffle={options.seed}") for workers in (1, 2)]
        for run in runs:
            yield from during(framework, run.finish().unlike(clean))
        stored, complaints = place.show()
        yield from during(f"{framework}, as stored", [*complaints, *differences(stored, clean), *place.litter()])
        if len(files := list(place.results.glob("*/*.run"))) != len(runs):
            yield f"{framework}: {len(runs)} runs left {len(files)} files"
        yield from during(f"{framework}, the next run", place.run(*selection).unlike(clean))
        print(f"  {framework}: {len(runs)} runs of {len(clean)} cases, stored in {len(files)} files")
