"""A build that was stopped from outside is told from one that failed."""

import pytest

from opfarm.diagnosis.builtin.compilers import killed_compiler

TUNER = (
    'Traceback (most recent call last):\n  File "/v/jittor/utils/asm_tuner.py", line 176, in <module>\n'
    "AssertionError: Run cmd failed: /usr/bin/g++ k_op.cc\n"
)
STATUS = "Run cmd failed: python compile.py\nreturn {}. This might be an overcommit issue or out of memory."


@pytest.mark.parametrize(
    "log",
    [
        "g++: fatal error: Killed signal terminated program as\n" + TUNER,
        "collect2: fatal error: ld terminated with signal 15 [Terminated]\n" + TUNER,
        "k.cc:3:1: warning: unused\nKilled\n" + TUNER,
        TUNER,
        *map(STATUS.format, (-1, 9, 35072, 63232)),
        "CalledProcessError: Command '['g++', 'k.cpp']' died with <Signals.SIGKILL: 9>.",
    ],
)
def test_killed(log):
    assert killed_compiler(log)


@pytest.mark.parametrize(
    "log",
    [
        "k.cc:3:1: error: 'nowhere' was not declared in this scope\n" + TUNER,
        "g++: internal compiler error: Segmentation fault signal terminated program cc1plus\n" + TUNER,
        "collect2: fatal error: ld terminated with signal 11 [Segmentation fault]\n" + TUNER,
        "cc1plus: out of memory allocating 64 bytes\n" + TUNER,
        STATUS.format(32512),
        "CalledProcessError: Command '['g++', 'k.cpp']' died with <Signals.SIGABRT: 6>.",
    ],
)
def test_failed(log):
    assert not killed_compiler(log)
