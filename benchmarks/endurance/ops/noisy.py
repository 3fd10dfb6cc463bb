"""Right kernels in a worker that floods its output or writes to the protocol, each followed by an innocent case."""

import contextlib
import fcntl
import json
import os
import random
import stat
import struct
import subprocess
from pathlib import Path

from opfarm.suite import FORWARD, Sample, normal, op

RETURNED = {"end": "returned", "log": "", "dtypes": [], "on_device": True, "overwritten": [], "peak": None}


def framed(message, arrays=(), body=b""):
    header = json.dumps({**message, "arrays": arrays} if isinstance(message, dict) else message).encode()
    return struct.pack("<4sI", b"OPFM", len(header)) + header + body


GARBAGE = {
    "random-bytes": random.Random(os.environ.get("SALT")).getrandbits(8 << 12).to_bytes(1 << 12, "big"),
    "endless-header": b"OPFM\xff\xff\xff\xff",
    "no-json": b"OPFM\x02\0\0\0\xff{",
    "no-object": framed([1]),
    "no-fields": framed({}),
    "no-log": framed({"end": "raised"}),
    "no-exit": framed({"end": "crashed", "log": "", "retired": True}),
    "unknown-end": framed({"end": "done", "log": ""}),
    "listed-end": framed({"end": [], "log": ""}),
    "ready-again": framed({"end": "ready", "has_scalars": True, "versions": {}, "settings": {}, "precision": {}}),
    "wrong-types": framed({**RETURNED, "log": 7, "overwritten": "x", "peak": "high"}),
    "no-dtypes": framed(RETURNED, [["<f4", [67]]], bytes(268)),
    "stray-answer": framed({**RETURNED, "dtypes": ["float32"]}, [["<f4", [67]]], bytes(268)),
    "object-array": framed(RETURNED, [["O", [1]]]),
    "unparsable-dtype": framed(RETURNED, [["(,)f4,(", [1]]]),
    "huge-array": framed(RETURNED, [["<f4", [1 << 40]]]),
    "worded-shape": framed(RETURNED, [["<f4", ["x", 1 << 50]]]),
}


def write_to_protocol(data):
    """It is the first pipe that the worker holds for writing."""
    for descriptor in range(3, 16):
        with contextlib.suppress(OSError):
            if stat.S_ISFIFO(os.fstat(descriptor).st_mode) and fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_WRONLY:
                os.write(descriptor, data)
                return
    raise KeyError("the protocol's pipe was not found")


def first_time(name):
    note = Path(os.environ["SCRATCH"], name)
    return not note.exists() and not note.touch()


def misbehave(how):
    if how == "flood":
        while True:
            os.write(1, b"x" * (1 << 20))
    elif how == "flooding-child":
        subprocess.run(["yes"])
    elif how == "binary-output":
        os.write(2, GARBAGE["random-bytes"] * 1000)
    elif how == "always-garbage":
        write_to_protocol(GARBAGE["no-fields"])
    elif how in GARBAGE and first_time(how):
        write_to_protocol(GARBAGE[how])


NAMES = ["flood", "flooding-child", "binary-output", "always-garbage", *GARBAGE]


@op([Sample(name, x=normal(67), how=name) for how in NAMES for name in (how, f"after-{how}")], ["float32"], FORWARD)
def noisy(x, how):
    return x + x


def binding(fw, x, how):
    misbehave(how)
    return x + x


noisy.bind(torch=binding, jittor=binding)
