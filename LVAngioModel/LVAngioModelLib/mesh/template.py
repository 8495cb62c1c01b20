"""A plain ventricle with an outflow tract: the topology and first shape of every fitted mesh."""

from functools import cache
from itertools import product

import numpy as np
from scipy.spatial import ConvexHull

from LVAngioModelLib.mesh.ventricle import AORTIC, MITRAL, OUTFLOW_ANGLE, WALL, VentricleMesh
from LVCommon.arrays import FloatArray, IntArray, unit
from LVCommon.frames import HeartFrame

# The shape is drawn at one size, in mm in the heart frame, and then stretched.
LENGTH_MM = 90.0
RADIUS_MM = 26.0
WIDEST_MM = 27.0
BASAL_SEMI_AXIS_MM = 38.0
MITRAL_RADIUS_MM = 14.0
AORTIC_RADIUS_MM = 11.0
BLEND_MM = 2.0
_OUTWARDS = np.array([0.0, np.cos(OUTFLOW_ANGLE), np.sin(OUTFLOW_ANGLE)])
AORTIC_CENTER_MM = np.array([-1.0, 0.0, 0.0]) + 24.0 * _OUTWARDS
OUTFLOW_DIRECTION = unit(np.array([-1.0, 0.0, 0.0]) + 0.6 * _OUTWARDS)


@cache
def unit_sphere(subdivisions: int = 3) -> tuple[FloatArray, IntArray]:
    """Vertices and outward faces of a subdivided icosahedron: 642 vertices for 3 subdivisions, 2,562 for 4."""
    golden = (1 + np.sqrt(5)) / 2
    points = unit([np.roll([0, a, b * golden], shift) for a, b, shift in product((-1, 1), (-1, 1), range(3))])
    for _ in range(subdivisions):
        faces = ConvexHull(points).simplices
        edges = np.unique(np.sort(faces[:, [0, 1, 1, 2, 2, 0]].reshape(-1, 2), axis=1), axis=0)
        points = np.vstack([points, unit(points[edges].sum(axis=1))])
    faces = ConvexHull(points).simplices.astype(int)
    return points, np.where(np.linalg.det(points[faces])[:, None] > 0, faces, faces[:, ::-1])


def template_mesh(
    frame: HeartFrame, length_mm: float = LENGTH_MM, radius_mm: float = RADIUS_MM, subdivisions: int = 3
) -> VentricleMesh:
    """A ventricle whose mitral valve lies at the frame's origin and whose apex lies `length_mm` along its x axis."""
    directions, faces = unit_sphere(subdivisions)
    center, rays = np.array([WIDEST_MM, 0, 0]), directions * [1.5, 1, 1]
    inner, outer = np.zeros((len(rays), 1)), np.full((len(rays), 1), LENGTH_MM)
    for _ in range(24):
        middle = (inner + outer) / 2
        outside = _distance_outside(center + middle * rays)[:, None] > 0
        inner, outer = np.where(outside, inner, middle), np.where(outside, middle, outer)
    points = center + inner * rays
    parts = np.select(
        [np.linalg.norm(points, axis=1) < MITRAL_RADIUS_MM, (points - AORTIC_CENTER_MM) @ OUTFLOW_DIRECTION > -0.5],
        [MITRAL, np.where(np.linalg.norm(points - AORTIC_CENTER_MM, axis=1) < AORTIC_RADIUS_MM + 1, AORTIC, WALL)],
        WALL,
    )
    stretch = [length_mm / LENGTH_MM, radius_mm / RADIUS_MM, radius_mm / RADIUS_MM]
    return VentricleMesh(frame.to_patient(points * stretch), faces, parts)


def _distance_outside(points: FloatArray) -> FloatArray:
    """Roughly the signed mm from a bullet cut at the mitral plane, blended with a tube cut at the aortic plane."""
    along = points[:, 0] - WIDEST_MM
    semi_axis = np.where(along > 0, LENGTH_MM - WIDEST_MM, BASAL_SEMI_AXIS_MM)
    body = np.hypot(along * RADIUS_MM / semi_axis, np.hypot(points[:, 1], points[:, 2])) - RADIUS_MM
    beyond = (points - AORTIC_CENTER_MM) @ OUTFLOW_DIRECTION
    nearest_on_axis = AORTIC_CENTER_MM + np.maximum(beyond, -WIDEST_MM)[:, None] * OUTFLOW_DIRECTION
    tube = np.linalg.norm(points - nearest_on_axis, axis=1) - AORTIC_RADIUS_MM
    body, tube = np.maximum(body, -points[:, 0]), np.maximum(tube, beyond)
    return -BLEND_MM * np.logaddexp(-body / BLEND_MM, -tube / BLEND_MM)
