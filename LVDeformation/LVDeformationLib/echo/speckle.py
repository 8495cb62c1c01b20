"""Follow the speckle of the wall in 2D loops and in volume sequences."""

import numpy as np
from scipy.ndimage import distance_transform_edt

from LVCommon.errors import InputError
from LVCommon.progress import Progress
from LVDeformationLib.echo.loop import convex_hull
from LVDeformationLib.images.series import CineSeries, CineStudy
from LVDeformationLib.motion.clock import Clock
from LVDeformationLib.motion.observations import Markers
from LVDeformationLib.motion.result import Motion
from LVDeformationLib.tracking.markers import ed_frame, expected_indices, follow, markers_of
from LVDeformationLib.tracking.patches import Tracks, pinned_at
from LVDeformationLib.tracking.sections import WallLattice, spread_out
from LVDeformationLib.tracking.volumes import track_volume
from LVDeformationLib.ventricle.mesh import MID_WALL, material_grid
from LVDeformationLib.ventricle.model import Ventricle

# Lengths are in mm for an adult, and are multiplied by the heart's scale.
ADULT_LENGTH_MM = 88.0
SPACING_MM = 5.0
PATCH_RADIUS_MM = 5.0
PLANE_REACH_MM = 1.0


def speckle_tracks(series: CineSeries, ventricle: Ventricle, clock: Clock, guide: Motion | None) -> Tracks | None:
    """Mid-wall patches through the loop, or None if the wall does not show in it."""
    scale, plane = ventricle.length_mm / ADULT_LENGTH_MM, series.plane
    material = material_grid(np.arange(180) / 180, np.linspace(0.02, 0.99, 60), [MID_WALL])
    points = ventricle.frame.to_patient(ventricle.mesh.evaluate(ventricle.parameters, material)[0])
    indices = plane.to_indices(points)
    seen = np.pad(convex_hull(series.frames.any(axis=0)), 1)
    room = distance_transform_edt(seen, plane.spacing_mm)[
        *(indices.round().astype(int) + 1).clip(0, np.subtract(seen.shape, 1)).T
    ]
    shown = np.flatnonzero((np.abs(plane.distance(points)) < PLANE_REACH_MM * scale) & (room > PATCH_RADIUS_MM * scale))
    if not len(shown):
        return None
    chosen = shown[spread_out(points[shown], SPACING_MM * scale)]
    pins = pinned_at(ed_frame(series, clock), indices[chosen], len(series.frames))
    expected = None if guide is None else expected_indices(series, guide, material[chosen])
    return follow(series, pins, expected, PATCH_RADIUS_MM * scale)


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
