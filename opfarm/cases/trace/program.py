"""Running a program with the tracer in every Python that it starts."""

import json
import os
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import IO, Any, NamedTuple

from opfarm.errors import UsageError


class KernelCall(NamedTuple):
    name: str  # such as aten::add_
    dtypes: Sequence[str]  # the one asked for, or the floating operands', or the first operand's
    rank: int  # of the first operand
    switches: Sequence[str]  # the arguments that are True
    in_autocast: bool = False
    needs_gradient: bool = False
    in_backward: bool = False


def trace_program(command: Sequence[str], stdout: IO[Any] | None = None) -> tuple[int, list[KernelCall]]:
    """Its exit status, as a shell gives it, and its distinct calls."""
    with tempfile.TemporaryDirectory(prefix="opfarm-trace-", ignore_cleanup_errors=True) as folder:
        shutil.copy(Path(__file__).with_name("startup.py"), Path(folder, "sitecustomize.py"))
        shutil.copy(Path(__file__).with_name("tracer.py"), folder)
        log = Path(folder, "kernels.jsonl")
        log.touch()
        search_path = os.pathsep.join(filter(None, [folder, os.environ.get("PYTHONPATH")]))
        # Compiled code would hide its ops.
        status = _run(command, {**os.environ, "PYTHONPATH": search_path, "TORCHDYNAMO_DISABLE": "1"}, stdout)
        whole_lines = log.read_text().split("\n")[:-1]
    return status, [KernelCall(*json.loads(line)) for line in dict.fromkeys(whole_lines)]


def _run(command: Sequence[str], environment: dict[str, str], stdout: IO[Any] | None) -> int:
    try:
        process = subprocess.Popen(command, env=environment, stdout=stdout, close_fds=False)
    except OSError as error:
        hint = "; put its interpreter first, as in `python model.py`" * command[0].endswith(".py")
        raise UsageError(f"cannot run {command[0]}: {error.strerror}{hint}") from error
    before = {
        signal.SIGINT: signal.signal(signal.SIGINT, signal.SIG_IGN),  # the terminal sends it to the program too
        signal.SIGTERM: signal.signal(signal.SIGTERM, lambda number, frame: process.terminate()),
    }
    try:
        status = process.wait()
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
    return status if status >= 0 else 128 - status
