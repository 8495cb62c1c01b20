"""Follow the speckle of the wall in 2D loops and in volume sequences."""

from dataclasses import replace
from functools import partial

import numpy as np
from scipy.ndimage import distance_transform_edt
from scipy.spatial.distance import cdist

from LVCommon.arrays import FloatArray
from LVCommon.errors import InputError
from LVCommon.progress import Progress
from LVDeformationLib.echo.loop import convex_hull
from LVDeformationLib.echo.views import ADULT_LENGTH_MM
from LVDeformationLib.images.series import CineSeries, CineStudy
from LVDeformationLib.motion.clock import Clock
from LVDeformationLib.motion.observations import Markers
from LVDeformationLib.motion.result import Motion
from LVDeformationLib.tracking.markers import ed_frame, expected_indices, follow, markers_of
from LVDeformationLib.tracking.matching import Match
from LVDeformationLib.tracking.patches import Tracks, pinned_at
from LVDeformationLib.tracking.sections import WallLattice, spread_out
from LVDeformationLib.tracking.volumes import track_volume
from LVDeformationLib.ventricle.mesh import MID_WALL, material_grid
from LVDeformationLib.ventricle.model import Ventricle

# Lengths are in mm for an adult, and are multiplied by the heart's scale.
SPACING_MM = 5.0
PATCH_RADIUS_MM, LEAST_RADIUS_PIXELS = 4.0, 8
PLANE_REACH_MM = 1.0
STEP_TERMS = ((3.0, 35.0), (0.3, 10.0))
"""Standard deviation and correlation length of the wall's movement from one frame to the next."""
LEAST_DOUBT_MM = 0.12
STUDENT_DEGREES, REWEIGHTINGS = 3.0, 4


def speckle_tracks(series: CineSeries, ventricle: Ventricle, clock: Clock, guide: Motion | None) -> Tracks | None:
    """Mid-wall patches through the loop, or None if the wall does not show in it."""
    scale, plane = ventricle.length_mm / ADULT_LENGTH_MM, series.plane
    material = material_grid(np.arange(180) / 180, np.linspace(0.02, 0.99, 60), [MID_WALL])
    points = ventricle.frame.to_patient(ventricle.mesh.evaluate(ventricle.parameters, material)[0])
    indices = plane.to_indices(points)
    seen = np.pad(convex_hull(series.frames.max(axis=0) > 0), 1)
    room = distance_transform_edt(seen, plane.spacing_mm)[
        *(indices.round().astype(int) + 1).clip(0, np.subtract(seen.shape, 1)).T
    ]
    shown = np.flatnonzero((np.abs(plane.distance(points)) < PLANE_REACH_MM * scale) & (room > PATCH_RADIUS_MM * scale))
    if not len(shown):
        return None
    chosen = shown[spread_out(points[shown], SPACING_MM * scale)]
    pins = pinned_at(ed_frame(series, clock), indices[chosen], len(series.frames))
    expected = None if guide is None else expected_indices(series, guide, material[chosen])
    return follow_speckle(series, pins, expected, scale)


def follow_speckle(series: CineSeries, pins: FloatArray, expected: FloatArray | None, scale: float) -> Tracks:
    """``follow``, with neighbouring patches tied together so that those in a dropout are carried along."""
    radius_mm = max(PATCH_RADIUS_MM * scale, LEAST_RADIUS_PIXELS * series.plane.spacing_mm.min())
    return follow(series, pins, expected, radius_mm, partial(_smooth_step, scale=scale))


def _smooth_step(expected: FloatArray, matches: Match, scale: float) -> Match:
    """The smooth field of steps that best explains the matches, discounting those that disagree with the rest."""
    squared = cdist(expected, expected, "sqeuclidean") / scale**2
    prior = np.kron(sum(sd**2 * np.exp(-squared / (2 * length**2)) for sd, length in STEP_TERMS), np.eye(2)) * scale**2
    seen = matches.position - expected
    doubt = matches.covariance + (LEAST_DOUBT_MM * scale) ** 2 * np.eye(2)
    precision, discount = np.linalg.inv(doubt), np.ones(len(seen))
    for _ in range(REWEIGHTINGS):
        noise = np.einsum("nm,nij->nimj", np.diag(discount), doubt).reshape(prior.shape)
        steps = (prior @ np.linalg.solve(prior + noise, seen.ravel())).reshape(seen.shape)
        discount = 1 + np.einsum("ni,nij,nj->n", seen - steps, precision, seen - steps) / STUDENT_DEGREES
    return replace(matches, position=expected + steps)


def track_speckle(
    study: CineStudy, ventricle: Ventricle, clock: Clock, guide: Motion | None, progress: Progress
) -> Markers:
    """Markers along the wall of every loop."""
    markers = [track_volume(volume, WallLattice(ventricle), clock, guide) for volume in study.volumes]
    for number, series in enumerate(study.series):
        progress(number / len(study.series), "Tracking speckle")
        if (tracks := speckle_tracks(series, ventricle, clock, guide)) is not None:
            labels = [f"{series.name} speckle {each}" for each in range(1, tracks.indices.shape[1] + 1)]
            markers.append(markers_of(series, labels, tracks))
    if not any(map(len, markers)):
        raise InputError("The geometry misses the echo sectors. Check its coordinates (LPS or RAS), or the clicks.")
    return Markers.join(markers)
