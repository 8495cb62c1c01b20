"""The motion of a ventricle through the beat, and how well it is known."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike
from scipy.interpolate import CubicSpline

from LVCommon.arrays import FloatArray
from LVDeformationLib.motion.clock import Clock
from LVDeformationLib.ventricle.mesh import ENDO, EPI, Mesh, on_layer


@dataclass(frozen=True, eq=False)
class Curves:
    """J smooth functions of study time, given by `values` (G, J) at the rising `knots_ms` (G,).

    If `periodic`, the last knot is one beat after the first. If not, the end values hold beyond the ends.
    """

    knots_ms: FloatArray
    values: FloatArray
    periodic: bool

    def __call__(self, time_ms: ArrayLike) -> FloatArray:
        """Values (..., J) at times (...)."""
        return self._spline(time_ms if self.periodic else np.clip(time_ms, self.knots_ms[0], self.knots_ms[-1]))

    @cached_property
    def _spline(self) -> CubicSpline:
        return CubicSpline(self.knots_ms, self.values, bc_type="periodic" if self.periodic else "natural")


@dataclass(frozen=True, eq=False)
class Motion:
    """Mesh parameters at any time: ``ed_parameters + curves(time) @ fields``, in LPS mm.

    Attributes
    ----------
    mesh, ed_parameters : Mesh and (size, 3) array
        The ED ventricle's shape and material coordinates, though perhaps on more elements.
    clock
        As given; its ES stays None unless it was known beforehand.
    fields : (J, size, 3) array
    posterior_fields, prior_fields : (S, J, size, 3) arrays, or None
        Random draws of `fields`, given the observations and without them. A measure's spread over the first is its
        uncertainty, and one minus the ratio of the two variances is the share of it that the data decided.
    outliers
        Labels of the markers that were set aside as mistracked, on some frames or all.
    slice_shifts
        For each slice name, the whole vector (3,) that brings its points onto the ventricle.
    """

    mesh: Mesh
    ed_parameters: FloatArray
    clock: Clock
    curves: Curves
    fields: FloatArray
    posterior_fields: FloatArray | None = None
    prior_fields: FloatArray | None = None
    outliers: tuple[str, ...] = ()
    slice_shifts: Mapping[str, FloatArray] = field(default_factory=dict)
    warnings: tuple[str, ...] = ()

    def parameters(self, time_ms: ArrayLike) -> FloatArray:
        """Shapes (..., size, 3) at study times (...)."""
        return self.ed_parameters + np.tensordot(self.curves(time_ms), self.fields, 1)

    def posterior_samples(self, time_ms: FloatArray) -> FloatArray | None:
        """Shapes (S, T, size, 3) that the observations allow at times (T,), or None if the method gives none."""
        return self._samples(self.posterior_fields, time_ms)

    def prior_samples(self, time_ms: FloatArray) -> FloatArray | None:
        """Shapes (S, T, size, 3) that the prior alone allows at times (T,), or None if the method gives none."""
        return self._samples(self.prior_fields, time_ms)

    def move(self, material: FloatArray, time_ms: ArrayLike) -> FloatArray:
        """Positions (..., n, 3), at times (...), of the tissue whose ED material coordinates are `material` (n, 3)."""
        shapes = self.parameters(time_ms)
        deeper = depth_change(self.mesh, self.ed_parameters, shapes, material)
        return self.mesh.basis(material) @ shapes + deeper[..., None] * (self.mesh.basis(material, (0, 0, 1)) @ shapes)

    def _samples(self, fields: FloatArray | None, time_ms: FloatArray) -> FloatArray | None:
        if fields is None:
            return None
        flat = self.curves(time_ms) @ fields.reshape(*fields.shape[:2], -1)
        return self.ed_parameters + flat.reshape(len(fields), -1, *self.ed_parameters.shape)


def depth_change(mesh: Mesh, ed_parameters: FloatArray, shapes: FloatArray, material: FloatArray) -> FloatArray:
    """How far in ``w`` (..., n) tissue at `material` (n, 3) has moved through the mesh in `shapes` (..., size, 3).

    The mesh is linear across the wall, but muscle keeps its volume, so the inner half thickens more than the outer.
    Tissue keeps its share of the wall's volume beneath it. Ignoring this overstates normal mid-wall shortening by more
    than a point.
    """
    inside = np.clip(material, [-np.inf, 0, ENDO], [np.inf, 0.98, EPI])
    tangents = [[mesh.basis(on_layer(inside, w), order) for order in ((1, 0, 0), (0, 1, 0))] for w in (ENDO, EPI)]

    def flare(parameters: FloatArray) -> FloatArray:
        inner, outer = (np.linalg.norm(np.cross(u @ parameters, v @ parameters), axis=-1) for u, v in tangents)
        return (outer - inner) / (outer + inner)

    return (flare(shapes) - flare(ed_parameters)) * inside[:, 2] * (1 - inside[:, 2])
