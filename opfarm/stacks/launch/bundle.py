"""Code on its way to a Python that has nothing of ours installed."""

import importlib.util
import json
import tokenize
from collections.abc import Mapping
from pathlib import Path
from typing import Any


def source(path: Path) -> str:
    with tokenize.open(path) as file:
        return file.read()


def sources(*names: str) -> dict[str, str]:
    """These modules, in packages that are left empty."""
    packages = {name[:end]: "" for name in names for end, character in enumerate(name) if character == "."}
    specs = filter(None, map(importlib.util.find_spec, names))
    return {**packages, **{spec.name: source(Path(str(spec.origin))) for spec in specs}}


def receiver() -> list[str]:
    """The arguments with which a Python runs what is bundled on its standard input."""
    return ["-u", "-c", source(Path(__file__).parents[2] / "worker" / "bootstrap.py")]


def bundled(main: str, config: Mapping[str, Any]) -> str:
    """`main` names a function of `config["modules"]`, which is called with `config`. The text is ASCII."""
    payload = json.dumps({**config, "main": main})
    return f"{len(payload):12}{payload}"
