"""A script that Jittor runs in place of its own compile step, for each CPU kernel.

It shares kernels between workers and precompiles the headers that a kernel starts with. Whenever that does not
yield a library, Jittor's own step runs unchanged, so every compile error is the stock command's. Once that
command has twice refused a source in the same words, the worker is given them again for the rest of its run.
"""

from __future__ import annotations

import contextlib
import fcntl
import os
import sys
from hashlib import blake2b
from types import SimpleNamespace

SLOT = os.path.dirname(os.path.abspath(sys.argv[0]))
SHARED = os.path.join(os.path.dirname(SLOT), "shared")
NOTES = os.path.join(SLOT, "notes")  # emptied when a worker starts
PASSING_TROUBLE = (b"fatal error", b"internal compiler error", b"ld returned", b"No space", b"allocate memory")
# How a prefix of a kernel ends, and after how many uses precompiling it pays. The first has brought in most of the STL.
PREFIXES = (((b'"var.h"', b'_op.h"'), 3), ((b'/op_register.h"',), 20))
SUM_SUFFIX = ".sum"  # beside a library: its checksum
_SUM = 16
_INCLUDE = b"#" + b"include"  # in one piece, Jittor would take it for a directive: it scans this file too


def main(script: str, *command: str) -> None:
    stock = [sys.executable, script, *command]
    if not script.endswith("asm_tuner.py"):
        os.execv(sys.executable, stock)
    compiler, source, *flags, _, library = command
    kernel = Kernel(script, compiler.partition("=")[2], source, flags, library)
    os.makedirs(NOTES, exist_ok=True)
    error = os.path.join(NOTES, kernel.name)
    if os.path.exists(error):
        sys.stderr.buffer.write(read(error))
        sys.exit(1)
    with contextlib.suppress(OSError):
        if not os.path.exists(error + ".once") and kernel.build():
            return
    status = run_stock(stock, error)
    if kernel.header and not status:  # the precompiled header was at fault
        remove(kernel.header + ".gch", kernel.header + ".uses")
    sys.exit(status)


def run_stock(command: list[str], error: str) -> int:
    import subprocess  # slow to import, and seldom needed

    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    sys.stderr.buffer.write(done.stdout)
    if done.returncode == 1 and b"error: " in done.stdout and not any(text in done.stdout for text in PASSING_TROUBLE):
        if os.path.exists(error + ".once") and read(error + ".once") == done.stdout:
            os.replace(error + ".once", error)
        else:
            write(error + ".once", done.stdout)
    return done.returncode


class Kernel:
    def __init__(self, tuner: str, compiler: str, source: str, flags: list[str], library: str) -> None:
        self.tuner, self.compiler, self.source, self.flags, self.library = tuner, compiler, source, flags, library
        self.code = read(source)
        self.name = name_for(self.code, flags)
        self.header = ""  # the precompiled one that was used

    def build(self) -> bool:
        os.makedirs(SHARED, exist_ok=True)
        entry = os.path.join(SHARED, self.name)
        with open(entry, "a+b") as shared:
            fcntl.flock(shared, fcntl.LOCK_EX)  # a worker that needs the same kernel waits for this one
            stored = read(entry)
            if stored[:_SUM] == checksum(stored[_SUM:]):
                write(self.library, stored[_SUM:])
            elif self._compile():
                built = read(self.library)
                stored = checksum(built) + built
                shared.truncate(0)
                shared.write(stored)
            else:
                return False
        write(self.library + SUM_SUFFIX, stored[:_SUM])
        return True

    def _compile(self) -> bool:
        self.header = "" if "clang" in self.compiler else self._precompiled()
        aid = ["-include", self.header, "-Werror=invalid-pch"] if self.header else []
        arguments = [self.source, *aid, *self.flags, "-o", self.library]
        if b"@begin" not in self.code:
            return succeeds(self.compiler, *arguments)
        built = tunes(self.tuner, f"--cc_path={self.compiler}", *arguments)  # Jittor edits this kernel's assembly
        remove(*(self.library[: -len("so")] + suffix for suffix in ("s", "post.s")))
        return built

    def _precompiled(self) -> str:
        """A header of the kernel's own first lines, in their order, so that no missing include is hidden."""
        directives = leading_directives(self.code)
        for endings, uses in reversed(PREFIXES):
            count = next((i for i, line in enumerate(directives, 1) if line.endswith(endings)), 0)
            prefix = b"".join(line + b"\n" for line in directives[:count])
            header = os.path.join(SHARED, name_for(prefix, self.flags) + ".h")
            if prefix and (is_sound(header + ".gch") or self._precompile(header, prefix, uses)):
                return header
        return ""

    def _precompile(self, header: str, prefix: bytes, least_uses: int) -> bool:
        with open(header + ".uses", "ab", buffering=0) as uses:
            uses.write(b".")
            if uses.tell() < least_uses:
                return False
            try:
                fcntl.flock(uses, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                return False
            if not os.path.exists(header + ".gch"):
                write(header, prefix)
                flags = [flag for flag in self.flags if not flag.startswith(("-l", "-L", "-Wl,", "-shared"))]
                # Jittor's tuner compiles with -g, and a header made with it serves without it too.
                if not succeeds(self.compiler, *flags, "-g", "-x", "c++-header", header, "-o", header + ".part"):
                    uses.truncate(0)
                    return False
                write(header + ".gch" + SUM_SUFFIX, checksum(read(header + ".part")))
                os.replace(header + ".part", header + ".gch")
        return True


def is_sound(precompiled: str) -> bool:
    """The compiler would take a flipped bit for the source. Each worker checks once, and deletes a damaged one."""
    note = os.path.join(NOTES, os.path.basename(precompiled))
    if not os.path.exists(precompiled):
        return False
    if not os.path.exists(note):
        if not os.path.exists(precompiled + SUM_SUFFIX) or read(precompiled + SUM_SUFFIX) != checksum(
            read(precompiled)
        ):
            remove(precompiled)
            return False
        write(note, b"")
    return True


def leading_directives(code: bytes) -> list[bytes]:
    """Each once: the kernel still has its own lines, so a repeat that matters is not lost."""
    lines = []
    for line in filter(None, map(bytes.strip, code.splitlines())):
        if not line.startswith((b"#define", _INCLUDE)) or line.endswith(b"\\"):
            break
        lines.append(line)
    return list(dict.fromkeys(lines))


def tunes(script: str, *arguments: str) -> bool:
    """Run Jittor's script without its import of jittor_utils, which it only logs to and which takes 0.2 s."""
    if pid := os.fork():
        return os.waitpid(pid, 0)[1] == 0
    try:
        for descriptor in (1, 2):
            os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)
        logger = SimpleNamespace(LOG=SimpleNamespace(vvvv=print), try_import_jit_utils_core=lambda silent=True: None)
        sys.modules["jittor_utils"] = logger  # type: ignore[assignment]
        sys.argv = [script, *arguments]
        exec(read(script), {"__name__": "__main__"})
        os._exit(0)
    finally:
        os._exit(1)


def remove(*paths: str) -> None:
    for path in paths:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(path)


def succeeds(*command: str) -> bool:
    quiet = [(os.POSIX_SPAWN_OPEN, descriptor, os.devnull, os.O_WRONLY, 0) for descriptor in (1, 2)]
    return os.waitpid(os.posix_spawnp(command[0], command, os.environ, file_actions=quiet), 0)[1] == 0


def read(path: str) -> bytes:
    with open(path, "rb") as file:
        return file.read()


def write(path: str, data: bytes) -> None:
    with open(path, "wb") as file:
        file.write(data)


def checksum(data: bytes) -> bytes:
    return blake2b(data, digest_size=_SUM).digest()


def name_for(code: bytes, flags: list[str]) -> str:
    return checksum(code + repr(flags).encode()).hex()


if __name__ == "__main__":
    main(*sys.argv[1:])
