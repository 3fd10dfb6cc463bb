"""A script that runs a launcher, and outlives a killed run just long enough to end it gently.

A job whose srun gets SIGKILL stays in Slurm. The first argument is a pipe, which the run holds until it ends.
"""

import contextlib
import ctypes
import os
import signal
import subprocess
import sys
import threading
import time

_EXIT_SECONDS = 10
_PR_SET_PDEATHSIG = 1


def main(hold: str, *command: str) -> int:
    prctl = ctypes.CDLL(None).prctl
    launcher = subprocess.Popen(
        command, start_new_session=True, preexec_fn=lambda: prctl(_PR_SET_PDEATHSIG, signal.SIGTERM)
    )
    os.closerange(0, 2)  # they are the launcher's
    threading.Thread(target=_end_when_released, args=(int(hold), launcher), daemon=True).start()
    return status if (status := launcher.wait()) >= 0 else 128 - status


def _end_when_released(hold: int, launcher: "subprocess.Popen[bytes]") -> None:
    """A remote agent ends by itself when its input closes. A launcher that still waits in a queue must be signalled."""
    with open(hold, "rb") as pipe:
        has_started = bool(pipe.read())
    for seconds, number in ((_EXIT_SECONDS * has_started, signal.SIGTERM), (_EXIT_SECONDS, signal.SIGKILL)):
        time.sleep(seconds)
        with contextlib.suppress(ProcessLookupError):
            os.killpg(launcher.pid, number)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
