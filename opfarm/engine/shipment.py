"""The source code that a worker is sent, since nothing is installed into a stack."""

from collections.abc import Mapping
from pathlib import Path

from opfarm.stacks.device import DeviceKind
from opfarm.stacks.launch.bundle import source, sources

_MODULES = ("opfarm.cache", "opfarm.case_id", "opfarm.cases.case", "opfarm.cases.encoding")
_ROOT = Path(__file__).parents[1]
_PACKAGES = {
    f"opfarm.{name}": _ROOT.joinpath(*name.split("."))
    for name in ("suite", "suite.reference", "worker", "worker.jittor", "worker.torch")
}


def modules_for(kind: DeviceKind, op_packages: Mapping[str, Path]) -> dict[str, str]:
    modules = sources(*_MODULES, f"{kind.package}.in_stack", f"{kind.package}.no_card")
    for package, folder in {**_PACKAGES, **op_packages}.items():
        modules[package] = ""
        for path in folder.glob("[!.]*.py"):
            modules[f"{package}.{path.stem}".removesuffix(".__init__")] = source(path)
    return modules
