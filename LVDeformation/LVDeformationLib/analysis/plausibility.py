"""Checks that geometry, markers and images show the same heart, and that it is no mirror image."""

import numpy as np
from scipy.spatial import KDTree

from LVCommon.arrays import FloatArray
from LVCommon.errors import InputError
from LVCommon.frames import flip_lps_ras
from LVDeformationLib.measures.measures import Measures
from LVDeformationLib.motion.observations import Markers
from LVDeformationLib.ventricle.geometry import SIDES, Geometry, pooled, side_in
from LVDeformationLib.ventricle.mesh import MID_WALL
from LVDeformationLib.ventricle.model import Ventricle

FURTHEST_MARKERS = 0.25
"""Median distance from mid-wall, in cavity lengths."""
MOST_LISTED = 5
LEAST_EXTENT = 0.003
USUAL_APEX = np.array([0.6, -0.6, -0.53])
USUAL_SEPTUM = np.array([-0.74, -0.65, -0.1])
"""Directions in LPS: the apex points left, forwards and down, and the septum lies to the right and in front."""
MIRROR_COSINE = 0.85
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


def marker_warnings(markers: Markers) -> list[str]:
    """Name the markers that cannot count, as after a mistyped label."""
    labels, frames = np.unique(markers.label, return_counts=True)
    if not (lone := labels[frames == 1].tolist()):
        return []
    listed = ", ".join(f"'{label[:40]}'" for label in lone[:MOST_LISTED]) + (", ..." if len(lone) > MOST_LISTED else "")
    return [f"Markers on one frame only show no motion: {listed}."]


def mirror_warnings(ventricle: Ventricle) -> list[str]:
    """Without named sides a left ventricle has no handedness, and only its pose can hint that an axis was reversed.

    That is no ground for refusal: a rigid move gives the same pose. The mirrors tried reverse a patient axis, or the
    order of the short-axis slices.
    """
    apex, septum, _ = ventricle.frame.axes
    for normal in (*np.eye(3), USUAL_APEX):
        mirror = np.eye(3) - 2 * np.outer(normal, normal)
        if min(apex @ mirror @ USUAL_APEX, septum @ mirror @ USUAL_SEPTUM) > MIRROR_COSINE:
            return [
                "The heart lies like the mirror image of a usual one. Unless the patient has situs inversus, an axis "
                "of the input is reversed: twist then has the wrong sign, and anterior and inferior are exchanged."
            ]
    return []


def motion_warnings(measures: Measures) -> list[str]:
    """What in the numbers suggests that the input was not what it claimed."""
    warnings = []
    edv, twist = measures.totals["edv_ml"].value, measures.totals["twist_deg"]
    if measures.curves["volume_ml"].value.max() > 1.1 * edv:
        warnings.append(
            f"The cavity grows well beyond its volume at ED ({measures.ed_ms:.0f} ms). Check that the geometry was "
            "drawn at ED, and set the time of ED if it is not the first frame."
        )
    if (twist.value if twist.high is None else twist.high) < 0:
        warnings.append("Twist is reversed. That occurs in disease, but also when an axis of the input is mirrored.")
    return warnings
