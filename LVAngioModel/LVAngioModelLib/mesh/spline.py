"""The thin-plate spline in 3D, whose kernel is -r."""

import numpy as np

from LVCommon.arrays import FloatArray


def thin_plate_spline(anchors: FloatArray, moves: FloatArray, points: FloatArray, smoothing_mm: float) -> FloatArray:
    """Smooth the (A, ...) `moves` of (A, 3) `anchors`, and carry them to (V, 3) `points` as (V, ...)."""
    # This package takes a while to import, and the default analysis does not need it.
    from scipy.interpolate import RBFInterpolator

    return np.asarray(RBFInterpolator(anchors, moves, kernel="linear", degree=1, smoothing=smoothing_mm)(points))
