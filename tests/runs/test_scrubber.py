"""What identifies a person or a machine, or grants access, stays out of a run. What a reader needs stays in."""

import random
import string
from pathlib import Path

import pytest

from opfarm.case_id import read_id
from opfarm.outcome import Outcome
from opfarm.runs.merging import merged
from opfarm.runs.privacy import Scrubber
from opfarm.runs.run import Result, Side
from opfarm.runs.runfile import read_run

RESULTS = Path(__file__).parents[2] / "results"


@pytest.fixture
def scrub(monkeypatch):
    monkeypatch.setattr("socket.gethostname", lambda: "a100.lab.example")
    return Scrubber({"USER": "lihua", "HOME": "/data/lihua", "CI_JOB_TOKEN": "made-up-token", "MY_KEY_ON": "true"})


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("/data/lihua/model.py", "<path>"),
        ("no such file: '/data/Wang Fang/big project/x.bin'", "no such file: '<path>'"),
        ("in /scratch/wang/project.", "in <path>."),
        ("../wang/project ~wang/x", "<path> <path>"),
        ("-I/data/wang/include /data/wang/k.cc:4:2: error: no", "-I<path> <path>/k.cc:4:2: error: no"),
        ("/usr/local/wang/libfoo.so.1: undefined", "<path>/libfoo.so.1: undefined"),
        ("/opt/env/lib/python3.10/site-packages/torch/a.py", "<packages>/torch/a.py"),
        ("module 'opfarm_ops__data_wang_ops.mine' has no x", "module '<ops>' has no x"),
        ("lihua on a100.lab.example, a100", "<user> on <address>, <host>"),
        ("x->/home/wang/b //home/wang/z /dev/shm/wang data/wang/x.bin", "x-><path> <path> <path> <path>"),
        ("at /data/wang wei/project/a.bin", "at <path> <path>"),
        ("peer 8.130.12.7, host-10.20.30.42, gpu07.acme.fr", "peer <address>, host-<address>, <address>"),
        ("sourcing module load wang/x failed, with status 1", "sourcing module load <module> failed, with status 1"),
        ("Command '['get', '-p', 'abc']' returned 1", "Command <command> returned 1"),
        (
            "get --user wang '--password', 'abc' -i/data/wang/k wang/x.bin",
            "get --user <secret> '--password', '<secret>' -i<path> <path>",
        ),
        ("got made-up-token", "got <secret>"),
        ("proxy http://me:p@ss/w0rd@proxy.corp:3128 refused", "proxy <url> refused"),
        ("me:p@ss@10.1.2.3:3128", "<address>"),
        ("connect to 10.0.3.7:29500, 172.16.0.1, to 8.8.8.8", "connect to <address>, <address>, to <address>"),
        ("fe80::1ff:fe23:4567 and 52:54:00:12:34:56", "<address> and <address>"),
        ("node-17:29500, gpu7.cluster.internal", "<address>, <address>"),
        ("card GPU-0a1b2c3d-1111-2222-3333-444455556666: gone", "card <id>: gone"),
        (
            "token=hunter2 password: 'a b' Authorization: Bearer abc",
            "token=<secret> password: <secret> Authorization: Bearer <secret>",
        ),
        ("with MY_LICENCE=opensesame", "with MY_LICENCE=<secret>"),
        ("glpat-madeupmadeup or q7Zr2LmX9vB4nK8s1TdW", "<secret> or <secret>"),
        ("+ export A=b\nenv.sh: line 3: export: `b c': not valid", "<shell message>\nenv.sh: <shell message>"),
        ("sourcing /etc/env.sh failed: one\ntwo", "sourcing <path>/env.sh failed"),
        ("\x1b[31mred\x07", "red"),
    ],
)
def test_what_goes(text, expected, scrub):
    assert scrub(text) == expected
    assert scrub(expected) == expected


@pytest.mark.parametrize(
    "text",
    [
        "true, lihuang",
        "torch.ops.aten.mm in aten/src/ATen/native/Blas.cpp, libfoo.so.1",
        "jittor 1.3.11.0; driver is 23.0.5.1, not 24.1.0.3",
        "silu/odd-tail/float16/forward on cuda:0, and/or 3/4",
        "/usr/include/c++/12/bits/stl_construct.h:119:7: error: expected ';' before '}' token",
        "undefined symbol: _ZN3c104cuda9SetDeviceEi, version GLIBCXX_3.4.29, f@@GLIBC_2.14",
        "aclnnAdaptiveAvgPool2dBackward failed at 0x5584a04bb3421234, in c10::Half, op_compiler.cc:1832",
        "Rerun with HIP_LAUNCH_BLOCKING=1 or CUDA_DEVICE_ORDER=PCI_BUS_ID; see torch.nn.functional.silu",
        "[f 0101 23:37:07.194309 36 log.cc:608] at 2027-01-01-12:30:45.123.456",
    ],
)
def test_what_stays(text, scrub):
    assert scrub(text) == text


@pytest.mark.parametrize("name", ["root", "max", "mean", "cuda"])
def test_a_name_that_is_also_a_word_goes_only_where_it_is_a_name(name):
    scrub = Scrubber({"USER": name, "HOSTNAME": name})
    assert scrub(f"the square {name} of it, for user {name}") == f"the square {name} of it, for user <user>"


def test_no_recorded_cause_loses_a_word():
    details = {result.detail for path in RESULTS.glob("*/*.run") for result in read_run(path).results}
    scrub = Scrubber()
    assert len(details) > 500
    assert [detail for detail in details if scrub(detail) != detail and "://" not in detail] == []


def test_a_log_keeps_only_errors_and_the_frameworks_frames(scrub):
    kept = [
        "Traceback (most recent call last):",
        '  File "/env/lib/python3.11/site-packages/torch/nn.py", line 3, in silu',
        "k.cc:4:2: error: no match",
        "RuntimeError: no kernel",
    ]
    private = [
        '  File "opfarm_ops__x/mine.py", line 9, in recipe',
        "    return Error(x * 0.37)",
        "  4 | gain = 0.37;",
        "hunter2",
    ]
    log = "\n".join(line for pair in zip(kept, private, strict=True) for line in pair)
    stored = scrub.result(Result(read_id("a/b/c/d"), "", Outcome.ERROR, log=log)).log
    assert stored == "\n".join(kept).replace("/env/lib/python3.11/site-packages", "<packages>")


def test_a_secret_goes_wherever_it_stands(scrub):
    rng = random.Random(0)
    for _ in range(200):
        before, after = ("".join(rng.choices(string.printable, k=8)) for _ in range(2))
        assert "made-up-token" not in scrub(f"{before}made-up-token{after}")


def test_a_runner_that_is_named_after_its_host_is_still_named(scrub):
    results = (
        Result(read_id("a/b/c/d"), "", Outcome.ERROR, "no /data/wang on a100"),
        Result(read_id("a/b/c/d"), "", Outcome.PASS),
    )
    flaky = merged([Side("a100", f"2026-03-0{day}", result) for day, result in enumerate(results, 1)])
    assert scrub.result(flaky).detail == "error on a100 (2026-03-01), pass on a100 (2026-03-02): no <path> on <host>"
