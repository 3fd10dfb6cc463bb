"""An op that doubles its input, with a sample for each thing that is done to it from outside."""

import os
import signal
import stat
import subprocess
from pathlib import Path

from opfarm.suite import FORWARD, Sample, normal, op
from opfarm.worker import wire


def first_time(name):
    note = Path(os.environ["SCRATCH"], name)
    return not note.exists() and not note.touch()


def compile_and_get(number):
    """The real g++, whose compiler proper gets the signal."""
    subprocess.run(
        ["g++", "-wrapper", f"sh,-c,kill -{number} $$", "-x", "c++", "-fsyntax-only", os.devnull], check=True
    )


def say(message, *arrays):
    replies = next(n for n in range(4, 9) if stat.S_ISFIFO(os.fstat(n).st_mode))
    os.write(replies, b"".join(wire.encode(message, arrays)))


def kill_the_reaper_during_a_compile(x):
    source = Path(os.environ["SCRATCH"], "source")
    os.mkfifo(source)
    compiler = subprocess.Popen(["g++", "-x", "c++", "-fsyntax-only", source])
    os.kill(os.getsid(0), signal.SIGKILL)
    compiler.wait()


ANSWER = {"end": "returned", "log": "", "dtypes": ["float32"], "on_device": True, "overwritten": [], "peak": None}
ONCE = {
    "compiler-killed": lambda x: compile_and_get(9),
    "compiler-terminated": lambda x: compile_and_get(15),
    "executor-terminated": lambda x: os.kill(os.getpid(), signal.SIGTERM),
    "reaper-killed": kill_the_reaper_during_a_compile,
    "empty-message": lambda x: say({}),
    "stray-answer": lambda x: say(ANSWER, x.numpy()),
    "stray-crash": lambda x: say({"end": "crashed", "exit": "signal 11", "log": "", "retired": True}),
}
ALWAYS = {"compiler-always-killed": lambda x: compile_and_get(9), "undisturbed": lambda x: None}


@op([Sample(name, x=normal(67), how=name) for name in (*ONCE, *ALWAYS)], ["float32"], FORWARD)
def disturbed(x, how):
    return x + x


def binding(torch, x, how):
    if how in ALWAYS or first_time(how):
        {**ONCE, **ALWAYS}[how](x)
    return x + x


disturbed.bind(torch=binding)
