"""What Jittor does on a card, though nothing is wrong with the op."""

import os
from pathlib import Path

from opfarm.suite import FORWARD, Sample, normal, op


def _noting_its_folders(jt, x):
    header = Path(jt.flags.jittor_path, "src/common.h")
    with open(Path(os.environ["SCRATCH"], "folders"), "a") as notes:
        print(jt.flags.cache_path, jt.flags.cc_flags, header, header.stat().st_mtime_ns, file=notes)
    return x + x


HABITS = {
    "scalar": lambda jt, x: x * 2,
    "transposed-input": lambda jt, x: x + x,
    "transposing": lambda jt, x: (x + x).permute([1, 0]).permute([1, 0]),
    "transposing-wrongly": lambda jt, x: x.permute([1, 0]).permute([1, 0]),
    "leaving-the-card": lambda jt, x: setattr(jt.flags, "use_cuda", 0) or x + x,
    "back-on-the-card": lambda jt, x: x + x,
    "folders": _noting_its_folders,
}
samples = [
    Sample(name, x=normal(3, 67).transposed() if "input" in name else normal(3, 67), habit=name) for name in HABITS
]


@op(samples, ["float32"], FORWARD)
def habits(x, habit):
    return x + x


habits.bind(jittor=lambda jt, x, habit: HABITS[habit](jt, x))


@op([Sample("autocast", x=normal(3, 67))], ["float16"], ["autocast"])
def under_amp(x):
    return x + x


under_amp.bind(jittor=lambda jt, x: x + x)


@op([Sample("after-autocast", x=normal(3, 67))], ["float32"], FORWARD)
def with_acls_bits(x):
    return x + x


with_acls_bits.bind(jittor=lambda jt, x: x * (2 if jt.flags.amp_reg == 36 else 3))


@op([Sample(name, x=normal(256, 1024), copies=n) for name, n in [("large", 16), ("small", 2)]], ["float32"], FORWARD)
def metered(x, copies):
    return x + x


def _metered(jt, x, copies):
    """On the CPU every kernel is the CPU's, which the real profilers must say."""
    from opfarm.worker.jittor.meter import Meter

    meter = Meter(jt)
    meter.start()
    jt.concat([x] * copies).permute([1, 0]).sync()
    with open(Path(os.environ["SCRATCH"], "meter"), "a") as notes:
        print("transpose" in meter.cpu_kernels(), meter.peak_bytes() >> 20, file=notes)
    meter.stop()
    return x + x


metered.bind(jittor=_metered)
