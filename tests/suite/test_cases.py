"""Ids, inputs, fingerprints and selection."""

import hashlib
import itertools

import pytest

from opfarm.cases.catalogue import Catalogue
from opfarm.cases.selection import Selection
from opfarm.errors import UsageError
from opfarm.suite import Sample

SOURCE = """
import numpy as np
from opfarm.suite import Sample, normal, op

GAIN = 2

def helper(x):
    return x * GAIN

@op(samples=[Sample("s", x=normal(3, 5))])
def mine(x):
    return helper(np.exp(x))

mine.bind(torch=lambda torch, x: torch.exp(x) * 2, jittor=lambda jt, x: jt.exp(x) * 2)
"""


@pytest.fixture
def load(tmp_path):
    numbers = itertools.count()

    def load(source):
        folder = tmp_path / str(next(numbers))
        folder.mkdir()
        (folder / "mine.py").write_bytes(source.encode())
        return Catalogue([folder])

    return load


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("x=normal", "y=normal", "sample s does not fit mine"),
        ("lambda torch, x:", "lambda x:", "torch binding of mine does not fit"),
        ('"s", ', '"s", dtypes=["fp16"], ', "unknown dtype 'fp16'"),
        ('"s"', '"a/b"', "sample name"),
        ("GAIN = 2", "GAIN = two", r"mine.py:5: NameError"),
        ("mine", "silu", "defines silu, and so does"),
    ],
)
def test_a_mistake_in_an_op_file_is_named(load, old, new, message):
    with pytest.raises(UsageError, match=message):
        load(SOURCE.replace(old, new))


def test_inputs_are_the_same_on_every_machine():
    """If this changes, stored outcomes no longer describe today's cases."""
    ids = ["conv2d/odd-tail/bfloat16/forward", "argsort/odd-tail/float16/forward", "scatter/odd-tail/float32/backward"]
    drawn = [x.values.tobytes() for case in Selection(cases=ids).of(Catalogue()) for x in case.draw().values()]
    assert hashlib.sha256(b"".join(drawn)).hexdigest()[:12] == "99b09a66b28c"


def test_tiers_nest_and_a_workload_reaches_whole_shapes():
    catalogue = Catalogue()
    quick, default, large = (set(Selection(tier=tier).of(catalogue)) for tier in ("quick", "default", "large"))
    assert quick < default < large
    assert "matmul_transpose/chatglm-mlp/float16/forward" in {
        case.id for case in Selection(workload="chatglm-6b").of(catalogue)
    }


@pytest.mark.parametrize(
    ("selection", "hint"),
    [
        (Selection(ops=["SiLU"]), "silu"),
        (Selection(workload="chatglm"), "chatglm-6b"),
        (Selection(tier="quik"), "quick"),
    ],
)
def test_an_unknown_name_gets_the_nearest(selection, hint):
    with pytest.raises(UsageError, match=f"did you mean {hint}"):
        selection.of(Catalogue())


def test_a_samples_workloads_are_read_as_the_option_reads_them():
    assert Sample("a", workloads=["My-Model"]).workloads == ("my-model",)
    with pytest.raises(TypeError, match="takes a list"):
        Sample("a", workloads="my-model")
