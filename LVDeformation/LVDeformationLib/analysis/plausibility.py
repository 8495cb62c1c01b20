"""Checks that geometry, markers and images show the same heart, and that it is no mirror image."""

import numpy as np
from scipy.spatial import KDTree

from LVCommon.arrays import FloatArray
from LVCommon.errors import InputError
from LVCommon.frames import flip_lps_ras
from LVDeformationLib.measures.measures import Measures
from LVDeformationLib.motion.observations import Markers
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


def check_markers(markers: Markers, ventricle: Ventricle) -> None:
    """Refuse markers that do not lie on this ventricle."""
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
    """Name the markers that cannot count: a mistyped label, say, or a spreadsheet's row of totals."""
    labels, frames = np.unique(markers.label, return_counts=True)
    if not (lone := labels[frames == 1].tolist()):
        return []
    listed = ", ".join(f"'{label[:40]}'" for label in lone[:MOST_LISTED]) + (", ..." if len(lone) > MOST_LISTED else "")
    return [f"Markers on one frame only show no motion: {listed}."]


def mirror_warnings(ventricle: Ventricle) -> list[str]:
    """A left ventricle alone has no handedness, so only its pose in the chest can hint that an axis was reversed.

    That is no ground for refusal: coordinates need not be the patient's, and some hearts do lie mirrored.
    """
    apex, septum, _ = ventricle.frame.axes
    for mirror in 1 - 2 * np.eye(3):
        if min(apex @ (mirror * USUAL_APEX), septum @ (mirror * USUAL_SEPTUM)) > MIRROR_COSINE:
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
