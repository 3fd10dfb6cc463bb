"""As much of Jittor as the worker uses, with the habits that its source shows on a card."""

import contextlib
import os
from types import SimpleNamespace

import numpy as np
import stand_in_card
from stand_in_array import Array

from . import compiler

__version__ = "0.0.0"
float32, float16 = "float32", "float16"
_AMP_BITS = {3: 12, 4: 2, 5: 18, 6: 30}
_PREFER_16 = 2


class Flags(SimpleNamespace):
    def __setattr__(self, name, value):
        if name == "auto_mixed_precision_level":
            self.amp_reg = _AMP_BITS.get(value, 0)
        super().__setattr__(name, value)


flags = Flags(
    cc_path="g++",
    cc_flags=compiler.cc_flags,
    nvcc_flags="",
    cache_path=compiler.cache_path,
    jittor_path=compiler.jittor_path,
    use_cuda=0,
    use_tensorcore=0,
    cuda_archs=[80],
    auto_mixed_precision_level=0,
    amp_reg=36 * compiler.has_acl,
    log_silent=0,
)
core = SimpleNamespace(set_lock_path=lambda path: None, __file__=None)
_kernels = []
profiler = SimpleNamespace(
    start=lambda warmup, rerun: _kernels.clear(),
    stop=lambda: None,
    report=lambda: [["Name"], *([key] for key in _kernels)],
)


@contextlib.contextmanager
def flag_scope(**changes):
    before = {name: getattr(flags, name) for name in changes}
    for name, value in changes.items():
        setattr(flags, name, value)
    yield
    for name, value in before.items():
        setattr(flags, name, value)


def _run(name, has_card_version):
    if flags.use_cuda == 2 and not has_card_version:
        raise RuntimeError(f"[f 0101 10:00:00.000000 00 op.cc:91] Op {name} doesn't have cuda version")
    is_on_card = flags.use_cuda and (has_card_version or name == "array")  # a scalar is fused into its kernel
    _kernels.append(f"{name}«JIT:1«JIT_{'cuda' if is_on_card else 'cpu'}:1")


class Var(Array):
    def __array_ufunc__(self, ufunc, method, *inputs, **options):
        has_scalar = not all(isinstance(x, np.ndarray) for x in inputs)
        _run("array" if has_scalar else "fused", not has_scalar)
        result = np.asarray(getattr(ufunc, method)(*map(np.asarray, inputs), **options))
        dtype = "float16" if flags.amp_reg & _PREFER_16 else next(x.dtype for x in inputs if isinstance(x, Var))
        return result.astype(dtype).view(Var)

    def broadcast(self, shape):
        return self

    def permute(self, axes):
        _run("transpose", os.environ.get("use_cutt") != "0" and compiler.is_cuda)  # noqa: SIM112
        return self.transpose(axes)


def array(values, dtype=None):
    return np.array(values, dtype).view(Var)


def sync(variables):
    stand_in_card.synchronize()


sync_all = sync


def gc():
    pass


def number_of_hold_vars():
    return 0
