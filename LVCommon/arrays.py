"""Array types and small vector helpers."""

from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

# NumPy's stubs lose the element type in ordinary arithmetic, so these names inform the reader, not the checker.
FloatArray = NDArray[Any]
IntArray = NDArray[Any]
BoolArray = NDArray[Any]


def unit(vectors: ArrayLike) -> FloatArray:
    """Scale vectors, shape (..., D), to length 1. A zero vector stays zero."""
    array = np.asarray(vectors, dtype=float)
    return array / np.maximum(np.linalg.norm(array, axis=-1, keepdims=True), np.finfo(float).tiny)


def apply_affine(matrix: FloatArray, points: ArrayLike) -> FloatArray:
    """Map points, shape (..., D), through a homogeneous matrix, shape (D + 1, D + 1)."""
    return np.asarray(points, dtype=float) @ matrix[:-1, :-1].T + matrix[:-1, -1]


def blend(wanted: ArrayLike, known: FloatArray, values: FloatArray, period: float | None = None) -> FloatArray:
    """Interpolate ``values`` (n, ...) linearly from the rising places ``known`` (n,) to one or more ``wanted``."""
    weights = [np.interp(np.asarray(wanted), known, row, period=period) for row in np.eye(len(known))]
    return np.tensordot(weights, values, (0, 0))


def cross_first(a: FloatArray, b: FloatArray) -> FloatArray:
    """Cross products of vectors whose components come first, shape (3, ...): several times faster than ``np.cross``."""
    return np.stack([a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]])


def dot_first(a: FloatArray, b: FloatArray) -> FloatArray:
    """Dot products of vectors whose components come first, shape (D, ...)."""
    return np.einsum("i...,i...->...", a, b)


def length_first(a: FloatArray) -> FloatArray:
    """Lengths of vectors whose components come first, shape (D, ...)."""
    return np.sqrt(dot_first(a, a))


def exactly_equal(first: Any, second: Any) -> bool:
    """Whether two arrays, or two dataclasses of arrays, hold the same values."""
    if is_dataclass(first) and type(first) is type(second):
        return all(exactly_equal(getattr(first, field.name), getattr(second, field.name)) for field in fields(first))
    return np.array_equal(first, second)
