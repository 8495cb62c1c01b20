"""A view as another detector would have seen it from the same source."""

import numpy as np

from LVCommon.arrays import FloatArray
from LVCommon.sampling import interpolate

PIXELS_AT_ONCE = 2**15
"""Few enough that the temporary arrays stay in the processor's cache."""
SAME_PLACE_PIXELS = 0.01
PROBES = 24


def row_bands(shape: tuple[int, int]) -> list[slice]:
    """The rows of an image, in parts that fit into the cache."""
    height = max(PIXELS_AT_ONCE // shape[1], 1)
    return [slice(start, start + height) for start in range(0, shape[0], height)]


def rectified(image: FloatArray, new_to_old: FloatArray, shape: tuple[int, int], sharpen: bool = True) -> FloatArray:
    """A float32 image through a (3, 3) homography from new (column, row) to old; with `sharpen`, no blurrier."""
    columns, rows = (np.linspace(0, size - 1, PROBES).round() for size in shape[::-1])
    probes = np.array(np.broadcast_arrays(columns, rows[:, None], 1)).reshape(3, -1)
    scaled = new_to_old @ probes
    places = scaled[:2] / scaled[2]

    # On an ideal circle the pixels already lie where they should, but for a flip.
    is_flipped = places[:, -1:] < places[:, :1]
    unmoved = np.where(is_flipped, probes[:2, -1:] - probes[:2], probes[:2])
    if image.shape == shape and np.abs(places - unmoved).max() < SAME_PLACE_PIXELS:
        return np.flip(image, tuple(np.flatnonzero(is_flipped[::-1])))

    if sharpen:
        image = _sharpened(image, np.mean(places % 1 * (1 - places % 1), axis=1))
    by_column = (np.outer(new_to_old[:, 0], np.arange(shape[1])) + new_to_old[:, 2:]).astype(np.float32)
    by_row = np.outer(new_to_old[:, 1], np.arange(shape[0])).astype(np.float32)
    resampled = np.empty(shape, np.float32)
    for band in row_bands(shape):
        scaled = by_column[:, None, :] + by_row[:, band, None]
        resampled[band] = interpolate(image, scaled[1::-1] / scaled[2])
    return resampled


def _sharpened(image: FloatArray, variances: FloatArray) -> FloatArray:
    """Undo beforehand a blur with these (across, down) variances in pixels².

    Linear interpolation at a fraction f between two pixels blurs with a variance of f (1 - f).
    """
    sharp = image.astype(np.float32, order="C")
    for lines, variance in zip((sharp.T, sharp), variances.tolist(), strict=True):
        bends = lines[:-2] + lines[2:]
        bends *= 0.5
        bends -= lines[1:-1]
        bends *= variance
        lines[1:-1] -= bends
    return sharp
