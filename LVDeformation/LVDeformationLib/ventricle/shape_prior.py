"""What shapes are likely before the points are seen: the fitted ellipsoids, plus smooth bumps across the wall.

Nodes move only along the ellipsoids' normals, so they keep their standard angles and levels in every heart, as the
parameter distribution model requires.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy.spatial.distance import cdist

from LVCommon.arrays import FloatArray, unit
from LVDeformationLib.ventricle.ideal import ideal_ventricle
from LVDeformationLib.ventricle.mesh import MID_WALL, Mesh, on_layer
from LVDeformationLib.ventricle.model import Ventricle

# Standard deviation and correlation length, in an adult's mm, of each term.
WALL_POSITION_TERMS = ((2.5, 40.0), (1.5, 16.0))
WALL_THICKNESS_TERMS = ((1.5, 40.0), (0.9, 16.0))
BEND_SD_MM = (3.0, 3.0, 3.0, 1.0)
"""Sideways moves of whole rings, as Legendre polynomials down the wall, lest a bend pass for slice shifts."""
BASAL_FADE = 0.25
"""Over this much of the wall's length, bumps turn from the normal into the mitral plane."""


@dataclass(frozen=True, eq=False)
class ShapePrior:
    """Heart-frame shapes ``mean + modes @ q`` for standard normal ``q``; (size, 3) and (size, 3, m)."""

    mean: FloatArray
    modes: FloatArray


def shape_prior(template: Ventricle, base_slopes: FloatArray, scale: float) -> ShapePrior:
    """The prior round an idealized ``template``, whose base is tilted to x = ``base_slopes`` . (y, z)."""
    mesh = template.mesh
    v, w = mesh.samples[:, 1], mesh.samples[:, 2]
    points, _ = mesh.evaluate(template.parameters, mesh.samples)
    _, tangents = mesh.evaluate(template.parameters, on_layer(mesh.samples, MID_WALL))
    normals = unit(np.cross(tangents[..., 0], tangents[..., 1]))
    normals[:, 0] *= np.minimum(v / BASAL_FADE, 1)
    position, thickness = (np.tile(bumps, (2, 1)) for bumps in _bumps(mesh))
    fields = normals[:, :, None] * scale * np.hstack([position, (w - MID_WALL)[:, None] * thickness])[:, None]
    bends = np.polynomial.legendre.legvander(2 * v - 1, len(BEND_SD_MM) - 1) * BEND_SD_MM * scale
    sideways = (np.eye(3)[:, 1:, None] * bends[:, None, None]).reshape(len(points), 3, -1)
    fields = np.concatenate([points[:, :, None], sideways, fields], axis=2)
    fields[:, 0] += (1 - v[:, None]) ** 2 * (base_slopes @ fields[:, 1:])
    parameters = mesh.project(fields.reshape(len(points), -1)).reshape(mesh.size, 3, -1)
    return ShapePrior(parameters[..., 0], parameters[..., 1:])


@cache
def _bumps(mesh: Mesh) -> tuple[FloatArray, FloatArray]:
    """Leading modes of the two Gaussian processes, at one surface's share of ``mesh.samples``."""
    points = ideal_ventricle(mesh=mesh).positions(on_layer(mesh.samples[: len(mesh.samples) // 2], MID_WALL))
    squared_distances = cdist(points, points, "sqeuclidean")
    count = mesh.free.shape[1] // 2 + 4 * mesh.around
    modes = []
    for terms in (WALL_POSITION_TERMS, WALL_THICKNESS_TERMS):
        covariance = sum(sd**2 * np.exp(-squared_distances / (2 * length**2)) for sd, length in terms)
        variances, vectors = np.linalg.eigh(covariance)
        modes.append(vectors[:, -count:] * np.sqrt(variances[-count:]))
    return modes[0], modes[1]
