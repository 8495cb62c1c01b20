"""The 17 segments of the American Heart Association."""

import numpy as np
from numpy.typing import ArrayLike

from LVCommon.arrays import IntArray

_SIX_WALLS = ("anterior", "anteroseptal", "inferoseptal", "inferior", "inferolateral", "anterolateral")
_FOUR_WALLS = ("anterior", "septal", "inferior", "lateral")

SEGMENT_NAMES = (
    *(f"{level} {wall}" for level in ("basal", "mid") for wall in _SIX_WALLS),
    *(f"apical {wall}" for wall in _FOUR_WALLS),
    "apex",
)
"""The name of segment n is at index n - 1."""

APEX_SEGMENT = 17


def segment_of(level: ArrayLike, angle: ArrayLike) -> IntArray:
    """Number, from 1 to 17, of the segment that holds each position.

    Parameters
    ----------
    level : array
        Fraction of the cavity's long axis: 0 at the base, 1 at the endocardial apex. Beyond 1 is segment 17.
    angle : array
        Radians from mid-septum towards the inferior wall: ``arctan2(z, y)`` in the heart frame.
    """
    level, turns = np.asarray(level), np.asarray(angle) / (2 * np.pi)
    sixth = np.floor(6 * turns + 2).astype(int) % 6
    quarter = np.floor(4 * turns + 1.5).astype(int) % 4
    return np.select([level < 1 / 3, level < 2 / 3, level <= 1], [1 + sixth, 7 + sixth, 13 + quarter], APEX_SEGMENT)
