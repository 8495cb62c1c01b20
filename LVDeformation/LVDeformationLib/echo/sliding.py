"""What speckle adds to the borders: how tissue slides along a wall whose length and place they already give."""

import numpy as np

from LVCommon.arrays import FloatArray, unit


def on_borders(tracks: FloatArray, borders: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return ``tracks`` (T, n, 2) from ED on, carried by ``borders`` (T, 2, POINTS, 2); all in mm.

    Haze and frame averaging make speckle move too little. So the borders say how far the wall moves along itself as
    a whole, and the tracks keep only what no multiple of that explains. That multiple (T,) is returned too.
    """
    middle = borders.mean(axis=1)
    nearest = np.linalg.norm(tracks[0, :, None] - middle[0], axis=2).argmin(axis=1)
    along, carried = unit(np.gradient(middle, axis=1))[:, nearest], middle[:, nearest] - middle[0, nearest]
    seen, even = np.vecdot(tracks - tracks[0], along), np.vecdot(carried, along)
    gains = np.vecdot(seen, even) / np.maximum(np.vecdot(even, even), 1e-9)
    slides = seen - gains[:, None] * even
    return tracks[0] + carried + slides[..., None] * along, gains
