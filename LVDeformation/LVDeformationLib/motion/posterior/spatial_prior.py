"""Which displacements of one ventricle are likely: the PDM fitted to its size, plus all that a PDM may lack."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy.linalg import blas, lapack, solve_triangular
from scipy.spatial.distance import cdist

from LVCommon.arrays import FloatArray
from LVCommon.kernels import gaussian_covariance
from LVCommon.threads import thread_pool
from LVDeformationLib.motion.posterior.elasticity import ElasticWall, scar_candidates
from LVDeformationLib.population.pdm import ES_STEP, STEPS, Pdm, transfer
from LVDeformationLib.ventricle.mesh import Mesh, apply_basis
from LVDeformationLib.ventricle.model import Ventricle, jacobian_determinants

MODES = 300
REFERENCE_LENGTH_MM = 88.0
"""Lengths below are for a ventricle this long, and scale with it."""
MERIDIAN_MM = 105.0
KERNEL_TOLERANCE = 1e-3
STRAIN_WORTH_MM = 6.0
"""Modes are ranked as if a unit strain mattered as much as a displacement of this length."""
TYPICAL_SHORTENING = 0.16

# Standard deviations at ES of what any heart may do, whatever the PDM holds.
VIGOR_SD = 0.35
TWIST_SD_DEG = 8.0
TURN_SD_DEG = 2.5
SHIFT_SD_MM = (2.5, 1.5, 1.5)
STRETCH_SD = 0.025
SWELLING_SD = 0.06
SCAR_ROOM = 0.3
"""Of a scar somewhere: enough that the modes can show one."""

# The regional remainder, as (standard deviation, correlation length in mm). The data choose its overall size.
REGIONAL_STRAIN = ((0.02, 35.0), (0.01, 15.0))
REGIONAL_SHEAR = ((0.06, 60.0), (0.03, 20.0))
REGIONAL_DISPLACEMENT_MM = ((0.6, 45.0), (0.1, 18.0))
RING_STRAIN = ((0.015, 12.0),)
"""The same all round the wall, and varying along it."""
END_FACTOR, END_REACH = 1.5, 0.15
"""The remainder is larger by this fraction at the annulus and the thin apex, over this much of the wall's length."""


@dataclass(frozen=True, eq=False)
class SpatialPrior:
    """K displacement fields, largest first, whose amplitudes at ES are independent with unit variance.

    Attributes
    ----------
    modes : (K, size, 3) array
        Heart frame, mm.
    sizes_mm : (K,) array
        Root-mean-square displacement of each, with an allowance for its strain.
    regional_fraction : (K,) array
        The part of each variance that is owed to the regional remainder.
    typical : (STEPS, K) array
        Amplitudes of the population's mean motion, at each normalized time. Zero with no PDM.
    contraction : (K,) array
        Amplitudes of an ordinary contraction, known even with no PDM.
    scars : (L, D, K) array
        Amplitudes of `scar_candidates`.
    """

    ventricle: Ventricle
    modes: FloatArray
    sizes_mm: FloatArray
    regional_fraction: FloatArray
    typical: FloatArray
    contraction: FloatArray
    scars: FloatArray

    @classmethod
    def of(cls, ventricle: Ventricle, pdm: Pdm | None) -> Self:
        """Build the prior on the ventricle's own mesh."""
        mesh, scale = ventricle.mesh, ventricle.length_mm / REFERENCE_LENGTH_MM
        mean = (
            np.zeros((STEPS, mesh.size, 3))
            if pdm is None
            else keeping_volume(ventricle, resized(pdm.mean, pdm, ventricle))
        )
        # Hearts differ about a contracted shape, so that is the one whose mechanics matter.
        wall = ElasticWall.of(mesh, ventricle.parameters + 0.7 * mean[ES_STEP])
        points = mesh.basis(wall.material) @ ventricle.parameters / scale
        general = [_free(mesh, _whole_heart_fields(ventricle, scale))]
        if pdm is None:
            contraction = TYPICAL_SHORTENING * wall.under(cc=-1, ll=-1, rr=2).sum(axis=0)
            general = [3 * general[0], contraction[None]]
        else:
            contraction = _free(mesh, mean[ES_STEP])
            general += [VIGOR_SD * contraction[None], _free(mesh, resized(pdm.modes[ES_STEP], pdm, ventricle))]
        with thread_pool() as pool:
            remainder = pool.submit(_regional_covariance, ventricle, wall, points, scale)
            metric = pool.submit(np.linalg.cholesky, wall.mass + (scale * STRAIN_WORTH_MM) ** 2 * wall.stiffness)
            scars = scar_candidates(wall, points)
            rows = np.vstack([*general, SCAR_ROOM * scars.reshape(-1, scars.shape[2]) / np.sqrt(len(scars))])
            total = rows.T @ rows + _covariance([wall.under(rr=1)], _kernel(points, ((SWELLING_SD, 25.0),)))
            regional, root = remainder.result(), metric.result()
            sizes, vectors = _leading_modes(total + regional, root)
            analysis = root @ vectors / sizes
            fraction = pool.submit(lambda: np.sum(analysis * (regional @ analysis), axis=0))
            scar_amplitudes = pool.submit(np.tensordot, scars, analysis, 1)
            modes = solve_triangular(root, vectors * sizes, lower=True, trans="T", check_finite=False).T
            return cls(
                ventricle,
                modes=np.ascontiguousarray(apply_basis(mesh.free, modes.reshape(len(modes), -1, 3))),
                sizes_mm=sizes,
                regional_fraction=fraction.result(),
                typical=_free(mesh, mean) @ analysis,
                contraction=contraction @ analysis,
                scars=scar_amplitudes.result(),
            )

    @cached_property
    def modes_last(self) -> FloatArray:
        """The `modes` as (size, 3, K), for `Mesh.along_normals`."""
        return np.ascontiguousarray(np.moveaxis(self.modes, 0, -1))


def _leading_modes(covariance: FloatArray, root: FloatArray) -> tuple[FloatArray, FloatArray]:
    """The sizes (MODES,) and vectors (P, MODES) of ``root.T @ covariance @ root``, for a lower triangular `root`."""
    # SciPy's generalized solver would hold the interpreter lock, and the tracker runs meanwhile.
    whitened = blas.dtrmm(1, root.T, blas.dtrmm(1, root.T, covariance.T), side=1, trans_a=1, overwrite_b=1)
    variances, vectors = np.linalg.eigh(whitened)
    return np.sqrt(variances[::-1][:MODES]), vectors[:, ::-1][:, :MODES].copy()


def resized(displacements: FloatArray, pdm: Pdm, ventricle: Ventricle) -> FloatArray:
    """A PDM's `displacements` (..., size, 3) on the ventricle's mesh, stretched as its mean shape must be to fit.

    Strain and wall volume are then about what they were in the population, whatever the size of the heart.
    """
    material, _ = pdm.mesh.quadrature(3, 1)
    source = np.column_stack([pdm.mesh.basis(material) @ pdm.rest, np.ones(len(material))])
    stretch = np.linalg.lstsq(source, ventricle.mesh.basis(material) @ ventricle.parameters)[0][:3]
    return apply_basis(transfer(pdm.mesh, ventricle.mesh), displacements @ stretch)


def keeping_volume(ventricle: Ventricle, displacements: FloatArray) -> FloatArray:
    """`displacements` (T, size, 3) with the thickening that this wall needs, which is not the population's.

    Left to the fit, the mismatch would be cured by contracting less.
    """
    mesh = ventricle.mesh
    shapes = ventricle.parameters + np.concatenate([np.zeros_like(displacements[:1]), displacements])
    volumes = np.add(*np.split(jacobian_determinants(mesh, shapes, mesh.quadrature(4, 2)[0]), 2, axis=-1))
    lacking = np.clip(volumes[0] / volumes[1:] - 1, -0.5, 0.5)
    growth = lacking[..., None] * apply_basis(mesh.sparse_basis(mesh.quadrature(4, 1)[0], (0, 0, 1)), shapes[1:]) / 2
    return displacements + mesh.project(np.concatenate([-growth, growth], axis=-2))


def _free(mesh: Mesh, fields: FloatArray) -> FloatArray:
    """Fields (..., size, 3) as vectors (..., P) of free parameters."""
    return apply_basis(mesh.free.T, fields).reshape(*fields.shape[:-2], -1)


def _whole_heart_fields(ventricle: Ventricle, scale: float) -> FloatArray:
    """Shifts, turns, stretches and twist (n, size, 3), each one standard deviation large."""
    mesh = ventricle.mesh
    points = mesh.basis(mesh.samples) @ ventricle.parameters - [ventricle.length_mm / 2, 0, 0]
    turns = [np.cross(axis, points) for axis in np.eye(3)]
    fields = [
        *(np.broadcast_to(scale * shift, points.shape) for shift in np.diag(SHIFT_SD_MM)),
        np.radians(TURN_SD_DEG) * turns[0],
        *(np.radians(TURN_SD_DEG / 2) * turn for turn in turns[1:]),
        np.radians(TWIST_SD_DEG) * turns[0] * points[:, :1] / ventricle.length_mm,
        STRETCH_SD * points * [1, 0, 0],
        STRETCH_SD * points * [0, 1, 1],
    ]
    return mesh.project(np.stack(fields))


def _regional_covariance(ventricle: Ventricle, wall: ElasticWall, points: FloatArray, scale: float) -> FloatArray:
    """Of the free parameters (P, P), from smooth random strain, shear and displacement over mid-wall `points`."""
    along = wall.material[:, 1]
    ends = 1 + END_FACTOR * (np.exp(-along / END_REACH) + np.exp((along - 1) / END_REACH))
    ends, rings = np.outer(ends, ends), _kernel(MERIDIAN_MM * along[:, None], RING_STRAIN)
    in_plane = [wall.under(cc=1, rr=-1), wall.under(ll=1, rr=-1), wall.under(cl=1)]
    total = _covariance(in_plane, ends * (_kernel(points, REGIONAL_STRAIN) + rings))
    total += _covariance([wall.under(cr=1), wall.under(lr=1)], ends * (_kernel(points, REGIONAL_SHEAR) + rings))
    mesh = ventricle.mesh
    values = mesh.basis(wall.material) @ mesh.free
    # The least-norm field through mid-wall values moves both surfaces alike.
    fields = np.linalg.solve(values.T @ values + 1e-8 * np.eye(values.shape[1]), values.T).T
    smooth = _covariance([fields], ends * _kernel(points, REGIONAL_DISPLACEMENT_MM))
    return total + scale**2 * np.kron(smooth, np.eye(3))


def _kernel(points: FloatArray, scales: tuple[tuple[float, float], ...]) -> FloatArray:
    return gaussian_covariance(cdist(points, points, "sqeuclidean"), scales)


def _covariance(responses: list[FloatArray], kernel: FloatArray) -> FloatArray:
    """Of the summed `responses` (n, P) to independent random fields with this `kernel` (n, n)."""
    factor, order, rank, _ = lapack.dpstrf(kernel, tol=KERNEL_TOLERANCE * kernel.diagonal().min())
    root = np.triu(factor)[:rank, np.argsort(order)]
    rows = np.vstack([root @ response for response in responses])
    return rows.T @ rows
