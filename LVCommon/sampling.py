"""Linear interpolation in 2D and 3D, several times faster than ``map_coordinates``."""

from collections.abc import Sequence

import numpy as np

from LVCommon.arrays import FloatArray, IntArray

INSIDE = 1e-3
"""Pixels by which a place stays short of the last one on each axis, so that it always has all its neighbors."""


def interpolate(
    images: FloatArray, indices: Sequence[FloatArray] | FloatArray, frames: IntArray | None = None
) -> FloatArray:
    """Values (...) of a C-contiguous float32 image at fractional `indices`: an array (...) for each of its axes.

    `images` may have one more axis in front. Then `frames`, which broadcasts against the points, says which image each
    point is read from; without it, all are read, and the result is (images, ...). Edges continue outwards.
    """
    grid = images.shape[-len(indices) :]
    fractions = [index.clip(0, size - 1 - INSIDE, dtype=np.float32) for size, index in zip(grid, indices, strict=True)]
    cells, offsets = _split_off_whole(fractions[0]), [0, 1]
    for size, fraction in zip(grid[1:], fractions[1:], strict=True):
        cells = cells * size + _split_off_whole(fraction)
        offsets = [offset * size + step for offset in offsets for step in (0, 1)]
    cells = cells.astype(np.intp) if frames is None else cells + frames * images[0].size
    if frames is None and images.ndim > len(grid):
        corners = [images.reshape(len(images), -1).take(cells + offset, axis=1, mode="wrap") for offset in offsets]
    else:
        corners = [images.reshape(-1)[offset:].take(cells, mode="wrap") for offset in offsets]
    for fraction in reversed(fractions):
        for low, high in zip(corners[::2], corners[1::2], strict=True):
            # In place, since new arrays would cost as much as the arithmetic.
            high -= low
            high *= fraction
            high += low
        corners = corners[1::2]
    return corners[0]


def _split_off_whole(indices: FloatArray) -> IntArray:
    """Return the whole parts, and leave the fractions in `indices`."""
    whole = np.floor(indices)
    indices -= whole
    return whole.astype(np.int32)
