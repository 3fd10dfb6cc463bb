"""The cases of the endurance trials. What each must come to is in `harness.EXPECTED`."""

import ctypes
import os
import time
from pathlib import Path

from opfarm.suite import FORWARD, Sample, normal, op

FALLBACK = (
    b"[W1 VariableFallbackKernel.cpp:51] Warning: CAUTION: The operator 'aten::add' is not currently supported on the "
    b"NPU backend and will fall back to run on the CPU. This may have performance implications.\n"
)


def kernel(jt, x, value):
    """Real, and new to the cache whenever SALT is. It is longer than a disk block, so a full disk can cut it."""
    loop = f"for (int i = 0; i < in0_shape0; i++) @out(i) = {value};"
    source = f"volatile long salt = {os.environ['SALT']};\n{'(void) salt;' * 500}\n{loop}"
    return jt.code(x.shape, x.dtype, [x], cpu_src=source)


def tuned_kernel(jt, x):
    """Jittor edits the assembly of this one, so it is built in two steps."""
    with jt.flag_scope(compile_options={"use_movnt": 1, f"salt_{os.environ['SALT']}": 1}):
        y = x + x
        y.sync()
    return y


def gate(fw, x):
    Path(os.environ["SCRATCH"], "reached").touch()
    while Path(os.environ["SCRATCH"], "closed").exists():
        time.sleep(0.02)
    return x + x


ANYWHERE = {
    "right": lambda fw, x: x + x,
    "wrong": lambda fw, x: x * 3,
    "gate": gate,
    "fallback": lambda fw, x: [ctypes.CDLL(None).write(2, FALLBACK, len(FALLBACK)), x + x][1],
    "segfault": lambda fw, x: ctypes.string_at(0),
}
COMPILED = {
    "new-kernel": lambda jt, x: kernel(jt, x, "2 * @in0(i)"),
    "tuned-kernel": tuned_kernel,
    "broken-kernel": lambda jt, x: kernel(jt, x, "nowhere"),
}
BINDINGS = {**ANYWHERE, **COMPILED}


@op(
    [Sample(name, x=normal(67), only="jittor" if name in COMPILED else None, how=name) for name in BINDINGS],
    ["float32"],
    FORWARD,
)
def strain(x, how):
    return x + x


def binding(fw, x, how):
    return BINDINGS[how](fw, x)


strain.bind(torch=binding, jittor=binding)
