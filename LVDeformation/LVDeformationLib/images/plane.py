"""Where a 2D image lies in the patient."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from LVCommon.arrays import FloatArray, unit


@dataclass(frozen=True, eq=False)
class ImagePlane:
    """The map between array indices ``(row, column)`` and patient LPS, in mm.

    ``origin`` (3,) is the center of pixel (0, 0). ``steps`` (2, 3) holds the move for one more row, then for one more
    column.
    """

    origin: FloatArray
    steps: FloatArray
    thickness_mm: float = 0.0

    @cached_property
    def normal(self) -> FloatArray:
        """Unit normal (3,), in DICOM's sense: along a row, crossed with down a column."""
        return unit(np.cross(self.steps[1], self.steps[0]))

    @cached_property
    def spacing_mm(self) -> FloatArray:
        """Distance between rows, then between columns."""
        return np.linalg.norm(self.steps, axis=1)

    def to_lps(self, indices: FloatArray) -> FloatArray:
        """Positions (..., 3) of ``(row, column)`` indices (..., 2)."""
        return self.origin + indices @ self.steps

    def to_indices(self, points: FloatArray) -> FloatArray:
        """``(row, column)`` indices (..., 2) of the projections of points (..., 3)."""
        return (points - self.origin) @ self._inverse

    def distance(self, points: FloatArray) -> FloatArray:
        """Signed distance (...) of points (..., 3) along the normal."""
        return (points - self.origin) @ self.normal

    @cached_property
    def _inverse(self) -> FloatArray:
        return np.linalg.pinv(self.steps)
