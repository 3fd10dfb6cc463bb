"""GCC, Clang, MSVC, the device compilers built on them, and the linkers."""

from opfarm.diagnosis.log import Log
from opfarm.diagnosis.signature import Rank, Signature
from opfarm.outcome import Outcome

_AFTER_LINE_NUMBER = "|".join(rf"(?<=:\d{{{digits}}}: error: )" for digits in range(1, 6))
_SENT = "Killed", "Terminated", "Interrupt", "Hangup"  # the signals that come from outside
_KILLED = [
    *(f"{name} signal terminated program" for name in _SENT),
    *(rf"{name}\nTraceback" for name in _SENT),  # the shell's word, then the script that started it
    f"internal compiler error: (?:{'|'.join(_SENT)})",
    f"unable to execute command: (?:{'|'.join(_SENT)})",
    r"terminated with signal (?:1|2|9|15)\b",
    r"died due to signal (?:1|2|9|15)\b",
    r"died with <Signals\.SIG(?:HUP|INT|KILL|TERM)",
    # Jittor gives a wait status: the signal, a shell's 128 more, or a script's 256 less; or -1 after no output.
    r"return (?:-1|1|2|9|15|33024|33280|35072|36608|61696|63232|65024|65280)\. This might be an overcommit",
    # Where the shell is bash, it says nothing: the first words are those of the script that ran the compiler.
    r'Traceback(?<![\s\S]{10}) \(most recent call last\):\n  File "[^"\n]{1,400}asm_tuner\.py"',
]

SIGNATURES = [
    Signature(
        Outcome.OOM,
        "virtual memory exhausted",
        "out of memory allocating",
        "LLVM ERROR: out of memory",
        ": memory exhausted",
        "compiler is out of heap space",
        "Killed signal terminated program",
        r"internal compiler error: Killed",
        "unable to execute command: Killed",
        r"terminated with signal 9\b",
        r"died due to signal 9\b",
        advice="The compiler ran out of memory or was killed; the kernel is not at fault. "
        "Compile fewer files at once, or give the job more memory.",
        rank=Rank.ROOT,
        poisons=True,
    ),
    Signature(
        Outcome.ERROR,
        r" signal terminated program(?<!Segmentation fault signal terminated program)",
        "internal compiler error: (?:Terminated|Interrupt|Hangup|CPU time|File size)",
        "unable to execute command: (?:Terminated|Interrupt|Hangup|CPU time|File size)",
        r"terminated with signal (?:1|2|15)\b",
        r"died due to signal (?:1|2|15)\b",
        advice="The compiler was stopped from outside; the kernel is not at fault. Check the job's limits and rerun.",
        rank=Rank.ROOT,
        poisons=True,
    ),
    Signature(
        Outcome.SETUP_ERROR,
        r"fatal error: '?Python\.h",
        "cannot execute 'cc1plus'",
        "error trying to exec 'cc1plus'",
        r"\+\+: (?:command )?not found",
        "No working C\\+\\+ compiler found",
        "Failed to find C compiler",
        "Ninja is required to load",
        advice="Install a C++ compiler, ninja and this Python's development headers.",
        is_machines=True,
        absences=["No working C++ compiler found", "Failed to find C compiler", "Python.h"],
    ),
    Signature(
        Outcome.COMPILE_ERROR,
        f": error: (?:{_AFTER_LINE_NUMBER})",
        r": error(?<=\d\): error)(?: #?\w{1,8}(?:-D)?)?: ",
        r": fatal error(?: \w{1,8})?: ",
        ": catastrophic error",
        ": internal compiler error",
        ": Error: (?:no such instruction|unknown mnemonic|selected processor does not support)",
        ": error: (?:unrecognized command|unknown argument|unsupported option|invalid value|bad value|unknown target)",
        ": 错误\uff1a",
        ": 致命错误\uff1a",
        "undefined reference to ",
        "ld: cannot find ",
        "lld: error: ",
        "error LNK\\d{4}",
        "LLVM ERROR: ",
        r"\(LLVM option parsing\): ",
        r"_op\.so: undefined symbol",
        r"/torchinductor_\S{1,200}\.so: undefined symbol",
        advice="The compiler rejected a kernel. Try the compiler and toolkit that this framework release was made "
        "for, or another release.",
    ),
    Signature(
        Outcome.COMPILE_ERROR,
        "ninja: build stopped",
        "Error building extension",
        r"error: command \S{0,200}(?:cc|\+\+|clang|cl\.exe). failed",
        "Error compiling objects for extension",
        "ld returned 1 exit status",
        "error generated",
        "errors generated",
        "detected in the compilation of",
        r"Command '\['[^'\n]{0,100}(?:cc|\+\+|ninja|clang)'",
        advice="A build failed. The compiler's own first error, printed earlier, holds the cause.",
        rank=Rank.SYMPTOM,
    ),
]


def killed_compiler(text: str) -> str | None:
    """The line which shows that a build was stopped from outside, and so says nothing about its kernel."""
    log = Log(text)
    return next((log.line_at(match.start()) for pattern in _KILLED for match in log.matches(pattern)), None)
