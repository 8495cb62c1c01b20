"""How a soft, nearly incompressible wall gives way when parts of it try to shorten or shear.

This turns a belief about strain, which is what varies between hearts and regions, into one about displacement.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from LVCommon.arrays import FloatArray, unit
from LVCommon.solver.constraints import modes_along
from LVCommon.solver.posterior import Gaussian
from LVDeformationLib.ventricle.mesh import Mesh

COMPONENTS = ("cc", "ll", "rr", "cl", "cr", "lr")
"""Of strain: circumferential, longitudinal and radial."""
BULK_TO_SHEAR = 5.0
PRESS_MM, HOLD_MM = 3.0, 15.0
TETHER_MM = 300.0
"""A displacement of this length costs as much as a unit strain, which fixes rigid motion and damps bending."""


@dataclass(frozen=True, eq=False)
class ElasticWall:
    """Small deformations of one shape. Its P unknowns are the mesh's free parameters, each with x, y and z.

    Attributes
    ----------
    material, weights : (n, 3) and (n,) arrays
        Mid-wall Gauss points, and their shares of the wall's volume.
    response : (6, n, P) array
        The displacement caused by a unit preferred strain of each component, at each point alone.
    bulge : (n, P) array
        The displacement when each point alone is pressed 1 mm outwards.
    mass, stiffness : (P, P) arrays
        Quadratic forms for the mean squared displacement and strain.
    """

    material: FloatArray
    weights: FloatArray
    response: FloatArray
    bulge: FloatArray
    mass: FloatArray
    stiffness: FloatArray

    @classmethod
    def of(cls, mesh: Mesh, shape: FloatArray) -> Self:
        """Assemble for `shape` (size, 3)."""
        material, weights = mesh.quadrature(3, 2)
        tangents = mesh.gradient_basis(material) @ mesh.free
        jacobians = (tangents @ (mesh.free.T @ shape)).transpose(1, 2, 0)
        weights = weights * np.abs(np.linalg.det(jacobians))
        weights /= weights.sum()
        around, outward = unit(jacobians[..., 0]), unit(np.cross(jacobians[..., 0], jacobians[..., 1]))
        axes = np.stack([around, np.cross(outward, around), outward])
        # The gradient (n, P / 3, 3) of each scalar basis function, in the heart frame.
        slopes = tangents.transpose(1, 2, 0) @ np.linalg.pinv(jacobians)
        stiffness = _stiffness(slopes, weights)
        values = mesh.basis(material) @ mesh.free
        mass = np.kron(values.T @ (weights[:, None] * values), np.eye(3))

        # Volume is held for each column through the wall, not for each point, or the linear elements would lock.
        half = len(material) // 2
        column_weights = weights[:half] + weights[half:]
        tensors = _unit_strains(axes) * weights[:, None, None]
        loads = np.dstack(np.split(slopes, 2)) @ np.dstack(np.split(tensors, 2, axis=1))
        loads = loads.reshape(len(COMPONENTS), half, -1)
        swelling = loads[:3].sum(axis=0)
        loads[:3] += BULK_TO_SHEAR * swelling
        energy = stiffness + mass / TETHER_MM**2
        energy += BULK_TO_SHEAR * swelling.T @ (swelling / column_weights[:, None])
        compliance = Gaussian.from_precision(energy.copy(), np.zeros(len(mass))).covariance()
        response = csr_array(loads.reshape(-1, len(mass))) @ compliance
        outwards = modes_along(outward, values)
        outwards = (outwards[:half] + outwards[half:]) / 2
        springs = outwards * column_weights[:, None] / PRESS_MM**2
        pressed = Gaussian.from_precision(energy + outwards.T @ springs + mass / HOLD_MM**2, springs.T).mean.T
        return cls(mesh.quadrature(3, 1)[0], column_weights, response.reshape(loads.shape), pressed, mass, stiffness)

    def under(self, **strain: float) -> FloatArray:
        """Response (n, P) to this mix of `COMPONENTS` at each point alone."""
        return sum((amount * self.response[COMPONENTS.index(name)] for name, amount in strain.items()), np.zeros(()))


def _unit_strains(axes: FloatArray) -> FloatArray:
    """The tensors (6, n, 3, 3) of the `COMPONENTS`, from the three unit directions (3, n, 3) that they name."""
    first, second = (axes[["clr".index(name[place]) for name in COMPONENTS]] for place in (0, 1))
    tensors = first[..., :, None] * second[..., None, :]
    tensors = tensors + tensors.swapaxes(2, 3)
    return tensors / np.linalg.norm(tensors, axis=(2, 3), keepdims=True)


def _stiffness(slopes: FloatArray, weights: FloatArray) -> FloatArray:
    """The mean squared strain as a quadratic form (P, P), from the basis functions' `slopes` (n, P / 3, 3)."""
    rooted = (slopes * np.sqrt(weights)[:, None, None]).reshape(len(slopes), -1)
    products = (rooted.T @ rooted).reshape(*slopes.shape[1:], *slopes.shape[1:])
    crossed = products.swapaxes(1, 3).reshape(rooted.shape[1], -1)
    return (np.kron(np.einsum("icjc->ij", products), np.eye(3)) + crossed) / 2
