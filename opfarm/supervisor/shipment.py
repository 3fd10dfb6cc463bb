"""The source code that a worker is sent, since nothing is installed into a stack."""

import importlib
from collections.abc import Mapping
from pathlib import Path

from opfarm import cache
from opfarm.launch.parcel import source, sources
from opfarm.stacks.device import DeviceKind

_PACKAGES = ("opfarm.reference", "opfarm.suite", "opfarm.worker")


def modules_for(kind: DeviceKind, op_packages: Mapping[str, Path]) -> dict[str, str]:
    modules = sources(cache.__name__, f"{kind.package}.in_stack", f"{kind.package}.no_card")
    for package, folder in {**{name: _folder(name) for name in _PACKAGES}, **op_packages}.items():
        modules[package] = ""
        for path in folder.glob("[!.]*.py"):
            modules[f"{package}.{path.stem}".removesuffix(".__init__")] = source(path)
    return modules


def _folder(package: str) -> Path:
    return Path(importlib.import_module(package).__path__[0])
