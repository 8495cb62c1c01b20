"""Where a reconstruction's voxels lie."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from LVAngioModelLib.sweep.orbit import field_center, field_radius_mm
from LVAngioModelLib.sweep.sweep import Sweep
from LVCommon.arrays import FloatArray
from LVCommon.errors import InputError

DEFAULT_SIZE = 256
SIZE_RANGE = (8, 768)
VOXEL_RANGE_MM = (0.05, 20.0)
MAX_TILT_DEG = 3.0
"""A rotation axis this close to a patient axis counts as that axis."""


@dataclass(frozen=True, eq=False)
class Grid:
    """A cube of cubic voxels, one of whose axes runs along the sweep's rotation axis."""

    size: int
    voxel_mm: float
    center: FloatArray
    """(3,) LPS mm."""
    directions: FloatArray
    """(3, 3): the columns are the unit vectors of i, j and k in LPS."""

    @property
    def index_to_lps(self) -> FloatArray:
        """(4, 4) from (i, j, k, 1) to LPS mm."""
        matrix = np.eye(4)
        matrix[:3, :3] = self.directions * self.voxel_mm
        matrix[:3, 3] = self.center - matrix[:3, :3].sum(axis=1) * (self.size - 1) / 2
        return matrix

    def upright(self, axis: FloatArray) -> tuple["Grid", tuple[int, ...]]:
        """The same voxels with k along ``axis``, and the transposition that takes its [i, j, k] to our [k, j, i]."""
        along = int(np.abs(axis @ self.directions).argmax())
        order = [*(other for other in range(3) if other != along), along]
        turned = Grid(self.size, self.voxel_mm, self.center, self.directions[:, order])
        return turned, tuple(order.index(ours) for ours in (2, 1, 0))


def cubic_grid(
    sweep: Sweep, size: int | None = None, voxel_mm: float | None = None, center: ArrayLike | None = None
) -> Grid:
    """A grid round ``center`` (LPS mm; the isocenter by default), along the patient's axes unless the orbit is oblique.

    Whichever of ``size`` and ``voxel_mm`` is missing is chosen so that the grid spans the field of view.
    """
    if voxel_mm is not None and not VOXEL_RANGE_MM[0] <= voxel_mm <= VOXEL_RANGE_MM[1]:
        raise InputError(f"The voxel size must be {VOXEL_RANGE_MM[0]} to {VOXEL_RANGE_MM[1]:g} mm, not {voxel_mm:g}.")
    width_mm = 2 * field_radius_mm(sweep.matrices, sweep.shape, sweep.orbit)
    if size is None:
        size = DEFAULT_SIZE if voxel_mm is None else max(int(np.ceil(width_mm / voxel_mm)), SIZE_RANGE[0])
    if not SIZE_RANGE[0] <= size <= SIZE_RANGE[1]:
        raise InputError(
            f"A volume must be {SIZE_RANGE[0]} to {SIZE_RANGE[1]} voxels a side, not {size}. "
            "Change the size or the voxel size."
        )
    axis = sweep.orbit.axis
    height_mm = (field_center(sweep.matrices, sweep.shape) - sweep.orbit.center) @ axis
    grid = Grid(
        size=size,
        voxel_mm=width_mm / size if voxel_mm is None else voxel_mm,
        center=sweep.orbit.center + height_mm * axis if center is None else np.asarray(center, dtype=float),
        directions=_directions(axis),
    )
    if size * grid.voxel_mm > 2 * sweep.orbit.radius_mm:
        raise InputError("The volume would be wider than the orbit of the source. Reduce the size or the voxel size.")
    return grid


def _directions(axis: FloatArray) -> FloatArray:
    """The patient's axes (3, 3), turned as little as brings one of them onto the unit rotation `axis`."""
    nearest = np.abs(axis).argmax()
    if abs(axis[nearest]) >= np.cos(np.radians(MAX_TILT_DEG)):
        return np.eye(3)
    from scipy.spatial.transform import Rotation  # Slow to import, and most orbits are upright.

    return np.asarray(Rotation.align_vectors(axis * np.sign(axis[nearest]), np.eye(3)[nearest])[0].as_matrix())
