"""Fast interpolation in images."""

import numpy as np

from LVCommon.arrays import FloatArray, IntArray

INSIDE = 1e-3
"""Pixels by which a place stays short of the last row and column, so that it always has four neighbors."""


def bilinear(images: FloatArray, columns: FloatArray, rows: FloatArray, views: IntArray | None = None) -> FloatArray:
    """Values of one float32 image, or of the numbered `views` of a stack; outside, those of the nearest edge.

    The float32 `columns` and `rows` share one shape, to which `views` broadcasts. This is several times faster than
    ``map_coordinates`` if `images` is contiguous.
    """
    height, width = images.shape[-2:]
    across, down = columns.clip(0, width - 1 - INSIDE), rows.clip(0, height - 1 - INSIDE)
    left, top = np.floor(across), np.floor(down)
    across -= left
    down -= top
    index = top.astype(np.int32)
    index *= width
    index += left.astype(np.int32)
    index = index.astype(np.intp)
    if views is not None:
        index += views * (height * width)
    flat = images.ravel()
    upper, upper_right, lower, lower_right = (flat[at:].take(index, mode="wrap") for at in (0, 1, width, width + 1))
    return _blend(_blend(upper, upper_right, across), _blend(lower, lower_right, across), down)


def _blend(start: FloatArray, end: FloatArray, share: FloatArray) -> FloatArray:
    """Linear interpolation that overwrites `end`, since new arrays would cost as much as the arithmetic."""
    end -= start
    end *= share
    end += start
    return end
