"""The bullseye's layout and the color scale of every map, for the report and the scene alike."""

import numpy as np
from numpy.typing import ArrayLike

from LVCommon.aha import APEX_SEGMENT
from LVCommon.arrays import FloatArray

# Blue, near white, red: readable with the common kinds of color blindness.
_COLORS = np.array([[33, 102, 172], [103, 169, 207], [247, 247, 247], [239, 138, 98], [178, 24, 43]]) / 255
_RING_WIDTH = 0.27
_ARC_POINTS = 25


def diverging_colors(fraction: ArrayLike) -> FloatArray:
    """RGB from 0 to 1, shape (..., 3), for fractions from 0 (blue) through 0.5 (white) to 1 (red)."""
    stops = np.linspace(0, 1, len(_COLORS))
    return np.stack([np.interp(np.asarray(fraction), stops, channel) for channel in _COLORS.T], axis=-1)


def segment_outline(segment: int) -> FloatArray:
    """A segment's polygon in the unit disc, shape (N, 2), seen from the apex: anterior up, septum on the left."""
    inner, outer, middle, width = _sector(segment)
    angles = middle + width * np.linspace(-0.5, 0.5, _ARC_POINTS)
    arc = np.column_stack([np.cos(angles), np.sin(angles)])
    return np.vstack([outer * arc, inner * arc[::-1]]) if inner else outer * arc[:-1]


def segment_center(segment: int) -> FloatArray:
    """Where a segment's label goes, shape (2,)."""
    inner, outer, middle, _ = _sector(segment)
    return (inner + outer) / 2 * np.array([np.cos(middle), np.sin(middle)]) if inner else np.zeros(2)


def _sector(segment: int) -> tuple[float, float, float, float]:
    """Inner and outer radius, and middle angle and width in radians."""
    if segment == APEX_SEGMENT:
        return 0.0, 1 - 3 * _RING_WIDTH, 0.0, 2 * np.pi
    ring, place = divmod(segment - 1, 6)
    width = np.pi / 2 if ring == 2 else np.pi / 3
    return 1 - (ring + 1) * _RING_WIDTH, 1 - ring * _RING_WIDTH, np.pi / 2 + place * width, width
