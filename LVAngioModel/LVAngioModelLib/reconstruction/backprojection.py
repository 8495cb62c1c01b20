"""Back-projection as sparse matrix products.

In a rectified view, the values along one column of voxels depend on two numbers only: the detector column that it
projects to, and its magnification. For a block of columns, each view is tabled over both; every column is then a blend
of three rows of that table, which SciPy computes at the speed of compiled code. Blocks keep the tables in the cache.
"""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import cycle
from typing import Protocol

import numpy as np
from scipy.sparse import csr_array

from LVAngioModelLib.reconstruction.filtering import FilteredViews
from LVCommon.arrays import BoolArray, FloatArray, IntArray
from LVCommon.progress import Progress
from LVCommon.sampling import INSIDE
from LVCommon.threads import thread_pool

MAX_VIEWS_PER_BATCH = 12
BATCH_BYTES = 150e6
VIEWS_PER_TABLE = 2
BLOCK = 64
"""Columns of voxels are summed in squares of this side."""
TILE = 4
"""Within a block they are ordered in squares of this side, whose members read the same rows of a table."""
VECTOR = 4
"""Columns are padded to a multiple of this many voxels, which SciPy adds at a time."""

Job = Callable[[], None]


class ViewSum(Protocol):
    """Voxels that sum the filtered views, a batch of views at a time."""

    def additions(self, batch: range, images: Sequence[FloatArray]) -> list[Job]:
        """Independent jobs that together add these views, with their filtered `images`, to the sums."""

    def store(self, voxels: FloatArray, columns: BoolArray, slices: BoolArray) -> None:
        """Write the sums into `voxels` [i, j, k], which stay zero outside these `columns` [i, j] and `slices` [k]."""


def back_project(views: FilteredViews, sums: Sequence[ViewSum], progress: Progress) -> None:
    """Filter each view once, and add it to all `sums`."""
    every = range(len(views.matrices))
    size = int(np.clip(BATCH_BYTES // (4 * np.prod(views.shape)), VIEWS_PER_TABLE, MAX_VIEWS_PER_BATCH))
    # One batch is filtered while the last jobs of the other end. New memory for each would cost more than the filter.
    spaces = cycle(np.empty((2, size, *views.shape), np.float32))
    with thread_pool() as pool:
        filtering = pool.map(views.image, every, next(spaces))
        for first in every[::size]:
            progress(first / len(every), "Reconstructing")
            batch, images = every[first:][:size], list(filtering)
            adding = [pool.submit(job) for each in sums for job in each.additions(batch, images)]
            filtering = pool.map(views.image, every[batch.stop :], next(spaces))
            for job in adding:
                job.result()


class ColumnSums:
    """Columns of still voxels that run along the views' ``up``."""

    def __init__(
        self,
        views: FilteredViews,
        index_to_lps: FloatArray,
        columns: BoolArray,
        slices: BoolArray,
        levels_per_voxel: int,
    ) -> None:
        """Sum the chosen ``columns`` [i, j] and ``slices`` [k] of the grid that ``index_to_lps`` (4, 4) places.

        The tables have ``levels_per_voxel`` levels for each voxel by which magnification moves the columns' ends.
        """
        self._shape, chosen = views.shape, np.flatnonzero(slices)
        count = -(-len(chosen) // VECTOR) * VECTOR
        indices = np.array(np.nonzero(columns))
        indices = indices[:, np.lexsort((*indices // TILE, *indices // BLOCK))]
        self._blocks = np.split(indices, np.flatnonzero(np.diff(indices // BLOCK).any(axis=0)) + 1, axis=1)
        self._values = [np.zeros((block.shape[1], count), np.float32) for block in self._blocks]

        matrices = views.matrices @ index_to_lps
        self._across = matrices[:, ::2][..., [0, 1, 3]].astype(np.float32)
        # A voxel's row is the principal row plus its entry here over its depth.
        height_rows = matrices[:, 1] - views.principal_row * matrices[:, 2]
        self._heights = np.outer(height_rows[:, 2], np.resize(chosen, count)) + height_rows[:, 3:]
        self._principal_row = views.principal_row

        middle = (indices.min(axis=1) + indices.max(axis=1)) / 2
        reach_mm = np.hypot(*(indices - middle[:, None])).max() * np.linalg.norm(index_to_lps[:3, 0]) + 1
        depths = matrices[:, 2, :2] @ middle + matrices[:, 2, 3]
        self._nearness = 1 / np.stack([depths + reach_mm, depths - reach_mm], axis=1)
        spread_rows = np.abs(self._heights).max(axis=1) * np.ptp(self._nearness, axis=1)
        self._levels = int(levels_per_voxel * (spread_rows * depths / np.abs(height_rows[:, 2])).max()) + 2

    def additions(self, batch: range, images: Sequence[FloatArray]) -> list[Job]:
        nearness = np.linspace(self._nearness[batch, 0], self._nearness[batch, 1], self._levels, axis=1)
        rows = self._principal_row + nearness[..., None] * self._heights[batch, None]
        rows = rows.clip(0, self._shape[1] - 1).astype(np.intp)
        return [partial(self._add, block, batch, images, rows) for block in range(len(self._blocks))]

    def store(self, voxels: FloatArray, columns: BoolArray, slices: BoolArray) -> None:
        count, lowest = int(slices.sum()), int(slices.argmax())

        def store_block(block: IntArray, values: FloatArray) -> None:
            (i, j), (width, depth) = block.min(axis=1), np.ptp(block, axis=1) + 1
            square = np.zeros((width, depth, count), np.float32)
            square[block[0] - i, block[1] - j] = values[:, :count]
            voxels[i : i + width, j : j + depth, lowest : lowest + count] = square

        with thread_pool() as pool:
            list(pool.map(store_block, self._blocks, self._values))

    def _add(self, block: int, batch: range, images: Sequence[FloatArray], rows: IntArray) -> None:
        """`rows` (views, levels, slices) are those of the `images` that each level of magnification reads."""
        firsts, sizes, indices, weights = self._blends(self._blocks[block], batch)
        values, lengths = self._values[block], sizes.prod(axis=1)
        tables = np.empty((lengths.max() * VIEWS_PER_TABLE, values.shape[1]), np.float32)
        for start in range(0, len(batch), VIEWS_PER_TABLE):
            group, filled = slice(start, start + VIEWS_PER_TABLE), 0
            for view in range(len(batch))[group]:
                (column, level), (columns, levels) = firsts[view], sizes[view]
                table = tables[filled : filled + lengths[view]].reshape(columns, levels, -1)
                images[view][column : column + columns].take(rows[view, level : level + levels], 1, table, "wrap")
                indices[view] += filled
                filled += lengths[view]
            entries = [each[group].reshape(-1, len(values)).T.ravel() for each in (weights, indices)]
            starts = np.arange(len(values) + 1, dtype=np.int32) * (len(entries[0]) // len(values))
            values += csr_array((*entries, starts), (len(values), filled)) @ tables[:filled]

    def _blends(self, block: IntArray, batch: range) -> tuple[IntArray, IntArray, IntArray, FloatArray]:
        """How each view's table serves the columns of voxels at `block` (2, n).

        Returns
        -------
        firsts, sizes : (views, 2) arrays
            The table's range of detector columns and of levels.
        indices, weights : (views, 3, n) arrays
            The table's rows round each column, and their barycentric weights over depth squared.
        """
        places = self._across[batch] @ np.vstack([block, np.ones(block.shape[1])]).astype(np.float32)
        nearness = 1 / places[:, 1]
        farthest, nearest = self._nearness[batch].T[..., None].astype(np.float32)
        places[:, 0] = (places[:, 0] * nearness).clip(0, self._shape[0] - 1 - INSIDE)
        places[:, 1] = ((nearness - farthest) * ((self._levels - 1) / (nearest - farthest))).clip(
            0, self._levels - 1 - INSIDE
        )
        whole = np.floor(places)
        across, deeper = (places - whole).swapaxes(0, 1)
        cells = whole.astype(np.int32)
        firsts = cells.min(axis=2)
        cells -= firsts[..., None]
        sizes = cells.max(axis=2) + 2
        corner = cells[:, 0] * sizes[:, 1:] + cells[:, 1]
        middle = corner + 1 + (across > deeper) * (sizes[:, 1:] - 1)
        larger, smaller = np.maximum(across, deeper), np.minimum(across, deeper)
        weights = np.stack([1 - larger, larger - smaller, smaller], axis=1) * (nearness * nearness)[:, None]
        return firsts, sizes, np.stack([corner, middle, corner + (sizes[:, 1:] + 1)], axis=1), weights
