"""The periodic displacement field of the joint fit: spatial modes times functions of phase, and its prior."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from LVAngioModelLib.mesh.ventricle import BeatingMesh
from LVAngioModelLib.motion.modes import WHOLE_MODES, SpatialModes
from LVCommon.arrays import FloatArray, IntArray
from LVCommon.solver.constraints import padded
from LVCommon.solver.time_basis import fourier_orders, fourier_terms

HARMONICS = 8
SPECTRUM_DECAY = 1.5
"""The amplitude of harmonic n in a ventricle's volume curve falls about as n to the minus this."""

UNLEARNED_SHARE = 0.15
"""The part of the prior on time courses that stays generic, so that what one iteration missed can still appear."""

MODE_COUNTS = np.array([160, 160, 100, 100, *[60] * 3, *[38] * 4, *[14] * 6])
"""Spatial modes for the mean shape and for each time course, the strongest first."""


@dataclass(frozen=True, eq=False)
class MotionField:
    """Each unknown weights the product of one of M time courses with one of the first of K spatial modes."""

    modes: SpatialModes
    courses: FloatArray
    """(2 * HARMONICS, M - 1) Fourier coefficients of each course after the constant; their mean squares sum to 1."""
    mode_counts: IntArray
    """(M,)"""

    @classmethod
    def following(cls, heart: BeatingMesh, modes: SpatialModes, most_modes: int) -> Self:
        """A field whose leading time courses are those of a beat; with no motion in that, the plain harmonics.

        The wall moves largely in step, so the leading course is seen by every view and can bear fine detail.
        """
        usual = fourier_orders(HARMONICS)[1:] ** (-2 * SPECTRUM_DECAY)
        motion = (heart.vertices - heart.vertices[0]).reshape(len(heart.phases), -1)
        spectra = fourier_terms(heart.phases, HARMONICS)[:, 1:].T @ motion
        covariance = np.diag(usual / usual.sum())
        if spectra.any():
            covariance += (1 - UNLEARNED_SHARE) * (spectra @ spectra.T / np.sum(spectra**2) - covariance)
        values, vectors = np.linalg.eigh(2 * covariance)
        return cls(modes.first(most_modes), (vectors * np.sqrt(values))[:, ::-1], np.minimum(MODE_COUNTS, most_modes))

    def time_terms(self, phases: FloatArray) -> FloatArray:
        """(T, M) each time course at (T,) phases."""
        waves = fourier_terms(phases, HARMONICS)
        return np.column_stack([waves[:, 0], waves[:, 1:] @ self.courses])

    @property
    def prior_sd(self) -> FloatArray:
        """Of each unknown; their prior mean is the static mesh, at rest."""
        static, *moving = self.mode_counts
        return np.concatenate([self.modes.static_sd[:static], *(self.modes.motion_sd[:count] for count in moving)])

    @property
    def local_motion_sd(self) -> FloatArray:
        """As `prior_sd`, but zero for the mean shape and for the modes that move the whole ventricle."""
        terms, modes = np.nonzero(np.arange(self.mode_counts[0]) < self.mode_counts[:, None])
        return self.prior_sd * (terms > 0) * (modes >= WHOLE_MODES)

    def displacements(self, unknowns: FloatArray, phases: FloatArray) -> FloatArray:
        """(..., T, V, 3) mm from the static mesh, for (..., Z) unknowns."""
        coefficients = padded(unknowns[..., : self.mode_counts.sum()], self.mode_counts)
        return np.tensordot(self.time_terms(phases) @ coefficients, self.modes.fields, axes=(-1, -1))
