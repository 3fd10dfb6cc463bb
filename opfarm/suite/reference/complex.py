"""A complex array in a reference: two real ones, so that their rounding and gradients carry over."""

from __future__ import annotations

from typing import Any, Callable, Sequence

import numpy as np

from opfarm.suite.reference.dtypes import COMPLEX, Array
from opfarm.suite.reference.estimate import promoted, value_of

_LINEAR = (np.sum, np.mean, np.cumsum, np.reshape, np.transpose, np.swapaxes, np.broadcast_to, np.flip, np.roll)


def _method(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda self, *args, **kwargs: function(self, *args, **kwargs)


class Complex:
    __array_ufunc__ = None  # so that a real array leaves `x * z` to this class

    def __init__(self, real: Array, imag: Array, pairs: Array = None) -> None:
        self.real, self.imag, self._pairs = real, imag, pairs

    @classmethod
    def of_pairs(cls, pairs: Array) -> Complex:
        return cls(pairs[..., 0], pairs[..., 1], pairs)

    @property
    def pairs(self) -> Array:
        """With the two parts on a last axis. PyTorch's gradients are those of this real array."""
        return np.stack([self.real, self.imag], -1) if self._pairs is None else self._pairs

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.real.shape)

    @property
    def dtype(self) -> str:
        return {part: name for name, part in COMPLEX.items()}[promoted([self.real, self.imag])]

    sum, mean, swapaxes = _method(np.sum), _method(np.mean), _method(np.swapaxes)

    def __array_function__(self, function: Any, types: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Complex:
        if function not in _LINEAR:
            raise TypeError(f"a reference cannot use np.{function.__name__} on a complex array; take its two parts")
        return Complex(*(function(part, *args[1:], **kwargs) for part in (self.real, self.imag)))

    def __getitem__(self, key: Any) -> Complex:
        return Complex(self.real[key], self.imag[key])

    def conj(self) -> Complex:
        return Complex(self.real, -self.imag)

    def __neg__(self) -> Complex:
        return Complex(-self.real, -self.imag)

    def __abs__(self) -> Array:
        """Scaled, so that no square overflows. Its gradient at zero is zero."""
        size = np.maximum(np.abs(value_of(self.real)), np.abs(value_of(self.imag)))
        scale = np.where(np.isfinite(size) & (size > 0), size, 1)
        squares = np.square(self.real / scale) + np.square(self.imag / scale)
        return np.sqrt(np.where(size == 0, 1, squares)) * np.where(size == 0, 0, scale)

    def __add__(self, other: Any) -> Complex:
        other = _lifted(other)
        return Complex(self.real + other.real, self.imag + other.imag)

    def __sub__(self, other: Any) -> Complex:
        return self + -_lifted(other)

    def __rsub__(self, other: Any) -> Complex:
        return _lifted(other) - self

    def __mul__(self, other: Any) -> Complex:
        return _product(np.multiply, self, _lifted(other))

    def __matmul__(self, other: Any) -> Complex:
        return _product(np.matmul, self, _lifted(other))

    def __truediv__(self, other: Any) -> Complex:
        other = _lifted(other)
        above, below = self * other.conj(), np.square(other.real) + np.square(other.imag)
        return Complex(above.real / below, above.imag / below)

    __radd__, __rmul__ = __add__, __mul__


def _lifted(x: Any) -> Complex:
    if isinstance(x, (Complex, complex)):
        return Complex(x.real, x.imag)
    return Complex(x, np.zeros(getattr(x, "shape", ())))


def _product(times: Callable[[Array, Array], Array], a: Complex, b: Complex) -> Complex:
    return Complex(times(a.real, b.real) - times(a.imag, b.imag), times(a.real, b.imag) + times(a.imag, b.real))
