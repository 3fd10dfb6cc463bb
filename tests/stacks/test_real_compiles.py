"""The real Jittor with real device compilers, in the usual cache: in another, its core would be built again."""

from ctypes.util import find_library
from pathlib import Path

import made_up
import pytest

from opfarm.cache import cache_dir
from opfarm.stacks.device import device_kinds
from opfarm.stacks.host import Host

pytestmark = pytest.mark.slow

HIPCC, NVCC = (device_kinds()[name].compiler for name in ("dcu", "cuda"))
OWN_OPS = Path(__file__).with_name("null_card_ops")


def run(folder, stack, *options):
    done = made_up.opfarm(folder, "run", f"--stack={stack}", *options, XDG_CACHE_HOME=str(cache_dir().parent))
    if "pip finds no jittor" in done.stdout or "only headers can be compiled" in done.stdout:
        pytest.skip(done.stdout)
    (stored,) = made_up.stored(folder)
    return done.returncode, stored


def test_nvcc_13_does_not_build_the_import(tmp_path):
    if not ((nvcc := NVCC.find(Host())) and nvcc.version.startswith("13.")):
        pytest.skip("there is no nvcc 13")
    status, stored = run(tmp_path, "jittor1.3.11.0-cuda-sm_80")
    assert status == 1 and stored.header.is_broken
    assert "helper_cuda.h" in stored.header.setup_error and "computeMode" in stored.header.setup_error


def test_hipcc_builds_the_import_and_the_kernels_that_a_card_would_run(tmp_path):
    if not HIPCC.find(HIPCC.on(Host())):
        pytest.skip("there is no hipcc")
    expected = {
        "import/jittor/any/compile": ("compiled", ""),
        "with_scalar/square/float32/backward": ("compiled", ""),
        "wrong_kernel/square/float32/forward": ("compile-error", ""),
        "lone_transpose/square/float32/forward": ("not-run", "on-cpu"),
        "cpu_code/square/float32/forward": ("not-run", "on-cpu"),
        "reads_a_value/square/float32/forward": ("not-run", "needs-card"),
        "matmul/odd-tail/float32/forward": ("compiled", "") if find_library("rocblas") else ("not-run", "lacking"),
    }
    cases = (f"--case={case}" for case in expected)
    status, stored = run(tmp_path, "jittor1.3.11.0-dcu-gfx900", f"--ops={OWN_OPS}", *cases)
    assert status == 0
    assert {result.case: (result.outcome, result.reason) for result in stored.results} == expected
    assert any("undeclared identifier 'no_such_name'" in result.detail for result in stored.results)
