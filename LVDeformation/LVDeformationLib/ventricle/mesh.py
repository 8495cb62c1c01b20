"""Remme's bicubic-Hermite-linear mesh: topology and basis functions, with no shape of its own.

Material coordinates ``(u, v, w)`` span the whole mesh, whatever its element counts:

- ``u`` goes once round from mid-septum, anticlockwise seen from the apex, and has period 1;
- ``v`` is 0 at the base and 1 at the apex, and extends linearly below 0;
- ``w`` is 0 on the endocardium and 1 on the epicardium, and extends linearly both ways.

A field is an array of parameters ``(..., mesh.size, components)``. Its rows run over layer (endocardium first), ring
(base first), node round the ring, and then value, d/dxi1, d/dxi2, d2/dxi1dxi2, where xi is the element's own
coordinate. A shape on the paper's mesh is (160, 3): 40 nodes, 480 parameters.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from LVCommon.arrays import FloatArray, IntArray

LAYERS = 2
PARAMETERS_PER_NODE = 4
ENDO, MID_WALL, EPI = 0.0, 0.5, 1.0

# Coefficients of 1, xi, xi^2, xi^3 (rows) in the functions for start value, start slope, end value, end slope.
_HERMITE = np.array([[1.0, 0, 0, 0], [0, 1, 0, 0], [-3, -2, 3, -1], [2, 1, -2, 1]])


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
        count = len(material)
        round_ring = self._around_basis(material[:, 0], order[0]).reshape(count, 1, self.around, 1, 2)
        down_wall = self._along_basis(material[:, 1], order[1])
        meridian = _linear_basis(material[:, 2], order[2])[:, :, None] * down_wall[:, None]
        # As a product of matrices, since NumPy broadcasts slowly over axes of two.
        ring = (round_ring * np.eye(2)[:, None, :, None]).reshape(count, 2, self.around * PARAMETERS_PER_NODE)
        return (meridian.reshape(count, LAYERS * (self.along + 1), 2) @ ring).reshape(count, self.size)

    def gradient_basis(self, material: FloatArray) -> FloatArray:
        """Matrices (3, n, size) giving d/du, d/dv and d/dw of a field."""
        return np.stack([self.basis(material, order) for order in ((1, 0, 0), (0, 1, 0), (0, 0, 1))])

    def evaluate(self, parameters: FloatArray, material: FloatArray) -> tuple[FloatArray, FloatArray]:
        """One field (size, 3) at many points: values (n, 3) and Jacobians (n, 3, 3), columns d/du, d/dv, d/dw.

        Several times faster than the basis matrices, for points that are used only once.
        """
        count = len(material)
        by_ring = parameters.reshape(LAYERS, self.along + 1, self.around, 2, 2, 3).transpose(1, 3, 2, 4, 0, 5)
        by_ring = by_ring.reshape(2 * (self.along + 1), -1)
        round_ring = np.stack([self._around_basis(material[:, 0], order) for order in (0, 1)], axis=1)
        ring, ring_slope = (
            (self._along_basis(material[:, 1], order) @ by_ring).reshape(count, 2 * self.around, 3 * LAYERS)
            for order in (0, 1)
        )
        layers = np.concatenate([round_ring @ ring, round_ring[:, :1] @ ring_slope], axis=1)
        across = layers[..., 3:] - layers[..., :3]
        blended = layers[..., :3] + material[:, 2, None, None] * across
        return blended[:, 0], np.stack([blended[:, 1], blended[:, 2], across[:, 0]], axis=2)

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
        return self._projector @ values

    @cached_property
    def _projector(self) -> FloatArray:
        values = self.basis(self.samples) @ self.free
        return self.free @ np.linalg.solve(values.T @ values, values.T)

    def _around_basis(self, u: FloatArray, order: int) -> FloatArray:
        scaled = u * self.around
        element = np.floor(scaled)
        return _hermite_rows(element.astype(int), scaled - element, self.around, order) * self.around**order

    def _along_basis(self, v: FloatArray, order: int) -> FloatArray:
        scaled = np.maximum(v, 0) * self.along
        element = np.minimum(scaled.astype(int), self.along - 1)
        rows = _hermite_rows(element, scaled - element, self.along + 1, order) * self.along**order
        if order == 0:
            rows[:, 1] += np.minimum(v, 0) * self.along
        elif order > 1:
            rows[v < 0] = 0
        return rows


def material_grid(u: FloatArray | list[float], v: FloatArray | list[float], w: FloatArray | list[float]) -> FloatArray:
    """Every combination (len(w) * len(v) * len(u), 3) of the coordinates, with ``u`` running fastest."""
    return np.stack(np.meshgrid(w, v, u, indexing="ij")[::-1], axis=-1).reshape(-1, 3).astype(float)


def on_layer(material: FloatArray, w: float) -> FloatArray:
    """The points (n, 3) with the same ``u`` and ``v`` at depth ``w``."""
    return np.column_stack([material[:, :2], np.full(len(material), w)])


def _hermite_rows(element: IntArray, xi: FloatArray, node_count: int, order: int) -> FloatArray:
    coefficients = _HERMITE
    for _ in range(order):
        coefficients = coefficients[1:] * np.arange(1, len(coefficients))[:, None]
    rows = np.zeros((len(xi), 2 * node_count))
    columns = (2 * element[:, None] + np.arange(4)) % (2 * node_count)
    rows[np.arange(len(xi))[:, None], columns] = np.vander(xi, len(coefficients), increasing=True) @ coefficients
    return rows


def _linear_basis(w: FloatArray, order: int) -> FloatArray:
    if order == 0:
        return np.column_stack([1 - w, w])
    return np.tile([-1.0, 1.0] if order == 1 else [0.0, 0.0], (len(w), 1))


def _gauss(elements: int, order: int) -> tuple[FloatArray, FloatArray]:
    points, weights = np.polynomial.legendre.leggauss(order)
    positions = (np.arange(elements)[:, None] + (points + 1) / 2) / elements
    return positions.ravel(), np.tile(weights, elements) / (2 * elements)
