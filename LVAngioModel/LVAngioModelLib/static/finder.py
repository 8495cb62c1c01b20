"""The static ventricle: the template, fitted to the blood pool of the ungated volume and closed at the valves."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage
from scipy.spatial import ConvexHull, KDTree

from LVAngioModelLib.mesh.ventricle import VentricleMesh
from LVAngioModelLib.static import pool
from LVAngioModelLib.static.fit import apex_of, fit_template, near_base
from LVAngioModelLib.static.valves import WIDEST_NECK_MM, Valve, cut_at, find_aortic_valve, find_mitral_neck
from LVCommon.arrays import BoolArray, FloatArray, unit
from LVCommon.errors import InputError
from LVCommon.surfaces import vertex_normals
from LVCommon.units import MM3_PER_ML
from LVCommon.volume import Volume

EXTENT_RANGE_MM = (60.0, 1000.0)
PAPILLARY_RADIUS_MM = 12.0
"""Dents narrower than this ball are papillary muscles, which count as cavity."""
HOLE_RADIUS_MM = 8.0
"""A smaller ball, which leaves the neck at the aortic valve open."""
LEAST_RADIUS_MM = 10.0
"""Of the largest ball in the cavity. Ribs and sternum are thinner."""
CORE_DEPTH_MM = 5.0
CORE_REACH_MM = 16.0
"""The apex lies this near to blood of `CORE_DEPTH_MM`, which the catheter never reaches."""
FAINT_AORTA = 0.22
"""The share of the enhancement at which the aorta is sought if it does not show at a half."""
VOLUME_RANGE_ML = (15.0, 600.0)
LEAST_SOLIDITY = 0.85
"""The cavity's share of its convex hull. Ventricles have about 0.95."""
MOST_ELONGATION = 2.4
WIDEST_ROOT_RADIUS_MM = 19.0
WIDE_ROOT = (
    "What was taken for the aortic root is as wide as an atrium. If it is the atrium, the segments are turned "
    "about the long axis and volumes are less certain: check the base of the model against the views."
)
TOO_LONG = (
    "The cavity is unusually long for its width and may take in the atrium or the aorta. "
    "Check the base of the model against the views, or give a segmentation."
)
ATRIUM = (
    "The left atrium is opacified, so the mitral plane shows only as a waist. "
    "Volumes and EF are less certain: check the base of the model against the views."
)
NO_AORTA = (
    "No opacified aorta was found, so the segments are oriented by the patient's axes alone. "
    "Regional results may be turned about the long axis."
)


@dataclass(frozen=True, eq=False)
class StaticVentricle:
    """The cavity as it stands for about half of the beat."""

    mesh: VentricleMesh
    warnings: tuple[str, ...] = ()


def find_static_ventricle(volume: Volume, segmentation: Volume | None = None) -> StaticVentricle:
    """Find the ventricle in an ungated volume of any unit, or take it from a segmentation (non-zero in the cavity).

    Raises `InputError` if the volume shows no opacified ventricle there.
    """
    extent = volume.spacing_mm * volume.voxels.shape[::-1]
    if not EXTENT_RANGE_MM[0] <= extent.min() <= extent.max() <= EXTENT_RANGE_MM[1]:
        raise InputError(
            "The volume measures {:.0f} x {:.0f} x {:.0f} mm; each side must be {:.0f} to {:.0f} mm. "
            "Check its voxel size.".format(*extent, *EXTENT_RANGE_MM)
        )
    return _found_in(volume) if segmentation is None else _taken_from(segmentation, volume)


def _found_in(volume: Volume) -> StaticVentricle:
    seed = pool.densest_blob(volume)
    raw = pool.box_round(volume, seed)
    box = pool.without_catheter(raw)
    levels = pool.first_levels(box, seed)
    inside, aortic, warnings = _cavity(pool.occupancy(box, levels, 0.5), pool.occupancy(box, levels, FAINT_AORTA), seed)
    mesh = fit_template(inside, aortic)
    blood_levels(raw, mesh)
    length, *widths = np.ptp(mesh.frame.to_heart(mesh.vertices), axis=0)
    too_long = length > MOST_ELONGATION * min(widths)
    # A tube without a neck is the aorta alone.
    if (too_long and aortic is None) or not VOLUME_RANGE_ML[0] < mesh.volume_ml < VOLUME_RANGE_ML[1]:
        raise InputError(pool.NO_VENTRICLE)
    if mesh.volume_ml * MM3_PER_ML < LEAST_SOLIDITY * ConvexHull(mesh.vertices).volume:
        raise InputError(
            "The densest body does not have the shape of one ventricle: the ventricle may hold no contrast, or other "
            "chambers may be filled too. If it is opacified, give a segmentation of its cavity."
        )
    return StaticVentricle(mesh, (*warnings, TOO_LONG) if too_long else warnings)


def _taken_from(segmentation: Volume, volume: Volume) -> StaticVentricle:
    drawn = replace(segmentation, voxels=segmentation.voxels != 0)
    size_ml = np.count_nonzero(drawn.voxels) * abs(np.linalg.det(drawn.index_to_lps)) / MM3_PER_ML
    if not VOLUME_RANGE_ML[0] < size_ml < VOLUME_RANGE_ML[1]:
        raise InputError(f"The segmentation holds {size_ml:.0f} ml. Segment the cavity of the left ventricle alone.")
    if len(np.unique(segmentation.voxels[drawn.voxels])) > 1:
        raise InputError("The segmentation has several labels. Keep only the cavity of the left ventricle.")
    center = pool.points_of(drawn, drawn.voxels).mean(axis=0)
    inside = pool.resample(drawn, center - pool.HALF_WIDTH_MM, center + pool.HALF_WIDTH_MM, pool.VOXEL_MM)
    inside = replace(inside, voxels=np.nan_to_num(inside.voxels))
    try:
        raw = pool.box_round(volume, center)
        box = pool.without_catheter(raw)
        blood = pool.occupancy(box, pool.first_levels(box, center), 0.5)
        blood = replace(blood, voxels=np.maximum(blood.voxels, inside.voxels))
        aortic = find_aortic_valve(blood, _depth(blood, center), center)
        mesh = fit_template(inside, aortic)
        blood_levels(raw, mesh)
    except InputError:
        raise InputError(
            "The volume shows no contrast in the segmentation. Draw it on the reconstruction of this sweep."
        ) from None
    return StaticVentricle(mesh, (NO_AORTA,) if aortic is None else ())


def blood_levels(volume: Volume, mesh: VentricleMesh) -> pool.Levels:
    """The values of lung, muscle and blood at a ventricle. Raises `InputError` if it is not opacified."""
    wall = ~mesh.is_cap
    return pool.measure_levels(volume, mesh.vertices[wall], vertex_normals(mesh.vertices, mesh.faces)[wall])


def _depth(blood: Volume, seed: FloatArray) -> Volume:
    return replace(blood, voxels=pool.depth_mm(pool.closed(pool.blood_mask(blood, seed), HOLE_RADIUS_MM)))


def _cavity(blood: Volume, faint: Volume, seed: FloatArray) -> tuple[Volume, Valve | None, tuple[str, ...]]:
    """The ventricle's part of the blood pool with its papillary muscles, its aortic valve, and warnings."""
    depth = _depth(blood, seed)
    points, depths = pool.points_of(depth, depth.voxels > 0), depth.voxels[depth.voxels > 0]
    center = points[np.argmax(depths - 0.2 * np.linalg.norm(points - seed, axis=1))]
    aortic = find_aortic_valve(blood, depth, center) or find_aortic_valve(faint, _depth(faint, center), center)
    cavity, mitral = pool.blood_mask(blood, seed), None
    if aortic is not None:
        cavity = cut_at(cavity, blood, aortic, center)
        # An opacified atrium and its veins may reach farther from the base than the apex does.
        apical = pool.points_of(blood, cavity)
        apical = apical[(apical - center) @ (center - aortic.center) > -pool.VOXEL_MM]
        towards_base = unit(center - apex_of(apical, near_base(center, aortic)))
        mitral = find_mitral_neck(replace(blood, voxels=blood.voxels * cavity), center, towards_base, aortic)
    if mitral is not None:
        cavity = cut_at(cavity, blood, mitral, center)
    cavity = _chamber(pool.closed(cavity, PAPILLARY_RADIUS_MM), blood)
    inside = replace(blood, voxels=ndimage.gaussian_filter(cavity.astype(np.float32), 0.7))
    if aortic is None:
        return inside, None, (NO_AORTA,)
    in_root = (aortic.beyond_mm(points) > aortic.radius_mm / 2) & (aortic.aside_mm(points) < aortic.radius_mm)
    is_wide = aortic.radius_mm > WIDEST_NECK_MM and bool((depths[in_root] > WIDEST_ROOT_RADIUS_MM).any())
    return inside, aortic, (ATRIUM,) * (mitral is not None) + (WIDE_ROOT,) * is_wide


def _chamber(cavity: BoolArray, box: Volume) -> BoolArray:
    """Take threads such as the catheter off a cavity, and refuse bone."""
    depth = pool.depth_mm(cavity)
    widest = depth.max()
    if widest < LEAST_RADIUS_MM:
        raise InputError(pool.NO_VENTRICLE)
    points, depths = pool.points_of(box, cavity), depth[cavity]
    chamber = cavity.copy()
    chamber[cavity] = np.isfinite(
        KDTree(points[depths > CORE_DEPTH_MM]).query(points, distance_upper_bound=CORE_REACH_MM)[0]
    )
    return chamber
