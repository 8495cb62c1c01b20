"""Turn the warp of a slice into border points, each with the confidence that it deserves.

The slice stands still while the heart moves through it, so these points say where the wall is and not which tissue.
"""

import numpy as np
from scipy.spatial.distance import cdist

from LVCommon.arrays import BoolArray, FloatArray, unit
from LVDeformationLib.motion.observations import Borders, Surface
from LVDeformationLib.motion.result import Motion
from LVDeformationLib.tracking.registration import Registration
from LVDeformationLib.tracking.sections import Outline, spread_out
from LVDeformationLib.tracking.view import View

# Lengths in mm, for an adult.
POINT_SPACING_MM = 10.0
NEIGHBORHOOD_MM = 5.0
BELOW_RING_MM = 2.0
LEAST_SD_MM = 0.6
LARGEST_SD_MM = 5.0
SD_PER_MM_MOVED = 0.1  # Trabeculae close up, and the border that is seen slips through the tissue.
SD_PER_CHANGE_MM = 4.0  # For a change of the neighborhood's brightness as large as from muscle to blood.
GUIDE_STRIDE = 4


def track_borders(view: View, guide: Motion | None) -> Borders:
    """Both borders in every frame of `view`, starting each search from `guide`, the current estimate."""
    registration = Registration(view)
    expected = np.zeros((len(view.times_ms), *registration.points.shape))
    if guide is not None:
        expected = _apparent_motion(view, registration, guide)
    amplitudes, doubt = registration.follow(registration.closest(expected))
    brightness = registration.brightness(amplitudes)
    change, covariance = (brightness - brightness[view.ed_frame]) ** 2, registration.covariance()
    scale, tables = view.wall.scale, []
    for surface, whole in zip((Surface.ENDO, Surface.EPI), view.outlines, strict=True):
        steep = whole.select(view.is_steep(whole.normal))
        outline = steep.select(spread_out(steep.position, POINT_SPACING_MM * scale))
        modes = registration.warp.modes(view.wall.depths(outline.position))
        outwards = np.einsum("dnk,dn->nk", modes, registration.axes @ unit(view.in_plane(outline.normal)).T)
        position = outline.position + (modes @ amplitudes.T).T @ registration.axes
        nearby = np.exp(
            cdist(registration.points, outline.position, "sqeuclidean") / (-2 * (NEIGHBORHOOD_MM * scale) ** 2)
        )
        variance = (
            (LEAST_SD_MM * scale) ** 2
            + np.vecdot(outwards @ covariance, outwards)
            + (doubt @ outwards.T) ** 2
            + (SD_PER_MM_MOVED * amplitudes @ outwards.T) ** 2
            + (SD_PER_CHANGE_MM * scale) ** 2 * change @ nearby / (nearby.sum(axis=0) + 1e-12)
        )
        kept = (variance < (LARGEST_SD_MM * scale) ** 2) & view.shows(position)
        if guide is not None:
            kept &= _below_ring(view, outline, position, guide)
        tables.append(
            Borders(
                position=position[kept] - view.shift,
                time_ms=np.asarray(view.series.time_ms)[np.nonzero(kept)[0]],
                rr_ms=view.series.rr_ms or np.nan,
                sd_mm=np.sqrt(variance[kept]),
                slice_id=view.series.name,
                surface=surface,
            )
        )
    return Borders.join(tables)


def _apparent_motion(view: View, registration: Registration, guide: Motion) -> FloatArray:
    """How the picture (T, n, 3) would move: with the tissue, and outwards where a wider part sinks into the slice."""
    depths = registration.depths
    material = np.column_stack([depths.material[:, :2], np.clip(depths.share_of_wall, 0, 1)])
    moved = guide.ventricle.mesh.basis(material) @ guide.displacements(view.times_ms) @ guide.ventricle.frame.axes
    moved = moved - moved[view.ed_frame]
    sideways = view.in_plane(depths.normal)
    widening = (moved @ view.plane.normal) * (depths.normal @ view.plane.normal)
    return moved + (widening / np.maximum(np.vecdot(sideways, sideways), 0.5))[..., None] * sideways


def _below_ring(view: View, outline: Outline, position: FloatArray, guide: Motion) -> BoolArray:
    """Whether the whole thickness of the slice is still ventricle at each `position` (T, n, 3), and not atrium."""
    axis = guide.ventricle.frame.axes[0]
    ring = guide.move(outline.material * [1, 0, 1], view.times_ms)
    margin_mm = BELOW_RING_MM * view.wall.scale + view.plane.thickness_mm / 2 * abs(view.plane.normal @ axis)
    return (position - ring) @ axis > margin_mm
