"""Back-projection as sparse matrix products.

In a rectified view, the values along one column of voxels depend on two numbers only: the detector column that it
projects to, and its magnification. Each view is tabled once over both; every column of voxels is then a blend of
three rows of that table, which SciPy computes at the speed of compiled code.
"""

from concurrent.futures import Executor
from functools import partial

import numpy as np
from scipy.sparse import csr_array

from LVAngioModelLib.reconstruction.filtering import FilteredViews
from LVCommon.arrays import FloatArray
from LVCommon.progress import Progress

ROW_SUBDIVISIONS = 4
"""Heights are rounded to this fraction of a pixel."""
TABLE_BYTES = 120e6
VIEWS_AT_ONCE = (2, 8)
VOXELS_AT_ONCE = 2**18
CORNERS = 3


class BackProjector:
    """Sums filtered views into columns of voxels that run along the views' ``up``."""

    def __init__(self, views: FilteredViews, feet: FloatArray, step: FloatArray, count: int) -> None:
        """Columns start at ``feet`` (n, 3), all at one height, and have ``count`` voxels ``step`` (3,) apart; LPS."""
        self._views, self._count = views, count
        self._feet = np.ascontiguousarray(np.c_[feet, np.ones(len(feet))].T, dtype=np.float32)
        matrices = views.matrices
        # A voxel's row is the principal row plus its entry here over its depth.
        height_rows = matrices[:, 1] - views.principal_row * matrices[:, 2]
        self._heights = height_rows @ np.c_[feet[0] + np.outer(np.arange(count), step), np.ones(count)].T

        middle = (feet.min(axis=0) + feet.max(axis=0)) / 2
        reach_mm = np.linalg.norm(feet - middle, axis=1).max() + 1
        depths = matrices[:, 2, :3] @ middle + matrices[:, 2, 3]
        self._nearness = 1 / np.stack([depths + reach_mm, depths - reach_mm], axis=1)
        # Neighboring levels differ by at most one voxel, at the top and bottom of the grid.
        spread_rows = np.abs(self._heights).max(axis=1) * np.ptp(self._nearness, axis=1)
        voxel_rows = np.abs(height_rows[:, :3] @ step) / depths
        self._levels = int((spread_rows / voxel_rows).max()) + 2

    def run(self, pool: Executor, progress: Progress) -> FloatArray:
        """The (n, count) float32 sums over all views."""
        total, columns = len(self._views.matrices), self._feet.shape[1]
        table_rows = self._views.shape[1] * self._levels
        batch = int(np.clip(TABLE_BYTES / (4 * table_rows * self._count), *VIEWS_AT_ONCE)) // 2 * 2
        tables = np.zeros((batch, table_rows, self._count), np.float32)
        indices = np.zeros((batch, CORNERS, columns), np.int32)
        weights = np.zeros((batch, CORNERS, columns), np.float32)
        sums = np.zeros((columns, self._count), np.float32)

        def prepare(first: int, slot: int) -> None:
            self._fill_table(first + slot, tables[slot])
            indices[slot], weights[slot] = self._blend(first + slot)
            indices[slot] += slot * table_rows

        def add(filled: int, block: slice) -> None:
            entries = (weights[:filled, :, block].transpose(2, 0, 1), indices[:filled, :, block].transpose(2, 0, 1))
            starts = np.arange(len(entries[0]) + 1, dtype=np.int32) * (filled * CORNERS)
            blend = csr_array((entries[0].ravel(), entries[1].ravel(), starts), (len(starts) - 1, batch * table_rows))
            sums[block] += blend @ tables.reshape(-1, self._count)

        length = VOXELS_AT_ONCE // self._count
        blocks = [slice(start, start + length) for start in range(0, columns, length)]
        for first in range(0, total, batch):
            progress(first / total, "Reconstructing")
            filled = min(batch, total - first)
            list(pool.map(partial(prepare, first), range(filled)))
            list(pool.map(partial(add, filled), blocks))
        return sums

    def _fill_table(self, view: int, table: FloatArray) -> None:
        """The filtered view's values by detector column, level of magnification and voxel."""
        image = self._views.image(view)
        farthest, nearest = self._nearness[view]
        rows = self._views.principal_row + np.outer(np.linspace(farthest, nearest, self._levels), self._heights[view])
        rows = rows.ravel().clip(0, len(image) - 1.001)
        first = int(rows.min())
        upright = np.ascontiguousarray(image[first : int(rows.max()) + 2].T)
        slopes = np.diff(upright, axis=1)
        finer = np.empty((len(upright), ROW_SUBDIVISIONS, slopes.shape[1]), np.float32)
        for part in range(ROW_SUBDIVISIONS):
            np.add(upright[:, :-1], slopes * np.float32((part + 0.5) / ROW_SUBDIVISIONS), out=finer[:, part])
        whole, parts = np.divmod(((rows - first) * ROW_SUBDIVISIONS).astype(np.intp), ROW_SUBDIVISIONS)
        width = len(upright)
        finer.reshape(width, -1).take(parts * slopes.shape[1] + whole, 1, table.reshape(width, -1), mode="wrap")

    def _blend(self, view: int) -> tuple[list[FloatArray], list[FloatArray]]:
        """For each column of voxels, the three table rows round it and their barycentric weights over depth squared."""
        scaled, depths = self._views.matrices[view, ::2].astype(np.float32) @ self._feet
        nearness = 1 / depths
        farthest, nearest = self._nearness[view].tolist()
        columns = (scaled * nearness).clip(0, self._views.shape[1] - 1.001)
        levels = ((nearness - farthest) * ((self._levels - 1) / (nearest - farthest))).clip(0, self._levels - 1.001)
        column, level = np.floor(columns), np.floor(levels)
        across, deeper = columns - column, levels - level
        corner = column.astype(np.int32) * self._levels + level.astype(np.int32)
        middle = corner + np.where(across > deeper, np.int32(self._levels), np.int32(1))
        larger, smaller = np.maximum(across, deeper), np.minimum(across, deeper)
        nearness *= nearness
        shares = [(1 - larger) * nearness, (larger - smaller) * nearness, smaller * nearness]
        return [corner, middle, corner + (self._levels + 1)], shares
