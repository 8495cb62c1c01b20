"""Parts of the image that show no patient."""

import numpy as np
from scipy import ndimage

from LVCommon.arrays import BoolArray, FloatArray

SAMPLED_VIEWS = 12
BLANKED_STEP = 0.05
"""The least step into a blanked border, as a part of the range of the live pixels."""


def live_pixels(pixels: FloatArray) -> BoolArray:
    """(rows, columns): False in a border that software filled with one value, whether the header says so or not.

    Air and saturated pixels are constant too, but the patient's edge moves across them and leaves no fixed step.
    """
    sample = pixels[:: max(len(pixels) // SAMPLED_VIEWS, 1)]
    constant = (sample == sample[0]).all(axis=0)
    rim = np.pad(np.zeros(np.subtract(constant.shape, 2), bool), 1, constant_values=True)
    border = ndimage.binary_propagation(constant & rim, mask=constant)
    if not border.any() or border.mean() > 0.8:
        return np.ones_like(border)
    fill = np.median(sample[0][border])
    border &= sample[0] == fill
    beside = sample[:, ndimage.binary_dilation(border) & ~border].astype(np.float32)
    low, high = np.percentile(sample[:, ::2, ::2][:, ~border[::2, ::2]], [1, 99])
    if beside.size and np.median(np.abs(beside - fill).min(axis=0)) > BLANKED_STEP * (high - low):
        return ~border
    return np.ones_like(border)


def exposed_box(exposed: BoolArray) -> tuple[slice, slice]:
    """The rows and columns that hold all exposed pixels."""
    return ndimage.find_objects(exposed.astype(np.uint8))[0] if exposed.any() else (slice(0, 0), slice(0, 0))


def fill_behind_shutters(images: FloatArray, exposed: BoolArray) -> None:
    """Give each hidden pixel of ``images`` (views, rows, columns) the value of the nearest exposed one, in place."""
    # Rows count as far apart, so that values continue along the direction in which the ramp filter runs.
    rows, columns = ndimage.distance_transform_edt(~exposed, (3, 1), return_distances=False, return_indices=True)
    hidden = np.nonzero(~exposed)
    nearest = rows[hidden], columns[hidden]
    for image in images:
        image[hidden] = image[nearest]
