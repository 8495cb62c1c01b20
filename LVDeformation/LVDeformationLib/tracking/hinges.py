"""The mitral hinges, which long-axis views follow as tissue. Their descent gives the shortening."""

from dataclasses import replace

import numpy as np

from LVDeformationLib.motion.clock import NORMALIZED_ES
from LVDeformationLib.motion.observations import Markers
from LVDeformationLib.tracking.markers import follow, markers_of, numbered, with_slip
from LVDeformationLib.tracking.patches import pinned_at
from LVDeformationLib.tracking.view import View

# Lengths in mm, for an adult.
PATCH_RADIUS_MM = 9.0
NEAR_CENTER_MM = 14.0  # A view that passes further from the middle of the ring grazes it, or shows the aortic root.
# Where to start looking. It matters only when there are few frames.
USUAL_DESCENT_MM = 11.0
USUAL_COURSE = ((0, NORMALIZED_ES, 0.6, 1), (0, 1, 0.3, 0))
SLIP_PER_MM_MOVED = 0.08
HINGE_INSET = np.array([0, 0.02, 0.35])  # In material coordinates: the wall's end fills the patch, not the leaflet.


def track_hinges(view: View) -> Markers:
    """Follow them by their own patches, since the ring moves too fast for the warp to find it unguided."""
    off_center_mm = abs(view.plane.distance(view.wall.ventricle.frame.origin))
    if view.leaps or not view.is_long_axis or off_center_mm > NEAR_CENTER_MM * view.wall.scale:
        return Markers()
    ventricle, scale, endo = view.wall.ventricle, view.wall.scale, view.outlines[0]
    ring = endo.select((endo.material[:, 1] == 0) & view.is_steep(endo.normal))
    hinges = ventricle.positions(ring.material + HINGE_INSET)
    if not len(hinges):
        return Markers()
    pins = pinned_at(view.ed_frame, view.plane.to_indices(hinges), len(view.times_ms))
    labels = numbered(view.series.name, ["mitral hinge"] * len(hinges))
    descent_mm = np.interp(view.clock.normalized(view.times_ms), *USUAL_COURSE) * USUAL_DESCENT_MM * scale
    guide = view.plane.to_indices(hinges + descent_mm[:, None, None] * ventricle.frame.axes[0])
    markers = markers_of(view.series, labels, follow(view.series, pins, guide, PATCH_RADIUS_MM * scale))
    # The ring is fibrous and moves as one piece with the patch, so the marker belongs on the ring itself.
    onto_ring = np.tile(view.in_plane(ring.position - hinges), (len(view.times_ms), 1))
    return with_slip(replace(markers, position=markers.position + onto_ring), len(hinges), SLIP_PER_MM_MOVED)
