"""A closed-form deformation of all space round a ventricle, which keeps the wall's volume.

An ellipsoid through the mid-wall is shortened, narrowed, twisted and locally stretched. Every other point stays on its
ray from the ellipsoid's center, at the distance that keeps the volume between it and that surface. Thickening and the
gradient of strain across the wall follow from this alone.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from LVCommon.arrays import FloatArray, unit
from LVDeformationLib.ventricle.ideal import WIDEST_LEVEL
from LVDeformationLib.ventricle.mesh import ENDO, MID_WALL, on_layer
from LVDeformationLib.ventricle.model import Ventricle

DIFFERENCE_STEP = 1e-5
LEAST_CAVITY_SHARE = 0.1


@dataclass(frozen=True, eq=False)
class Pose:
    """The deformation at one moment, in the heart frame. Pairs hold the values at the base and at the apex.

    Attributes
    ----------
    circumferential, longitudinal : (2,) arrays
        Engineering strain of the mid-wall's radius and of its length along the axis.
    rotation : (3,) array
        Radians at the base, half-way and at the apex.
    inner_rotation
        Radians by which the endocardium leads the mid-wall.
    skew : (3, 2) array
        Displacement per mm of y and z: its x row tilts the base, and the others flatten the cross-section.
    sway : (2, 3) array
        Displacement of the base and of the apex, mm.
    volume_ratio
        Of the wall, to ED.
    patches : (P, 6) array
        For each local stretch: the direction (3) of its middle from the center, its width (an SD, mm), its strain,
        and the share of that strain which comes from bulging rather than from pushing its neighbors aside.
    """

    circumferential: FloatArray
    longitudinal: FloatArray
    rotation: FloatArray
    inner_rotation: float
    skew: FloatArray
    sway: FloatArray
    volume_ratio: float
    patches: FloatArray


@dataclass(frozen=True, eq=False)
class Shell:
    """The mid-wall ellipsoid of a ventricle, and the deformation that a `Pose` of it carries into space."""

    ventricle: Ventricle

    @cached_property
    def center(self) -> FloatArray:
        """Heart frame, (3,)."""
        return np.array([WIDEST_LEVEL * self.ventricle.length_mm, 0, 0])

    @cached_property
    def semi_axes(self) -> FloatArray:
        """Along x, y and z, mm."""
        offsets = self._layer(MID_WALL) - self.center
        squares = np.column_stack([offsets[:, 0] ** 2, np.sum(offsets[:, 1:] ** 2, axis=1)])
        return np.linalg.lstsq(squares, np.ones(len(squares)))[0][[0, 1, 1]] ** -0.5

    def deform(self, points: FloatArray, pose: Pose) -> FloatArray:
        """Where ED `points` (n, 3) go, in the heart frame. The cavity is squeezed evenly along each ray."""
        scaled = (points - self.center) / self.semi_axes
        radius = np.linalg.norm(scaled, axis=1)
        wall_radius = np.maximum(radius, self._inner_radius)
        lead = pose.inner_rotation * np.tanh((1 - wall_radius) / (1 - self._inner_radius))
        direction = _turned(np.where(radius[:, None] > 0, unit(scaled), [1.0, 0, 0]), lead)

        first = unit(np.cross(direction, np.eye(3)[np.argmin(np.abs(direction), axis=1)]))
        nearby = [unit(direction + DIFFERENCE_STEP * tangent) for tangent in (first, np.cross(direction, first))]
        surface, *beside = (self._moved_surface(rays, pose) for rays in (direction, *nearby))
        center = self._moved(self.center[None], pose)
        cone = np.linalg.vecdot(surface - center, np.cross(beside[0] - surface, beside[1] - surface))
        shrinkage = cone / (DIFFERENCE_STEP**2 * self.semi_axes.prod())

        share = 1 + (wall_radius**3 - 1) * pose.volume_ratio / shrinkage
        # A cavity that would close gives way smoothly instead.
        softened = LEAST_CAVITY_SHARE * np.exp(np.minimum(share / LEAST_CAVITY_SHARE - 1, 0))
        return center + (np.cbrt(np.maximum(share, softened)) * radius / wall_radius)[:, None] * (surface - center)

    @cached_property
    def _inner_radius(self) -> float:
        return float(np.linalg.norm((self._layer(ENDO) - self.center) / self.semi_axes, axis=1).min())

    def _layer(self, w: float) -> FloatArray:
        mesh = self.ventricle.mesh
        return mesh.basis(on_layer(mesh.quadrature(3, 1)[0], w)) @ self.ventricle.parameters

    def _moved_surface(self, direction: FloatArray, pose: Pose) -> FloatArray:
        offsets, normals = direction * self.semi_axes, unit(direction / self.semi_axes)
        stretched = self.center + offsets
        for *middle, width, strain, bulge in pose.patches:
            away = offsets - np.multiply(middle, self.semi_axes)
            reach = np.maximum(np.linalg.vecdot(away, away) / (2 * width**2), 1e-12)
            sideways = away - np.linalg.vecdot(away, normals)[:, None] * normals
            stretched += (strain * (1 - bulge) * -np.expm1(-reach) / reach)[:, None] * sideways
            stretched += (strain * bulge * self.semi_axes[1] * np.exp(-reach))[:, None] * normals
        return self._moved(stretched, pose)

    def _moved(self, points: FloatArray, pose: Pose) -> FloatArray:
        length = self.center[0] + self.semi_axes[0]
        level = points[:, 0] / length
        ends = np.column_stack([1 - level, level])
        moved = points + ends @ pose.sway + points[:, 1:] @ pose.skew.T * np.where([1, 0, 0], ends[:, :1], 1)
        moved[:, 1:] += points[:, 1:] * (ends @ pose.circumferential)[:, None]
        moved[:, 0] -= length / 2 * np.column_stack([(1 - level) ** 2, 1 - level**2]) @ pose.longitudinal
        base, middle, apex = pose.rotation
        return _turned(moved, ends @ [base, apex] + 4 * ends.prod(axis=1) * (middle - (base + apex) / 2))


def _turned(points: FloatArray, angle: FloatArray) -> FloatArray:
    across = (points[:, 1] + 1j * points[:, 2]) * np.exp(1j * angle)
    return np.column_stack([points[:, 0], across.real, across.imag])
