"""Cavity and wall volumes of a batch of shapes, by Gauss quadrature over the two surfaces."""

from functools import cache

import numpy as np

from LVCommon.arrays import FloatArray, cross_first, dot_first
from LVCommon.units import MM3_PER_ML
from LVDeformationLib.ventricle.mesh import ENDO, EPI, Mesh, on_layer

MYOCARDIUM_G_PER_ML = 1.05
LINING_RANGE = (-0.6, 0.6)
"""In wall thicknesses: how far the visible endocardium may lie from that of the compact wall."""


def cavity_volume_ml(mesh: Mesh, parameters: FloatArray) -> FloatArray:
    """Volume (...) of shapes (..., size, 3) inside the endocardium, closed by a fan from the mitral ring's center."""
    bases, weights = _endocardial_quadrature(mesh)
    # Seen from the ring's center the fan is edge-on, so it adds nothing to the divergence integral.
    return _triple_products(bases, parameters) @ weights


def with_cavity(mesh: Mesh, parameters: FloatArray, cavity_ml: FloatArray) -> FloatArray:
    """Return shapes (T, size, 3) whose endocardium has moved across the wall until it encloses ``cavity_ml`` (T,)."""
    endo, epi = np.split(parameters, 2, axis=-2)
    across = np.concatenate([epi - endo, np.zeros_like(epi)], axis=-2)
    depth, step = np.zeros((len(parameters), 1, 1)), 1e-3
    for _ in range(3):
        volume, deeper = (cavity_volume_ml(mesh, parameters + (depth + more) * across) for more in (0, step))
        depth = np.clip(depth + (step * (cavity_ml - volume) / (deeper - volume))[:, None, None], *LINING_RANGE)
    return parameters + depth * across


def wall_volume_ml(mesh: Mesh, parameters: FloatArray) -> FloatArray:
    """Volume (...) of the myocardium of shapes (..., size, 3)."""
    material, weights = mesh.quadrature(3, 2)
    return jacobian_determinants(mesh, parameters, material) @ weights / MM3_PER_ML


def jacobian_determinants(mesh: Mesh, parameters: FloatArray, material: FloatArray) -> FloatArray:
    """Volume in mm³ per unit of material volume (..., n) at ``material`` (n, 3). Not positive where the wall folds."""
    return _triple_products(mesh.gradient_basis(material), parameters)


def flare(endo_area: FloatArray, epi_area: FloatArray) -> FloatArray:
    """How much wider a piece of wall is outside than inside, from the areas of its two faces.

    Muscle keeps its volume, so when the flare grows by f, tissue at depth w moves to w + f w (1 - w).
    """
    return (epi_area - endo_area) / (epi_area + endo_area)


def folds(mesh: Mesh, parameters: FloatArray) -> FloatArray:
    """Whether each of the shapes (..., size, 3) turns inside out anywhere on either surface."""
    material, _ = mesh.quadrature(3, 1)
    checked = np.vstack([on_layer(material, ENDO), on_layer(material, EPI)])
    return np.asarray((jacobian_determinants(mesh, parameters, checked) <= 0).any(axis=-1))


def _triple_products(bases: FloatArray, parameters: FloatArray) -> FloatArray:
    """Determinants (..., n) of the three vectors that ``bases`` (3, n, size) give of shapes (..., size, 3)."""
    # One large matrix product, with components first, is many times faster than a small one for each shape.
    rows = np.moveaxis(parameters, -1, 0).reshape(-1, bases.shape[2])
    a, b, c = (rows @ bases.transpose(0, 2, 1)).reshape(3, 3, *parameters.shape[:-2], -1)
    return dot_first(a, cross_first(b, c))


@cache
def _endocardial_quadrature(mesh: Mesh) -> tuple[FloatArray, FloatArray]:
    material, weights = mesh.quadrature(4, 1)
    material = on_layer(material, ENDO)
    around, along, _ = mesh.gradient_basis(material)
    return np.stack([mesh.basis(material) - mesh.mitral_center, around, along]), weights / (3 * MM3_PER_ML)
