"""Cavity and wall volumes of a batch of shapes, by Gauss quadrature over the two surfaces."""

from functools import cache

import numpy as np

from LVCommon.arrays import FloatArray
from LVCommon.surfaces import MM3_PER_ML
from LVDeformationLib.ventricle.mesh import ENDO, EPI, Mesh, on_layer

MYOCARDIUM_G_PER_ML = 1.05


def cavity_volume_ml(mesh: Mesh, parameters: FloatArray) -> FloatArray:
    """Volume (...) of shapes (..., size, 3) inside the endocardium, closed by a fan from the mitral ring's centre."""
    position, around, along, weights = _endocardial_quadrature(mesh)
    # Seen from the ring's centre the fan is edge-on, so it adds nothing to the divergence integral.
    return np.linalg.vecdot(position @ parameters, np.cross(around @ parameters, along @ parameters)) @ weights


def wall_volume_ml(mesh: Mesh, parameters: FloatArray) -> FloatArray:
    """Volume (...) of the myocardium of shapes (..., size, 3)."""
    material, weights = mesh.quadrature(3, 2)
    return jacobian_determinants(mesh, parameters, material) @ weights / MM3_PER_ML


def jacobian_determinants(mesh: Mesh, parameters: FloatArray, material: FloatArray) -> FloatArray:
    """Volume in mm³ per unit of material volume (..., n) at ``material`` (n, 3). Not positive where the wall folds."""
    around, along, across = (basis @ parameters for basis in mesh.gradient_basis(material))
    return np.linalg.vecdot(np.cross(around, along), across)


def flare(endo_area: FloatArray, epi_area: FloatArray) -> FloatArray:
    """How much wider a piece of wall is outside than inside, from the areas of its two faces.

    Muscle keeps its volume, so when the flare grows by f, tissue at depth w moves to w + f w (1 - w).
    """
    return (epi_area - endo_area) / (epi_area + endo_area)


def folds(mesh: Mesh, parameters: FloatArray) -> FloatArray:
    """Whether each of the shapes (..., size, 3) turns inside out anywhere on either surface."""
    material, _ = mesh.quadrature(3, 1)
    checked = np.vstack([on_layer(material, ENDO), on_layer(material, EPI)])
    return (jacobian_determinants(mesh, parameters, checked) <= 0).any(axis=-1)


@cache
def _endocardial_quadrature(mesh: Mesh) -> tuple[FloatArray, FloatArray, FloatArray, FloatArray]:
    material, weights = mesh.quadrature(4, 1)
    material = on_layer(material, ENDO)
    around, along, _ = mesh.gradient_basis(material)
    return mesh.basis(material) - mesh.mitral_centre, around, along, weights / (3 * MM3_PER_ML)
