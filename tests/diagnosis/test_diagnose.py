"""Which message explains a case's output."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from opfarm.diagnosis import Diagnosis, diagnose
from opfarm.outcome import Outcome

TRACEBACK = 'Traceback (most recent call last):\n  File "model.py", line 7, in forward\n    y = f(x)\n'
JITTOR_CALL = "RuntimeError: Wrong inputs arguments, Please refer to examples(help(jt.sync)).\nFailed reason:"
JITTOR_BUILD = (
    f"{JITTOR_CALL}[f 0102 03:04:05.000006 12 parallel_compiler.cc:331] Error happend during compilation:\n"
    "Compile fused operator(0/1)failed:[Op(1:1:1:1:i1:o1:s0,reindex->2),]\nReason: "
)
COMPILER_EXIT = '[f 0102 03:04:05.000006 12:C0 log.cc:608] Check failed ret(256) == 0(0) Run cmd failed: "g++" "k.cc"\n'
NPU_FALLBACK = (
    "[W102 03:04:05.6 Fallback.cpp:51] Warning: CAUTION: The operator 'aten::erfinv' is not currently supported on "
    "the NPU backend and will fall back to run on the CPU.\n"
)
NPU_QUEUE = "RuntimeError: The Inner error is reported as above. The process exits for this inner error\n"


def jittor_fatal(source: str, message: str) -> str:
    return f"[f 0102 03:04:05.000006 12 {source}] {message}\n"


# The outcome, whether it poisons, and the text; `>>` marks the line of the cause where there are several.
FAILURES = [
    ("unsupported", False, "RuntimeError: \"erfinv_cpu\" not implemented for 'Half'"),
    ("unsupported", False, "NotImplementedError"),
    ("unsupported", False, "AttributeError: module 'torch_npu' has no attribute 'npu_swiglu'"),
    ("unsupported", False, "AttributeError: module 'jittor.nn' has no attribute 'silu'"),
    ("unsupported", False, JITTOR_CALL + ">>" + jittor_fatal("nano_string.h:158", "Check failed: iter != end()")),
    ("unsupported", False, "RuntimeError: FastKernel does not support int4 weights"),
    ("unsupported", True, "RuntimeError: CUDA error: no kernel image is available for execution on the device"),
    (
        "unsupported",
        True,
        NPU_QUEUE + ">>EZ1001: self not implemented for DT_BFLOAT16, should be in dtype support list",
    ),
    ("dtype-mismatch", False, "RuntimeError: mat1 and mat2 must have the same dtype, but got Float and Half"),
    ("dtype-mismatch", False, "RuntimeError: Input type (torch.FloatTensor) and weight type (torch.HalfTensor) should"),
    ("dtype-mismatch", False, "RuntimeError: Input type (CUDABFloat16Type) and weight type (torch.cuda.FloatTensor)"),
    ("dtype-mismatch", False, "RuntimeError: prelu: Type promoting not supported. Got Float and Half"),
    (
        "compile-error",
        False,
        ">>k.cc:4:2: error: 'half' is unknown\nk.cc:9:1: error: b\n" + JITTOR_BUILD + COMPILER_EXIT,
    ),
    ("compile-error", False, '>>k.cu(12): error: identifier "h" is undefined\n1 error detected in the compilation of'),
    ("compile-error", False, "InductorError: CppCompileError: C++ compile error\n>>m.cpp:30:5: error: no match"),
    ("compile-error", False, "triton.compiler.errors.CompilationError: at 3:4:"),
    ("compile-error", False, "Cannot open library /c/jit/add_hash_1_op.so: undefined symbol: _Z3addv"),
    ("error", False, JITTOR_BUILD + ">>" + jittor_fatal("expr.cc:99", "Check failed: nodes.size()")),
    (
        "error",
        True,
        ">>g++: fatal error: Terminated signal terminated program cc1plus\n" + JITTOR_BUILD + COMPILER_EXIT,
    ),
    ("oom", True, ">>g++: fatal error: Killed signal terminated program cc1plus\n" + JITTOR_BUILD + COMPILER_EXIT),
    ("oom", True, ">>cc1plus: out of memory allocating 64 bytes\n" + JITTOR_BUILD + COMPILER_EXIT),
    ("oom", True, "[e 0102 03:04:05.000006 12 log.cc:250] Caught SIGCHLD. si_code: 2 si_status: 9 , quick exit"),
    (
        "setup-error",
        True,
        "k.cc:1:1: fatal error: error writing to /tmp/a.s: No space left on device\n" + COMPILER_EXIT,
    ),
    ("oom", False, "MemoryError"),
    ("oom", False, "RuntimeError: std::bad_alloc"),
    ("oom", False, "RuntimeError: DefaultCPUAllocator: can't allocate memory: you tried to allocate 9 bytes"),
    ("oom", False, "torch.OutOfMemoryError: NPU out of memory. Tried to allocate 2.00 GiB"),
    ("oom", True, NPU_QUEUE + ">>EL0004: Failed to allocate memory."),
    ("crash", True, "CUDA error: CUBLAS_STATUS_EXECUTION_FAILED\n>>CUDA error: device-side assert triggered"),
    ("crash", True, "RuntimeError: NPU function error: sync, error code is 507035"),
    ("crash", True, "KERNEL VMFault !!!! <<<<<<"),
    ("crash", True, "Caught segfault at address 0x8, thread_name: '', flush log..."),
    ("timeout", True, "RuntimeError: NPU function error: sync, error code is 507014"),
    ("timeout", True, "slurmstepd-n01: error: *** JOB 7 CANCELLED DUE TO TIME LIMIT ***"),
    ("error", True, NPU_QUEUE),
    ("error", True, "RuntimeError: HIP error: invalid argument"),
    ("fallback", True, JITTOR_CALL + ">>" + jittor_fatal("op.cc:181", "Op numpy_code doesn't have cuda version")),
    (
        "fallback",
        False,
        "RuntimeError: 'sinc' has no kernel, but CPU fallback is disabled by TORCH_NPU_FALLBACK_CPU_DISABLE=1.",
    ),
    ("fallback", True, ">>" + NPU_FALLBACK + "KeyError: 'x'"),
    ("unsupported", True, NPU_FALLBACK + ">>RuntimeError: \"erfinv\" not implemented for 'Half'"),
    (
        "setup-error",
        False,
        ">>ImportError: libhccl.so: cannot open shared object file\n\nThe above exception was the direct cause\n"
        "RuntimeError: Failed to load the backend extension: torch_npu",
    ),
    (
        "setup-error",
        False,
        ">>ModuleNotFoundError: No module named 'yaml'\nRuntimeError: Failed to load the backend extension",
    ),
    (
        "setup-error",
        False,
        '  File "/v/jittor/compiler.py", line 9, in <module>\n>>/v/core.cc:3:1: error: unknown type',
    ),
]

SILENT_FAILURES = [
    ("fallback", NPU_FALLBACK),
    (
        "fallback",
        "CAUTION: aten::logit is not supported. Now this operator will fallback to run on the CPU",
    ),
    ("fallback", "Warning: kernel [sinc] is not supported by NPU currently.Now this kernel is running on CPU."),
    ("fallback", "Warning: CPU fallback is allowed because TORCH_NPU_FALLBACK_CPU_DISABLE=0."),
    (
        "fallback",
        "[i 0102 03:04:05.000006 12 acl_op_exec.cc:373] fallback cpu acl_op_exec.cc:367] op erf  not supported",
    ),
    ("fallback", "[w 0102 03:04:05.000006 12 x.py:1] load ACL failed, exception: a.so: cannot open shared object file"),
    ("fallback", "[w 0102 03:04:05.000006 12 x.py:1] load ROCm failed, exception: read-only"),
    ("error", "Add: aclnnxxxGetWorkspaceSize failed. ERROR: 161002"),
    ("oom", "allocate workspace failed. ERROR: 207001"),
]

HARMLESS = [
    "",
    "Warning: Device do not support double dtype now, dtype cast replace with float.",
    "Warning: kernel [ArgSort] can not support dtype int64 on AiCore, Now this kernel is running on AiCpu.",
    "UserWarning: Plan failed with a cudnnException: CUDNN_STATUS_NOT_SUPPORTED",
    "UserWarning: Failed to load image extension: libjpeg.so.9: cannot open shared object file",
    "TORCH_NPU_FALLBACK_CPU_DISABLE=1",
    "k.cc:3:5: warning: unused variable 'error'",
    "(worker pid=507015) step 207001, loss = 0.507035",
]

CALLERS_MISTAKES = [
    "KeyError: 'weight'",
    "RuntimeError: mat1 and mat2 shapes cannot be multiplied (2x3 and 2x3)",
    "RuntimeError: Input type (torch.FloatTensor) and weight type (torch.cuda.FloatTensor) should be the same",
    "train.py: error: the following arguments are required: --data",
    "srun: error: node01: task 0: Exited with exit code 1",
    "ValueError: bad split\n[ERROR] (PID:9, Device:0, RankID:-1) ERR99999 UNKNOWN application exception",
    "    except torch.OutOfMemoryError:\n    raise NotImplementedError(name)\nNameError: name 'name' is unknown",
    JITTOR_CALL + jittor_fatal("binary_op.cc:4", "Check failed xshape(2) == yshape(3) Shape not match"),
]


def must_diagnose(text: str, *, silent_only: bool = False) -> Diagnosis:
    diagnosis = diagnose(text, silent_only=silent_only)
    assert diagnosis
    return diagnosis


@pytest.mark.parametrize(("outcome", "poisons", "sample"), FAILURES, ids=range(len(FAILURES)))
def test_failure(outcome: str, poisons: bool, sample: str) -> None:
    diagnosis = must_diagnose(TRACEBACK + sample.replace(">>", ""))
    assert (diagnosis.outcome, diagnosis.poisons) == (Outcome(outcome), poisons)
    assert diagnosis.cause.endswith(sample.split(">>")[-1].splitlines()[0].strip())


@pytest.mark.parametrize(("outcome", "text"), SILENT_FAILURES, ids=range(len(SILENT_FAILURES)))
def test_a_call_that_returned_may_still_have_failed(outcome: str, text: str) -> None:
    diagnosis = must_diagnose(text, silent_only=True)
    is_said_each_time = "fallback cpu" in text or "fallback_cpu" in text  # by Jittor, which goes on unharmed
    assert (diagnosis.outcome, diagnosis.silent, diagnosis.poisons) == (Outcome(outcome), True, not is_said_each_time)
    assert diagnose(text) == diagnosis


@pytest.mark.parametrize("text", HARMLESS + CALLERS_MISTAKES)
def test_no_failure_of_the_stack(text: str) -> None:
    assert diagnose(text) is None
    assert diagnose(text, silent_only=True) is None


def test_loud_failures_are_ignored_for_a_call_that_returned() -> None:
    assert diagnose("retrying after CUDA out of memory", silent_only=True) is None


@settings(max_examples=200)
@given(
    sample=st.sampled_from([sample for *_, sample in FAILURES + SILENT_FAILURES] + CALLERS_MISTAKES),
    noise=st.lists(st.sampled_from(HARMLESS), max_size=3),
    prefix=st.sampled_from(
        [
            "",
            "[rank3]: ",
            "2025-01-02T03:04:05.678Z ",
            "[03:04:05] 12: ",
            "(Worker pid=9) ERROR 01-02 03:04:05 [a.py:1] ",
        ]
    ),
    colour=st.sampled_from(["", "\x1b[01;31m\x1b[K", "\x1b]8;;file:///a\a"]),
    newline=st.sampled_from(["\n", "\r\n", "\r"]),
    bom=st.sampled_from(["", "\ufeff"]),
    quotes=st.sampled_from(["'\"", "\u2018\u201c", "\u2019\u201d"]),
)
def test_decoration_changes_nothing(
    sample: str, noise: list[str], prefix: str, colour: str, newline: str, bom: str, quotes: str
) -> None:
    plain = sample.replace(">>", "")
    lines = [*noise, *plain.translate(str.maketrans("'\"", quotes)).splitlines()]
    decorated = bom + "".join(prefix + line.replace(" ", colour + " ") + newline for line in lines)
    assert diagnose(decorated) == diagnose(plain)


@settings(max_examples=100)
@given(before=st.text(max_size=30), after=st.text(max_size=30))
def test_a_cause_is_one_printable_line(before: str, after: str) -> None:
    assert must_diagnose(f"{before}\x07 CUDA out of memory \x9b{after}").cause.isprintable()


ACL_CODE = "\n[ERROR] 2027-01-01-10:00:00 (PID:7, Device:0, RankID:-1) ERR00100 PTA call acl api failed."
ACLNN = "RuntimeError: add:op_api_common.h:382 NPU function error: call aclnnAdd failed, error code is "
NO_DTYPE = "\nEZ1001: [PID: 7] self not implemented for DT_BFLOAT16, should be in dtype support list [DT_FLOAT,]."


@pytest.mark.parametrize(
    ("text", "poisons"),
    [
        (f"{ACLNN}161002{ACL_CODE}{NO_DTYPE}", False),
        (f"RuntimeError: call aclnnAdd failed, detail:{NO_DTYPE.strip()}", False),
        (f"{ACLNN}161002{ACL_CODE}\nEZ1001: [PID: 7] The dimension of self cannot be greater than 8.", False),
        (
            "RuntimeError: head_num must be positive\n[ERROR] (PID:7, Device:0) ERR01001 OPS invalid parameter",
            False,
        ),
        (f"RuntimeError: The Inner error is reported as above.{ACL_CODE}{NO_DTYPE}", True),
        (f"RuntimeError: The Inner error as above.{NO_DTYPE}", True),
        (f"{ACLNN}507015{ACL_CODE}{NO_DTYPE}", True),
        (f"{ACLNN}361001{ACL_CODE}", True),
    ],
)
def test_a_refusal_spoils_the_process_only_if_it_came_through_the_queue(text: str, poisons: bool) -> None:
    assert must_diagnose(TRACEBACK + text).poisons == poisons


@pytest.mark.parametrize(
    ("text", "is_absence"),
    [
        ("OSError: libatb.so: cannot open shared object file: No such file or directory", True),
        ("ModuleNotFoundError: No module named 'triton'", True),
        ("InvalidCxxCompiler: No working C++ compiler found in torch._inductor.config.cpp.cxx", True),
        (
            "OSError: libatb.so: undefined symbol: _ZN3atb\nOSError: Please check the version of the NNAL package.",
            False,
        ),
        ("OSError: libatb.so: cannot open shared object file: Too many open files", False),
        ("ImportError: cannot import name 'triton_key' from 'triton.compiler.compiler'", False),
        ("RuntimeError: cuDNN error: CUDNN_STATUS_SUBLIBRARY_VERSION_MISMATCH", False),
        ("ModuleNotFoundError: No module named 'tbe'", False),
        (f"ImportError: No module named 'triton'\n{TRACEBACK}OSError: libatb.so: undefined symbol: _ZN3atb", False),
    ],
)
def test_a_part_that_is_there_and_does_not_fit_is_not_missing(text: str, is_absence: bool) -> None:
    assert must_diagnose(TRACEBACK + text).is_absence == is_absence
