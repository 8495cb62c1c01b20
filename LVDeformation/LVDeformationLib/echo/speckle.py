"""Follow the speckle of the wall in 2D loops and in volume sequences."""

from dataclasses import replace
from functools import partial

import numpy as np
from scipy.ndimage import binary_fill_holes, map_coordinates
from scipy.spatial.distance import cdist

from LVCommon.arrays import BoolArray, FloatArray
from LVCommon.errors import InputError
from LVCommon.progress import Progress
from LVDeformationLib.echo.loop import convex_hull
from LVDeformationLib.echo.views import ADULT_LENGTH_MM
from LVDeformationLib.images.series import CineStudy
from LVDeformationLib.motion.clock import Clock
from LVDeformationLib.motion.observations import Markers
from LVDeformationLib.tracking.markers import Images, ed_frame, follow, grid_of, markers_of, times_of
from LVDeformationLib.tracking.matching import Match
from LVDeformationLib.tracking.patches import Tracks, pinned_at
from LVDeformationLib.tracking.sections import spread_out
from LVDeformationLib.ventricle.mesh import MID_WALL, material_grid
from LVDeformationLib.ventricle.model import Ventricle

# Lengths are in mm for an adult, and are multiplied by the heart's scale.
PATCH_RADIUS_MM = 4.0
SPACING_MM, LEAST_RADIUS_PIXELS = {2: 5.0, 3: 10.0}, {2: 8, 3: 4}
"""For slices and for volumes."""
PLANE_REACH_MM = 1.0
FIRST_PATCH = 0.06
"""In ``v``. A patch nearer the base would reach past the end of the muscle, into the valve."""
STEP_TERMS = ((3.0, 35.0), (0.3, 10.0))
"""Standard deviation and correlation length of the wall's movement from one frame to the next."""
GAIN_SD = 0.04
"""Clutter and the wall's edges make all patches move too little, or too much, by about this share."""
USUAL_FRAME_MS, MOST_GAIN_FACTOR = 20.0, 3.0
"""In slower 2D loops the speckle changes more between frames, and that share grows in proportion."""
LEAST_DOUBT_MM = 0.12
STUDENT_DEGREES, REWEIGHTINGS = 3.0, 4


def speckle_tracks(images: Images, ventricle: Ventricle, clock: Clock) -> Tracks | None:
    """Mid-wall patches through the loop, or None if the wall does not show in it."""
    scale, (origin, steps) = ventricle.length_mm / ADULT_LENGTH_MM, grid_of(images)
    material = material_grid(np.arange(180) / 180, np.linspace(FIRST_PATCH, 0.99, 60), [MID_WALL])
    points = ventricle.frame.to_patient(ventricle.mesh.evaluate(ventricle.parameters, material)[0])
    indices = (points - origin) @ np.linalg.pinv(steps)
    in_plane = np.linalg.norm(origin + indices @ steps - points, axis=1) < PLANE_REACH_MM * scale
    shown = np.flatnonzero(in_plane & _clear_of_rim(images, indices, PATCH_RADIUS_MM * scale))
    if not len(shown):
        return None
    chosen = shown[spread_out(points[shown], SPACING_MM[len(steps)] * scale)]
    pins = pinned_at(ed_frame(images, clock), indices[chosen], len(images.frames))
    return follow_speckle(images, pins, scale)


def follow_speckle(images: Images, pins: FloatArray, scale: float) -> Tracks:
    """``follow``, with neighboring patches tied together so that those in a dropout are carried along."""
    spacing_mm = np.linalg.norm(grid_of(images)[1], axis=1)
    radius_mm = max(PATCH_RADIUS_MM * scale, LEAST_RADIUS_PIXELS[len(spacing_mm)] * spacing_mm.min())
    return follow(images, pins, None, radius_mm, partial(_smooth_step, scale=scale))


def _clear_of_rim(images: Images, indices: FloatArray, margin_mm: float) -> BoolArray:
    """Whether patches at ``indices`` (n, D) lie inside the sector, whose rim stands still and would hold them back."""
    lit = images.frames.max(axis=0) > 0
    sector = convex_hull(lit) if lit.ndim == 2 else binary_fill_holes(lit)
    reach = np.diag(margin_mm / np.linalg.norm(grid_of(images)[1], axis=1))
    probes = indices + np.vstack([reach, -reach])[:, None]
    return map_coordinates(sector, np.moveaxis(probes, -1, 0), order=0).min(axis=0) > 0


def _smooth_step(expected: FloatArray, matches: Match, scale: float) -> Match:
    """The smooth field of steps that best explains the matches, discounting those that disagree with the rest."""
    identity = np.eye(expected.shape[1])
    squared = cdist(expected, expected, "sqeuclidean") / scale**2
    prior = np.kron(sum(sd**2 * np.exp(-squared / (2 * length**2)) for sd, length in STEP_TERMS), identity) * scale**2
    seen = matches.position - expected
    doubt = matches.covariance + (LEAST_DOUBT_MM * scale) ** 2 * identity
    precision, discount = np.linalg.inv(doubt), np.ones(len(seen))
    for _ in range(REWEIGHTINGS):
        noise = np.einsum("nm,nij->nimj", np.diag(discount), doubt).reshape(prior.shape)
        steps = (prior @ np.linalg.solve(prior + noise, seen.ravel())).reshape(seen.shape)
        discount = 1 + np.einsum("ni,nij,nj->n", seen - steps, precision, seen - steps) / STUDENT_DEGREES
    return replace(matches, position=expected + steps)


def track_speckle(study: CineStudy, ventricle: Ventricle, clock: Clock, progress: Progress) -> Markers:
    """Markers along the wall of every loop."""
    loops: list[Images] = [*study.series, *study.volumes]
    markers = []
    for number, images in enumerate(loops):
        progress(number / len(loops), "Tracking speckle")
        if (tracks := speckle_tracks(images, ventricle, clock)) is not None:
            labels = [f"{images.name} speckle {each}" for each in range(1, tracks.indices.shape[1] + 1)]
            markers.append(markers_of(images, labels, tracks))
    if not markers:
        raise InputError("The geometry misses the echo sectors. Check its coordinates (LPS or RAS), or the clicks.")
    return Markers.join(markers)


def speckle_gain_sd(study: CineStudy) -> float:
    """The relative error of motion that all patches share."""
    frame_ms = max((np.median(np.diff(times_of(series))) for series in study.series), default=0)
    return GAIN_SD * float(np.clip(frame_ms / USUAL_FRAME_MS, 1, MOST_GAIN_FACTOR))
