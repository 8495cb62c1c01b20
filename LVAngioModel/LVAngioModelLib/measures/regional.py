"""How each AHA segment of the wall moves, against the long axis as it stands at end-diastole."""

from dataclasses import dataclass

import numpy as np

from LVAngioModelLib.mesh.ventricle import BeatingMesh, VentricleMesh
from LVCommon.aha import APEX_SEGMENT, segment_of
from LVCommon.arrays import FloatArray, IntArray, unit
from LVCommon.surfaces import vertex_area_vectors
from LVCommon.units import MM3_PER_ML

APICAL_CAP_LEVEL = 0.93
"""The cavity has no segment 17 of its own; the wall beyond this fraction of its length stands for it."""

AXIS_END_LEVEL = 0.75
"""Radii are measured from the long axis up to this level, and from its end beyond, so the apex has one too."""


@dataclass(frozen=True, eq=False)
class RegionalCurves:
    """Each is (P, 17), for the phases of the beat and the segments."""

    wall_motion_mm: FloatArray
    """Inward travel of the wall since end-diastole, across itself."""
    fractional_shortening_percent: FloatArray
    """Loss of radius since end-diastole; positive in contraction."""
    ejected_ml: FloatArray
    """The regional volume lost since end-diastole: what the wall has swept. Unlike the wedge under a set of
    vertices, it does not depend on how they slide within the wall, which outlines cannot show."""


def vertex_segments(diastole: VentricleMesh) -> IntArray:
    """(V,) the AHA segment of each vertex; 0 on the valves."""
    points = diastole.frame.to_heart(diastole.vertices)
    levels = points[:, 0] / points[:, 0].max()
    segments = segment_of(levels, np.arctan2(points[:, 2], points[:, 1]))
    return np.select([diastole.is_cap, levels > APICAL_CAP_LEVEL], [0, APEX_SEGMENT], segments)


def wall_motion_mm(vertices: FloatArray, normals: FloatArray, ed_index: int) -> FloatArray:
    """(P, V) inward travel of (P, V, 3) vertices. Along the mean of two normals, sliding in the wall counts as none."""
    return np.einsum("pvi,pvi->pv", vertices[ed_index] - vertices, unit(normals + normals[ed_index]))


def regional_curves(heart: BeatingMesh, ed_index: int, segments: IntArray) -> RegionalCurves:
    """Means over each of the (V,) `segments`, weighted by end-diastolic area."""
    diastole = heart.mesh.moved_to(heart.vertices[ed_index])
    points = diastole.frame.to_heart(heart.vertices)
    area_vectors = vertex_area_vectors(points, heart.mesh.faces)
    members = segments[:, None] == np.arange(1, APEX_SEGMENT + 1)
    shares = members * diastole.areas[:, None]
    shares /= shares.sum(axis=0)

    beyond_axis = np.maximum(points[..., 0] - AXIS_END_LEVEL * points[ed_index, :, 0].max(), 0)
    radii = np.sqrt(beyond_axis**2 + points[..., 1] ** 2 + points[..., 2] ** 2) @ shares
    swept = np.einsum("pvi,pvi->pv", points[ed_index] - points, area_vectors + area_vectors[ed_index]) / 2
    return RegionalCurves(
        wall_motion_mm=wall_motion_mm(points, unit(area_vectors), ed_index) @ shares,
        fractional_shortening_percent=100 * (1 - radii / radii[ed_index]),
        ejected_ml=swept @ members / MM3_PER_ML,
    )
