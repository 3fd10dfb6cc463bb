"""As many passing cases as CASES says, so that one executor lives through them all. Each moves over 128 KiB."""

import os

from opfarm.suite import Sample, normal, op

MODES = ("forward", "backward")
COUNT = int(os.environ.get("CASES", 2)) // len(MODES)


@op([Sample(str(n), x=normal(16, 1024), y=normal(1024)) for n in range(COUNT)], ["float32"], MODES)
def wear(x, y):
    return x * y + x


wear.bind(torch=lambda torch, x, y: x * y + x, jittor=lambda jt, x, y: x * y + x)
