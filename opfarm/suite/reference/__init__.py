"""Float64 references that know how far a right kernel may stray from them.

An op's reference is plain NumPy, run on `Estimate`s. Each step then yields its exact value, the variance that
rounding adds to it, and its derivative. One definition so gives the answer, the allowance and the gradients.
"""

from opfarm.suite.reference import elementwise, movement, reductions  # noqa: F401 (they register NumPy's functions)
