"""Short-scan filtered back-projection of all views."""

from collections.abc import Callable

import numpy as np

from LVAngioModelLib.reconstruction.backprojection import ColumnSums, ViewSum, back_project
from LVAngioModelLib.reconstruction.filtering import ROW_SUBDIVISIONS, SAMPLES_PER_VOXEL, FilteredViews
from LVAngioModelLib.reconstruction.grid import Grid, cubic_grid
from LVAngioModelLib.sweep.orbit import field_radius_mm
from LVAngioModelLib.sweep.projection import project
from LVAngioModelLib.sweep.sweep import Sweep
from LVCommon.arrays import BoolArray, apply_affine
from LVCommon.progress import Progress, silent
from LVCommon.threads import one_blas_thread
from LVCommon.volume import Volume

LEVELS_PER_VOXEL = 2
"""Blending levels of magnification that are a whole voxel apart blurs edges along the axis."""


@one_blas_thread()
def reconstruct(
    sweep: Sweep,
    grid: Grid,
    progress: Progress = silent,
    moving: Callable[[FilteredViews, Grid], ViewSum] | None = None,
    draft: bool = False,
) -> Volume:
    """Attenuation per mm on ``grid``; zero outside the cylinder that the views cover.

    ``moving`` makes, from the views and the upright grid, sums that replace the still ones in a part of the volume.
    A ``draft`` is quicker, and a little smoother.
    """
    upright, transposition = grid.upright(sweep.orbit.axis)
    views = filtered_views(sweep, upright, draft)
    columns, slices = _field_of_view(sweep, views, upright)
    volume = Volume(np.zeros((grid.size,) * 3, np.float32), grid.index_to_lps)
    if not (columns.any() and slices.any()):
        return volume

    sums: list[ViewSum] = [ColumnSums(views, upright.index_to_lps, columns, slices, 1 if draft else LEVELS_PER_VOXEL)]
    if moving:
        sums.append(moving(views, upright))
    back_project(views, sums, progress)
    for each in sums:
        each.store(volume.voxels.transpose(np.argsort(transposition)), columns, slices)
    return volume


def draft_volume(sweep: Sweep, voxel_mm: float, progress: Progress = silent) -> Volume:
    """The whole field of view, as the analysis and the training of its border detector use it."""
    return reconstruct(sweep, cubic_grid(sweep, voxel_mm=voxel_mm), progress, draft=True)


def filtered_views(sweep: Sweep, upright: Grid, draft: bool = False) -> FilteredViews:
    """The views as a grid whose k runs along the rotation axis needs them."""
    factor = min(int(upright.voxel_mm / (SAMPLES_PER_VOXEL * sweep.pixel_mm)), min(sweep.shape) // 8)
    return FilteredViews(sweep.binned(factor), upright.directions[:, 2], upright.voxel_mm, sharpen=not draft)


def _field_of_view(sweep: Sweep, views: FilteredViews, upright: Grid) -> tuple[BoolArray, BoolArray]:
    """Which columns [i, j] of the grid, and which of its slices [k], lie in the cylinder that the views cover."""
    axis = apply_affine(np.linalg.inv(upright.index_to_lps), sweep.orbit.center)
    i, j = np.ogrid[: upright.size, : upright.size]
    radius_mm = field_radius_mm(sweep.matrices, sweep.shape, sweep.orbit)
    on_axis = sweep.orbit.center + np.outer(np.arange(upright.size) - axis[2], upright.index_to_lps[:3, 2])
    rows = np.median(project(views.matrices, on_axis)[..., 1], axis=0)
    is_seen = (rows > -ROW_SUBDIVISIONS) & (rows < views.shape[1] + ROW_SUBDIVISIONS)
    return np.hypot(i - axis[0], j - axis[1]) * upright.voxel_mm <= radius_mm, is_seen
