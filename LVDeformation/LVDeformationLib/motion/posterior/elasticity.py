"""How a soft, nearly incompressible wall gives way to local contraction, and the chance that a patch is a scar.

The wall turns a belief about strain, which is what varies between hearts and regions, into one about displacement.

A Gaussian prior wide enough for a scar anywhere would make every normal heart noisy, and a narrow one smooths scars
away. So the prior is a mixture: no scar, or one of a few hundred. The observations weigh them all, exactly.
"""

from dataclasses import dataclass
from functools import reduce
from itertools import takewhile
from operator import iadd
from typing import Self

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import softmax

from LVCommon.arrays import FloatArray, IntArray, unit
from LVCommon.kernels import farthest_first
from LVCommon.solver.constraints import modes_along
from LVCommon.solver.posterior import Gaussian
from LVCommon.threads import thread_pool
from LVDeformationLib.ventricle.mesh import Mesh

COMPONENTS = ("cc", "ll", "rr", "cl", "cr", "lr")
"""Of strain: circumferential, longitudinal and radial."""
BULK_TO_SHEAR = 5.0
PRESS_MM, HOLD_MM = 3.0, 15.0
TETHER_MM = 300.0
"""A displacement of this length costs as much as a unit strain, which fixes rigid motion and damps bending."""


SCAR_PROBABILITY = 0.5
RADII_MM = (15.0, 21.0, 30.0)
SPACING_FRACTION = 0.45
"""Of its radius: the distance between one candidate and the next."""
LOSSES = np.array([[0.24, 0.15, 1.3], [0.07, 0.04, 0.4], [0, 0.14, 0], [-0.08, 0, 1.3]])
"""A scar's mean, and one standard deviation of each way it varies: as a whole, along the wall, and in bulging.

Columns are its preferred circumferential and longitudinal strain against its surroundings, and its bulge in mm.
"""


@dataclass(frozen=True, eq=False)
class ElasticWall:
    """Small deformations of one shape. Its P unknowns are the mesh's free parameters, each with x, y and z.

    Attributes
    ----------
    material, weights : (n, 3) and (n,) arrays
        Mid-wall Gauss points, and their fractions of the wall's volume.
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
        outwards = modes_along(outward, values)
        outwards = (outwards[:half] + outwards[half:]) / 2
        with thread_pool() as pool:
            pressed = pool.submit(_pressed, energy + mass / HOLD_MM**2, outwards, column_weights)
            response = _response(energy, loads, mesh.elements(material[:half]))
        return cls(mesh.quadrature(3, 1)[0], column_weights, response, pressed.result(), mass, stiffness)

    def under(self, **strain: float) -> FloatArray:
        """Response (n, P) to this mix of `COMPONENTS` at each point alone."""
        return reduce(iadd, (amount * self.response[COMPONENTS.index(name)] for name, amount in strain.items()))


def _response(energy: FloatArray, loads: FloatArray, elements: IntArray) -> FloatArray:
    """The displacements (6, n, P) under `loads` (6, n, P) in these `elements` (n,). `energy` (P, P) is overwritten."""
    compliance, response = Gaussian.from_precision(energy, np.zeros(len(energy))).covariance(), np.empty_like(loads)
    for element in np.unique(elements):
        points = np.flatnonzero(elements == element)
        # A load reaches only the parameters of its own element, an eighth of all.
        reached = np.flatnonzero(loads[:, points].any(axis=(0, 1)))
        response[:, points] = np.tensordot(loads[:, points][..., reached], compliance[reached], 1)
    return response


def _pressed(energy: FloatArray, outwards: FloatArray, weights: FloatArray) -> FloatArray:
    """The displacements (n, P) when a spring presses each point along its row of `outwards` (n, P)."""
    springs = outwards * weights[:, None] / PRESS_MM**2
    return Gaussian.from_precision(energy + outwards.T @ springs, springs.T).mean.T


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


def scar_candidates(wall: ElasticWall, points: FloatArray) -> FloatArray:
    """Displacements (L, D, P) for L patches centered on `points` (n, 3): one for each row of `LOSSES`."""
    patches = np.vstack([np.exp(-((cdist(_centers(points, radius), points) / radius) ** 4)) for radius in RADII_MM])
    effects = patches @ np.stack([wall.under(cc=1, rr=-1), wall.under(ll=1, rr=-1), wall.bulge])
    return LOSSES @ effects.swapaxes(0, 1)


def _centers(points: FloatArray, radius_mm: float) -> FloatArray:
    apart = takewhile(lambda found: found[1] > SPACING_FRACTION * radius_mm, farthest_first(points))
    return points[[index for index, _ in apart]]


@dataclass(frozen=True, eq=False)
class ScarBelief:
    """How likely (L,) each candidate is, and the `mean` (L, K) and `spread` (L, D - 1, K) of its amplitudes if so."""

    probability: FloatArray
    mean: FloatArray
    spread: FloatArray

    @classmethod
    def from_evidence(cls, candidates: FloatArray, gradient: FloatArray, precision: FloatArray) -> Self:
        """Weigh `candidates` (L, D, K) by the evidence for adding them to the prior's mean.

        `gradient` (K,) and `precision` (K, K) are the gradient and negative Hessian of the log evidence in that mean.
        """
        curvature, slope = np.tensordot(candidates, precision, 1) @ candidates.swapaxes(1, 2), candidates @ gradient
        own_precision = np.eye(slope.shape[1] - 1) + curvature[:, 1:, 1:]
        root = np.linalg.inv(np.linalg.cholesky(own_precision))
        whitened = np.linalg.vecdot(root, (slope[:, 1:] - curvature[:, 1:, 0])[:, None])
        log_factor = (
            slope[:, 0] + (np.sum(whitened**2, axis=1) - curvature[:, 0, 0] - np.linalg.slogdet(own_precision)[1]) / 2
        )
        log_odds = log_factor + np.log(SCAR_PROBABILITY / (1 - SCAR_PROBABILITY) / len(candidates))
        spread = root @ candidates[:, 1:]
        mean = candidates[:, 0] + (whitened[:, None] @ spread)[:, 0]
        return cls(softmax(np.append(log_odds, 0))[:-1], mean, spread)

    @property
    def expected(self) -> FloatArray:
        """Amplitudes (K,), averaged over every candidate and none."""
        return self.probability @ self.mean

    def samples(self, count: int, rng: np.random.Generator) -> FloatArray:
        """Draws (count, K) of the amplitudes, which are zero where there is no scar."""
        chosen = np.searchsorted(np.cumsum(self.probability), rng.permutation((np.arange(count) + 0.5) / count))
        scarred = chosen < len(self.probability)
        noise = rng.standard_normal((scarred.sum(), 1, self.spread.shape[1]))
        draws = np.zeros((count, self.mean.shape[1]))
        draws[scarred] = self.mean[chosen[scarred]] + (noise @ self.spread[chosen[scarred]])[:, 0]
        return draws
