"""Compile-only stacks on made-up releases: what is selected, and whose fault a failed import or kernel is."""

import ctypes
import json
import subprocess
import sys

import made_up
import pytest
from opfarm.devices.cuda import no_card as cuda_without_card

from opfarm.cases.case import Case
from opfarm.cases.catalogue import SUITE, Catalogue
from opfarm.cases.selection import Selection
from opfarm.cases.verdict.judge import Verdict
from opfarm.engine.compiling.cases import HEADER_CASES, IMPORT, LIBRARIES, select_compiles
from opfarm.engine.compiling.compile_runner import judged, what_is_unknown
from opfarm.engine.compiling.importing import DOES_NOT_BUILD
from opfarm.errors import UsageError
from opfarm.outcome import Outcome
from opfarm.reports.bisect.compiles import bisect_compiles
from opfarm.reports.bisect.culprit import Inconclusive
from opfarm.runs.run import Header, Result, Run
from opfarm.stacks.device import device_kinds
from opfarm.stacks.host import Host
from opfarm.stacks.stack import Stack
from opfarm.worker.jittor import device_compile
from opfarm.worker.jittor.libraries import NEEDS
from opfarm.worker.jittor.no_card import Absent
from opfarm.worker.jittor.null_card import READS_VALUES

FP16 = HEADER_CASES[0]
GONE_FIELD = "/a/b/jittor/extern/cuda/inc/helper.h:263:18: error: no member named 'computeMode'"
NO_ROCPRIM = "/a/b/jittor/extern/rocm/a.h:1:2: fatal error: rocprim.hpp: No such file"
IN_THE_CORE = "/a/b/jittor/src/tracer.cc:9:1: error: invalid use of incomplete type"


def selected(device="dcu", headers_only=False, **selection):
    cases = select_compiles(Selection(**selection), Catalogue(), device_kinds()[device].compiler, headers_only)
    return [[case for case in cases if isinstance(case, Case) == is_kernel] for is_kernel in (False, True)]


def test_the_default_is_one_case_of_every_op_that_jittor_has():
    builds, kernels = selected("cuda")
    assert builds == [IMPORT, LIBRARIES, *HEADER_CASES]
    bound = {case.op.name for case in Selection().of(Catalogue()) if "jittor" in case.op.bindings}
    assert sorted(case.op.name for case in kernels) == sorted(bound)


@pytest.mark.parametrize(
    ("selection", "builds"),
    [
        ({"tier": "quick"}, [IMPORT, LIBRARIES, FP16]),
        ({"workload": "gaugan"}, [IMPORT, LIBRARIES, FP16]),
        ({"workload": "chatglm-6b"}, [IMPORT, LIBRARIES]),
        ({"ops": ["silu"]}, []),
    ],
)
def test_a_selection_takes_the_cases_that_a_card_would_run(selection, builds):
    assert selected(**selection) == [builds, Selection(**selection).of(Catalogue())]


def test_the_import_and_the_headers_can_be_named():
    assert selected(ops=["fp16_compute"]) == selected(cases=[FP16.id]) == selected(headers_only=True) == [[FP16], []]
    builds, kernels = selected(ops=["import", "silu"])
    assert builds == [IMPORT, LIBRARIES] and {case.op.name for case in kernels} == {"silu"}


@pytest.mark.parametrize(
    ("selection", "message"),
    [
        ({"ops": ["fp16_compte"]}, "did you mean fp16_compute"),
        ({"cases": ["import/core/any/compile"]}, "did you mean import/jittor"),
        ({"ops": ["import"], "tier": "huge"}, "no tier"),
    ],
)
def test_a_wrong_name_is_refused(selection, message):
    with pytest.raises(UsageError, match=message):
        selected(**selection)


@pytest.mark.parametrize(
    ("reply", "reason", "words"),
    [
        ({"log": f"{READS_VALUES}\n{GONE_FIELD}"}, "needs-card", "the host reads values"),
        ({"log": device_compile.SETS_SHAPE}, "needs-card", "output's shape"),
        ({"log": READS_VALUES, "fallback": "transpose ran on the CPU"}, "on-cpu", "transpose"),
        ({"log": "", "error": f"RuntimeError: {NEEDS} cudnn"}, "lacking", "libMIOpen.so"),
        ({"log": "", "error": "op_register.h:26] constructor cudnn_conv PFN6j not found."}, "lacking", "libMIOpen.so"),
    ],
)
def test_what_a_null_card_cannot_know_is_not_run(reply, reason, words):
    verdict = what_is_unknown(reply, {"cudnn": "libMIOpen.so"})
    assert (verdict.outcome, verdict.reason) == (Outcome.NOT_RUN, reason) and words in verdict.detail
    assert what_is_unknown({"log": GONE_FIELD}, {"cudnn": "libMIOpen.so"}) is None


@pytest.mark.parametrize(
    ("outcome", "log", "expected", "detail"),
    [
        (Outcome.COMPILE_ERROR, f"{GONE_FIELD}\n{IN_THE_CORE}", "compile-error", GONE_FIELD.removeprefix("/a/b/")),
        (Outcome.COMPILE_ERROR, "a.cc:1:2: fatal error: cub/block/a.h: No such file", "not-run", "lacks a.h of cub"),
        (Outcome.UNSUPPORTED, "", "unsupported", "cause"),
        (Outcome.ERROR, "Error happend during compilation:", "error", "cause"),
        (Outcome.CRASH, "", "not-run", "it stopped with crash: cause"),
        (Outcome.ERROR, "", "not-run", "it stopped with error: cause"),
    ],
)
def test_only_a_failure_that_a_card_would_give_is_a_finding(outcome, log, expected, detail):
    verdict = judged(Verdict(outcome, "cause", log=log))
    assert verdict.outcome == expected and verdict.detail.endswith(detail)


def test_cudnn_is_a_part_of_the_stack(tmp_path):
    nvcc, compiler = tmp_path / "bin/nvcc", device_kinds()["cuda"].compiler
    for folder in "bin", "include":
        (tmp_path / folder).mkdir(parents=True)
    nvcc.touch(0o755)
    numbers = {"MAJOR": 8, "MINOR": 9, "PATCHLEVEL": 7}
    (tmp_path / "include/cudnn_version.h").write_text("".join(f"#define CUDNN_{x} {n}\n" for x, n in numbers.items()))
    assert compiler.companions(str(nvcc), Host())["cudnn"] == "8.9.7"


@pytest.mark.parametrize("program", ["dtk/bin/hipcc", "dtk/hip/bin/hipcc"])
@pytest.mark.parametrize("header", ["rocprim/device/sort.hpp", "half.hpp"])
def test_any_header_of_the_toolkit_keys_the_cache(tmp_path, program, header):
    hipcc, link, file = tmp_path / program, tmp_path / "home/me/bin/hipcc", tmp_path / "dtk/include" / header
    for path in hipcc, link, file:
        path.parent.mkdir(parents=True, exist_ok=True)
    hipcc.touch(0o755)
    link.symlink_to(hipcc)
    (file.parent / "dangling.h").symlink_to("gone.h")
    digests = []
    for text in "", "#pragma once":
        file.write_text(text)
        digests += [device_kinds()["dcu"].compiler.headers_digest(str(link), Host()) for _ in range(2)]
    assert digests[0] == digests[1] != digests[2] == digests[3]


class TestTheCompileStep:
    ENTRY = "_ZN6jittor7FusedOp7jit_runEv"

    def build(self, folder, body, name="kernel"):
        source, library = folder / f"{name}.cc", folder / f"{name}.so"
        declarations = 'extern "C" void _exit(int); struct Var {void set_shape();}; struct FusedOp {void jit_run();};'
        source.write_text(f"namespace jittor {{ {declarations} void FusedOp::jit_run() {{ {body} }} }}")
        command = [sys.executable, device_compile.__file__, folder, "g++", "g++", source, "-shared", "-fPIC"]
        return subprocess.run([*command, "-o", library], capture_output=True, text=True), library

    def launch(self, library):
        code = f"import ctypes; ctypes.CDLL({str(library)!r}).{self.ENTRY}()"
        return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)

    def test_a_kernel_is_built_once_and_does_nothing(self, tmp_path):
        for name in ("first", "second"):
            done, library = self.build(tmp_path, "_exit(7);", name)
            assert done.returncode == self.launch(library).returncode == 0
        assert len(list(tmp_path.glob("*.lock"))) == 1 and hasattr(ctypes.CDLL(str(library)), self.ENTRY)

    def test_a_kernel_that_sets_a_shape_says_so(self, tmp_path):
        assert device_compile.SETS_SHAPE in self.launch(self.build(tmp_path, "Var().set_shape();")[1]).stderr

    def test_an_error_is_the_compilers_own_each_time(self, tmp_path):
        for _ in range(2):
            done, library = self.build(tmp_path, "undeclared();")
            assert done.returncode == 1 and "error: " in done.stderr and not library.exists()


def bisected(headers, imports, **selection):
    """A letter for each release: good or faulty."""

    def trial_at(depth):
        def trial(release, _):
            depths.add(depth)
            is_good = (headers if depth == "headers" else imports)[int(release)] == "g"
            error = None if is_good or depth == "headers" else DOES_NOT_BUILD + GONE_FIELD
            result = Result((FP16 if depth == "headers" else IMPORT).id, "", Outcome.COMPILED)
            result = result if is_good else result._replace(outcome=Outcome.COMPILE_ERROR, detail="no")
            return [Run(Header(Stack("jittor", "dcu"), "", "", setup_error=error), [] if error else [result])]

        return trial

    depths = set()
    releases, trials = list(map(str, range(len(headers)))), map(trial_at, ("headers", "all"))
    change = bisect_compiles(releases, Selection(**selection), *trials, lambda step: None)
    return change.case, change.after.release, change.after.detail, depths


def test_bisect_imports_only_if_no_header_differs():
    assert bisected("ggff", "ffff", workload="gaugan") == (FP16.id, "2", "no", {"headers"})
    assert bisected("gggg", "gfff") == (IMPORT.id, "1", GONE_FIELD, {"headers", "all"})
    with pytest.raises(Inconclusive, match=r"3: the import does not build: .*computeMode"):
        bisected("gggg", "ffff")


@pytest.mark.slow
class TestAFailedImport:
    def run(self, folder, error, *options, header=made_up.GOOD, version="1.0", program="opfarm", **variables):
        jittor = made_up.unpacked(folder / version, version, header, made_up.FAILING_IMPORT)
        variables.update(PYTHONPATH=f"{jittor}:{made_up.STAND_INS}", SCRATCH=str(folder), DEVICE_ERROR=error)
        start = ("run", "--device=dcu") if program == "opfarm" else ("-mdcu", "-popfarm.session.plugin", SUITE)
        options = *start, "--compile-only=GFX900", f"--results={folder}/results", *options
        return made_up.opfarm(folder, *options, program=program, hipcc_path=made_up.hipcc(folder), **variables)

    def results(self, folder):
        (run,) = made_up.stored(folder)
        return {result.case: result for result in run.results}

    @pytest.mark.parametrize("error", [GONE_FIELD, IN_THE_CORE])
    def test_the_toolkits_refusal_is_the_whole_stacks(self, tmp_path, error):
        done = self.run(tmp_path, error, "--op=fp16_compute")
        (run,) = made_up.stored(tmp_path)
        assert done.returncode == 1 and run.header.is_broken
        assert run.header.setup_error == DOES_NOT_BUILD + error.removeprefix("/a/b/")

    def test_a_library_of_another_release_is_the_whole_stacks_too(self, tmp_path):
        def build(name):
            raise RuntimeError(f"[f 0102 extern.py:1] file libcudnn_ops_infer.so not found in {[str(tmp_path)]}")

        (tmp_path / "libcudnn.so.8.9.7").touch()
        with pytest.raises(Absent):  # the right release, installed in part
            cuda_without_card.HOOKS.build_library(build, "cudnn")
        (tmp_path / "libcudnn.so.8.9.7").rename(tmp_path / "libcudnn.so.9")
        with pytest.raises(RuntimeError) as refusal:
            cuda_without_card.HOOKS.build_library(build, "cudnn")
        assert self.run(tmp_path, f"{refusal.value.__cause__}\nRuntimeError: {refusal.value}").returncode == 1
        (run,) = made_up.stored(tmp_path)
        assert run.header.is_broken and "needs libcudnn_ops_infer.so" in run.header.setup_error

    def test_pytest_fails_if_the_import_was_not_tried(self, tmp_path):
        assert "1 failed" in self.run(tmp_path, NO_ROCPRIM, "--op=fp16_compute", program="pytest").stdout
        assert self.run(tmp_path, NO_ROCPRIM, "--depth=headers", program="pytest").returncode == 0

    def test_no_header_that_compiled_since_answers_for_it(self, tmp_path):
        self.run(tmp_path, NO_ROCPRIM, "--op=fp16_compute", version="0.9")
        self.run(tmp_path, GONE_FIELD)
        self.run(tmp_path, NO_ROCPRIM, "--op=fp16_compute")
        assert self.run(tmp_path, GONE_FIELD, "--depth=headers").returncode == 0
        lines = map(json.loads, made_up.opfarm(tmp_path, "show", "--json").stdout.splitlines())
        shown = [(x["outcome"], "headers_only" in x["settings"]) for x in lines if x["framework_version"] == "1.0"]
        assert sorted(shown) == [("compiled", True), ("setup-error", False)]
        check = made_up.opfarm(tmp_path, "check", "jittor==0.9", "jittor==1.0")
        assert check.returncode == 1 and "computeMode" in check.stdout

    def test_a_release_that_does_not_suit_this_python_still_has_its_headers_judged(self, tmp_path):
        done = self.run(
            tmp_path, IN_THE_CORE, "--workload=gaugan", header=made_up.rejected("no"), CPU_ERROR=IN_THE_CORE
        )
        assert done.returncode == 0
        results = self.results(tmp_path)
        assert results.pop(FP16.id).outcome is Outcome.COMPILE_ERROR
        assert "even for the CPU: jittor/src/tracer.cc" in results[IMPORT.id].detail
        assert {(result.outcome, result.reason) for result in results.values()} == {(Outcome.NOT_RUN, "no-import")}

    def test_a_file_that_the_machine_lacks_is_not_the_releases_fault(self, tmp_path):
        assert self.run(tmp_path, NO_ROCPRIM).returncode == 0
        results = self.results(tmp_path)
        assert results.pop(FP16.id).outcome is Outcome.COMPILED
        assert {(r.outcome, r.detail) for r in results.values()} == {("not-run", "this machine lacks rocprim.hpp")}

    @pytest.mark.parametrize(
        "error",
        [
            "g++: fatal error: Killed signal terminated program cc1plus",
            f"load ROCm failed, exception: [Errno 13] Permission denied: 'rocm_cache.o'\n{IN_THE_CORE}",
        ],
    )
    def test_the_machines_trouble_says_nothing_of_the_release(self, tmp_path, error):
        done = self.run(tmp_path, error)
        (run,) = made_up.stored(tmp_path)
        assert done.returncode == 1 and run.header.setup_error and not run.header.is_broken
