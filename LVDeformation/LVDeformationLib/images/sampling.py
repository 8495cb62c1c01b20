"""Fast linear interpolation in 2D and 3D."""

from collections.abc import Iterable

import numpy as np

from LVCommon.arrays import FloatArray, IntArray


def interpolate(images: FloatArray, indices: Iterable[FloatArray], frame: IntArray | None = None) -> FloatArray:
    """Values of C-contiguous float32 `images` at fractional `indices`, one array for each axis.

    `images` is (channels, *grid) and the result (channels, ...). With `frame`, which broadcasts against the points,
    each point is instead read from that one channel, and the result is (...). Edges continue outwards.
    """
    grid = images.shape[1:]
    cells: IntArray = np.asarray(0 if frame is None else frame)
    fractions = []
    for size, index in zip(grid, indices, strict=True):
        inside = np.minimum(np.maximum(index, 0, dtype=np.float32), size - 1.001)
        lower = np.floor(inside)
        fractions.append(inside - lower)
        cells = cells * size + lower.astype(np.intp)
    values = images.reshape(len(images), -1) if frame is None else images.reshape(-1)

    def blend(axis: int, offset: int) -> FloatArray:
        if axis == len(grid):
            return values.take(cells + offset, axis=-1) if frame is None else values[offset:].take(cells)
        low = blend(axis + 1, offset * grid[axis])
        high = blend(axis + 1, offset * grid[axis] + 1)
        high -= low
        high *= fractions[axis]
        return low + high

    return blend(0, 0)
