"""Jittor's core. It wraps most failures twice, so its wrappers rank last."""

from opfarm.diagnosis.signature import Dialect, Rank, Signature
from opfarm.outcome import Outcome

_FATAL_IN = r"\[f \d{4} [\d:.]{8,20} [\w:]{1,12} "  # followed by the source file that threw
_FUSED_MATMUL = r"fused_op:\( broadcast_to, broadcast_to, binary\.multiply, reduce\.add,\)"
_SAME_LAST_AXIS = r"[^\[]{0,100}[^\n]{0,100}\[Input\]: \w{4,9}\[\d{1,9},(\d{1,9}),\][^\n\[]{0,200}\[\d{1,9},\1,\]"

SIGNATURES = [
    Signature(
        Outcome.FALLBACK,
        "doesn't have cuda version",
        "'s vars are not allocated in cuda",
        advice="Jittor has only a CPU version of this op: use_cuda=1 runs it there, and use_cuda=2 refuses to. "
        "If the op is `array`, nothing is missing: use_cuda=2 refuses every kernel that holds a scalar.",
        poisons=True,
    ),
    Signature(
        Outcome.OOM,
        "Unable to alloc cuda device memory",
        "GPU memory is overflow",
        "CPU memory is overflow",
        advice="Memory ran out. Use a smaller batch, or let Jittor swap with JT_SAVE_MEM=1.",
        rank=Rank.ROOT,
    ),
    Signature(
        Outcome.OOM,
        r"Caught SIGCHLD[^\n]{0,160}si_status: 9\b",
        r"return (?:35072|9)\. This might be an overcommit issue",
        advice="A child of Jittor, such as the compiler, was killed, usually for lack of memory. "
        "Set DISABLE_MULTIPROCESSING=1 and use_parallel_op_compiler=0, or use fewer data workers.",
        rank=Rank.ROOT,
        poisons=True,
    ),
    Signature(
        Outcome.ERROR,
        r"return (?:-1|1|2|15|33024|33280|36608)\. This might be an overcommit issue",
        advice="The compiler did not start, or was stopped from outside; the kernel is not at fault. Rerun.",
        poisons=True,
    ),
    Signature(
        Outcome.CRASH,
        "Caught segfault at address",
        "Segfault, exit",
        "Segfault happen",
        "Caught SIGCHLD",
        advice="Native code crashed. Rerun with JT_SYNC=1 and trace_py_var=3 to find the op. "
        "On the CPU, a fault at address 0 can mean that memory ran out.",
        rank=Rank.SYMPTOM,
        poisons=True,
    ),
    Signature(
        Outcome.UNSUPPORTED,
        r"module 'jittor[\w.]{0,60}' has no attribute",
        r"'jittor_core\.[\w.]{1,40}' object has no attribute",
        r"'Var' object has no attribute",
        "Not supported (?:dtype|random type)",
        "Numpy type not support",
        "No expand op pattern found",
        "doesn't have cpu version",
        r"Check failed: flags\.get\(NodeFlags::_cpu\)",
        r"nano_string\.h:\d{1,5}\] Check failed",
        r"\] not implemented",
        advice="This Jittor release lacks the op or the dtype. Cast to float32, or try a newer release.",
    ),
    Signature(
        Outcome.SETUP_ERROR,
        "jit_utils updated, please",
        advice="Jittor rebuilt its core and quit. Run the same command again.",
    ),
    Signature(
        Outcome.SETUP_ERROR,
        "MD5 mismatch between the server and the downloaded file",
        "Download File failed",
        advice="One of Jittor's own downloads failed. Switch it off (use_mkl=0, use_cutt=0, use_cutlass=0), or retry.",
        is_machines=True,
    ),
    Signature(
        Outcome.SETUP_ERROR,
        r"python3[\d.]{0,4}-config not found",
        r"\] file \S{1,60} not found in",
        r"return 32512\. This might be",
        "Source read failed",
        r"cache_compile\.cc:\d{1,5}\] Check failed: src\.size",
        "Python (?:dynamic library|include path) not found",
        "openmp library not found",
        "Not supported python version",
        "No device found, please unset",
        "Jittor needs (?:nvcc|hipcc|ccec|mpicc)",
        "mpicc --showme:compile",
        advice="Jittor misses a file or a tool that it builds with. Install it, then clear Jittor's cache.",
        is_machines=True,
    ),
    Signature(
        Outcome.SETUP_ERROR,
        r"Run cmd failed: ?\S{1,300} {1,8}\S{0,300}[/\\]jittor[/\\]src[/\\]",
        r"compilation of \"\S{0,300}[/\\]jittor[/\\]src[/\\]\S{1,80}\.cu\"",
        r'jittor[/\\](?:__init__|compiler|compile_extern)\.py", line \d{1,5}, in (?:<module>|check_cache_compile)',
        r"jit_utils_core\.[\w.-]{1,60}\.def",
        r"\[w \d{4} [\d:. ]{8,30}compile_extern\.py:\d{1,5}\] \w{1,8} found but \w{1,12} is not loaded",
        advice="Jittor could not build itself during the import. Use a host compiler and a toolkit that "
        "support each other, and install the development files.",
        rank=Rank.PHASE,
    ),
    Signature(
        Outcome.DTYPE_MISMATCH,
        r"Check failed:? [^\n]{0,40}dtype\(\)[^\n]{0,20}== ?(?:type|[\w\[\]]{1,12}->d?type)",
        r"__Tx_(\w{4,8})__Ty_\w{4,8}__Tw_(?!\1)[\w.:]{1,200}\] Check failed: best_algo_idx",
        "type of two inputs should be the same",
        advice="Operands of different dtypes met. Cast them to one dtype, or set jt.flags.auto_mixed_precision_level.",
    ),
    Signature(
        Outcome.COMPILE_ERROR,
        r"Run cmd failed(?![^\n]{0,20}(?:--version|git ))",
        advice="The compiler failed. Its own first error, printed earlier on standard error, holds the cause.",
        rank=Rank.SYMPTOM,
    ),
    Signature(
        Outcome.ERROR,
        _FATAL_IN + r"(?!log\.cc|parallel_compiler|executor|helper_|py_)[\w.]{1,60}:\d{1,5}\] {0,4}\S",
        "Jit compiler error",
        advice="A check inside Jittor or its code generator failed. Try another shape, dtype or release.",
        rank=Rank.SYMPTOM,
    ),
    Signature(
        Outcome.COMPILE_ERROR,
        r"Compile (?:fused )?operator\(",
        advice="A kernel did not build. The reason follows this line, and the compiler's error precedes it.",
        rank=Rank.WRAPPER,
    ),
    Signature(
        Outcome.ERROR,
        r"Execute fused operator\(",
        "Async error was detected",
        advice="A kernel failed, perhaps well before this call. Rerun with JT_SYNC=1 and trace_py_var=3 to find it.",
        rank=Rank.WRAPPER,
    ),
    Signature(
        Outcome.COMPILE_ERROR,
        "Error happend during comp",
        advice="A kernel did not build. The lines that follow name it, and the compiler's error precedes them.",
        rank=Rank.GUESS,
    ),
    Signature(
        None,
        "Shape not match",
        "reshape shape is invalid for input of size",
        "dimension not match",
        "Dimension not match",
        "Wrong dims number",
        "slice overflow",
        "Too many slices",
        "Invalid axes",
        "Number of dims should be the same",
        advice="The program passed variables whose shapes do not fit the call.",
    ),
]

FRAMEWORK = Dialect(
    "jittor",
    marks=["jittor", "Jittor", r"help\(jt\.", "fused operator", r"\[[fewi] \d{4} [\d:.]{15} \d\d\b"],
    signatures=SIGNATURES,
    precedence=1,  # jtorch runs PyTorch programs on it
    versions={"jittor": [r"Jittor\((\d[\d.]{2,16})\)", r"jittor(?:[/\\]jt|==|-)(\d[\d.]{2,16})"]},
    dtypes=[r"\[Input\]: (\w{4,9})\[", r"__T[a-z]?_(b?float\d\d|u?int\d{1,2}|bool)_"],
    # Execution is lazy, so the Python traceback shows who asked for a value, not the op that failed.
    ops={
        r"\] Op (\w{1,60}?) ?(?:doesn't have|'s vars)": r"\1",
        r"nn\.py:\d{1,5} <(?!execute)(\w{1,60})> ?\n[^\n]{0,100}\[Reason": r"\1",
        _FUSED_MATMUL + _SAME_LAST_AXIS: "matmul_transpose",
        _FUSED_MATMUL: "matmul",
        r"broadcast_to[^\n]{0,60}reindex[^\n]{0,60}binary\.multiply[^\n]{0,60}reduce\.add": "conv2d",
        r"\[OP TYPE\]: (?:fused_op:\( (?:\w{1,12}\.)?)?(\w{1,60})(?:,\))? {0,200}$": r"\1",
        r"failed:\[?Op\([\w:]{1,60},(?:\w{1,12}\.)?(\w{1,60})->[\w.]{1,20}\)(?:,\])? {0,200}$": r"\1",
        r"/jit/([a-z]\w{1,60}?)__": r"\1",
        r"\\jit\\([a-z]\w{1,60}?)__": r"\1",
        r"help\(jt\.ops\.(\w{1,60})\)": r"\1",
        r"VarHolder\* (?!array)([a-z]\w{1,60})\(": r"\1",
    },
    op_aliases={"linear": "matmul_transpose", "concat": "cat", "multiply": "mul", "subtract": "sub", "divide": "div"},
)
