"""The whole wall from apical views. Each contains the long axis, and between them the ventricle is round."""

from collections.abc import Sequence

import numpy as np

from LVCommon.arrays import FloatArray
from LVDeformationLib.echo.outline import APEX

AROUND, LEVEL_STRIDE = 12, 3
GOLDEN_TURN = 0.382


def revolved(sections: Sequence[FloatArray]) -> tuple[FloatArray, FloatArray]:
    """Return points (T, 2, n, 3) on both surfaces, and (T, AROUND, 3) on the mitral ring, in the heart frame.

    ``sections`` holds each view's borders (T, 2, POINTS, 3) in that frame, with ED first. The points wind round the
    wall, so that a fit takes none of them for a slice.
    """
    turns, steps = np.meshgrid(np.arange(AROUND), np.arange(0, APEX, LEVEL_STRIDE))
    levels = (steps + turns % LEVEL_STRIDE).ravel()
    angles = 2 * np.pi * (turns + GOLDEN_TURN * steps).ravel() / AROUND
    ring = _at(sections, np.zeros(AROUND, int), 2 * np.pi * np.arange(AROUND) / AROUND)[:, 0]
    return _at(sections, np.append(levels, APEX), np.append(angles, 0)), ring


def _at(sections: Sequence[FloatArray], levels: FloatArray, angles: FloatArray) -> FloatArray:
    """Opposite points of a view span a ring. Its center and tilt suit all views, and its radius is interpolated."""
    first, second = np.array(sections)[..., levels, :], np.array(sections)[..., -1 - levels, :]
    middles, halves = (first + second) / 2, (first - second) / 2
    own_angles = np.array([np.arctan2(*(each[0, 0, 0] - each[0, 0, -1])[:0:-1]) for each in sections])
    own, wanted = (np.column_stack([np.cos(each), np.sin(each)]) for each in (own_angles, angles))
    to_plane = np.linalg.pinv(own, rtol=0.1)
    offsets, radii = (np.einsum("v...i,vi->...v", each[..., 1:], own) for each in (middles, halves))
    nearness = 1 / (np.sin(angles[:, None] - own_angles) ** 2 + 1e-3)
    radius = np.sum(radii * nearness, axis=-1) / nearness.sum(axis=1)
    height = middles[..., 0].mean(axis=0) + np.vecdot(np.moveaxis(halves[..., 0], 0, -1) @ to_plane.T, wanted)
    return np.concatenate([height[..., None], offsets @ to_plane.T + radius[..., None] * wanted], axis=-1)
