"""The mitral hinges and the apex, which long-axis views follow as tissue. Their distance gives the shortening."""

import numpy as np

from LVDeformationLib.motion.observations import Markers
from LVDeformationLib.tracking.markers import follow, markers_of, numbered
from LVDeformationLib.tracking.patches import pinned_at
from LVDeformationLib.tracking.view import View

# Lengths in mm, for an adult.
PATCH_RADIUS_MM = 9.0
NEAR_APEX_MM = 6.5
HINGE_INSET = np.array([0, 0.02, 0.35])  # In material coordinates: the wall's end fills the patch, not the leaflet.


def track_ends(view: View) -> Markers:
    """Follow them by their own patches, since the ring moves too fast for the warp to find it unguided."""
    if not view.is_long_axis:
        return Markers()
    ventricle, scale, endo = view.wall.ventricle, view.wall.scale, view.outlines[0]
    hinges = ventricle.positions(endo.material[(endo.material[:, 1] == 0) & view.is_steep(endo.normal)] + HINGE_INSET)
    apex = ventricle.positions(np.array([[0, 1, 0.5]]))
    hinges = hinges[view.shows(hinges)]
    apex = apex[view.shows(apex) & (np.abs(view.plane.distance(apex)) < NEAR_APEX_MM * scale)]
    if not len(hinges) + len(apex):
        return Markers()
    pins = pinned_at(view.ed_frame, view.plane.to_indices(np.vstack([hinges, apex])), len(view.times_ms))
    labels = numbered(view.series.name, ["mitral hinge"] * len(hinges) + ["apex"] * len(apex))
    return markers_of(view.series, labels, follow(view.series, pins, radius_mm=PATCH_RADIUS_MM * scale))
