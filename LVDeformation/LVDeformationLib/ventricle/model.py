"""One ventricle's shape placed in the patient, its volumes, and the idealized shape that every fit starts from."""

from dataclasses import dataclass, field
from functools import cache, cached_property

import numpy as np

from LVCommon.aha import segment_of
from LVCommon.arrays import BoolArray, FloatArray, IntArray, cross_first, dot_first
from LVCommon.frames import HeartFrame
from LVCommon.units import MM3_PER_ML
from LVDeformationLib.study.geometry import Moment
from LVDeformationLib.ventricle.mesh import (
    ENDO,
    EPI,
    MID_WALL,
    PARAMETERS_PER_NODE,
    Mesh,
    apply_basis,
    close_base,
    material_coordinates,
    material_grid,
    on_layer,
    triangulate,
)

MYOCARDIUM_G_PER_ML = 1.05
LINING_RANGE = (-0.6, 0.6)
"""In wall thicknesses: how far the visible endocardium may lie from that of the compact wall."""


SHORT_AXIS_COSINE = 0.7
LONG_AXIS_COSINE = 0.5
"""Between a plane's normal and the long axis. A plane between the two is oblique, and is neither."""


WIDEST_LEVEL = 0.3
PROFILE_POINTS = 400

ADULT_LENGTH_MM = 90.0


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


@dataclass(frozen=True, eq=False)
class Ventricle:
    """A shape on the Hermite mesh, normally the one at ED.

    Attributes
    ----------
    frame : HeartFrame
        Its origin is the center of the mitral ring.
    parameters : (mesh.size, 3) array
        In the heart frame, mm. A motion is a stack (T, mesh.size, 3) of displacements to add to it.
    """

    frame: HeartFrame
    parameters: FloatArray
    mesh: Mesh = field(default_factory=Mesh)

    def in_frame(self, frame: HeartFrame) -> "Ventricle":
        """The same shape in the patient, with its parameters in another ``frame``."""
        parameters = self.parameters @ self.frame.axes @ frame.axes.T
        parameters[::PARAMETERS_PER_NODE] += frame.to_heart(self.frame.origin)
        return Ventricle(frame, parameters, self.mesh)

    def positions(self, material: FloatArray, displacements: FloatArray | float = 0.0) -> FloatArray:
        """LPS mm (..., n, 3) of ``material`` (n, 3), moved by heart-frame ``displacements`` (..., size, 3)."""
        return self.frame.to_patient(apply_basis(self.mesh.basis(material), self.parameters + displacements))

    def material_coordinates(self, points: FloatArray, displacement: FloatArray | float = 0.0) -> FloatArray:
        """Material coordinates (n, 3) of LPS ``points`` (n, 3), in or near the wall once moved by ``displacement``."""
        return material_coordinates(self.mesh, self.parameters + displacement, self.frame.to_heart(points))

    def surface(self, w: float, displacements: FloatArray | float = 0.0) -> tuple[FloatArray, IntArray]:
        """LPS vertices (..., V, 3) and faces (F, 3) of the surface at depth ``w``, closed across the base."""
        material, faces = triangulate(w)
        return close_base(self.positions(material, displacements), faces)

    def levels(self, material: FloatArray) -> FloatArray:
        """Fraction (n,) of the way along the long axis from the base to the cavity's apex, taken at mid-wall."""
        mid_wall = on_layer(material, MID_WALL)
        base = self.mesh.basis(mid_wall * [1, 0, 1]) @ self.parameters[:, 0]
        return (self.mesh.basis(mid_wall) @ self.parameters[:, 0] - base) / (self.length_mm - base)

    def segments(self, material: FloatArray) -> IntArray:
        """AHA segment (n,), 1 to 17, of ``material`` (n, 3). A line across the wall stays in one segment."""
        return segment_of(self.levels(material), 2 * np.pi * material[:, 0])

    def is_short_axis(self, normals: FloatArray) -> BoolArray:
        """Whether (...) planes with these LPS unit ``normals`` (..., 3) cut across the long axis."""
        return np.abs(normals @ self.frame.axes[0]) > SHORT_AXIS_COSINE

    def is_long_axis(self, normals: FloatArray) -> BoolArray:
        """Whether (...) planes with these LPS unit ``normals`` (..., 3) run along the long axis."""
        return np.abs(normals @ self.frame.axes[0]) < LONG_AXIS_COSINE

    @property
    def scale(self) -> float:
        """Its length over an adult's. Lengths that are given for an adult are multiplied by this."""
        return self.length_mm / ADULT_LENGTH_MM

    @cached_property
    def length_mm(self) -> float:
        """From the mitral plane to the endocardial apex, along the long axis."""
        return float((self.mesh.basis(np.array([[0, 1, ENDO]])) @ self.parameters)[0, 0])

    @cached_property
    def cavity_ml(self) -> float:
        """Volume of the cavity, which closes at the mitral ring and includes the papillary muscles."""
        return float(cavity_volume_ml(self.mesh, self.parameters))

    @cached_property
    def mass_g(self) -> float:
        """Mass of the wall."""
        return float(wall_volume_ml(self.mesh, self.parameters)) * MYOCARDIUM_G_PER_ML


def ideal_ventricle(
    length_mm: float = 85.0,
    radius_mm: float = 26.0,
    wall_mm: float = 9.0,
    apex_wall_mm: float = 6.0,
    frame: HeartFrame | None = None,
    mesh: Mesh | None = None,
    widest_level: float = WIDEST_LEVEL,
) -> Ventricle:
    """Two truncated ellipsoids, with nodes in the standard positions: even in angle and in length along each meridian.

    ``length_mm`` and ``radius_mm`` are the cavity's. Without ``frame``, the heart frame is LPS itself.
    """
    mesh = mesh or Mesh()
    u, v, w = mesh.samples.T
    center = widest_level * length_mm
    endo = _meridian(v, center, length_mm - center, radius_mm)
    epi = _meridian(v, center, length_mm + apex_wall_mm - center, radius_mm + wall_mm)
    x, radius = endo + w * (epi - endo)
    points = np.column_stack([x, radius * np.cos(2 * np.pi * u), radius * np.sin(2 * np.pi * u)])
    return Ventricle(frame or HeartFrame(np.zeros(3), np.eye(3)), mesh.project(points), mesh)


def borders_of(ventricle: Ventricle, around: int = 24, along: int = 12) -> Moment:
    """Exact border points and landmarks of a known ventricle, as a user would give them."""
    u, v = (np.arange(around) + 0.5) / around, (np.arange(along) + 0.5) / along
    grids = (
        (u, v, [ENDO]),
        (u, v, [EPI]),
        ([-1 / 6, 1 / 6], [0.4], [EPI]),
        ([0.0], [1.0], [EPI]),
        (u[::3], [0.0], [ENDO]),
    )
    return Moment(*(ventricle.positions(material_grid(*grid)) for grid in grids))  # type: ignore[arg-type]


def _meridian(v: FloatArray, center: float, semi_axis: float, radius: float) -> FloatArray:
    """Rows of x and radius, at fractions ``v`` of the length of an ellipse's arc from x = 0 to its tip."""
    angle = np.linspace(np.arccos(-center / semi_axis), 0, PROFILE_POINTS)
    profile = np.stack([center + semi_axis * np.cos(angle), radius * np.sin(angle)])
    arc = np.concatenate([[0], np.cumsum(np.hypot(*np.diff(profile)))])
    return np.stack([np.interp(v, arc / arc[-1], row) for row in profile])
