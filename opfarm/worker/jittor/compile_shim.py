"""A script that Jittor runs in place of its own compile step, for each CPU kernel.

It shares kernels between workers and precompiles the headers that a kernel starts with. Whenever that does not
yield a library, Jittor's own step runs unchanged, so every compile error is the stock command's. A later try
of that source is compiled with the aid alone if it meets the very same errors, and is given the stock words.
"""

from __future__ import annotations

import fcntl
import os
import sys
from _blake2 import blake2b  # with hashlib and contextlib, this script would start in twice the time
from types import SimpleNamespace

SLOT = os.path.dirname(os.path.abspath(sys.argv[0]))
SHARED = os.path.join(os.path.dirname(SLOT), "shared")
NOTES = os.path.join(SLOT, "notes")  # emptied when a worker starts
# A refusal with these words may be the machine's doing, or has its cause on a line that `errors_in` does not see.
NEVER_REPEATED = (b"fatal error", b"internal compiler error", b"ld returned", b"No space", b"allocate memory")
# How two prefixes of a kernel end. The short one has brought in most of the STL, and more kernels share it.
SHORT, LONG = (b'"var.h"', b'_op.h"'), (b'/op_register.h"',)
# After how many uses precompiling pays: a long prefix, a short one, and a long one whose short one is ready.
LONG_USES, SHORT_USES, LONGER_USES = 4, 6, 40
# How the compiler manages its own memory: fewer page faults, and no collection below 512 MiB.
MALLOC = ":".join(f"glibc.malloc.{setting}" for setting in ("hugetlb=1", "top_pad=4194304", "tcache_count=1000"))
HEAP = "--param=ggc-min-heapsize=524288"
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
    refusal = os.path.join(NOTES, kernel.name)
    try:
        if kernel.build():
            return
        if errors_in(kernel.output) and errors_in(kernel.output) == errors_in(read(refusal)):
            sys.stderr.buffer.write(read(refusal))
            sys.exit(1)
    except OSError:  # it was not refused before, or the aid has no room
        pass
    status = run_stock(stock, refusal)
    if kernel.header and not status:  # the precompiled header was at fault
        remove(kernel.header + ".gch", kernel.header + ".uses")
    sys.exit(status)


def run_stock(command: list[str], refusal: str) -> int:
    import subprocess  # slow to import, and seldom needed

    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    sys.stderr.buffer.write(done.stdout)
    remove(refusal)
    if done.returncode == 1 and not any(words in done.stdout for words in NEVER_REPEATED):
        write(refusal + ".part", done.stdout)
        os.replace(refusal + ".part", refusal)
    return done.returncode


def errors_in(output: bytes) -> list[bytes]:
    return [line for line in output.splitlines() if b"error: " in line]


class Kernel:
    def __init__(self, tuner: str, compiler: str, source: str, flags: list[str], library: str) -> None:
        self.tuner, self.compiler, self.source, self.flags, self.library = tuner, compiler, source, flags, library
        self.code = read(source)
        self.name = name_for(self.code, flags)
        self.header = ""  # the precompiled one that was used
        self.output = b""  # of the last compiler that ran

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
        aid = []
        if "clang" not in self.compiler:
            self.header = self._precompiled()
            aid = [HEAP, "-include", self.header, "-Werror=invalid-pch"] if self.header else [HEAP]
        arguments = [self.source, *aid, *self.flags, "-o", self.library]
        if b"@begin" not in self.code:
            return self._succeeds(self.compiler, *arguments)
        built = self._succeeds(self.tuner, f"--cc_path={self.compiler}", *arguments)  # Jittor edits its assembly
        remove(*(self.library[: -len("so")] + suffix for suffix in ("s", "post.s")))
        return built

    def _succeeds(self, *command: str) -> bool:
        reader, writer = os.pipe()
        if pid := os.fork():
            os.close(writer)
            with open(reader, "rb") as output:
                self.output = output.read()
            return os.waitpid(pid, 0)[1] == 0
        try:
            for descriptor in (1, 2):
                os.dup2(writer, descriptor)
            os.environ.setdefault("GLIBC_TUNABLES", MALLOC)
            if command[0] != self.tuner:
                os.execvp(command[0], command)
            tune(*command)
            os._exit(0)
        finally:
            os._exit(1)

    def _precompiled(self) -> str:
        """A header of the kernel's own first lines, in their order, so that no missing include is hidden."""
        directives = leading_directives(self.code)
        short, long = (up_to(endings, directives) for endings in (SHORT, LONG))
        long_uses = LONGER_USES if os.path.exists(self._header(short) + ".gch") else LONG_USES
        for prefix, uses in (long, long_uses), (short, SHORT_USES):
            header = self._header(prefix)
            if prefix and (is_sound(header + ".gch") or self._precompile(header, prefix, uses)):
                return header
        return ""

    def _header(self, prefix: bytes) -> str:
        return os.path.join(SHARED, name_for(prefix, self.flags) + ".h")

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
                if not self._succeeds(
                    self.compiler, HEAP, *flags, "-g", "-x", "c++-header", header, "-o", header + ".part"
                ):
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


def up_to(endings: tuple[bytes, ...], lines: list[bytes]) -> bytes:
    count = next((number for number, line in enumerate(lines, 1) if line.endswith(endings)), 0)
    return b"".join(line + b"\n" for line in lines[:count])


def tune(script: str, *arguments: str) -> None:
    """Run Jittor's script without its import of jittor_utils, which it only logs to and which takes 0.2 s."""
    log = SimpleNamespace(vvvv=lambda text: None)
    utils = SimpleNamespace(LOG=log, try_import_jit_utils_core=lambda silent=True: None)
    sys.modules["jittor_utils"] = utils  # type: ignore[assignment]
    sys.argv = [script, *arguments]
    exec(read(script), {"__name__": "__main__"})


def remove(*paths: str) -> None:
    for path in paths:
        try:
            os.unlink(path)
        except FileNotFoundError:
            continue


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
