"""Failures of the host: its memory and its math libraries."""

from opfarm.diagnosis import Dialect, Rank, Signature
from opfarm.outcome import Outcome

SIGNATURES = [
    Signature(
        Outcome.OOM,
        r"MemoryError(?<!OfMemoryError)\b",
        "DefaultCPUAllocator: (?:can't allocate|not enough) memory",
        "bad_alloc",
        "bad allocation",
        "Cannot allocate memory",
        "The paging file is too small",
        "Out of memory: Kill",
        "oom-kill",
        "oom_kill",
        "OOMKilled",
        advice="The host is out of memory. Use a smaller batch, fewer workers, or a job with more memory.",
        rank=Rank.ROOT,
    ),
    Signature(
        Outcome.UNSUPPORTED,
        "could not create a primitive descriptor",
        "path needs the cpu support",
        advice="oneDNN has no kernel for this dtype on this processor. Use float32, or disable oneDNN.",
    ),
    Signature(
        Outcome.SETUP_ERROR,
        "OMP: Error #15",
        "MKL FATAL ERROR",
        "MKL_THREADING_LAYER=INTEL is incompatible",
        advice="Two copies of OpenMP or MKL clash. Install the framework and NumPy from one package manager.",
    ),
    Signature(
        Outcome.ERROR,
        "could not (?:create|execute) a primitive",
        "could not (?:create|construct) a (?:memory )?descriptor",
        "MKL ERROR",
        advice="The CPU math library failed. Set ONEDNN_VERBOSE=1 or MKL_VERBOSE=1 to see the call.",
        rank=Rank.SYMPTOM,
    ),
    Signature(
        Outcome.OOM,
        "Killed {0,200}$",
        "已杀死 {0,200}$",
        "killed by signal: Killed",
        r"exitcode ?: -9\b",
        r"exit code 137\b",
        r"Signal 9 \(SIGKILL\)",
        advice="The process was killed, usually by the kernel for lack of memory. `dmesg` tells.",
        rank=Rank.WRAPPER,
        poisons=True,
    ),
]

VENDORS = [
    Dialect(
        "cpu",
        kind="cpu",
        marks=['_cpu_?" not implemented', "CPUAllocator", "'CPU' backend", r"dtype \(CPU\)", "CppCompileError"],
    )
]
