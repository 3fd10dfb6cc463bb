"""All that the shipped matrix.yaml installs is on the package index, for its Python and its kind of machine."""

import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from opfarm.stacks.matrix_file import load_specs

STACKS = load_specs(Path(__file__).parents[2] / "matrix.yaml")
INSTALLED = [stack for stack in STACKS if not (stack.interpreter or stack.wheels)]
GLIBC = ("manylinux2014", "manylinux_2_27", "manylinux_2_28")


@cache
def releases(package, python, machine):
    target = [f"--python-version={python}", *(f"--platform={glibc}_{machine}" for glibc in GLIBC)]
    done = subprocess.run([sys.executable, "-m", "pip", "index", "versions", *target, package], capture_output=True)
    listed = re.search(r"^Available versions: (.+)", done.stdout.decode(), re.M)
    return listed[1].split(", ") if listed else []


def resolves(pin, python, machine):
    requirement = Requirement(pin)
    return any(requirement.specifier.filter(releases(requirement.name, python, machine)))


def needs(stack):
    python = next(python for python in ("3.11", "3.10") if stack.accepts_python(f"{python}.0"))
    machine = "aarch64" if stack.device == "npu" else "x86_64"
    return [(pin, python, machine) for pin in (f"{stack.framework}=={stack.version}", *stack.pins)]


@pytest.mark.slow
def test_every_pin_resolves():
    if not releases("numpy", "3.11", "x86_64"):
        pytest.skip("pip reaches no package index")
    wanted = sorted({need for stack in INSTALLED for need in needs(stack)})
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(releases, *zip(*{(Requirement(pin).name, *where) for pin, *where in wanted}, strict=True)))
    assert [need for need in wanted if not resolves(*need)] == []
    assert not resolves("torch_npu==2.1.0.post4", "3.10", "aarch64")  # so a release that never was is noticed
