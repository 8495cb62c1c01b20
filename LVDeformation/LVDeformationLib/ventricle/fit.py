"""Fit the Hermite mesh to the border points of one moment (Remme, section II-B)."""

from dataclasses import dataclass, replace

import numpy as np

from LVCommon.arrays import FloatArray
from LVCommon.errors import InputError
from LVCommon.frames import HeartFrame
from LVCommon.surfaces import face_area_vectors
from LVCommon.units import MM3_PER_ML
from LVDeformationLib.study.geometry import Moment
from LVDeformationLib.ventricle.cloud import Cloud, gather, plane_over_borders, plane_through_ring
from LVDeformationLib.ventricle.ellipsoids import Ellipsoids, apex_layer, fit_ellipsoids, stack_apex
from LVDeformationLib.ventricle.mesh import ENDO, MID_WALL, Mesh
from LVDeformationLib.ventricle.model import Ventricle, cavity_volume_ml, folds, ideal_ventricle, wall_volume_ml
from LVDeformationLib.ventricle.refinement import THINNEST_WALL_MM, refine, shape_prior
from LVDeformationLib.ventricle.slices import NO_SLICE, SliceShift

# Lengths are an adult's, and are multiplied by the cloud's scale.
MIN_WALL_MM = 0.5
WORST_MEDIAN_MISS_MM = 3.5
STRAY_MISS_MM = 5.0
STRAY_FRACTION = 0.05
LARGE_SHIFT_MM = 5.0
MIN_SEPTAL_OFFSET = 0.25
"""Of the cavity's radius: an RV landmark nearer to the axis points nowhere."""
UPSIDE_DOWN = 0.65
"""The wall's radius at its basal end over that at its apical end."""
MIN_RING_OFFSET = 0.4
RING_VOTES = 8
MAX_LANDMARK_DISTANCE = 3.0
"""In semi-axes from the cavity's center."""
MARKED_BASE_SD_MM, OUTLINED_BASE_SD_MM, GUESSED_BASE_SD_MM = 1.0, 3.0, 8.0
"""Of the mitral plane's height: from base points, from the ends of contours, and from the highest guide point."""
BASE_GUESSED = "The ventricle is taken to end at the highest guide point. Add base points on the mitral ring."
BORDER_BIAS_MM = 0.2
WIDEST_LEVEL_RANGE = (0.0, 0.45)


@dataclass(frozen=True, eq=False)
class VentricleFit:
    """The fitted shape, and its mean distance from the points once their ``slices`` are shifted.

    ``cavity_error`` and ``mass_error`` are the standard deviations of those two figures, as fractions of them.
    """

    ventricle: Ventricle
    residual_mm: float
    cavity_error: float = 0.0
    mass_error: float = 0.0
    slices: tuple[SliceShift, ...] = ()
    warnings: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()


def fit_ventricle(borders: Moment, mesh: Mesh | None = None, base_sd_mm: float = MARKED_BASE_SD_MM) -> VentricleFit:
    """Fit contours, surface points or about 15 guide points. Without epicardial points the wall is a typical one.

    ``base_sd_mm`` is the uncertainty of the height of the base points, if there are any.
    """
    cloud = gather(borders)
    ellipsoids = fit_ellipsoids(cloud, borders)
    _check_anatomy(ellipsoids, borders, cloud.scale)
    if not len(borders.apex) and len(apex := stack_apex(cloud, ellipsoids)):
        borders = replace(borders, apex=apex)
        ellipsoids = fit_ellipsoids(cloud, borders)
    template, base_slopes = _template(ellipsoids, cloud, borders, mesh or Mesh())
    base_guessed = cloud.is_sparse and not len(borders.base)
    if not len(borders.base):
        base_sd_mm = GUESSED_BASE_SD_MM if base_guessed else OUTLINED_BASE_SD_MM
    cloud = _with_landmarks(cloud, borders, ellipsoids)
    parameters, deviations, misses, slices = refine(template, shape_prior(template, base_slopes, cloud.scale), cloud)
    ventricle = _on_own_axis(replace(template, parameters=parameters))
    if np.median(misses) > WORST_MEDIAN_MISS_MM * cloud.scale or folds(ventricle.mesh, parameters):
        raise InputError(
            f"The border points do not outline one ventricle: the best fit misses half of them by over "
            f"{np.median(misses):.1f} mm, or folds. Check that endo and epi points are labelled correctly, belong to "
            "the left ventricle, and come from the same frame of the beat."
        )
    errors = _volume_errors(template, parameters, deviations, base_sd_mm, cloud.scale)
    warnings = _warnings(misses, cloud.scale) + ((BASE_GUESSED,) if base_guessed else ())
    return VentricleFit(ventricle, float(misses.mean()), *errors, slices, warnings, _notes(slices, cloud.scale))


def _check_anatomy(ellipsoids: Ellipsoids, borders: Moment, scale: float) -> None:
    if not len(borders.rv):
        raise InputError(
            "The geometry has no RV landmark, so the septum cannot be found. Add an rv point at mid-septum or at both "
            "RV insertions; with a segmentation, choose the RV segment."
        )
    if ellipsoids.wall < MIN_WALL_MM * scale:
        raise InputError(
            "The endocardium lies on or outside the epicardium. Swap the endo and epi labels (with a segmentation, "
            "the cavity and wall segments)."
        )
    offsets = np.vstack([borders.endo, borders.epi]) - ellipsoids.center
    radii = np.linalg.norm(np.cross(offsets, ellipsoids.axis), axis=1)[np.argsort(offsets @ ellipsoids.axis)]
    ends = max(len(radii) // 8, 2)
    if len(borders.apex) + len(borders.base) and radii[:ends].mean() < UPSIDE_DOWN * radii[-ends:].mean():
        raise InputError("The wall closes at the base landmark and is open at the apex. Swap the apex and base labels.")
    for kind in ("rv", "apex", "base"):
        offsets = getattr(borders, kind) - ellipsoids.center
        if len(offsets) and np.linalg.norm(offsets.mean(axis=0)) > MAX_LANDMARK_DISTANCE * ellipsoids.semi_axis:
            raise InputError(
                f"The {kind} landmark lies far from the border points. Place it on the same images, and check that "
                "both use the same coordinates (LPS or RAS)."
            )
    septal = np.cross(borders.rv.mean(axis=0) - ellipsoids.center, ellipsoids.axis)
    if np.linalg.norm(septal) < MIN_SEPTAL_OFFSET * ellipsoids.radius:
        raise InputError(
            "The rv points average to the middle of the left ventricle, so they do not show where the septum is. "
            "Place one at mid-septum, or one at each RV insertion."
        )


def _template(ellipsoids: Ellipsoids, cloud: Cloud, borders: Moment, mesh: Mesh) -> tuple[Ventricle, FloatArray]:
    """The ellipsoids cut at the mitral plane, as a mesh in the heart frame; and that plane's slopes."""
    centered = HeartFrame.from_landmarks(
        ellipsoids.center, ellipsoids.center + ellipsoids.axis, borders.rv.mean(axis=0)
    )
    if len(borders.base):
        height, slopes = plane_through_ring(centered.to_heart(borders.base), cloud.scale)
    else:
        height, slopes = plane_over_borders(cloud, centered, ellipsoids.radius)
    length = ellipsoids.semi_axis - height
    if length < ellipsoids.radius / 2:
        raise InputError(
            "The base landmark lies at the apex. Place base points on the mitral ring, and apex at the tip."
        )
    thinnest = THINNEST_WALL_MM * cloud.scale
    template = ideal_ventricle(
        length,
        ellipsoids.radius,
        max(ellipsoids.wall, thinnest),
        max(ellipsoids.apex_wall, thinnest),
        HeartFrame(centered.to_patient([height, 0, 0]), centered.axes),
        mesh,
        float(np.clip(-height / length, *WIDEST_LEVEL_RANGE)),
    )
    return template, slopes


def _with_landmarks(cloud: Cloud, borders: Moment, ellipsoids: Ellipsoids) -> Cloud:
    """The apex, and base points that mark the ring and not its center, lie on the wall too."""
    offsets = np.linalg.norm(np.cross(borders.base - ellipsoids.center, ellipsoids.axis), axis=1)
    points = borders.base[offsets > MIN_RING_OFFSET * ellipsoids.radius]
    layers, weights = np.full(len(points), ENDO), np.full(len(points), min(1, RING_VOTES / max(len(points), 1)))
    if len(borders.apex):
        apex = borders.apex.mean(axis=0)
        points, weights = np.vstack([points, apex]), np.append(weights, 1)
        layers = np.append(layers, apex_layer(cloud, apex, ellipsoids.axis))
    return Cloud(
        np.vstack([cloud.points, points]),
        np.append(cloud.layers, layers),
        np.append(cloud.weights, weights),
        np.append(cloud.slices, np.full(len(points), NO_SLICE)),
        cloud.scale,
    )


def _on_own_axis(ventricle: Ventricle) -> Ventricle:
    """The same shape in the frame that runs from the center of its mitral ring to its apex."""
    mesh, old = ventricle.mesh, ventricle.frame
    base = old.to_patient(mesh.mitral_center @ ventricle.parameters)
    frame = HeartFrame.from_landmarks(base, ventricle.positions(np.array([[0, 1, MID_WALL]]))[0], base + old.axes[1])
    return ventricle.in_frame(frame)


def _volume_errors(
    template: Ventricle, parameters: FloatArray, deviations: FloatArray, base_sd_mm: float, scale: float
) -> tuple[float, float]:
    """Relative errors of cavity and wall: the fit's own, the mitral plane's, and the observer's bias on each border."""
    mesh = template.mesh
    shapes = parameters + np.concatenate([np.zeros((1, *parameters.shape)), deviations])
    cavity, wall = cavity_volume_ml(mesh, shapes), wall_volume_ml(mesh, shapes)
    area = np.linalg.norm(face_area_vectors(*template.surface(MID_WALL)), axis=1).sum()
    bias_ml = BORDER_BIAS_MM * scale * area / MM3_PER_ML
    cavity_error, wall_error = (
        np.linalg.norm([*(volumes[1:] - volumes[0]), borders * bias_ml]) / volumes[0]
        for volumes, borders in ((cavity, 1), (wall, np.sqrt(2)))
    )
    base_error = base_sd_mm * scale / template.length_mm
    return float(np.hypot(cavity_error, base_error)), float(np.hypot(wall_error, base_error))


def _warnings(misses: FloatArray, scale: float) -> tuple[str, ...]:
    if (strays := np.mean(misses > STRAY_MISS_MM * scale)) <= STRAY_FRACTION:
        return ()
    return (f"{strays:.0%} of the border points lie far from the fitted wall and were all but ignored.",)


def _notes(slices: tuple[SliceShift, ...], scale: float) -> tuple[str, ...]:
    if (largest := max((np.linalg.norm(each.shift) for each in slices), default=0)) <= LARGE_SHIFT_MM * scale:
        return ()
    return (f"Slices of the geometry were shifted by up to {largest:.1f} mm to align their breath-holds.",)
