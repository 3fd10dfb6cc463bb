"""Ops that double their input, with samples that end the link to their own worker."""

import os
import signal
import time
from pathlib import Path

from opfarm.suite import FORWARD, Sample, normal, op


def binding(torch, x, how):
    if how == "always":
        reaper = Path(f"/proc/{os.getsid(0)}/stat").read_text()
        os.kill(int(reaper.rpartition(")")[2].split()[1]), signal.SIGKILL)  # its parent, the remote agent
        time.sleep(60)
    if how == "node":
        raise RuntimeError(f"no kernel on {os.environ['SLURMD_NODENAME']}")
    return x + x


@op([Sample(f"severs-{n}", x=normal(9), how="always") for n in range(8)], ["float32"], FORWARD)
def severing(x, how):
    return x + x


@op([Sample(f"{how}-{n}", x=normal(9), how=how) for how in ("never", "node") for n in range(3)], ["float32"], FORWARD)
def sparing(x, how):
    return x + x


severing.bind(torch=binding)
sparing.bind(torch=binding)
