"""Refuse a geometry and markers that do not show the same heart, or that show its mirror image."""

import numpy as np
from scipy.spatial import KDTree

from LVCommon.arrays import FloatArray
from LVCommon.errors import InputError
from LVCommon.frames import flip_lps_ras
from LVDeformationLib.motion.observations import Markers
from LVDeformationLib.ventricle.geometry import SIDES, Geometry, pooled, side_in
from LVDeformationLib.ventricle.mesh import MID_WALL
from LVDeformationLib.ventricle.model import Ventricle

FURTHEST_MARKERS = 0.25
"""Median distance from mid-wall, in cavity lengths."""
LEAST_EXTENT = 0.003
CLEAR_OF_SEPTAL_PLANE = 0.06
"""In cavity lengths. Nearer to the plane through the long axis and mid-septum, a point is on neither side."""
LEAST_CONTRARY_SHARE = 0.75


def check_sides(geometry: Geometry, ventricle: Ventricle) -> None:
    """Refuse a geometry whose names for its points show it to be a mirror image, or its septum to be misplaced."""
    borders = pooled(geometry.moments)
    for side in SIDES:
        if len(borders.rv) and {*map(tuple, borders.rv)} <= {*map(tuple, getattr(borders, side))}:
            raise InputError(
                f"Only the {side} RV insertion is marked, which would turn all segments. Add the other one, or place "
                "one rv point at mid-septum."
            )
    _check_handedness("geometry", borders.anterior, borders.inferior, ventricle)


def _check_handedness(source: str, anterior: FloatArray, inferior: FloatArray, ventricle: Ventricle) -> None:
    """Base, apex and septum say which side is inferior. A rigid move keeps that, and a mirror exchanges the sides."""
    to_heart = ventricle.frame.to_heart
    offsets = np.concatenate([-to_heart(anterior)[:, 2], to_heart(inferior)[:, 2]])
    clear = offsets[np.abs(offsets) > CLEAR_OF_SEPTAL_PLANE * ventricle.length_mm]
    if len(clear) and np.mean(clear < 0) >= LEAST_CONTRARY_SHARE:
        raise InputError(
            f"The names in the {source} show a mirrored heart: what they call anterior or outflow is inferior, or the "
            "reverse. Twist would get the wrong sign. Export all input with no axis reversed, or correct the names "
            "or the rv landmark."
        )


def check_markers(markers: Markers, ventricle: Ventricle) -> None:
    """Refuse markers that do not lie on this ventricle, or whose labels show it to be a mirror image."""
    _check_on_wall(markers, ventricle)
    labels, rows = np.unique(markers.label, return_index=True)
    sides = np.array([side_in(label) or "" for label in labels], dtype=str)
    anterior, inferior = (markers.position[rows[sides == side]] for side in SIDES)
    _check_handedness("markers", anterior, inferior, ventricle)


def _check_on_wall(markers: Markers, ventricle: Ventricle) -> None:
    wall = KDTree(ventricle.surface(MID_WALL)[0])
    some = markers.position[:: max(len(markers) // 500, 1)]

    def miss(points: FloatArray) -> float:
        return float(np.median(wall.query(points)[0]))

    reach = FURTHEST_MARKERS * ventricle.length_mm
    if len(np.unique(some, axis=0)) > 1 and np.ptp(some, axis=0).max() < LEAST_EXTENT * ventricle.length_mm:
        raise InputError("All markers lie in one spot, so they seem to be in meters. Give millimeters.")
    if not len(some) or miss(some) <= reach:
        return
    cure = "Check that both come from the same study, in millimeters."
    if miss(flip_lps_ras(some)) <= reach:
        cure = "They would fit with LPS and RAS exchanged: name the columns l,p,s or r,a,s as they really are."
    raise InputError(f"The markers miss the ventricle of the geometry by about {miss(some):.0f} mm. {cure}")
