"""A result counts exactly while its inputs, its call and what it was judged against are unchanged."""

import itertools
import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from opfarm.cases.case import cases_of
from opfarm.cases.catalogue import Catalogue
from opfarm.cases.fingerprint import probes
from opfarm.cases.fingerprint.digests import fingerprint
from opfarm.cases.selection import Selection
from opfarm.cases.verdict.expectation import Expectation
from opfarm.runs.suite_index import shipped_suite
from opfarm.suite.reference.estimate import RULES

ROOT = Path(__file__).parents[2]
FILES = {
    "mine.py": """
import enum, functools
import numpy as np
from opfarm.suite import Sample, normal, op
from . import helpers

GAIN = 2
TABLE = np.arange(5000)
CURVES = {"a": lambda v: v * 5}

def helper(x, by=7):
    scaled = x * GAIN
    return scaled - by

class Shift:
    def apply(self, x):
        return x + 11

class Mode(enum.Enum):
    A = 41

class Slotted:
    __slots__ = ["size"]

SLOTTED = Slotted()
SLOTTED.size = 43
def tagged(): pass
tagged.gain = 47
OTHERS = np.vectorize(lambda a: a * 53), np.frompyfunc(lambda b: b * 59, 1, 1), np.random.RandomState(0), object()

@functools.lru_cache(None)
def size():
    return 13

@op(samples=[Sample("s", x=normal(3, 5))])
def mine(x):
    from .helpers import late
    x = x * Mode.A.value * SLOTTED.size * tagged.gain * OTHERS[0](1)
    return Shift().apply(helper(np.exp(x), by=1)) + helpers.twice(x) * TABLE[2500] + CURVES["a"](x) * size() + late(x)

mine.bind(torch=lambda torch, x, gain=37: helpers.call(torch.exp(x) * 2), jittor=lambda jt, x: jt.exp(x) * 2)
""",
    "helpers.py": """
def twice(x):
    return x * 17

def call(x):
    return x * 19

def late(x):
    return x * 23

def unused(x):
    return x * 29
""",
}


@pytest.fixture(scope="module")
def after(tmp_path_factory):
    root, numbers = tmp_path_factory.mktemp("ops"), itertools.count()

    def fingerprint_after(*edits):
        (folder := root / str(next(numbers))).mkdir()
        for name, text in FILES.items():
            for old, new in edits:
                text = text.replace(old, new)
            (folder / name).write_bytes(text.encode())
        assert all(old in "".join(FILES.values()) for old, _ in edits)
        return fingerprint(next(cases_of(Catalogue([folder]).ops["mine"])), "torch")

    return fingerprint_after


@pytest.mark.parametrize(
    "edits",
    [
        [("def mine(x):", 'def mine(x: "Array") -> "Array":\n    """Doc."""  # comment')],
        [("torch.exp(x) * 2)", "(\n  torch.exp( x )*2\n))")],
        [("\n", "\r\n")],
        [("\nimport enum", "\ufeffimport enum")],
        [("jt.exp(x) * 2", "jt.exp(x) * 3")],
        [('"s", ', '"s", workloads=["w"], ')],
        [("helper(", "aid(")],
        [("twice", "double")],
        [("GAIN", "FACTOR")],
        [("scaled", "index")],
        [("by", "less")],
        [("Shift", "Move")],
        [("import numpy as np", "import numpy"), ("np.", "numpy.")],
        [("import numpy as np", "import numpy as np\nfrom numpy import exp"), ("np.exp", "exp")],
        [("import helpers\n", "import helpers\nfrom .helpers import twice\n"), ("helpers.twice", "twice")],
        [("29", "31")],
    ],
    ids=lambda edits: edits[0][1],
)
def test_form_does_not_count(after, edits):
    assert after(*edits) == after()


@pytest.mark.parametrize(
    "edit",
    [
        ("torch.exp(x) * 2", "torch.exp(x) * 3"),
        ("np.exp", "np.expm1"),
        ("x * GAIN", "x + GAIN"),
        ("GAIN = 2", "GAIN = 2.5"),
        ("scaled - by", "by - scaled"),
        ("helper(x, by=7)", "helper(by, x=7)"),
        ("normal(3, 5)", "normal(3, 5).strided()"),
        ("normal(3, 5)", "normal(3, 5).plant((2, 4), 0)"),
        ("np.arange(5000)", "np.arange(5000) * (np.arange(5000) != 2500)"),
        *((number, "3") for number in ("v * 5", "11", "13", "17", "19", "23", "37", "41", "43", "47", "53", "59")),
    ],
    ids=lambda edit: edit[0],
)
def test_meaning_does(after, edit):
    assert after(edit) != after()


def test_so_does_a_module_that_a_function_imports_for_itself(after, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    found = set()
    for text in "import absent_framework; GAIN = 1", "import absent_framework; GAIN = 2":
        (tmp_path / "outside.py").write_text(text)
        found.add(after(("def call(x):", "def call(x):\n    from outside import GAIN")))
    assert len(found) == 2


def test_every_step_of_a_reference_has_a_probe():
    for step in RULES:
        assert probes.steps_named(frozenset([getattr(step, "__name__", step)])), step


def outdated_by(folder, *edits):
    """The cases whose PyTorch results these edits of opfarm's own source outdate."""
    for name in "opfarm", "ops", "devices":
        shutil.copytree(ROOT / name, folder / name)
    for file, old, new in edits:
        assert old in (folder / file).read_text()
        (folder / file).write_text((folder / file).read_text().replace(old, new))
    script = "from opfarm.runs.suite_index import index_suite; print(index_suite().as_json())"
    edited = json.loads(subprocess.run([sys.executable, "-c", script], cwd=folder, stdout=subprocess.PIPE).stdout)
    suite = shipped_suite()
    marks = zip(
        suite.cases, suite.fingerprints["torch"]["torch"], edited["fingerprints"]["torch"]["torch"], strict=True
    )
    return {case for case, was, now in marks if was != now}


def ops_of(cases):
    return {case.partition("/")[0] for case in cases}


@pytest.mark.slow
def test_another_processor_outdates_nothing(tmp_path, monkeypatch):
    """NumPy sorts, sums and approximates in another way with each instruction set."""
    shipped_suite()
    monkeypatch.setenv(
        "NPY_DISABLE_CPU_FEATURES", " ".join(np.show_config("dicts")["SIMD Extensions"].get("found", ()))
    )
    assert not outdated_by(tmp_path)


@pytest.mark.slow
def test_renames_and_an_unused_field_outdate_nothing(tmp_path):
    assert not outdated_by(
        tmp_path,
        *((f"ops/{name}.py", "taps", "covered") for name in ("windows", "convolution")),
        ("ops/huge.py", "_ends", "_edges"),
        ("opfarm/suite/reference/reductions.py", "_restored", "_spread"),
        (
            "opfarm/suite/inputs.py",
            "    differentiable: bool = True\n",
            "    differentiable: bool = True\n    note: int = 0\n",
        ),
        ("opfarm/suite/inputs.py", '"uniform"', '"flat"'),
    )


@pytest.mark.slow
def test_a_wider_allowance_outdates_all_but_the_exact_cases(tmp_path):
    outdated = outdated_by(tmp_path, ("opfarm/suite/reference/rounding.py", "SIGMAS = 4.0", "SIGMAS = 400.0"))
    assert {"silu/odd-tail/float16/forward", "matmul/odd-tail/float32/backward"} <= outdated
    cases = [case for case in Selection(tier="quick").of(Catalogue()) if "torch" in case.op.bindings]
    inexact = {case.id for case in cases if any(x.allowance is not None for x in Expectation(case, {}))}
    assert len(inexact) > 300 and inexact <= outdated
    assert not {"neg/integers/int32/forward", "neg/odd-tail/float32/forward"} & outdated


@pytest.mark.slow
@pytest.mark.parametrize(
    ("file", "old", "new", "touched", "spared"),
    [
        (
            "opfarm/suite/reference/elementwise.py",
            "1 / (1 + np.exp(-x))",
            "1 / (2 + np.exp(-x))",
            "silu swiglu",
            "tanh matmul",
        ),
        ("opfarm/suite/reference/rounding.py", "256 * SINGLE", "999 * SINGLE", "conv2d", "silu matmul"),
        ("opfarm/suite/reference/rounding.py", "1e-3 / SIGMAS", "1e-2 / SIGMAS", "sum matmul", "sign"),
        ("opfarm/suite/inputs.py", "random.permutation(below)", "random.permutation(below)[::-1]", "argsort", "silu"),
        ("opfarm/suite/layouts.py", "width + 3", "width + 5", "silu", "arange"),
        ("opfarm/cases/verdict/judge.py", "error > allowance", "error > 2 * allowance", "silu", ""),
        ("ops/windows.py", "(margin, margin)", "(margin, 0)", "conv2d max_pool2d", "silu"),
    ],
    ids=["a helper called through its module", "winograd", "long sums", "a draw", "a layout", "the judge", "a helper"],
)
def test_an_edit_outdates_what_depends_on_it(tmp_path, file, old, new, touched, spared):
    ops = ops_of(outdated_by(tmp_path, (file, old, new)))
    assert ops >= set(touched.split()) and not ops & set(spared.split())
