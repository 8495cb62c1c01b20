"""Array types and small vector helpers."""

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
