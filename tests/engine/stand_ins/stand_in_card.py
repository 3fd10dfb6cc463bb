"""The hardware behind every stand-in framework, with the ways in which it can fail."""

import os
from pathlib import Path

_VISIBLE = ("ASCEND_RT_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES")
ID = next((os.environ[name] for name in _VISIBLE if name in os.environ), "host")
SCRATCH = Path(os.environ["SCRATCH"])
(SCRATCH / f"started-{os.getpid()}").touch()

pending = ""  # raised once, after which every op is dropped
sticky = ""  # raised for ever
dropping = False


def computes():
    return not (dropping or (SCRATCH / f"broken{ID}").exists())


def synchronize():
    global pending, dropping
    (SCRATCH / f"used-{ID}-by-{os.getsid(0)}").touch()
    if pending:
        message, pending, dropping = pending, "", True
        raise RuntimeError(message)
    if sticky:
        raise RuntimeError(sticky)


def warn(text):
    if not any(os.environ.get(name, "0") != "0" for name in ("RANK", "TORCH_NPU_DISABLED_WARNING")):
        os.write(2, f"{text}\n".encode())
