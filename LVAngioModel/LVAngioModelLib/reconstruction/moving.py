"""Voxels that move with the ventricle: each view is read where the tissue was when it was taken (Schäfer 2006)."""

from collections.abc import Sequence
from functools import partial
from itertools import product

import numpy as np
from scipy.spatial import KDTree

from LVAngioModelLib.beats.beats import Beats, check_phase
from LVAngioModelLib.mesh.ventricle import BeatingMesh, VentricleMesh, interpolation_weights
from LVAngioModelLib.motion.chen import thin_plate_spline
from LVAngioModelLib.reconstruction.backprojection import Job
from LVAngioModelLib.reconstruction.fdk import reconstruct
from LVAngioModelLib.reconstruction.filtering import FilteredViews
from LVAngioModelLib.reconstruction.grid import Grid
from LVAngioModelLib.sweep.projection import homogeneous
from LVAngioModelLib.sweep.sweep import Sweep
from LVCommon.arrays import BoolArray, FloatArray, IntArray, apply_affine
from LVCommon.progress import Progress, silent
from LVCommon.sampling import INSIDE
from LVCommon.surfaces import vertex_normals
from LVCommon.volume import Volume

CELL_MM = 4.0
"""The motion is linear within cubes of about this size."""
FOLLOWS_MM = 8.0
STILL_MM = 28.0
"""Outside the cavity, the motion fades between these distances."""
SMOOTHING_MM = 0.1
"""Keeps the spline regular where vertices meet."""
VOXELS_AT_ONCE = 2**15
CORNERS = np.array(list(product((0, 1), repeat=3)))


def reconstruct_at_phase(
    sweep: Sweep, beats: Beats, heart: BeatingMesh, phase: float, grid: Grid, progress: Progress = silent
) -> Volume:
    """As `reconstruct`, with the ventricle standing still at ``phase`` (0 to 1, from the R wave)."""
    check_phase(phase)
    return reconstruct(sweep, grid, progress, partial(MovingSums, heart, beats.phases, phase))


class MovingSums:
    """The cubes of an upright grid's voxels that lie near the ventricle, back-projected one voxel at a time."""

    def __init__(
        self, heart: BeatingMesh, view_phases: FloatArray, phase: float, views: FilteredViews, grid: Grid
    ) -> None:
        mesh, side = heart.mesh_at(phase), max(round(CELL_MM / grid.voxel_mm), 1)
        cells = _moving_cells(mesh, grid, side)
        nodes, corners = np.unique((cells[:, None] + CORNERS).reshape(-1, 3), axis=0, return_inverse=True)
        self._paths = _carried(apply_affine(grid.index_to_lps, nodes * side), mesh, heart.vertices)
        self._phase_weights = interpolation_weights(len(heart.vertices), view_phases)
        self._matrices, self._corners, self._firsts = views.matrices, corners.reshape(-1, len(CORNERS)), cells * side
        self._offsets = np.argwhere(np.ones((side,) * 3))
        fractions = self._offsets / side
        self._trilinear = np.where(CORNERS[:, None], fractions, 1 - fractions).prod(axis=2).astype(np.float32)
        self._values = np.zeros((len(cells), side**3), np.float32)
        length = max(VOXELS_AT_ONCE // side**3, 1)
        self._blocks = [slice(start, start + length) for start in range(0, len(cells), length)]

    def additions(self, batch: range, images: Sequence[FloatArray]) -> list[Job]:
        points = np.tensordot(self._phase_weights[batch], self._paths, 1)
        at_nodes = np.empty((len(batch), 3, points.shape[1]), np.float32)
        for own, matrix, nodes in zip(at_nodes, self._matrices[batch], points, strict=True):
            columns, rows, depths = homogeneous(matrix, nodes).T
            own[:] = columns / depths, rows / depths, depths**-2
        return [partial(self._add, block, images, at_nodes) for block in self._blocks]

    def _add(self, block: slice, images: Sequence[FloatArray], at_nodes: FloatArray) -> None:
        """`at_nodes` (views, 3, nodes) are each node's column, row and weight."""
        width, height = images[0].shape
        at_corners = at_nodes.take(self._corners[block], axis=2)
        is_inside = at_corners[:, :2].min() > 1 and np.all(at_corners.max(axis=(0, 2, 3))[:2] < (width - 2, height - 2))
        for image, own in zip(images, at_corners, strict=True):
            columns, rows, weights = own @ self._trilinear
            if not is_inside:
                columns, rows = columns.clip(0, width - 1 - INSIDE), rows.clip(0, height - 1)
            whole = np.floor(columns)
            columns -= whole
            pixels = whole.astype(np.int32)
            pixels *= height
            pixels += rows.astype(np.int32)
            places = pixels.astype(np.intp)
            low, high = (image.ravel()[offset:].take(places, mode="wrap") for offset in (0, height))
            high -= low
            high *= columns
            high += low
            high *= weights
            self._values[block] += high

    def store(self, voxels: FloatArray, columns: BoolArray, slices: BoolArray) -> None:
        for block in self._blocks:
            indices = (self._firsts[block, None] + self._offsets).reshape(-1, 3).T.copy()
            kept = indices.max(axis=0) < len(voxels)
            i, j, k = indices[:, kept]
            voxels[i, j, k] = self._values[block].ravel()[kept] * (columns[i, j] & slices[k])


def _outside_mm(mesh: VentricleMesh, points: FloatArray) -> FloatArray:
    """About how far (n, 3) points lie outside the cavity; 0 inside."""
    distances, nearest = KDTree(mesh.vertices).query(points)
    outwards = np.sum((points - mesh.vertices[nearest]) * vertex_normals(mesh.vertices, mesh.faces)[nearest], axis=1)
    return np.where(outwards > 0, distances, 0)


def _moving_cells(mesh: VentricleMesh, grid: Grid, side: int) -> IntArray:
    """(n, 3) indices of the cubes of ``side`` voxels that move."""
    indices = apply_affine(np.linalg.inv(grid.index_to_lps), mesh.vertices)
    margin = STILL_MM / grid.voxel_mm
    first = ((indices.min(axis=0) - margin).clip(0) // side).astype(int)
    last = ((indices.max(axis=0) + margin).clip(None, grid.size - 1) // side).astype(int)
    cells = first + np.argwhere(np.ones((last + 1 - first).clip(0), bool))
    return cells[_outside_mm(mesh, apply_affine(grid.index_to_lps, (cells + 0.5) * side)) < STILL_MM]


def _carried(points: FloatArray, mesh: VentricleMesh, shapes: FloatArray) -> FloatArray:
    """(P, n, 3) where (n, 3) points go as the mesh takes its (P, V, 3) shapes; they stay still far from the cavity."""
    moves = thin_plate_spline(mesh.vertices, (shapes - mesh.vertices).swapaxes(0, 1), points, SMOOTHING_MM)
    fade = np.cos(np.pi / 2 * ((_outside_mm(mesh, points) - FOLLOWS_MM) / (STILL_MM - FOLLOWS_MM)).clip(0, 1)) ** 2
    return np.ascontiguousarray(points + fade[:, None] * moves.swapaxes(0, 1))
