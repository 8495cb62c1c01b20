"""Fast interpolation in one image."""

import numpy as np

from LVCommon.arrays import FloatArray


class BilinearImage:
    """An image prepared for many look-ups, several times faster than ``map_coordinates``."""

    def __init__(self, image: FloatArray) -> None:
        self._rows, self._columns = image.shape
        padded = np.pad(image.astype(np.float32, copy=False), ((0, 1), (0, 1)), mode="edge")
        self._width = padded.shape[1]
        # Each pixel lies beside the one below it, so that one 8-byte look-up fetches both.
        self._pairs = np.empty(padded[1:].shape, np.complex64)
        self._pairs.real = padded[:-1]
        self._pairs.imag = padded[1:] - padded[:-1]

    def sample(self, columns: FloatArray, rows: FloatArray) -> FloatArray:
        """Values at float32 pixel coordinates of any one shape; outside, those of the nearest edge."""
        columns, rows = columns.clip(0, self._columns - 1), rows.clip(0, self._rows - 1)
        left, top = np.floor(columns), np.floor(rows)
        columns -= left
        rows -= top
        index = top.astype(np.int32)
        index *= self._width
        index += left.astype(np.int32)
        index = index.astype(np.intp)
        pairs = self._pairs.ravel()
        near, far = pairs.take(index, mode="wrap"), pairs[1:].take(index, mode="wrap")
        values = near.imag * rows
        values += near.real
        far -= near
        rows *= far.imag
        rows += far.real
        rows *= columns
        values += rows
        return values
