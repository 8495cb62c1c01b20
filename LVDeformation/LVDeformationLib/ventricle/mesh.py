"""Remme's bicubic-Hermite-linear mesh, with no shape of its own: topology, basis functions, inverse and triangles.

Material coordinates ``(u, v, w)`` span the whole mesh, whatever its element counts:

- ``u`` goes once round from mid-septum, anticlockwise seen from the apex, and has period 1;
- ``v`` is 0 at the base and 1 at the apex, and extends linearly below 0;
- ``w`` is 0 on the endocardium and 1 on the epicardium, and extends linearly both ways.

A field is an array of parameters ``(..., mesh.size, components)``. Its rows run over layer (endocardium first), ring
(base first), node round the ring, and then value, d/dxi1, d/dxi2, d2/dxi1dxi2, where xi is the element's own
coordinate. A shape on the paper's mesh is (160, 3): 40 nodes, 480 parameters.
"""

from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
from scipy.sparse import csr_array
from scipy.spatial import KDTree

from LVCommon.arrays import FloatArray, IntArray

LAYERS = 2
PARAMETERS_PER_NODE = 4
ENDO, MID_WALL, EPI = 0.0, 0.5, 1.0
FIRST_DERIVATIVES = ((1, 0, 0), (0, 1, 0), (0, 0, 1))

# Coefficients of 1, xi, xi^2, xi^3 (rows) in the functions for start value, start slope, end value, end slope.
_HERMITE = np.array([[1.0, 0, 0, 0], [0, 1, 0, 0], [-3, -2, 3, -1], [2, 1, -2, 1]])
_DERIVATIVE = np.diag([1.0, 2, 3], 1)
_HERMITE_BY_ORDER = np.stack([_HERMITE.T, (_DERIVATIVE @ _HERMITE).T, (_DERIVATIVE @ _DERIVATIVE @ _HERMITE).T])


LARGEST_STEP = 0.1
NEAREST_TO_APEX = 1e-6
TOLERANCE_MM = 1e-7
NEWTON_STEPS = 25


@dataclass(frozen=True)
class Mesh:
    """A cup of ``around`` x ``along`` elements, one element thick. The host mesh is ``Mesh(4, 2)``."""

    around: int = 4
    along: int = 4

    @property
    def node_count(self) -> int:
        """Number of nodes, counting the coincident ones at the apex separately."""
        return LAYERS * (self.along + 1) * self.around

    @property
    def size(self) -> int:
        """Number of parameters of a scalar field."""
        return self.node_count * PARAMETERS_PER_NODE

    @cached_property
    def nodes(self) -> FloatArray:
        """Material coordinates (node_count, 3) of the nodes. Their values are ``parameters[..., ::4, :]``."""
        return material_grid(np.arange(self.around) / self.around, np.linspace(0, 1, self.along + 1), [ENDO, EPI])

    @cached_property
    def mitral_center(self) -> FloatArray:
        """Row (size,) giving the mean of a field round the endocardium's basal ring."""
        return self.basis(material_grid(_gauss(self.around, 2)[0], [0.0], [ENDO])).mean(axis=0)

    def basis(self, material: FloatArray, order: tuple[int, int, int] = (0, 0, 0)) -> FloatArray:
        """Matrix (n, size) giving a field at ``material`` (n, 3), or its derivative of ``order`` in (u, v, w)."""
        rows = np.zeros((len(material), self.size))
        np.put_along_axis(rows, *self._weights(material, order), axis=1)
        return rows

    def sparse_basis(self, material: FloatArray, order: tuple[int, int, int] = (0, 0, 0)) -> csr_array:
        """The same matrix, holding only the 32 entries of each row that belong to its element."""
        columns, weights = self._weights(material, order)
        starts = columns.shape[1] * np.arange(len(material) + 1)
        return csr_array((weights.ravel(), columns.ravel(), starts), shape=(len(material), self.size))

    def along_normals(self, material: FloatArray, normals: FloatArray, modes: FloatArray) -> FloatArray:
        """How far (n, K) each of ``modes`` (size, 3, K) moves ``material`` (n, 3) along ``normals`` (n, 3)."""
        columns, weights = self._weights(material, (0, 0, 0))
        rows = (weights.T[:, None] * normals.T.copy()).reshape(3 * weights.shape[1], -1).T
        moved = np.empty((len(material), modes.shape[2]))
        for first_column in np.unique(columns[:, 0]):
            (in_element,) = np.nonzero(columns[:, 0] == first_column)
            moved[in_element] = rows[in_element] @ modes[columns[in_element[0]]].reshape(rows.shape[1], -1)
        return moved

    def elements(self, material: FloatArray) -> IntArray:
        """The element (n,) that each of ``material`` (n, 3) lies in."""
        return self._locate(material, 0)[0]

    def gradient_basis(self, material: FloatArray) -> FloatArray:
        """Matrices (3, n, size) giving d/du, d/dv and d/dw of a field."""
        return np.stack([self.basis(material, order) for order in FIRST_DERIVATIVES])

    def evaluate(self, parameters: FloatArray, material: FloatArray) -> tuple[FloatArray, FloatArray]:
        """One field (size, 3) at many points: values (n, 3) and Jacobians (n, 3, 3), columns d/du, d/dv, d/dw.

        Several times faster than the basis matrices, for points that are used only once.
        """
        elements, around, along = self._locate(material, 1)
        local = parameters[self._element_parameters].transpose(2, 3, 1, 4, 0).take(elements, axis=-1)
        rings = np.einsum("oan,ablcn->oblcn", along, local)
        (endo, epi), slopes_round = np.einsum("obn,blcn->olcn", around, rings[0])
        slopes_down = np.einsum("bn,blcn->lcn", around[0], rings[1])
        w = material[:, 2]
        slopes = [inner + w * (outer - inner) for inner, outer in (slopes_round, slopes_down)]
        return (endo + w * (epi - endo)).T, np.array([*slopes, epi - endo]).T

    @cached_property
    def free(self) -> FloatArray:
        """Orthonormal columns (size, free count) spanning the fields that are single-valued and smooth at the apex.

        Solve for ``q`` in ``parameters = free @ q``, or the collapsed nodes tear apart.
        """
        angle = 2 * np.pi * np.arange(self.around) / self.around
        step = 2 * np.pi / self.around
        apex = np.zeros((self.around, PARAMETERS_PER_NODE, 3))
        apex[:, 0, 0] = 1
        apex[:, 2, 1:] = np.column_stack([np.cos(angle), np.sin(angle)])
        apex[:, 3, 1:] = step * np.column_stack([-np.sin(angle), np.cos(angle)])
        apex_columns = apex.reshape(-1, 3) / np.linalg.norm(apex, axis=(0, 1))
        ordinary = self.along * self.around * PARAMETERS_PER_NODE
        layer = np.zeros((self.size // LAYERS, ordinary + 3))
        layer[:ordinary, :ordinary] = np.eye(ordinary)
        layer[ordinary:, ordinary:] = apex_columns
        return np.kron(np.eye(LAYERS), layer)

    def quadrature(self, order: int = 3, across: int = 2) -> tuple[FloatArray, FloatArray]:
        """Gauss points (n, 3), ``order`` squared times ``across`` an element, and their weights (n,), summing to 1.

        With ``across=1`` the points lie at mid-wall.
        """
        (u, u_weights), (v, v_weights) = _gauss(self.around, order), _gauss(self.along, order)
        w, w_weights = _gauss(1, across)
        return material_grid(u, v, w), np.einsum("w,v,u->wvu", w_weights, v_weights, u_weights).ravel()

    @cached_property
    def samples(self) -> FloatArray:
        """Material points (n, 3) on both surfaces that determine a field; see ``project``."""
        mid_wall, _ = self.quadrature(4, 1)
        return np.vstack([on_layer(mid_wall, ENDO), on_layer(mid_wall, EPI)])

    def project(self, values: FloatArray) -> FloatArray:
        """Parameters (..., size, c) of the field closest to ``values`` (..., n, c), which are given at ``samples``."""
        return apply_basis(_projector(self), values)

    @cached_property
    def _element_parameters(self) -> IntArray:
        """Rows (elements, LAYERS, 4, 4) of a field that each element uses, by Hermite function along and around."""
        ring, node, layer, ring_end, along_slope, node_end, around_slope = np.indices(
            (self.along, self.around, LAYERS, 2, 2, 2, 2)
        )
        nodes = (layer * (self.along + 1) + ring + ring_end) * self.around + (node + node_end) % self.around
        return (PARAMETERS_PER_NODE * nodes + 2 * along_slope + around_slope).reshape(-1, LAYERS, 4, 4)

    def _locate(self, material: FloatArray, highest: int) -> tuple[IntArray, FloatArray, FloatArray]:
        """Each point's element (n,), and its Hermite functions (highest + 1, 4, n) around and along, by derivative.

        Points come last here, since NumPy is slow over short last axes.
        """
        u, v = material[:, 0] * self.around, material[:, 1] * self.along
        node, ring = np.floor(u), np.minimum(np.floor(np.maximum(v, 0)), self.along - 1)
        xi = np.concatenate([u - node, np.maximum(v - ring, 0)])
        functions = _HERMITE_BY_ORDER[: highest + 1] @ np.array([np.ones_like(xi), xi, xi * xi, xi * xi * xi])
        orders = np.arange(highest + 1)[:, None, None]
        around, along = functions[..., : len(u)] * self.around**orders, functions[..., len(u) :] * self.along**orders
        along[0, 1] += np.minimum(v, 0)
        along[2:] *= v >= 0
        return (ring * self.around + node % self.around).astype(int), around, along

    def _weights(self, material: FloatArray, order: tuple[int, int, int]) -> tuple[IntArray, FloatArray]:
        """The columns (n, 32) and values (n, 32) of the entries of ``basis`` that need not be zero."""
        elements, around, along = self._locate(material, max(order[:2]))
        w = material[:, 2]
        across = np.array([1 - w, w]) if order[2] == 0 else np.array([[-1.0], [1.0]]) * (order[2] == 1)
        weights = (across[:, None] * along[order[1]])[:, :, None] * around[order[0]]
        return self._element_parameters.reshape(-1, 32)[elements], weights.reshape(32, -1).T


def apply_basis(rows: FloatArray | csr_array, fields: FloatArray) -> FloatArray:
    """``rows`` (n, size) times ``fields`` (..., size, c), as one large product, which is faster than one for each."""
    by_parameter = np.moveaxis(fields, -2, 0)
    product = rows @ by_parameter.reshape(len(by_parameter), -1)
    return np.moveaxis(product.reshape(len(product), *by_parameter.shape[1:]), 0, -2)


def material_grid(u: FloatArray | list[float], v: FloatArray | list[float], w: FloatArray | list[float]) -> FloatArray:
    """Every combination (len(w) * len(v) * len(u), 3) of the coordinates, with ``u`` running fastest."""
    return np.stack(np.meshgrid(w, v, u, indexing="ij")[::-1], axis=-1).reshape(-1, 3).astype(float)


def on_layer(material: FloatArray, w: float) -> FloatArray:
    """The points (n, 3) with the same ``u`` and ``v`` at depth ``w``."""
    return np.column_stack([material[:, :2], np.full(len(material), w)])


@cache
def _projector(mesh: Mesh) -> FloatArray:
    values = mesh.basis(mesh.samples) @ mesh.free
    return mesh.free @ np.linalg.solve(values.T @ values, values.T)


@cache
def _gauss(elements: int, order: int) -> tuple[FloatArray, FloatArray]:
    points, weights = np.polynomial.legendre.leggauss(order)
    positions = (np.arange(elements)[:, None] + (points + 1) / 2) / elements
    return positions.ravel(), np.tile(weights, elements) / (2 * elements)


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


@cache
def triangulate(w: float, around: int = 48, along: int = 24) -> tuple[FloatArray, IntArray]:
    """Material coordinates (V, 3) and outward faces (F, 3) of the cup at depth ``w``, which is open at the base.

    The first ``around`` vertices are the basal ring and the last is the apex.
    """
    material = np.vstack([material_grid(np.arange(around) / around, np.arange(along) / along, [w]), [0, 1, w]])
    here = np.arange(around * along).reshape(along, around)
    beside = np.roll(here, -1, axis=1)
    apex = np.full(around, around * along)
    faces = [(here[:-1], beside[:-1], beside[1:]), (here[:-1], beside[1:], here[1:]), (here[-1], beside[-1], apex)]
    return material, np.vstack([np.stack(corners, axis=-1).reshape(-1, 3) for corners in faces])


def close_base(vertices: FloatArray, faces: IntArray, around: int = 48) -> tuple[FloatArray, IntArray]:
    """Close cups (..., V, 3) from ``triangulate`` with a fan from the center of the basal ring, a new last vertex."""
    ring = np.arange(around)
    fan = np.column_stack([np.roll(ring, -1), ring, np.full(around, vertices.shape[-2])])
    center = vertices[..., :around, :].mean(axis=-2, keepdims=True)
    return np.concatenate([vertices, center], axis=-2), np.vstack([faces, fan])
