"""Functions of cardiac phase."""

import numpy as np
from numpy.typing import ArrayLike

from LVCommon.arrays import FloatArray, IntArray


def fourier_terms(phase: ArrayLike, harmonics: int) -> FloatArray:
    """1, cos, sin, cos 2, sin 2, ... at each phase (period 1), shape (T, 1 + 2 * harmonics)."""
    angles = 2 * np.pi * np.outer(np.asarray(phase), np.arange(1, harmonics + 1))
    waves = np.stack([np.cos(angles), np.sin(angles)], axis=-1).reshape(len(angles), 2 * harmonics)
    return np.column_stack([np.ones(len(angles)), waves])


def fourier_orders(harmonics: int) -> IntArray:
    """The harmonic that each of `fourier_terms` belongs to: 0, 1, 1, 2, 2, ..."""
    return np.arange(1, 2 * harmonics + 2) // 2
