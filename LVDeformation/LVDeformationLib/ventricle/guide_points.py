"""Bend a mesh that rests on many automatic points until it meets the user's few."""

from dataclasses import replace

import numpy as np
from scipy.spatial.distance import cdist

from LVCommon.arrays import FloatArray, unit
from LVCommon.errors import InputError
from LVDeformationLib.ventricle.inverse import closest_on_layer
from LVDeformationLib.ventricle.mesh import ENDO, EPI
from LVDeformationLib.ventricle.model import Ventricle
from LVDeformationLib.ventricle.shape_prior import BASAL_FADE
from LVDeformationLib.ventricle.volumes import folds

REACH = 0.2
"""Of the ventricle's length: the width of the bump round each point."""
SLACK = 0.1
"""A click's variance over a bump's."""
CARRIED = 0.7
"""How much of one surface's bump the other takes on, unless it has points of its own there."""


def through_guide_points(ventricle: Ventricle, endo: FloatArray, epi: FloatArray) -> Ventricle:
    """Return the ventricle with smooth bumps that take it to the LPS points (n, 3) of each surface."""
    if not len(endo) + len(epi):
        return ventricle
    mesh, points = ventricle.mesh, ventricle.frame.to_heart(np.vstack([endo, epi]))
    layers = np.repeat([ENDO, EPI], [len(endo), len(epi)])
    _, feet, normals = closest_on_layer(mesh, ventricle.parameters, points, layers)

    def kernel(places: FloatArray, depths: FloatArray) -> FloatArray:
        nearness = np.exp(-cdist(places, feet, "sqeuclidean") / (2 * (REACH * ventricle.length_mm) ** 2))
        return nearness * np.where(depths[:, None] == layers, 1, CARRIED)

    weights = np.linalg.solve(kernel(feet, layers) + SLACK * np.eye(len(feet)), np.vecdot(points - feet, normals))
    places, tangents = mesh.evaluate(ventricle.parameters, mesh.samples)
    outwards = unit(np.cross(tangents[..., 0], tangents[..., 1]))
    outwards[:, 0] *= np.minimum(mesh.samples[:, 1] / BASAL_FADE, 1)
    bumps = mesh.project((kernel(places, mesh.samples[:, 2]) @ weights)[:, None] * outwards)
    if folds(mesh, ventricle.parameters + bumps):
        raise InputError(
            "The guide points turn the wall inside out. Check that endo and epi points are on their borders."
        )
    return replace(ventricle, parameters=ventricle.parameters + bumps)
