"""The op API: all that a file of `ops/` imports, besides NumPy. See docs/ops.md."""

from opfarm.suite import kinds
from opfarm.suite.inputs import Input, cycle, distinct, full, indices, integers, mask, normal, permutation, uniform
from opfarm.suite.kinds import given, on_first_axis
from opfarm.suite.op import BACKWARD, FORWARD, FUSED, WEIGHTED, Chunks, Sample, op
from opfarm.suite.reference.complex import Complex
from opfarm.suite.reference.dtypes import FLOATS, HALVES, INTEGERS, Array
from opfarm.suite.reference.elementwise import cast, computed, erf, sigmoid
from opfarm.suite.reference.estimate import constant
from opfarm.suite.reference.reductions import scatter_sum

__all__ = [
    "BACKWARD",
    "FLOATS",
    "FORWARD",
    "FUSED",
    "HALVES",
    "INTEGERS",
    "WEIGHTED",
    "Array",
    "Chunks",
    "Complex",
    "Input",
    "Sample",
    "cast",
    "computed",
    "constant",
    "cycle",
    "distinct",
    "erf",
    "full",
    "given",
    "indices",
    "integers",
    "kinds",
    "mask",
    "normal",
    "on_first_axis",
    "op",
    "permutation",
    "scatter_sum",
    "sigmoid",
    "uniform",
]
