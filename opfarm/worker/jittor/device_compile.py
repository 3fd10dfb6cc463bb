"""A script that Jittor runs in place of the device compiler, on a compile-only stack.

The stock command builds the kernel. The library is then replaced by one whose entry does nothing, so that no kernel
is launched and no vendor's library is called. Workers share what has been built.
"""

from __future__ import annotations

import fcntl
import hashlib
import re
import shutil
import subprocess
import sys
from pathlib import Path

SETS_SHAPE = "opfarm: a kernel sets its output's shape from values that it computes"

_ENTRY = re.compile(rb"\0(_ZN6jittor\d+\w+Op7jit_runEv)\0")
_SET_SHAPE = b"_ZN6jittor3Var9set_shape"
_STOP = f'dprintf(2, "\\n{SETS_SHAPE}\\n"); _exit(1);'
_DECLARATIONS = "int dprintf(int, const char*, ...); void _exit(int);"


def main(shared: str, host_compiler: str, *command: str) -> int:
    compiler, source, *flags, _, output = command
    if not output.endswith(".so"):  # the first of the two steps of a kernel with relocatable device code
        return _status_of(command)
    name = hashlib.sha256(Path(source).read_bytes() + repr((compiler, flags)).encode()).hexdigest()
    stand_in = Path(shared, f"{name}.so")
    with open(stand_in.with_suffix(".lock"), "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # a worker that needs the same kernel waits for this one
        if not stand_in.exists():
            draft = stand_in.with_suffix(".part")
            if status := _status_of(command) or _build_stand_in(host_compiler, Path(output).read_bytes(), draft):
                return status
            draft.replace(stand_in)
    shutil.copyfile(stand_in, output)
    return 0


def _build_stand_in(host_compiler: str, library: bytes, output: Path) -> int:
    body = _STOP if _SET_SHAPE in library else ""
    entries = "".join(f"void {entry.decode()}() {{ {body} }}" for entry in set(_ENTRY.findall(library)))
    source = f'extern "C" {{ {_DECLARATIONS} {entries} }}'
    return _status_of((host_compiler, "-shared", "-fPIC", "-xc++", "-", "-o", str(output)), source)


def _status_of(command: tuple[str, ...], feed: str = "") -> int:
    """As a shell gives it, which is how Jittor tells a killed compiler from an error."""
    status = subprocess.run(command, input=feed.encode()).returncode
    return status if status >= 0 else 128 - status


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
