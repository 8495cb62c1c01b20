"""From positions back to material coordinates, by Newton's method."""

import numpy as np
from scipy.spatial import KDTree

from LVCommon.arrays import FloatArray
from LVDeformationLib.ventricle.mesh import MID_WALL, Mesh, material_grid

LARGEST_STEP = 0.1
NEAREST_TO_APEX = 1e-6
TOLERANCE_MM = 1e-7
NEWTON_STEPS = 25


def material_coordinates(
    mesh: Mesh, parameters: FloatArray, points: FloatArray, start: FloatArray | None = None
) -> FloatArray:
    """Material coordinates (n, 3) of ``points`` (n, 3) in the shape ``parameters`` (size, 3).

    Points in the cavity, outside the wall and above the base get coordinates beyond 0 to 1. Near the long axis that
    extension is not one to one, and the result is the closest match found. ``start`` is the answer for nearby points.
    """
    material = closest_on_layer(mesh, parameters, points, MID_WALL)[0] if start is None else start
    best, best_miss = material.copy(), np.full(len(points), np.inf)
    active = np.arange(len(points))
    for _ in range(NEWTON_STEPS):
        positions, jacobians = mesh.evaluate(parameters, material)
        residuals = points[active] - positions
        miss = np.linalg.norm(residuals, axis=1)
        better = miss < best_miss[active]
        best[active[better]], best_miss[active[better]] = material[better], miss[better]
        unsolved = miss > TOLERANCE_MM
        if not unsolved.any():
            break
        active = active[unsolved]
        material = _step(material[unsolved], jacobians[unsolved], residuals[unsolved])
    return best


def closest_on_layer(
    mesh: Mesh,
    parameters: FloatArray,
    points: FloatArray,
    w: float | FloatArray,
    start: FloatArray | None = None,
    steps: int = 3,
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Feet of ``points`` (n, 3) on the surface at depth ``w`` (one value, or one for each point).

    Returns their material coordinates, positions and outward unit normals, each (n, 3). The surface continues above
    the base, where ``v`` is negative. ``start`` is an earlier answer, and saves the coarse search.
    """
    material = _nearest_on_grid(mesh, parameters, points, np.broadcast_to(w, len(points))) if start is None else start
    positions, jacobians = mesh.evaluate(parameters, material)
    for _ in range(steps):
        material = _step(material, jacobians[..., :2], points - positions)
        positions, jacobians = mesh.evaluate(parameters, material)
    normals = np.cross(jacobians[..., 0], jacobians[..., 1])
    return material, positions, normals / np.linalg.norm(normals, axis=1, keepdims=True)


def _nearest_on_grid(mesh: Mesh, parameters: FloatArray, points: FloatArray, w: FloatArray) -> FloatArray:
    material = np.empty((len(points), 3))
    for depth in np.unique(w):
        grid = material_grid(np.arange(24) / 24, np.linspace(0, 0.98, 16), [depth])
        chosen = w == depth
        material[chosen] = grid[KDTree(mesh.evaluate(parameters, grid)[0]).query(points[chosen])[1]]
    return material


def _step(material: FloatArray, jacobians: FloatArray, residuals: FloatArray) -> FloatArray:
    """One Gauss-Newton step, taken on a flat disc centered on the apex, where (u, v) themselves are singular."""
    radius, angle = 1 - material[:, 1], 2 * np.pi * material[:, 0]
    scaled = jacobians.copy()
    scaled[..., 0] /= 2 * np.pi * radius[:, None]
    transposed = scaled.transpose(0, 2, 1)
    normal_matrices = transposed @ scaled + 1e-9 * np.eye(scaled.shape[2])
    step = np.linalg.solve(normal_matrices, transposed @ residuals[..., None])[..., 0]
    step *= (LARGEST_STEP / np.maximum(np.hypot(step[:, 0], step[:, 1]), LARGEST_STEP))[:, None]
    outward = radius - step[:, 1]
    moved = material.copy()
    moved[:, 0] = (angle + np.arctan2(step[:, 0], outward)) / (2 * np.pi) % 1
    moved[:, 1] = 1 - np.maximum(np.hypot(step[:, 0], outward), NEAREST_TO_APEX)
    if step.shape[1] == 3:
        moved[:, 2] += step[:, 2]
    return moved
