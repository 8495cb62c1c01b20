"""The static ventricle: the template, fitted to the blood pool of the ungated volume and closed at the valves."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage
from scipy.sparse import coo_array, diags_array, eye_array
from scipy.sparse.linalg import spsolve
from scipy.spatial import ConvexHull, KDTree

from LVAngioModelLib.mesh.template import template_mesh
from LVAngioModelLib.mesh.ventricle import AORTIC, MITRAL, OUTFLOW_ANGLE, WALL, VentricleMesh
from LVAngioModelLib.static import pool
from LVAngioModelLib.static.valves import Valve, cut_at, exits, find_aortic_valve, find_mitral_neck
from LVCommon.arrays import BoolArray, FloatArray, unit
from LVCommon.errors import InputError
from LVCommon.frames import HeartFrame
from LVCommon.surfaces import MM3_PER_ML, vertex_normals
from LVCommon.volume import Volume

USUAL_SEPTUM = unit([-0.7, -0.7, 0.0])
PAPILLARY_RADIUS_MM = 12.0
"""Dents narrower than this ball are papillary muscles, which count as cavity."""
MITRAL_RADIUS_MM = 13.0
LEAST_RADIUS_MM = 10.0
FAINT_AORTA = 0.22
"""The share of the enhancement at which the aorta is sought if it does not show at a half."""
VOLUME_RANGE_ML = (15.0, 600.0)
APICAL_SHARE = 0.85
SMOOTHING = 1.0
LEAST_SOLIDITY = 0.85
"""The cavity's share of its convex hull. Ventricles have about 0.95."""
MOST_ELONGATION = 2.4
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
    centre = pool.densest_blob(volume) if segmentation is None else _centre_of(segmentation)
    raw = pool.box_round(volume, centre)
    box = pool.without_catheter(raw)
    levels = pool.first_levels(box, centre)
    blood = pool.occupancy(box, levels, 0.5)
    if segmentation is None:
        inside, aortic, warnings = _cavity(blood, pool.occupancy(box, levels, FAINT_AORTA), centre)
    else:
        drawn = Volume(segmentation.voxels != 0, segmentation.index_to_lps)
        inside = pool.resample(drawn, centre - pool.HALF_WIDTH_MM, centre + pool.HALF_WIDTH_MM, pool.VOXEL_MM)
        inside = replace(inside, voxels=np.nan_to_num(inside.voxels))
        both = replace(blood, voxels=np.maximum(blood.voxels, inside.voxels))
        aortic, warnings = find_aortic_valve(both, _depth(both, centre), centre), ()
    mesh = _fit_template(inside, aortic)
    if not VOLUME_RANGE_ML[0] < mesh.volume_ml < VOLUME_RANGE_ML[1]:
        raise InputError(pool.NO_VENTRICLE)
    blood_levels(raw, mesh)
    if segmentation is None and mesh.volume_ml * MM3_PER_ML < LEAST_SOLIDITY * ConvexHull(mesh.vertices).volume:
        raise InputError(
            "The contrast does not have the shape of one ventricle; other chambers may be filled too. "
            "Give a segmentation of the left ventricle's cavity."
        )
    local = mesh.frame.to_heart(mesh.vertices)
    if np.ptp(local[:, 0]) > MOST_ELONGATION * np.ptp(local[:, 1:], axis=0).min():
        if aortic is None and segmentation is None:  # A tube without a neck is the aorta alone.
            raise InputError(pool.NO_VENTRICLE)
        warnings += (TOO_LONG,)
    return StaticVentricle(mesh, (*warnings, NO_AORTA) if aortic is None else warnings)


def blood_levels(volume: Volume, mesh: VentricleMesh) -> pool.Levels:
    """The values of lung, muscle and blood at a ventricle. Raises `InputError` if it is not opacified."""
    wall = ~mesh.is_cap
    return pool.measure_levels(volume, mesh.vertices[wall], vertex_normals(mesh.vertices, mesh.faces)[wall])


def _centre_of(segmentation: Volume) -> FloatArray:
    points = pool.points_of(segmentation, segmentation.voxels != 0)
    size_ml = len(points) * abs(np.linalg.det(segmentation.index_to_lps)) / 1000
    if not VOLUME_RANGE_ML[0] < size_ml < VOLUME_RANGE_ML[1]:
        raise InputError(f"The segmentation holds {size_ml:.0f} ml. Segment the cavity of the left ventricle alone.")
    return points.mean(axis=0)


def _depth(blood: Volume, seed: FloatArray) -> Volume:
    return replace(blood, voxels=pool.depth_mm(pool.closed(pool.blood_mask(blood, seed), 8.0)))


def _cavity(blood: Volume, faint: Volume, seed: FloatArray) -> tuple[Volume, Valve | None, tuple[str, ...]]:
    """The ventricle's part of the blood pool with its papillary muscles, its aortic valve, and warnings."""
    depth = _depth(blood, seed)
    points, depths = pool.points_of(depth, depth.voxels > 0), depth.voxels[depth.voxels > 0]
    centre = points[np.argmax(depths - 0.2 * np.linalg.norm(points - seed, axis=1))]
    aortic = find_aortic_valve(blood, depth, centre) or find_aortic_valve(faint, _depth(faint, centre), centre)
    cavity, mitral = pool.blood_mask(blood, seed), None
    if aortic is not None:
        cavity = cut_at(cavity, blood, aortic, centre)
        towards_base = unit(centre - _apex(pool.points_of(blood, cavity), _near_base(centre, aortic)))
        mitral = find_mitral_neck(replace(blood, voxels=blood.voxels * cavity), centre, towards_base, aortic)
    if mitral is not None:
        cavity = cut_at(cavity, blood, mitral, centre)
    cavity = _chamber(pool.closed(cavity, PAPILLARY_RADIUS_MM), blood)
    inside = replace(blood, voxels=ndimage.gaussian_filter(cavity.astype(np.float32), 0.7))
    return inside, aortic, () if mitral is None else (ATRIUM,)


def _chamber(cavity: BoolArray, box: Volume) -> BoolArray:
    """Take threads such as the catheter off a cavity, and refuse bone."""
    depth = pool.depth_mm(cavity)
    widest = depth.max()
    if widest < LEAST_RADIUS_MM:
        raise InputError(pool.NO_VENTRICLE)
    points, depths = pool.points_of(box, cavity), depth[cavity]
    chamber = cavity.copy()
    chamber[cavity] = KDTree(points[depths > 5]).query(points, distance_upper_bound=16)[0] < 16
    return chamber


def _near_base(centre: FloatArray, aortic: Valve | None) -> FloatArray:
    """Nothing here assumes left or right, so that a mirrored sweep shows as such."""
    return centre + np.array([0, 0, 25]) if aortic is None else (centre + aortic.centre) / 2


def _apex(points: FloatArray, base: FloatArray) -> FloatArray:
    """The middle of the apical cap, which unlike the farthest point stays on the axis of a blunt ventricle."""
    distances = np.linalg.norm(points - base, axis=1)
    return points[distances > APICAL_SHARE * distances.max()].mean(axis=0)


def _fit_template(inside: Volume, aortic: Valve | None) -> VentricleMesh:
    """Pose the template on a cavity's long axis, and slide its vertices along rays from the middle to the surface."""
    points = pool.points_of(inside, inside.voxels > 0.5)
    middle = points.mean(axis=0)
    apex = _apex(points, _near_base(middle, aortic))
    for _ in range(3):
        axis = unit(apex - middle)
        base = middle - exits(inside, middle, -axis[None], pool.HALF_WIDTH_MM)[0] * axis
        apex = _apex(points, base)
    if aortic is None:
        frame = HeartFrame.from_landmarks(base, apex, base + USUAL_SEPTUM)
    else:
        to_outflow = HeartFrame.from_landmarks(base, apex, aortic.centre)
        frame = HeartFrame.from_landmarks(
            base, apex, to_outflow.to_patient([0, np.cos(OUTFLOW_ANGLE), -np.sin(OUTFLOW_ANGLE)])
        )
    radius_mm = float(np.percentile(np.linalg.norm(frame.to_heart(points)[:, 1:], axis=1), 93))
    length_mm = float(frame.to_heart(points)[:, 0].max())
    template = template_mesh(frame, length_mm, radius_mm)
    hub = frame.to_patient([0.3 * length_mm, 0, 0])
    directions = unit(template.vertices - hub)
    radii = _smoothed(template, exits(inside, hub, directions, pool.HALF_WIDTH_MM))
    mesh = template.moved_to(hub + radii[:, None] * directions)
    return mesh if aortic is None else _with_valves(mesh, aortic, frame)


def _smoothed(mesh: VentricleMesh, radii: FloatArray) -> FloatArray:
    """(V,) radii with less curvature over the mesh."""
    ends = mesh.edges[0]
    links = coo_array((np.ones(ends.size), (ends.ravel(), ends[:, ::-1].ravel())))
    laplacian = eye_array(len(radii)) - diags_array(1 / links.sum(axis=1)) @ links
    return np.asarray(spsolve((eye_array(len(radii)) + SMOOTHING * laplacian.T @ laplacian).tocsc(), radii))


def _with_valves(mesh: VentricleMesh, aortic: Valve, frame: HeartFrame) -> VentricleMesh:
    """Label the vertices at the aortic valve, and those of the base beside it as mitral."""
    to_aortic = np.linalg.norm(mesh.vertices - aortic.centre, axis=1)
    is_aortic = to_aortic <= max(aortic.radius_mm + 1, np.sort(to_aortic)[5])
    away = unit(np.cross(frame.axes[0], np.cross(frame.origin - aortic.centre, frame.axes[0])))
    crowding = max(aortic.radius_mm + MITRAL_RADIUS_MM - (frame.origin - aortic.centre) @ away, 0)
    local = frame.to_heart(mesh.vertices - min(crowding, MITRAL_RADIUS_MM / 2) * away)
    is_mitral = (np.hypot(local[:, 1], local[:, 2]) < MITRAL_RADIUS_MM) & (local[:, 0] < 0.3 * local[:, 0].max())
    parts = np.select([is_aortic, is_mitral], [AORTIC, MITRAL], WALL)
    return replace(mesh, parts=parts) if (parts == MITRAL).any() else mesh
