"""What speckle adds to the borders: how tissue slides along a wall whose length and place they already give."""

import numpy as np

from LVCommon.arrays import FloatArray, unit
from LVDeformationLib.echo.outline import APEX


def on_borders(tracks: FloatArray, borders: FloatArray) -> FloatArray:
    """Return ``tracks`` (T, n, 2) from ED on, carried by ``borders`` (T, 2, POINTS, 2); all in mm.

    Haze and frame averaging make speckle move too little. So each wall's tracks keep only the part of their motion
    along it that no shift and no scaling of an even shortening explains.
    """
    middle = borders.mean(axis=1)
    nearest = np.linalg.norm(tracks[0, :, None] - middle[0], axis=2).argmin(axis=1)
    along, carried = unit(np.gradient(middle, axis=1))[:, nearest], middle[:, nearest] - middle[0, nearest]
    seen, even = np.vecdot(tracks - tracks[0], along), np.vecdot(carried, along)
    slides = np.zeros_like(seen)
    for wall in (nearest < APEX, nearest >= APEX):
        design = np.stack([even[:, wall], np.ones_like(even[:, wall])], axis=-1)
        slides[:, wall] = seen[:, wall] - np.matvec(design @ np.linalg.pinv(design), seen[:, wall])
    return tracks[0] + carried + slides[..., None] * along
