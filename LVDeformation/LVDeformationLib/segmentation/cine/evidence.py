"""What a stack's contours tell the motion's solver, and how far the visible cavity departs from its answer."""

from collections.abc import Mapping

import numpy as np

from LVCommon.arrays import FloatArray, unit
from LVCommon.surfaces import face_area_vectors
from LVCommon.units import MM3_PER_ML
from LVDeformationLib.segmentation.cine.contours import Contours
from LVDeformationLib.study.images import FULL_LOOP_FRAMES
from LVDeformationLib.study.observations import Borders, Surface
from LVDeformationLib.ventricle.mesh import ENDO, EPI, closest_on_layer, material_grid
from LVDeformationLib.ventricle.model import Ventricle
from LVDeformationLib.ventricle.motion import Motion

# Lengths in mm, for an adult.
RAY_STRIDE = 2
SD_MM, SHARED_SD_MM = 0.9, 0.8
"""Of one point, and of a whole surface at ES: trabeculae close up, and the epicardium is faint."""
MOVIE_SD_FACTOR = 2.0
"""The network repeats an error on neighboring frames, so a movie tells less than its many frames suggest."""
END_SD_FACTOR = 2.0
"""The first and last slices cut the wall at a slant, and hold other tissue in part of their thickness."""
MAX_MISFIT_MM = 3.0
RING_POINTS = 6
UNSEEN_BASE_SD_MM = 5.0
"""Of how far the ventricle goes on above a stack that does not show its base."""
LINING_LEVELS = (0.05, 0.9)


def slice_shifts(contours: Contours, ed_frame: int, ventricle: Ventricle) -> dict[str, FloatArray]:
    """Return for each slice with a cavity the vector (3,) that centers its ED contours on the mesh."""
    points = contours.points[:, ed_frame, :, ::RAY_STRIDE]
    outwards = np.nan_to_num(unit(points - contours.centers[:, ed_frame, :, None]))
    shifts = np.zeros((len(points), 1, 1, 3))
    for _ in range(3):
        gradient = np.sum(_misfit_mm(points + shifts, outwards, ventricle)[..., None] * outwards, (1, 2), keepdims=True)
        shifts -= 2 * gradient / np.maximum(np.sum(outwards**2, (1, 2, 3), keepdims=True), 1)
    return {contours.names[index]: shifts[index, 0, 0] for index in np.flatnonzero(contours.exists[:, ed_frame, 0])}


def border_observations(
    contours: Contours, ed_frame: int, ventricle: Ventricle, shifts: Mapping[str, FloatArray]
) -> Borders:
    """Return the contours as border points, less the misfit that each ray has at ED, which is no motion.

    ``shifts`` are the slices' known breath-hold shifts.
    """
    shift = np.array([shifts.get(name, np.zeros(3)) for name in contours.names])[:, None, None]
    points, scale = contours.points[..., ::RAY_STRIDE, :], contours.scale
    outwards = unit(points - contours.centers[..., None, :])
    misfit_mm = _misfit_mm(points[:, ed_frame] + shift, outwards[:, ed_frame], ventricle)
    points = points - misfit_mm.clip(-MAX_MISFIT_MM * scale, MAX_MISFIT_MM * scale)[:, None, ..., None] * outwards
    exists = np.pad(contours.exists, [(1, 1), (0, 0), (0, 0)])
    at_end = ~(exists[:-2] & exists[2:])
    sd_mm = scale * SD_MM * np.where(at_end, END_SD_FACTOR, 1)
    if points.shape[1] >= FULL_LOOP_FRAMES:
        sd_mm *= MOVIE_SD_FACTOR
    sd_mm = np.hypot(sd_mm[..., None], (contours.spread_mm * ~contours.drawn[..., None])[..., ::RAY_STRIDE])
    kept = np.isfinite(points[..., 0])
    kept[:, ed_frame] = False
    slices, frames, sides, _ = np.nonzero(kept)
    return Borders(
        position=points[kept],
        time_ms=contours.time_ms[slices, frames],
        sd_mm=sd_mm[kept],
        slice_id=np.array(contours.names)[slices],
        surface=sides,
        slip_sd_mm=scale * SHARED_SD_MM,
        outlined=True,
    )


def ring_observations(contours: Contours, ed_frame: int, ventricle: Ventricle) -> Borders:
    """Return the mitral ring's descent as the slices that lose the ventricle show it.

    A stack that does not reach past the base at ED hardly shows it, since wall from above sinks into it.
    """
    basal = contours.basal_slices
    ring = ventricle.positions(material_grid(np.arange(RING_POINTS) / RING_POINTS, [0.0], [ENDO]))
    descent_mm = contours.heights_mm[basal] - contours.heights_mm[basal[ed_frame]]
    sd_mm = contours.slabs_mm[basal[ed_frame]] / np.sqrt(12)
    return Borders(
        position=ring + descent_mm[:, None, None] * contours.axes[0],
        time_ms=contours.time_ms[basal, np.arange(len(basal))].repeat(RING_POINTS),
        sd_mm=sd_mm * np.sqrt(RING_POINTS),
        surface=Surface.BASE,
        slip_sd_mm=np.hypot(sd_mm, UNSEEN_BASE_SD_MM * contours.scale * (basal[ed_frame] == 0)),
    )


def lining_ml(borders: Borders, motion: Motion, time_ms: FloatArray) -> FloatArray:
    """Return how much more (T,) the visible endocardium of ``borders`` encloses than the model's, at ``time_ms``."""
    ventricle, clock = motion.ventricle, motion.clock
    endo = borders.select(borders.surface == Surface.ENDO).shifted(motion.slice_shifts)
    frames = clock.gap_ms(endo.time_ms[:, None], time_ms).argmin(axis=1)
    volumes, displacements = np.zeros(len(time_ms)), motion.displacements(time_ms)
    vertices, faces = ventricle.surface(ENDO, displacements)
    wall = faces[(faces != vertices.shape[1] - 1).all(axis=1)]
    areas_mm2 = np.linalg.norm(face_area_vectors(vertices, wall), axis=-1).sum(axis=1)
    for frame in np.unique(frames):
        points, moved = ventricle.frame.to_heart(endo.position[frames == frame]), displacements[frame]
        material, feet, normals = closest_on_layer(ventricle.mesh, ventricle.parameters + moved, points, ENDO, steps=2)
        # Every slice has as many points, so each stands for an area that grows with its radius.
        weights = np.hypot(*feet[:, 1:].T) * (np.digitize(material[:, 1], LINING_LEVELS) == 1)
        volumes[frame] = areas_mm2[frame] * np.vecdot(points - feet, normals) @ weights / max(weights.sum(), 1e-9)
    return volumes / MM3_PER_ML


def _misfit_mm(points: FloatArray, outwards: FloatArray, ventricle: Ventricle) -> FloatArray:
    """How far (S, 2, rays) ED ``points`` (S, 2, rays, 3) lie outside the mesh along their rays; zero where none is."""
    known, misfit = np.isfinite(points[..., 0]), np.zeros(points.shape[:-1])
    placed = ventricle.frame.to_heart(points[known])
    layers = np.array([ENDO, EPI])[np.nonzero(known)[1]]
    _, feet, normals = closest_on_layer(ventricle.mesh, ventricle.parameters, placed, layers)
    steepness = np.vecdot(normals @ ventricle.frame.axes, outwards[known])
    misfit[known] = np.vecdot(placed - feet, normals) / np.maximum(steepness, 0.5)
    return misfit
