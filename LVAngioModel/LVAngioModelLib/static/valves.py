"""The necks of the blood pool: at the aortic valve and, if the atrium is opacified, at the mitral valve."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from scipy.sparse import coo_array
from scipy.sparse.csgraph import dijkstra

from LVAngioModelLib.static.pool import VOXEL_MM, points_of
from LVCommon.arrays import BoolArray, FloatArray, unit
from LVCommon.volume import Volume

LEAST_AORTA_RADIUS_MM = 4.0
LEAST_AORTA_MM = 18.0
"""A narrow stretch shorter than this is a corner of the ventricle."""
NECK_SEARCH_MM = 30.0
NECK_TOLERANCE_MM = 0.5
OUTFLOW_TRACT_MM = 6
LEAST_ATRIAL_BULGE_MM = 1.5


@dataclass(frozen=True, eq=False)
class Valve:
    """A disc across the blood pool, LPS mm."""

    centre: FloatArray
    normal: FloatArray
    """Points out of the ventricle."""
    radius_mm: float

    def beyond_mm(self, points: FloatArray) -> FloatArray:
        """How far (..., 3) points lie past the valve's plane."""
        return (points - self.centre) @ self.normal

    def aside_mm(self, points: FloatArray) -> FloatArray:
        """How far (..., 3) points lie from the valve's axis."""
        return np.linalg.norm(np.cross(points - self.centre, self.normal), axis=-1)


def find_aortic_valve(depth: Volume, centre: FloatArray) -> Valve | None:
    """The first neck on the way from the (3,) middle of the cavity up the aorta; None if no aorta is opacified.

    `depth` holds each voxel's distance in mm to the outside of the blood pool.
    """
    path = _centre_line(depth, centre)
    radii = ndimage.gaussian_filter1d(depth.sample(path), 1.5, mode="nearest")
    usable = len(path) - 10
    if usable < LEAST_AORTA_MM:
        return None
    narrow = np.flatnonzero(radii[:usable] < max(0.8 * radii[0], radii[:usable].min() + NECK_TOLERANCE_MM))[0]
    stretch = radii[narrow : min(narrow + int(NECK_SEARCH_MM), usable)]
    narrowest = np.flatnonzero(stretch <= stretch.min() + NECK_TOLERANCE_MM)
    # The outflow tract is a short tube, and the valve lies at its far end, where the sinuses begin.
    neck = narrow + min(narrowest[-1], narrowest[0] + OUTFLOW_TRACT_MM)
    if len(path) - neck < LEAST_AORTA_MM:
        return None
    return Valve(path[neck], unit(path[neck + 14] - path[max(neck - 2, 0)]), float(radii[neck]))


def _centre_line(depth: Volume, centre: FloatArray) -> FloatArray:
    """(N, 3) points 1 mm apart, along the deepest path to the end of the pool that lies highest."""
    core = depth.voxels >= LEAST_AORTA_RADIUS_MM
    points, slowness = points_of(depth, core), depth.voxels[core] ** -3.0
    if len(points) == 0:
        return centre[None]
    number = np.pad(np.where(core, np.cumsum(core).reshape(core.shape) - 1, -1), 1, constant_values=-1)
    steps = np.argwhere(np.ones((3, 3, 3)))[:13] - 1
    neighbours = number[tuple(np.moveaxis(np.argwhere(core)[:, None] + 1 + steps, -1, 0))]
    here, step = np.nonzero(neighbours >= 0)
    there = neighbours[here, step]
    costs = np.linalg.norm(steps, axis=1)[step] * (slowness[here] + slowness[there])
    start = int(np.linalg.norm(points - centre, axis=1).argmin())
    graph = coo_array((costs, (here, there)), shape=(len(points),) * 2)
    reached, previous = dijkstra(graph, directed=False, indices=start, return_predecessors=True)
    nodes = [int(np.where(np.isfinite(reached), points[:, 2] + depth.voxels[core], -np.inf).argmax())]
    while nodes[-1] != start:
        nodes.append(previous[nodes[-1]])
    path = ndimage.gaussian_filter1d(points[nodes[::-1]], 4 / VOXEL_MM, axis=0, mode="nearest")
    along = np.append(0, np.cumsum(np.linalg.norm(np.diff(path, axis=0), axis=1)))
    return np.column_stack([np.interp(np.arange(0, along[-1] + 1e-6), along, column) for column in path.T])


def find_mitral_neck(depth: Volume, centre: FloatArray, towards_base: FloatArray) -> Valve | None:
    """The waist between ventricle and atrium; None if the pool simply ends, as it does when the valve is tight."""
    across = np.linalg.svd(towards_base[None])[2][1:]
    distances, sideways = np.arange(0, 80.0), np.mgrid[-12:13:2, -12:13:2].reshape(2, -1).T @ across
    depths = depth.sample(centre + distances[:, None, None] * towards_base + sideways)
    radii = depths.max(axis=1)
    bulge = np.maximum.accumulate(radii[::-1])[::-1] - radii
    bulge[np.minimum.accumulate(radii) < LEAST_AORTA_RADIUS_MM] = 0
    neck = int(bulge.argmax())
    if bulge[neck] < LEAST_ATRIAL_BULGE_MM:
        return None
    return Valve(centre + neck * towards_base + sideways[depths[neck].argmax()], towards_base, float(radii[neck]))


def cut_at(mask: BoolArray, box: Volume, valve: Valve, centre: FloatArray) -> BoolArray:
    """The part of a mask that holds a (3,) point once the vessel beyond a valve is taken away."""
    points = points_of(box, mask)
    beyond = valve.beyond_mm(points)
    kept = mask.copy()
    kept[mask] = (beyond < 0) | (valve.aside_mm(points) > valve.radius_mm + 6 + beyond)
    labels, _ = ndimage.label(kept)
    own = labels[kept][np.linalg.norm(points_of(box, kept) - centre, axis=1).argmin()]
    return np.asarray(labels == own)
