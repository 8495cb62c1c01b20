"""How large and how well opacified the ventricle is in each view, found without knowing the phase."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from LVAngioModelLib.borders.views import BorderViews
from LVAngioModelLib.mesh.silhouette import extract_silhouettes
from LVAngioModelLib.mesh.ventricle import VentricleMesh
from LVCommon.arrays import FloatArray, IntArray
from LVCommon.sampling import interpolate

STEP_MM = 0.5
OFFSETS_MM = np.arange(-20, 14, STEP_MM)
EDGE_BAND_MM = (0.8, 3.0)
"""Two Gaussians whose difference keeps the blood pool's edge, and drops the slopes of larger structures."""
POINTS_PER_SECTOR = 4
USUAL_VIEWS = 133
FASTEST_MM = 3.0
"""The wall moves no farther than this between two of the usual number of views."""
STIFFNESS = 0.12
"""What a move of 1 mm between two such views costs, in typical edge strengths."""
DISTANT_MM = 14.0
"""Edges count less the farther they lie from the static outline, on this scale."""


@dataclass(frozen=True, eq=False)
class WallSignal:
    """One value (views,) for each view."""

    offset_mm: FloatArray
    """How far the blood pool's edge has moved outwards, on average, since the first view."""
    strength: FloatArray
    """How clear that edge is, in no particular unit."""


def follow_wall(views: BorderViews, static: VentricleMesh) -> WallSignal:
    """Follow the edge through the sweep in each sector of the static outline, like the line of an M-mode echo."""
    edges = _edge_profiles(views, static)
    typical = np.percentile(edges.max(axis=2), 70)
    scores = np.tanh(edges / (typical or 1)) * np.exp(-0.5 * (OFFSETS_MM / DISTANT_MM) ** 2)
    path = _best_paths(scores)
    strength = np.take_along_axis(edges, path[..., None], axis=2)[..., 0]
    # Single sectors follow a rib or the catheter for a while; the wall moves them all at once.
    moves = np.sort(np.diff(OFFSETS_MM[path], axis=0), axis=1)
    spare = moves.shape[1] // 8
    return WallSignal(np.r_[0, np.cumsum(moves[:, spare:-spare].mean(axis=1))], np.median(strength, axis=1))


def _edge_profiles(views: BorderViews, static: VentricleMesh) -> FloatArray:
    """(views, sectors, offsets): how sharply the values fall outwards."""
    outline = extract_silhouettes(static, views.matrices)
    # An outline starts at its right-most point, which jumps between views; sectors must keep their direction.
    spokes = outline.pixels - outline.pixels.mean(axis=1, keepdims=True)
    starts = np.abs(np.arctan2(spokes[..., 0], spokes[..., 1])).argmin(axis=1)
    profiles = []
    for view, image in enumerate(views.subtracted):
        reach = OFFSETS_MM / outline.mm_per_pixel[view]
        pixels = outline.pixels[view].T[..., None] + outline.normals[view].T[..., None] * reach
        profiles.append(np.roll(interpolate(image, pixels[::-1]), -starts[view], axis=0))
    sectors = ndimage.gaussian_filter1d(profiles, POINTS_PER_SECTOR / 2, axis=1, mode="wrap")[:, ::POINTS_PER_SECTOR]
    slopes = -np.gradient(sectors, axis=2)
    fine, coarse = (ndimage.gaussian_filter1d(slopes, width / STEP_MM, mode="nearest") for width in EDGE_BAND_MM)
    return fine - coarse


def _best_paths(scores: FloatArray) -> IntArray:
    """(views, sectors) the offsets' indices with the highest summed score less the cost of moving (Viterbi)."""
    views, sectors, offsets = scores.shape
    # More views may mean more beats rather than shorter steps, so they never stiffen the path.
    density = min(views / USUAL_VIEWS, 1)
    reach = int(np.ceil(FASTEST_MM / STEP_MM / density))
    moves = np.arange(-reach, reach + 1)
    costs = STIFFNESS * (moves * STEP_MM * density) ** 2
    before = (np.arange(offsets)[:, None] + moves).clip(0, offsets - 1)
    total, origins = scores[0], []
    for score in scores[1:]:
        candidates = total[:, before] - costs
        origins.append(before[np.arange(offsets), candidates.argmax(axis=2)])
        total = candidates.max(axis=2) + score
    path = [total.argmax(axis=1)]
    for origin in reversed(origins):
        path.append(origin[np.arange(sectors), path[-1]])
    return np.array(path[::-1])
