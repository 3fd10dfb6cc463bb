"""An op that doubles its input, with a sample for each way of getting that wrong."""

import ctypes
import os
import signal
import stat
import subprocess
import sys
import warnings
from pathlib import Path

from opfarm.suite import FORWARD, Sample, normal, op

FAULTS = {}
libc = ctypes.PyDLL(None)  # its calls hold the GIL


def fault(function):
    FAULTS[function.__name__.replace("_", "-")] = function
    return function


def note(name):
    return Path(os.environ["SCRATCH"], name)


def first_time(name):
    was_there = note(name).exists()
    note(name).touch()
    return not was_there


def raising(name, message):
    def refuse(fw, x):
        raise RuntimeError(message)

    FAULTS[name] = refuse


def printing(name, text, descriptor=2):
    def say(fw, x):
        os.write(descriptor, text.encode() + b"\n")
        return x + x

    FAULTS[name] = say


for number in ("", "-2", "-3", "-4"):
    FAULTS[f"right{number}"] = lambda fw, x: x + x
FAULTS["wrong"] = lambda fw, x: x * 2.001
FAULTS["wrong-shape"] = lambda fw, x: (x + x)[None]
FAULTS["narrower"] = lambda torch, x: (x + x).half()
FAULTS["wider"] = lambda torch, x: (x + x).double()
FAULTS["overwriting"] = lambda torch, x: x.mul_(2)
FAULTS["unsupported"] = lambda torch, x: x & x
FAULTS["mismatch"] = lambda torch, x: x @ x.T.half()
FAULTS["refused-allocation"] = lambda fw, x: fw.ones(1 << 20, 1 << 20) + 1
FAULTS["flaky"] = lambda fw, x: x + x + first_time("flaky")
FAULTS["segfault"] = lambda fw, x: ctypes.string_at(0)
FAULTS["abort"] = lambda fw, x: os.abort()
FAULTS["quiet-exit"] = lambda fw, x: os._exit(0)
FAULTS["hang"] = lambda fw, x: libc.pause()
FAULTS["name-error"] = lambda fw, x: misspelt  # noqa: F821
FAULTS["key-error"] = lambda fw, x: {}["missing"]
FAULTS["no-tensor"] = lambda fw, x: None
FAULTS["two-outputs"] = lambda fw, x: (x + x, x)
raising("unknown-error", "the flux is out of phase")
raising("full-disk", "No space left on device")
raising("missing-part", "libextra.so: cannot open shared object file: No such file or directory")
raising("misfit", "libextra.so: undefined symbol: _ZN5extra3runEv")
raising("device-oom", "NPU out of memory. Tried to allocate 2.00 GiB")
printing("chatty", "all is well\n" * 20000, 1)


@fault
def compile_error(fw, x):
    subprocess.run(["g++", "-x", "c++", "-fsyntax-only", "-"], input=b"int i = nowhere;", check=True)


@fault
def endless_compile(fw, x):
    source = note(f"source{os.getpid()}")
    os.mkfifo(source)
    subprocess.run(["g++", "-x", "c++", "-fsyntax-only", source], start_new_session=True)


@fault
def hog(fw, x):
    blocks = [b"x" * (64 << 20) for _ in range(64)]
    return x + x + 0 * len(blocks)


@fault
def refusal_hidden_once(fw, x):
    if not first_time("refused"):
        os.write(2, b"errno at exit: Cannot allocate memory\n")
    os._exit(1)


@fault
def flood(fw, x):
    while True:
        os.write(1, b"x" * 65535 + b"\n")


@fault
def killed_once(fw, x):
    if first_time("killed"):
        os.kill(os.getpid(), signal.SIGKILL)
    return x + x


@fault
def file_gone_once(fw, x):
    if first_time("gone"):
        raise OSError("kernel.so: cannot open shared object file: No such file or directory")
    return x + x


@fault
def garbling_once(fw, x):
    if first_time("garbled"):
        for descriptor in range(3, 8):
            try:
                if stat.S_ISFIFO(os.fstat(descriptor).st_mode):
                    os.write(descriptor, b"this is no message")
            except OSError:
                continue
    return x + x


@fault
def indiscreet(fw, x):
    known = [os.environ[name] for name in ("DEPLOY_TOKEN", "USER", "HOME")]
    raise RuntimeError(" ".join([*known, os.uname().nodename]))


# Faults of a device. `card` is the stand-in's hardware.


def card():
    return sys.modules["stand_in_card"]


def falling_back(name, warn):
    """Two samples, of which only the first in a process warns."""
    warned = []

    def fall_back(fw, x):
        if not warned:
            warned.append(warn())
        return x + x

    FAULTS[name] = FAULTS[f"{name}-again"] = fall_back


GENERIC = (
    "[W1 VariableFallbackKernel.cpp:51] Warning: CAUTION: The operator 'aten::add' is not currently supported on the "
    "NPU backend and will fall back to run on the CPU. This may have performance implications."
)
BY_HAND = (
    "Warning: CAUTION: The operator aten::add is currently not supported on the NPU backend. "
    "Now this operator will fallback to run on the CPU"
)
BY_KERNEL = "Warning: kernel [add] is not supported by NPU currently. Now this kernel is running on CPU."
NOISE = "[INFO] all is well\n" * 5000
FAULTS["fallback-in-a-defect"] = lambda fw, x: [FAULTS["generic-fallback"](fw, x), "text"]
falling_back("generic-fallback", lambda: card().warn(GENERIC))
falling_back("op-fallback", lambda: card().warn(BY_HAND))
falling_back("python-fallback", lambda: warnings.warn(BY_KERNEL, stacklevel=1))
falling_back("buried-fallback", lambda: card().warn(f"{NOISE}{GENERIC}\n{NOISE}"))
raising("forbidden-fallback", "The CPU fallback of aten::add is disabled by TORCH_NPU_FALLBACK_CPU_DISABLE")
raising("cpu-op", "[f 0101 10:00:00.000000 00 op.cc:91] Op add doesn't have cuda version")
printing("acl-rerun", "[i 0101 10:00:00.000000 00 acl_op_exec.cc:180] fallback cpu")
FAULTS["on-the-host"] = lambda torch, x: (x + x).cpu()


@fault
def acl_printf(fw, x):
    libc.printf(b"aclnnAddGetWorkspaceSize failed. ERROR: 161002")  # left in C's buffer
    return x + x


@fault
def queue_error(fw, x):
    card().pending = "The Inner error is reported as above. The process exits for this inner error"
    return x + x


@fault
def unannounced_drop(fw, x):
    card().dropping = True
    return x + x


@fault
def sticky_error(fw, x):
    card().sticky = "CUDA error: an illegal memory access was encountered"
    return x + x


@fault
def vm_fault(fw, x):
    os.write(2, b"Invalid address access: 0x7f00, Error code: 3.\n>>>>>>>> KERNEL VMFault !!!! <<<<<<\n")
    os.abort()


@fault
def card_dies(fw, x):
    if first_time("died"):
        note(f"broken{card().ID}").touch()
    return x + x


@fault
def waiting(fw, x):
    note("running").touch()
    while not note("go").exists():
        libc.usleep(50000)
    return x + x


FAULTS["healthy"] = FAULTS["right"]  # runs after every fault
samples = [Sample(name, x=normal(3, 67), name_of_fault=name) for name in FAULTS]
too_large = Sample("too-large", x=normal(1 << 22, 1 << 22), name_of_fault="right")


@op(samples=[*samples, too_large], dtypes=["float32"], modes=FORWARD)
def faults(x, name_of_fault):
    return x + x


def binding(fw, x, name_of_fault):
    return FAULTS[name_of_fault](fw, x)


faults.bind(torch=binding, jittor=binding)


def fate(number):
    return "segfault" if number % 10 == 3 else {50: "hang", 150: "hang", 101: "hog"}.get(number, "right")


@op([Sample(f"{fate(n)}.{n}", x=normal(5), name_of_fault=fate(n)) for n in range(200)], ["float32"], FORWARD)
def crowd(x, name_of_fault):
    return x + x


crowd.bind(torch=binding)
