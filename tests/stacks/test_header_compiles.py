"""Compile-only stacks: only the header's own fault is a `compile-error`."""

import shutil

import made_up
import pytest

from opfarm.engine.compiling.cases import HEADER_CASES
from opfarm.engine.compiling.toolchain import Toolchain
from opfarm.errors import SetupError
from opfarm.outcome import Outcome
from opfarm.stacks.host import Host
from opfarm.stacks.installation import Installation
from opfarm.stacks.spec import StackSpec
from opfarm.stacks.stack import Stack

FP16 = HEADER_CASES[0]
BRACED_ZERO = "#include <cuda_fp16.h>\n__device__ void clear(int4* a) { a[0] = {0}; }\n"


def needs(program: str) -> pytest.MarkDecorator:
    return pytest.mark.skipif(not shutil.which(program), reason=f"there is no {program}")


@pytest.fixture
def toolchain(tmp_path):
    def make(header, architecture="gfx900", device="dcu", compiler=None):
        compiler = made_up.hipcc(tmp_path) if compiler is None else compiler
        environ = {**Host().environ, "PYTHONPATH": made_up.unpacked(tmp_path, "1.0", header), "hipcc_path": compiler}
        installation = Installation(StackSpec("jittor", device=device, compile_only=architecture))
        installation.host = Host(environ)
        return Toolchain(installation)

    return make


def test_the_stack_names_the_compiler_and_the_architecture(toolchain):
    versions = {"jittor": "1.0", "hipcc": "9.9.1", "cc": "clang-17.0.0"}
    assert toolchain(made_up.GOOD).stack() == Stack(
        "jittor", "dcu", "gfx900", "gfx900", versions, {"compile_only": True}
    )


@pytest.mark.parametrize(
    ("header", "outcome", "detail"),
    [
        (made_up.GOOD, Outcome.COMPILED, ""),
        (made_up.rejected("first") + made_up.rejected("second"), Outcome.COMPILE_ERROR, "7:15: error: first"),
        (None, Outcome.NOT_RUN, "this release has no type/fp16_compute.h"),
        ("//! clang: error: unable to execute command: Killed\n", Outcome.NOT_RUN, "Killed"),
        ("//! a.h:1:1: fatal error: error writing to a.s: No space left on device\n", Outcome.NOT_RUN, "on device"),
        ("//! something else\n", Outcome.NOT_RUN, "named no error"),
        ("// hang\n", Outcome.TIMEOUT, "no answer in 0.2 s"),
    ],
)
def test_outcomes(toolchain, header, outcome, detail):
    verdict = toolchain(header).compile_header(FP16, 0.2 if outcome is Outcome.TIMEOUT else 30)
    assert verdict.outcome is outcome
    assert verdict.detail.endswith(detail)


@pytest.mark.parametrize("message", ["'npp.h' file not found", "npp.h: No such file or directory"])
def test_a_header_that_the_toolkit_lacks_is_a_setup_error(toolchain, message):
    with pytest.raises(SetupError, match=r"the toolkit has no npp\.h"):
        toolchain(f"//! a.h:1:10: fatal error: {message}\n").compile_header(FP16, 30)


def test_a_missing_compiler_or_unknown_architecture_is_a_setup_error(toolchain, tmp_path):
    with pytest.raises(SetupError, match="there is no working hipcc"):
        toolchain(made_up.GOOD, compiler=str(tmp_path / "absent"))
    with pytest.raises(SetupError, match="own headers for gfx1: clang: error: invalid target"):
        toolchain(made_up.GOOD, "gfx1").prove()


@pytest.mark.slow
@needs("hipcc")
def test_hipcc_rejects_a_braced_zero(toolchain):
    verdict = toolchain(BRACED_ZERO, compiler="hipcc").compile_header(FP16, 300)
    assert verdict.detail == "jittor/src/type/fp16_compute.h:2:39: error: no viable overloaded '='"


@pytest.mark.slow
@needs("nvcc")
@pytest.mark.parametrize(("header", "outcome"), [(BRACED_ZERO, "compiled"), ("int a = b;\n", "compile-error")])
def test_nvcc(toolchain, header, outcome):
    assert toolchain(header, "sm_80", "cuda").compile_header(FP16, 300).outcome == outcome


@pytest.mark.slow
@needs("hipcc")
def test_the_gaugan_incident_on_the_real_releases(tmp_path):
    stacks = "--stack=jittor1.3.6.3-dcu-gfx900", "--stack=jittor1.3.6.4-dcu-gfx900"
    done = made_up.opfarm(tmp_path, "run", *stacks, "--depth=headers")
    if "pip finds no jittor" in done.stdout:
        pytest.skip("pip has no index here")
    (before,), (after,) = (run.results for run in made_up.stored(tmp_path))
    assert before.detail.endswith("error: no viable overloaded '='")
    assert (before.outcome, after.outcome) == (Outcome.COMPILE_ERROR, Outcome.COMPILED)
