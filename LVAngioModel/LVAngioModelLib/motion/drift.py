"""An imperfect breath-hold: the whole heart drifts along the body, more slowly than it beats."""

import numpy as np

from LVAngioModelLib.motion.values import PhasedViews
from LVCommon.arrays import FloatArray

SUPERIOR = np.array([0.0, 0.0, 1.0])
DRIFT_SD_MM = 3.0
MOST_TERMS = 8


def drift_terms(views: PhasedViews) -> FloatArray:
    """(B, Q) mm towards the head for Q unknowns of unit variance: cosines in time, up to half the heart rate."""
    elapsed = views.indices - views.indices[0]
    orders = np.arange(1, min(int(elapsed[-1] / views.views_per_beat), MOST_TERMS) + 1)
    return DRIFT_SD_MM * np.cos(np.pi * np.outer(elapsed / elapsed[-1], orders)) / orders


def drifted(matrices: FloatArray, drift_mm: FloatArray) -> FloatArray:
    """(B, 3, 4) matrices that show the model where the heart was, (B,) mm nearer to the head."""
    moved = matrices.copy()
    moved[..., 3] += drift_mm[:, None] * (matrices[..., :3] @ SUPERIOR)
    return moved
