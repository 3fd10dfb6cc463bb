"""Functions that scripts quote. They are Python 3.8 and plain NumPy."""

from __future__ import annotations

import math
import sys
from typing import Any

import numpy as np


def check(name: str, got: Any, expected: Any, allowed: Any = 0.0, largest: float = np.inf) -> None:
    got = np.reshape(got, np.shape(expected))
    error = np.abs(np.subtract(got, expected, dtype=np.result_type(got, np.float64)))
    overflows = np.isinf(got) & (np.real(np.sign(1.0 * got) * expected) + allowed > largest)
    wrong = ~((got == expected) | (error < allowed) | (np.isnan(got) & np.isnan(expected)) | overflows)
    if wrong.any():
        at = np.unravel_index(np.where(wrong, error + 1, 0).argmax(), wrong.shape)
        limit = np.broadcast_to(allowed, wrong.shape)[at]
        place = f"{name}{list(map(int, at)) or ''} is {got[at]}, expected {np.asarray(expected)[at]}"
        count = f"; {wrong.sum()} of {wrong.size} wrong" if wrong.size > 1 else ""
        sys.exit(f"{place} (off by {error[at]:.2g}, allowed {limit:.2g}){count}")


def unchanged(x: Any) -> Any:
    return x


def scatter_sum(x: Any, positions: Any, size: int) -> Any:
    return np.bincount(np.broadcast_to(positions, x.shape).ravel(), x.ravel(), size)


def erf(x: Any) -> Any:
    return np.vectorize(math.erf, otypes=[float])(x)
