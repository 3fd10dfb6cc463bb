"""All that a stack is sent stays valid Python 3.8."""

import ast
import os
import shutil
import subprocess
import sys

import pytest
from farm import OPFARM

from opfarm.cases.catalogue import SUITE
from opfarm.engine.shipment import modules_for
from opfarm.stacks.device import device_kinds
from opfarm.stacks.launch.bundle import sources
from opfarm.stacks.launch.far_host import AGENT_MODULES

SENT = sources(*AGENT_MODULES, "opfarm.devices.cuda.nvml") | {
    name: source
    for kind in device_kinds().values()
    for name, source in modules_for(kind, {"opfarm.ops": SUITE}).items()
}
NEWER_NAMES = {"removeprefix", "removesuffix", "is_relative_to", "with_stem", "pairwise", "waitstatus_to_exitcode"}


def problems(source):
    tree = ast.parse(source, feature_version=(3, 8))
    postponed = "from __future__ import annotations" in source
    for node in ast.walk(tree):
        if isinstance(node, ast.Attribute) and node.attr in NEWER_NAMES:
            yield node.attr
        if isinstance(node, ast.Call) and getattr(node.func, "id", "") == "zip" and node.keywords:
            yield "zip(strict=...)"
        annotation = getattr(node, "annotation", None) or getattr(node, "returns", None)
        if isinstance(annotation, ast.Subscript | ast.BinOp) and not postponed:
            yield "an annotation that is evaluated"
        if isinstance(node, ast.ImportFrom) and not node.level:
            known = node.module in SENT or node.module.partition(".")[0] in {*sys.stdlib_module_names, "numpy"}
            if not known and node.col_offset == 0:
                yield f"an import of {node.module}, which a stack lacks"


def test_nothing_newer_is_used():
    assert [(name, problem) for name, source in SENT.items() for problem in problems(source)] == []


@pytest.fixture
def python():
    if not (found := shutil.which(os.environ.get("OPFARM_TEST_PYTHON38", ""))):
        pytest.skip("OPFARM_TEST_PYTHON38 names no Python 3.8 with NumPy and PyTorch")
    return found


@pytest.mark.slow
def test_the_quick_tier_runs_on_a_real_stack(python, new_farm):
    farm = new_farm()
    command = [*OPFARM, "run", f"--python={python}", "--framework=torch", "--tier=quick"]
    (run,) = farm.finish(farm.start(command, farm.folder)).runs
    assert run.header.stack.versions["python"].startswith("3.8.")
    assert run.header.complete and run.header.counts["pass"] > 550
    assert [result for result in run.results if result.is_finding and result.outcome != "unsupported"] == []


def test_every_module_imports(python, tmp_path):
    for name, source in SENT.items():
        is_package = any(other.startswith(f"{name}.") for other in SENT)
        path = tmp_path / (name.replace(".", "/") + ("/__init__.py" if is_package else ".py"))
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(source, encoding="utf-8")
    done = subprocess.run([python, "-B", "-c", f"import {', '.join(SENT)}"], cwd=tmp_path, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
