"""A 3D image placed in the patient."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.ndimage import map_coordinates

from LVCommon.arrays import FloatArray, apply_affine


@dataclass(frozen=True, eq=False)
class Volume:
    """Voxels on any grid, oblique and left-handed ones included.

    Attributes
    ----------
    voxels : (K, J, I) array
    index_to_lps : (4, 4) array
        Maps (i, j, k, 1) to LPS mm.
    """

    voxels: FloatArray
    index_to_lps: FloatArray

    @property
    def spacing_mm(self) -> FloatArray:
        """Voxel size along i, j and k."""
        return np.linalg.norm(self.index_to_lps[:3, :3], axis=0)

    def to_patient(self, indices: ArrayLike) -> FloatArray:
        """LPS mm of (i, j, k) indices, shape (..., 3)."""
        return apply_affine(self.index_to_lps, indices)

    def to_index(self, points: ArrayLike) -> FloatArray:
        """Fractional (i, j, k) of LPS points, shape (..., 3)."""
        return apply_affine(np.linalg.inv(self.index_to_lps), points)

    def sample(self, points: ArrayLike, outside: float = 0.0) -> FloatArray:
        """Interpolate linearly at LPS points, shape (..., 3); returns float32, shape (...)."""
        indices = self.to_index(points)
        values = map_coordinates(self.voxels, indices.reshape(-1, 3).T[::-1], np.float32, order=1, cval=outside)
        return values.reshape(indices.shape[:-1])
