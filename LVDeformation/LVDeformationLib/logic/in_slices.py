"""Lines to draw in the images themselves: the model's outline where each breath-hold saw it, and tracked tags."""

from collections.abc import Mapping, Sequence

import numpy as np

from LVCommon.arrays import FloatArray, IntArray, unit
from LVCommon.scene.models import ribbons
from LVDeformationLib.images.series import CineSeries, CineStudy
from LVDeformationLib.logic.corrections import frame_at
from LVDeformationLib.motion.clock import Clock
from LVDeformationLib.motion.observations import Tags

Surface = tuple[FloatArray, IntArray, dict[str, FloatArray]]
"""LPS vertices (V, 3), triangles (F, 3) and named values (V,)."""

VISIBLE_SHIFT_MM = 0.3
HALF_DEPTH_MM = 0.25
CROSS_ARM_MM = 0.5


class ShiftedSlices:
    """The planes of a study, each with the vector (3,) that brings what it shows onto the ventricle."""

    def __init__(self, study: CineStudy, shifts: Mapping[str, FloatArray]) -> None:
        # A volume can be viewed on any plane, so only the views' own cuts through the model will do for it.
        series = () if study.volumes else study.series
        self._origins = np.reshape([each.plane.origin for each in series], (-1, 3))
        self._normals = np.reshape([each.plane.normal for each in series], (-1, 3))
        self._shifts = np.reshape([shifts.get(each.name, np.zeros(3)) for each in series], (-1, 3))

    def __bool__(self) -> bool:
        """Whether any shift is large enough to see."""
        return bool((np.linalg.norm(self._shifts, axis=1) > VISIBLE_SHIFT_MM).any())

    def outlines(self, vertices: FloatArray, faces: IntArray, values: Mapping[str, FloatArray]) -> Surface:
        """Ribbons along a surface's outline in every image."""
        heights = self._normals @ vertices.T - np.sum((self._origins + self._shifts) * self._normals, axis=1)[:, None]
        above = heights > 0
        first, second, third = (above[:, corners] for corners in faces.T)
        plane, face = np.nonzero((first != second) | (first != third))
        corners = above[plane[:, None], faces[face]]
        # A triangle is cut in two edges or in none, so the cuts come in pairs.
        cut, corner = np.nonzero(corners != np.roll(corners, -1, axis=1))
        plane, face = plane[cut], face[cut]
        start, end = faces[face, corner], faces[face, (corner + 1) % 3]
        share = heights[plane, start] / (heights[plane, start] - heights[plane, end])
        cuts = vertices[start] + share[:, None] * (vertices[end] - vertices[start]) - self._shifts[plane]
        at_cuts = {name: np.tile(each[start] + share * (each[end] - each[start]), 2) for name, each in values.items()}
        return *ribbons(cuts, np.arange(len(cuts)).reshape(-1, 2), HALF_DEPTH_MM * self._normals[plane]), at_cuts


def tag_crosses(tags: Tags, series: Sequence[CineSeries], clock: Clock, time_ms: float) -> tuple[FloatArray, IntArray]:
    """Ribbons that make a small cross at each tag point of the frames that show at this time."""
    ends, depths = [], []
    for each in series:
        shown_ms = np.asarray(each.time_ms)[frame_at(each, clock, time_ms)]
        points = tags.position[(tags.slice_id == each.name) & np.isclose(tags.time_ms, shown_ms)]
        arms = CROSS_ARM_MM * unit(each.plane.steps)[[0, 0, 1, 1]] * [[-1], [1], [-1], [1]]
        ends.append((points[:, None] + arms).reshape(-1, 3))
        depths.append(np.broadcast_to(HALF_DEPTH_MM * each.plane.normal, ends[-1].shape))
    return ribbons(np.vstack(ends), np.arange(sum(map(len, ends))).reshape(-1, 2), np.vstack(depths))
