"""What muscle does whatever the images say: it nearly keeps its volume, and never turns inside out."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from LVCommon.arrays import BoolArray, FloatArray
from LVDeformationLib.motion.planes import Planes
from LVDeformationLib.motion.result import Motion
from LVDeformationLib.motion.spatial_prior import SpatialPrior
from LVDeformationLib.ventricle.mesh import ENDO, EPI, on_layer

SQUEEZE, SQUEEZE_SD = -0.005, 0.025
"""The whole wall's change of volume at ES, as blood leaves it. It is an unknown of the fit."""
LOCAL_SD = 0.08
"""Of the volume of one column through the wall, relative to ED, at one moment."""
MOMENTS_PER_BEAT = 10
LEAST_VOLUME = 0.02
NEAR_FOLD, OPENED, OPENED_SD = 0.1, 0.3, 0.01
"""A point whose volume falls below the first share of that at ED is held at the second."""


@dataclass(frozen=True, eq=False)
class VolumeProbe:
    """Volume, relative to ED, of n groups of `material` points (D, n, 3), and its gradient in the modes."""

    spatial: SpatialPrior
    material: FloatArray

    @cached_property
    def _tangents(self) -> csr_array:
        """Three rows for each point, which give a field's derivatives along u, v and w."""
        rows = self.spatial.ventricle.mesh.gradient_basis(self.material.reshape(-1, 3))
        return csr_array(rows.swapaxes(0, 1).reshape(-1, rows.shape[2]))

    @cached_property
    def _mode_tangents(self) -> FloatArray:
        """(D * n, 9, K): each mode's derivative along u, v and w."""
        return self._jacobians(self.spatial.modes).transpose(0, 2, 3, 1).reshape(-1, 9, len(self.spatial.modes))

    @cached_property
    def rest_volume(self) -> FloatArray:
        """Per unit of material volume, (n,)."""
        return self._volumes(self._jacobians(self.spatial.ventricle.parameters[None]))[:, 0]

    def ratios(self, displacements: FloatArray) -> FloatArray:
        """Volume ratios (n, T) under `displacements` (T, size, 3)."""
        return (
            self._volumes(self._jacobians(self.spatial.ventricle.parameters + displacements))
            / self.rest_volume[:, None]
        )

    def linearized(self, displacements: FloatArray, mode_count: int) -> tuple[FloatArray, FloatArray]:
        """Near `displacements` (T, size, 3), the ratio is ``gradient (n, T, K) @ amplitudes + offset (n, T)``."""
        jacobians = self._jacobians(self.spatial.ventricle.parameters + displacements)
        cofactors = np.cross(np.roll(jacobians, -1, axis=2), np.roll(jacobians, -2, axis=2))
        gradient = cofactors.reshape(len(cofactors), -1, 9) @ self._mode_tangents[..., :mode_count]
        present = self._summed(np.sum(cofactors * self._jacobians(displacements), axis=(2, 3)))
        offset = (self._volumes(jacobians) - present) / self.rest_volume[:, None]
        return self._summed(gradient) / self.rest_volume[:, None, None], offset

    def _jacobians(self, shapes: FloatArray) -> FloatArray:
        """(D * n, T, 3, 3), a row for each derivative. Time runs fastest in memory, which keeps NumPy's loops long."""
        products = self._tangents @ shapes.transpose(1, 2, 0).reshape(shapes.shape[1], -1)
        return products.reshape(-1, 3, 3, len(shapes)).transpose(0, 3, 1, 2)

    def _volumes(self, jacobians: FloatArray) -> FloatArray:
        (a, b, c), (d, e, f), (g, h, i) = jacobians.transpose(2, 3, 0, 1)
        return self._summed(a * (e * i - f * h) - b * (d * i - f * g) + c * (d * h - e * g))

    def _summed(self, values: FloatArray) -> FloatArray:
        return values.reshape(len(self.material), -1, *values.shape[1:]).sum(axis=0)


@dataclass(frozen=True, eq=False)
class Wall:
    """The constraints on one ventricle's volume. Their one constant is the whole wall's squeeze."""

    spatial: SpatialPrior

    @cached_property
    def _columns(self) -> VolumeProbe:
        return VolumeProbe(self.spatial, self.spatial.ventricle.mesh.quadrature(2, 2)[0].reshape(2, -1, 3))

    @cached_property
    def _surfaces(self) -> VolumeProbe:
        material, _ = self.spatial.ventricle.mesh.quadrature(3, 1)
        return VolumeProbe(self.spatial, np.vstack([on_layer(material, ENDO), on_layer(material, EPI)])[None])

    def volume_planes(self, motion: Motion, mode_count: int) -> Planes:
        """Every column keeps its volume, at even steps of time through ES."""
        knots, step = motion.curves.knots_ms, motion.clock.beat_ms / MOMENTS_PER_BEAT
        times = np.arange(knots[0] + (motion.es_ms - knots[0]) % step, knots[-1] + 1e-6, step)
        times = times if len(times) else knots[-1:]
        gradient, offset = self._columns.linearized(motion.displacements(times), mode_count)
        volume = np.abs(self._columns.rest_volume)
        sd = LOCAL_SD * np.sqrt(len(volume) / 64 * volume.mean() / volume)
        times = np.tile(times, len(volume))
        modes, squeeze = gradient.reshape(len(times), -1), -motion.curves(times)[:, :1]
        return Planes(modes, times, 1 - offset.ravel(), np.repeat(sd, offset.shape[1]), squeeze)

    def near_folds(self, motion: Motion, margin: float = NEAR_FOLD) -> BoolArray:
        """Which surface points (n, G) come near to folding, at each knot of the motion's curves."""
        ratios = self._surfaces.ratios(motion.displacements(motion.curves.knots_ms))
        return (ratios < margin) & (self._surfaces.rest_volume > 0)[:, None]

    def opening_planes(self, motion: Motion, mode_count: int, held: BoolArray) -> Planes:
        """Hold open the points and times (n, G) that `near_folds` has found."""
        moments = held.any(axis=0)
        times, held = motion.curves.knots_ms[moments], held[:, moments]
        gradient, offset = self._surfaces.linearized(motion.displacements(times), mode_count)
        times = times[np.nonzero(held)[1]]
        return Planes(
            gradient[held], times, OPENED - offset[held], np.full(len(times), OPENED_SD), np.empty((len(times), 0))
        )

    def unfolded(self, motion: Motion) -> Motion:
        """The last resort against observations that no wall can follow: less of the same motion, and a warning."""
        share = 1.0
        while self.near_folds(replace(motion, fields=share * motion.fields), margin=LEAST_VOLUME).any():
            share *= 0.9
        if share == 1:
            return motion
        warning = (
            f"The observations would turn part of the wall inside out, so the motion was scaled down to {share:.0%}. "
            "Check the markers, the borders and the ED geometry."
        )
        return replace(motion, fields=share * motion.fields, warnings=(*motion.warnings, warning))
