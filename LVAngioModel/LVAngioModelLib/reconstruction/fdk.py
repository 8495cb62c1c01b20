"""The ungated volume: short-scan filtered back-projection of all views."""

import numpy as np

from LVAngioModelLib.reconstruction.backprojection import BackProjector
from LVAngioModelLib.reconstruction.filtering import FilteredViews
from LVAngioModelLib.reconstruction.grid import Grid
from LVAngioModelLib.sweep.orbit import field_radius_mm
from LVAngioModelLib.sweep.projection import project
from LVAngioModelLib.sweep.sweep import Sweep
from LVCommon.arrays import BoolArray, FloatArray, apply_affine
from LVCommon.progress import Progress, silent
from LVCommon.threads import thread_pool
from LVCommon.volume import Volume

PIXELS_PER_RESOLUTION = 1.5
"""Views are binned as long as this many pixels still fit into the resolution asked for."""


def reconstruct(sweep: Sweep, grid: Grid, progress: Progress = silent, resolution_mm: float | None = None) -> Volume:
    """Attenuation per mm on ``grid``; zero outside the cylinder that the views cover.

    ``resolution_mm`` is the width at half maximum of the Hann window's blur: one voxel by default, 0 for a plain ramp.
    """
    upright, transposition = grid.upright(sweep.orbit.axis)
    views = filtered_views(sweep, upright, resolution_mm)
    voxels = back_project(views, upright, *field_of_view(sweep, views, upright), progress)
    return Volume(np.ascontiguousarray(voxels.transpose(transposition)), grid.index_to_lps)


def filtered_views(sweep: Sweep, upright: Grid, resolution_mm: float | None) -> FilteredViews:
    """The views as a grid whose k runs along the rotation axis needs them."""
    resolution_mm = upright.voxel_mm if resolution_mm is None else resolution_mm
    factor = min(int(resolution_mm / (PIXELS_PER_RESOLUTION * sweep.pixel_mm)), min(sweep.shape) // 8)
    return FilteredViews(sweep.binned(factor), upright.directions[:, 2], resolution_mm)


def field_of_view(sweep: Sweep, views: FilteredViews, upright: Grid) -> tuple[BoolArray, BoolArray]:
    """Which columns [i, j] of the grid, and which of its slices [k], lie in the cylinder that the views cover."""
    axis = apply_affine(np.linalg.inv(upright.index_to_lps), sweep.orbit.center)
    i, j = np.ogrid[: upright.size, : upright.size]
    radius_mm = field_radius_mm(sweep.matrices, sweep.shape, sweep.orbit)
    on_axis = sweep.orbit.center + np.outer(np.arange(upright.size) - axis[2], upright.index_to_lps[:3, 2])
    rows = np.median(project(views.matrices, on_axis)[..., 1], axis=0)
    return np.hypot(i - axis[0], j - axis[1]) * upright.voxel_mm <= radius_mm, (rows > -1) & (rows < views.shape[0])


def back_project(
    views: FilteredViews, upright: Grid, columns: BoolArray, slices: BoolArray, progress: Progress
) -> FloatArray:
    """Voxels [i, j, k], computed in the chosen ``columns`` [i, j] and adjacent ``slices`` [k]; zero elsewhere."""
    voxels = np.zeros((upright.size,) * 3, np.float32)
    if columns.any() and slices.any():
        first, count = int(slices.argmax()), int(slices.sum())
        feet = np.pad(np.argwhere(columns), ((0, 0), (0, 1)), constant_values=first)
        projector = BackProjector(views, apply_affine(upright.index_to_lps, feet), upright.index_to_lps[:3, 2], count)
        with thread_pool() as pool:
            voxels[columns, first : first + count] = projector.run(pool, progress)
    return voxels
