"""Motion-compensated reconstruction: each view is read where the tissue was when that view was taken (Schäfer 2006).

Only the voxels near the ventricle move, so only they are back-projected one by one; the rest is the ungated volume.
"""

from functools import partial
from itertools import product

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from LVAngioModelLib.beats.beats import Beats
from LVAngioModelLib.mesh.ventricle import BeatingMesh, VentricleMesh
from LVAngioModelLib.reconstruction.fdk import back_project, field_of_view, filtered_views
from LVAngioModelLib.reconstruction.filtering import FilteredViews
from LVAngioModelLib.reconstruction.grid import Grid
from LVAngioModelLib.sweep.sampling import BilinearImage
from LVAngioModelLib.sweep.sweep import Sweep
from LVCommon.arrays import FloatArray, IntArray, apply_affine
from LVCommon.errors import InputError
from LVCommon.progress import Progress, part, silent
from LVCommon.surfaces import vertex_normals
from LVCommon.threads import thread_pool
from LVCommon.volume import Volume

CELL_MM = 4.0
"""The motion is linear within cubes of about this size."""
FOLLOWS_MM = 8.0
STILL_MM = 28.0
"""Outside the cavity, the motion fades between these distances."""
VIEWS_AT_ONCE = 8
VOXELS_AT_ONCE = 2**15
CORNERS = np.array(list(product((0, 1), repeat=3)))


def reconstruct_at_phase(
    sweep: Sweep,
    beats: Beats,
    heart: BeatingMesh,
    phase: float,
    grid: Grid,
    progress: Progress = silent,
    resolution_mm: float | None = None,
) -> Volume:
    """As `reconstruct`, with the ventricle standing still at ``phase`` (0 to 1, from the R wave)."""
    if not 0 <= phase <= 1:
        raise InputError(f"The phase must be from 0 to 1, as a part of the beat from the R wave; not {phase:g}.")
    upright, transposition = grid.upright(sweep.orbit.axis)
    views = filtered_views(sweep, upright, resolution_mm)
    columns, slices = field_of_view(sweep, views, upright)
    voxels = back_project(views, upright, columns, slices, part(progress, 0, 0.6))

    side = max(round(CELL_MM / grid.voxel_mm), 1)
    mesh = heart.mesh_at(phase)
    cells = _moving_cells(mesh, upright, side)
    if len(cells):
        nodes, corners = np.unique((cells[:, None] + CORNERS).reshape(-1, 3), axis=0, return_inverse=True)
        points = apply_affine(upright.index_to_lps, nodes * side)
        motion = _Motion(mesh, points, heart.at(beats.phases))
        sums = _sum_moving(views, motion, corners.reshape(-1, 8), side, part(progress, 0.6, 1))
        i, j, k = (cells[:, None] * side + _offsets(side)).reshape(-1, 3).T
        kept = np.flatnonzero(np.maximum.reduce([i, j, k]) < grid.size)
        voxels[i[kept], j[kept], k[kept]] = sums.ravel()[kept] * (columns[i[kept], j[kept]] & slices[k[kept]])
    return Volume(np.ascontiguousarray(voxels.transpose(transposition)), grid.index_to_lps)


def _offsets(side: int) -> IntArray:
    return np.argwhere(np.ones((side,) * 3))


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


class _Motion:
    """Carries fixed points along with the mesh, by a thin-plate spline that fades away from the cavity."""

    def __init__(self, mesh: VentricleMesh, points: FloatArray, vertices_by_view: FloatArray) -> None:
        middle = mesh.vertices.mean(axis=0)

        def basis(places: FloatArray) -> FloatArray:
            return np.c_[cdist(places, mesh.vertices), np.ones(len(places)), places - middle]

        count, at_mesh = len(mesh.vertices), basis(mesh.vertices)
        system = np.r_[at_mesh, np.c_[at_mesh[:, count:].T, np.zeros((4, 4))]]
        # A little smoothing keeps the system regular where vertices meet.
        system[:count, :count] -= 0.1 * np.eye(count)
        displacements = (vertices_by_view - mesh.vertices).transpose(1, 0, 2).reshape(count, -1)
        coefficients = np.linalg.solve(system, np.pad(displacements, ((0, 4), (0, 0))))
        self._coefficients = coefficients.reshape(count + 4, -1, 3).astype(np.float32)
        fade = np.cos(np.pi / 2 * ((_outside_mm(mesh, points) - FOLLOWS_MM) / (STILL_MM - FOLLOWS_MM)).clip(0, 1)) ** 2
        chunks = np.array_split(points, len(points) // 2048 + 1)
        self._basis = np.concatenate([basis(chunk).astype(np.float32) for chunk in chunks])
        self._basis *= fade.astype(np.float32)[:, None]
        self._points = points

    def at(self, views: range) -> FloatArray:
        """(views, n, 3) where the points were in those views."""
        return self._points + np.tensordot(self._basis, self._coefficients[:, views], 1).transpose(1, 0, 2)


def _sum_moving(views: FilteredViews, motion: _Motion, corners: IntArray, side: int, progress: Progress) -> FloatArray:
    """(cells, side³) back-projected values, for cells whose (cells, 8) ``corners`` are points of ``motion``."""
    fractions = _offsets(side) / side
    trilinear = np.where(CORNERS[:, None], fractions, 1 - fractions).prod(axis=2).astype(np.float32)
    sums = np.zeros((len(corners), side**3), np.float32)

    def prepare(view: int, points: FloatArray) -> tuple[BilinearImage, FloatArray]:
        columns, rows, depths = views.matrices[view, :, :3] @ points.T + views.matrices[view, :, 3:]
        return BilinearImage(views.image(view)), np.array([columns / depths, rows / depths, depths**-2], np.float32)

    def add(prepared: list[tuple[BilinearImage, FloatArray]], block: slice) -> None:
        for image, at_nodes in prepared:
            columns, rows, weights = at_nodes[:, corners[block]] @ trilinear
            weights *= image.sample(columns, rows)
            sums[block] += weights

    length = max(VOXELS_AT_ONCE // side**3, 1)
    blocks = [slice(start, start + length) for start in range(0, len(corners), length)]
    total = len(views.matrices)
    with thread_pool() as pool:
        for first in range(0, total, VIEWS_AT_ONCE):
            progress(first / total, "Compensating motion")
            batch = range(first, min(first + VIEWS_AT_ONCE, total))
            list(pool.map(partial(add, list(pool.map(prepare, batch, motion.at(batch)))), blocks))
    return sums
