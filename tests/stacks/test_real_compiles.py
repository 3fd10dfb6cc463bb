"""The real Jittor with real device compilers, in the usual cache: in another, its core would be built again."""

import made_up
import pytest

from opfarm.cache import cache_dir
from opfarm.stacks.device import device_kinds
from opfarm.stacks.host import Host

pytestmark = pytest.mark.slow

HIPCC, NVCC = (device_kinds()[name].compiler for name in ("dcu", "cuda"))
BRACED_ZERO = "error: no viable overloaded '='"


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


def test_hipcc_builds_the_import_and_meets_the_gaugan_incident_in_a_kernel(tmp_path):
    if not HIPCC.find(HIPCC.on(Host())):
        pytest.skip("there is no hipcc")
    expected = {
        "import/jittor/any/compile": ("compiled", ""),
        "fp16_compute/header/float16/compile": ("compile-error", BRACED_ZERO),
        "silu/odd-tail/float32/forward": ("compiled", ""),
        "silu/odd-tail/float16/forward": ("compile-error", BRACED_ZERO),
    }
    status, stored = run(tmp_path, "jittor1.3.6.3-dcu-gfx900", *(f"--case={case}" for case in expected))
    assert status == 0
    assert {r.case: (r.outcome, r.detail[-len(BRACED_ZERO) :]) for r in stored.results} == expected
