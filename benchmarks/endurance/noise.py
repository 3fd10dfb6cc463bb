"""A worker that floods its output, or writes garbage to the protocol."""

from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path

from harness import OPS, Place, differences, during

from opfarm.case_id import read_id

NOT_PASSING = {  # every other case is right, and is disturbed once at most
    "flood": ("error", "printed without end"),
    "flooding-child": ("error", "printed without end"),
    "always-garbage": ("not-run", "garbled"),
}


def trial(folder: Path, options: Namespace) -> Iterator[str]:
    for framework in options.frameworks:
        place = Place(folder / framework, options.cache, SALT=str(options.seed))
        run = place.run(f"--framework={framework}", f"--ops={OPS}", "--op=noisy", "-n1")
        stored, complaints = place.show()
        yield from during(framework, [*run.untidy(), *complaints, *differences(stored, run.outcomes)])
        if run.status != 1 or not run.outcomes:
            yield f"{framework}: an incomplete run ended with status {run.status}: {run.said[-400:]}"
        for row in filter(lambda row: row["case"], run.rows):
            outcome, words = NOT_PASSING.get(read_id(row["case"]).sample, ("pass", ""))
            if row["outcome"] != outcome or words not in row["detail"]:
                yield f"{framework}: {row['case']} is {row['outcome']}: {row['detail'][:200]}"
        print(f"  {framework}: {len(run.outcomes) // 2} kinds of noise")
