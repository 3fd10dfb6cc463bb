"""Files that a machine must not lose."""

import json
import os
from pathlib import Path


def state_dir() -> Path:
    """Outside any checkout, which CI cleans, and outside the cache, which may be deleted."""
    return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state").absolute() / "opfarm"


def write_whole(path: Path, data: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f"{path.name}.{os.getpid()}.draft")
    with draft.open("wb") as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)


def as_json(value: object) -> bytes:
    return json.dumps(value, indent=2).encode() + b"\n"
