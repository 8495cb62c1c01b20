"""Tracking in volume sequences (3D echo, 4D CT), where nothing moves out of sight and markers are 3D."""

import numpy as np

from LVDeformationLib.images.series import VolumeSequence
from LVDeformationLib.motion.clock import Clock
from LVDeformationLib.motion.observations import Markers
from LVDeformationLib.motion.result import Motion
from LVDeformationLib.tracking.loops import ed_frame
from LVDeformationLib.tracking.markers import expected_indices, follow, markers_of
from LVDeformationLib.tracking.patches import pinned_at
from LVDeformationLib.tracking.sections import WallLattice, spread_out
from LVDeformationLib.ventricle.mesh import MID_WALL, material_grid

# Lengths in mm, for an adult.
MARKER_SPACING_MM = 11.0
PATCH_RADIUS_MM = 6.5
ROTATION_SD = 0.75
"""Of the rotation found. A smooth wall hides much of its turning: on phantoms, up to 60% of the twist."""


def track_volume(volume: VolumeSequence, wall: WallLattice, clock: Clock, guide: Motion | None) -> Markers:
    """Follow points spread evenly over the mid-wall, from its basal edge to the apex."""
    material = material_grid(np.arange(48) / 48, np.linspace(0.02, 0.98, 33), [MID_WALL])
    points = wall.ventricle.positions(material)
    indices = (points - volume.index_to_lps[:3, 3]) @ np.linalg.inv(volume.steps)
    shown = np.flatnonzero(((indices > 0) & (indices < np.subtract(volume.frames.shape[1:], 1))).all(axis=1))
    chosen = shown[spread_out(points[shown], MARKER_SPACING_MM * wall.scale)]
    if not chosen.size:
        return Markers()
    pins = pinned_at(ed_frame(volume, clock), indices[chosen], len(volume.frames))
    expected = None if guide is None else expected_indices(volume, guide, material[chosen])
    labels = [f"{volume.name} wall {number}" for number in range(1, len(chosen) + 1)]
    return markers_of(volume, labels, follow(volume, pins, expected, PATCH_RADIUS_MM * wall.scale))
