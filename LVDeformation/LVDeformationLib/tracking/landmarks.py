"""Choose what to follow in a slice: the landmarks that Remme's observers placed by hand (section II-D)."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.ndimage import gaussian_filter

from LVCommon.arrays import FloatArray, unit
from LVDeformationLib.motion.observations import Markers
from LVDeformationLib.motion.result import Motion
from LVDeformationLib.tracking.markers import expected_indices, follow, markers_of
from LVDeformationLib.tracking.patches import pinned_at
from LVDeformationLib.tracking.sections import Depths, spread_out
from LVDeformationLib.tracking.view import View

HINGE, APEX, RV_INSERTION, PAPILLARY, TRABECULA, WALL = (
    "mitral hinge",
    "apex",
    "RV insertion",
    "papillary muscle",
    "trabecula",
    "wall",
)
# Lengths in mm, for an adult.
GRID_MM = 1.5
CORNER_WINDOW_MM = 2.5
SPACING_MM = 14.0
PATCH_RADIUS_MM, END_RADIUS_MM = 6.0, 9.0
DEEPEST_MM = 7.0
PAPILLARY_DEPTH_MM = 3.5
NEAR_AXIS_MM = 13.0
TYPICAL_DESCENT_MM = 12.0
SEPTUM_HALF_TURN = (0.08, 0.3)  # The range of u, to either side of mid-septum, in which the RV wall can join.
MOST_PER_SLICE = 8
SD_PER_MM_THROUGH = 0.15  # Landmarks run obliquely through the slice.
SD_PER_MM_ACROSS = 0.6


@dataclass(frozen=True, eq=False)
class Landmarks:
    """LPS `position` (n, 3) at ED, once the slice is shifted, and what `kinds` they are."""

    position: FloatArray
    kinds: list[str]


def track_ends(view: View) -> Markers:
    """The mitral hinges and the apex, which only long-axis views follow. They are large and move with the tissue."""
    landmarks = place_ends(view)
    return _tracked(view, landmarks, END_RADIUS_MM, None)


def track_features(view: View, guide: Motion | None) -> Markers:
    """RV insertions, papillary muscles, trabeculae and texture. They tell the motion along the wall.

    Across the wall they are trusted little: that is the borders' business, and includes the slice's change of level.
    """
    landmarks = place_features(view)
    markers = _tracked(view, landmarks, PATCH_RADIUS_MM, guide)
    if not len(markers):
        return markers
    count = len(view.times_ms)
    depths = view.wall.depths(landmarks.position)
    across = np.tile(unit(view.in_plane(depths.normal)), (count, 1))
    moved = markers.position + view.shift - np.tile(landmarks.position, (count, 1))
    if guide is None:
        through = np.linalg.norm(moved, axis=1) * (not view.is_long_axis)
    else:
        through = view.plane.distance(guide.move(depths.material, view.times_ms)).ravel()
        through -= np.tile(view.plane.distance(guide.ventricle.positions(depths.material)), count)
    sideways = np.vecdot(markers.along, across) ** 2
    along_wall = (1 - sideways) * markers.along_sd_mm**2 + sideways * markers.sd_mm**2
    sd_mm = np.sqrt(along_wall + (SD_PER_MM_THROUGH * through) ** 2)
    across_sd_mm = np.sqrt(sd_mm**2 + SD_PER_MM_ACROSS**2 * (np.vecdot(moved, across) ** 2 + through**2))
    return replace(markers, sd_mm=sd_mm, along=across, along_sd_mm=across_sd_mm)


def place_ends(view: View) -> Landmarks:
    """Where a long-axis view cuts the basal edge of the wall, and its tip if the view passes near the apex."""
    ventricle, scale = view.wall.ventricle, view.wall.scale
    if not view.is_long_axis:
        return Landmarks(np.empty((0, 3)), [])
    endo = view.outlines[0]
    ring = endo.select((endo.material[:, 1] == 0) & view.is_steep(endo.normal))
    hinges = ventricle.positions(ring.material + np.array([0, 0.02, 0.35]))
    apex = ventricle.positions(np.array([[0, 1, 0.5]]))
    apex = apex[np.abs(view.plane.distance(apex)) < NEAR_AXIS_MM * scale / 2]
    position = np.vstack([hinges, apex])
    shown = view.shows(position)
    kinds = np.array([HINGE] * len(hinges) + [APEX] * len(apex), dtype=str)[shown].tolist()
    return Landmarks(view.plane.to_lps(view.plane.to_indices(position[shown])), kinds)


def place_features(view: View) -> Landmarks:
    """The places in and near the wall whose ED picture changes most along the wall, well apart."""
    scale = view.wall.scale
    grid = view.grid(GRID_MM * scale)
    slopes = np.stack(np.gradient(view.at_ed(grid)), axis=-1)
    tensor = gaussian_filter(slopes[..., None] * slopes[..., None, :], CORNER_WINDOW_MM / GRID_MM, axes=(0, 1))
    points, tensor = grid.reshape(-1, 3), tensor.reshape(-1, 2, 2)
    depths = view.wall.depths(points)
    turn = np.abs((depths.material[:, 0] + 0.5) % 1 - 0.5)
    inner = (depths.past_endo > -DEEPEST_MM * scale) & (depths.share_of_wall < 0.5)
    joins_rv = (np.abs(depths.past_epi) < 2 * scale) & (turn > SEPTUM_HALF_TURN[0]) & (turn < SEPTUM_HALF_TURN[1])
    allowed = (inner | (joins_rv & (not view.is_long_axis))) & view.shows(points) & view.is_steep(depths.normal)
    # Tissue near the base leaves a short-axis slice, and in a long-axis one the leaflets sweep past it.
    allowed &= depths.material[:, 1] * view.wall.ventricle.length_mm > TYPICAL_DESCENT_MM * scale
    corner = np.linalg.eigvalsh(tensor[allowed])[:, 0]
    ranked = np.flatnonzero(allowed)[np.argsort(-corner, kind="stable")]
    chosen = ranked[spread_out(depths.foot[ranked], SPACING_MM * scale)[:MOST_PER_SLICE]]
    return Landmarks(points[chosen], _kinds(depths.select(chosen), scale))


def _kinds(depths: Depths, scale: float) -> list[str]:
    tests = [depths.share_of_wall >= 0.5, depths.past_endo < -PAPILLARY_DEPTH_MM * scale, depths.past_endo < scale]
    return np.select(tests, [RV_INSERTION, PAPILLARY, TRABECULA], WALL).tolist()


def _tracked(view: View, landmarks: Landmarks, radius_mm: float, guide: Motion | None) -> Markers:
    if not landmarks.kinds:
        return Markers()
    series, kinds = view.series, landmarks.kinds
    pins = pinned_at(view.ed_frame, view.plane.to_indices(landmarks.position), len(series.frames))
    expected = None
    if guide is not None:
        depths = view.wall.depths(landmarks.position)
        expected = expected_indices(series, guide, np.column_stack([depths.material[:, :2], depths.share_of_wall]))
    labels = [f"{series.name} {kind} {kinds[: index + 1].count(kind)}" for index, kind in enumerate(kinds)]
    return markers_of(series, labels, follow(series, pins, expected, radius_mm * view.wall.scale))
