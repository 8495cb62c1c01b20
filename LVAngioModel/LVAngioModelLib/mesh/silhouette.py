"""The outer contour of a projected mesh (Chen 2011, section 2.1), for many views at once."""

from dataclasses import dataclass

import numpy as np

from LVAngioModelLib.mesh.outlines import Silhouettes
from LVAngioModelLib.mesh.ventricle import VentricleMesh
from LVAngioModelLib.sweep.projection import pixel_size_at
from LVCommon.arrays import FloatArray, IntArray, unit

POINT_COUNT = 96
"""About one point for each 2.5 mm of an adult ventricle's outline."""


@dataclass(frozen=True, eq=False)
class _Pieces:
    """Directed parts of mesh edges, with the mesh on their left. Nodes are projected vertices or crossings."""

    view: IntArray
    ends: IntArray
    span: FloatArray
    nodes: IntArray
    corners: FloatArray


def extract_silhouettes(
    mesh: VentricleMesh,
    matrices: FloatArray,
    vertices: FloatArray | None = None,
    views: IntArray | None = None,
    point_count: int = POINT_COUNT,
) -> Silhouettes:
    """Outline a mesh in the views of (B, 3, 4) normalized matrices, at (B, V, 3) `vertices` or else its own.

    `views` numbers the matrices within their sweep; by default they are the whole sweep.
    """
    count = len(matrices)
    if vertices is None:
        vertices = np.broadcast_to(mesh.vertices, (count, *mesh.vertices.shape))
    homogeneous = matrices[:, :, :3] @ vertices.transpose(0, 2, 1) + matrices[:, :, 3:]
    x, y = homogeneous[:, 0] / homogeneous[:, 2], homogeneous[:, 1] / homogeneous[:, 2]
    pieces = _split_at_crossings(*_candidate_edges(mesh, x, y), x, y)
    piece, along = _space_evenly(pieces, _follow_rightmost(pieces, count), point_count)
    corners, span = pieces.corners[piece], pieces.span[piece]
    pixels = corners[:, :, 0] + along[..., None] * (corners[:, :, 1] - corners[:, :, 0])
    tangents = unit(np.roll(pixels, -1, axis=1) - np.roll(pixels, 1, axis=1))
    return Silhouettes(
        mesh=mesh,
        views=np.arange(count) if views is None else views,
        matrices=matrices,
        vertices=vertices,
        pixels=pixels,
        normals=np.stack([tangents[..., 1], -tangents[..., 0]], axis=-1),
        ends=pieces.ends[piece],
        fractions=span[..., 0] + along * (span[..., 1] - span[..., 0]),
        mm_per_pixel=pixel_size_at(matrices, mesh.vertices.mean(axis=0)),
    )


def _candidate_edges(mesh: VentricleMesh, x: FloatArray, y: FloatArray) -> tuple[IntArray, IntArray]:
    """The view and directed ends of each edge whose two triangles are projected to the same side of it."""
    x, y = np.ascontiguousarray(x.T), np.ascontiguousarray(y.T)
    a, b, c = mesh.faces.T
    anticlockwise = (x[b] - x[a]) * (y[c] - y[a]) > (y[b] - y[a]) * (x[c] - x[a])
    edges, sides = mesh.edges
    view, edge = np.nonzero((anticlockwise[sides[:, 0]] != anticlockwise[sides[:, 1]]).T)
    return view, np.where(anticlockwise[sides[edge, 0], view, None], edges[edge], edges[edge, ::-1])


def _overlapping_boxes(view: IntArray, corners: FloatArray) -> tuple[IntArray, IntArray]:
    """The pairs of edges in one view whose bounding boxes overlap, found by a sweep along x."""
    low, high = np.minimum(corners[:, 0], corners[:, 1]), np.maximum(corners[:, 0], corners[:, 1])
    apart = view * (high[:, 0].max() - low[:, 0].min() + 1)
    order = np.argsort(low[:, 0] + apart)
    rank = np.arange(len(order))
    counts = np.searchsorted((low[:, 0] + apart)[order], (high[:, 0] + apart)[order], side="right") - rank - 1
    first = np.repeat(order, counts)
    second = order[np.arange(counts.sum()) + np.repeat(rank + 1 - (np.cumsum(counts) - counts), counts)]
    overlap = (low[first, 1] <= high[second, 1]) & (low[second, 1] <= high[first, 1])
    return first[overlap], second[overlap]


def _cross(a: FloatArray, b: FloatArray) -> FloatArray:
    return a[..., 0] * b[..., 1] - a[..., 1] * b[..., 0]


def _crossings(view: IntArray, ends: IntArray, corners: FloatArray) -> tuple[IntArray, FloatArray]:
    """(2, C) pairs of edges that cross in projection, and how far along each of them."""
    first, second = _overlapping_boxes(view, corners)
    separate = (ends[first, :, None] != ends[second, None, :]).all(axis=(1, 2))
    pairs = np.stack([first[separate], second[separate]])
    directions = corners[pairs, 1] - corners[pairs, 0]
    with np.errstate(divide="ignore", invalid="ignore"):
        along = _cross(corners[pairs[1], 0] - corners[pairs[0], 0], directions[::-1]) / _cross(*directions)
    crossing = ((along > 0) & (along < 1)).all(axis=0)
    return pairs[:, crossing], along[:, crossing]


def _split_at_crossings(view: IntArray, ends: IntArray, x: FloatArray, y: FloatArray) -> _Pieces:
    corners = np.stack([x[view[:, None], ends], y[view[:, None], ends]], axis=-1)
    pairs, along = _crossings(view, ends, corners)
    edge = np.concatenate([np.repeat(np.arange(len(view)), 2), pairs.ravel()])
    fraction = np.concatenate([np.tile([0.0, 1.0], len(view)), along.ravel()])
    node = np.concatenate([(view[:, None] * x.shape[1] + ends).ravel(), x.size + np.tile(np.arange(pairs.shape[1]), 2)])
    order = np.argsort(2 * edge + fraction, kind="stable")
    stops = np.column_stack([order[:-1], order[1:]])[np.diff(edge[order]) == 0]
    edge, span = edge[stops[:, 0]], fraction[stops]
    start, direction = corners[edge, :1], corners[edge, 1:] - corners[edge, :1]
    return _Pieces(view[edge], ends[edge], span, node[stops], start + span[..., None] * direction)


def _rightmost_turn(pieces: _Pieces, nodes: IntArray, headings: FloatArray) -> IntArray:
    """The piece that leaves each node farthest to the right of a heading."""
    order = np.argsort(pieces.nodes[:, 0], kind="stable")
    first, last = (np.searchsorted(pieces.nodes[order, 0], nodes, side=side) for side in ("left", "right"))
    chosen = order[first]
    forks = np.flatnonzero(last - first > 1)
    choices = order[np.minimum(first[forks, None] + np.arange((last - first).max()), last[forks, None] - 1)]
    leaving, arriving = pieces.corners[choices, 1] - pieces.corners[choices, 0], headings[forks, None]
    turns = np.arctan2(_cross(arriving, leaving), np.sum(arriving * leaving, axis=-1))
    chosen[forks] = choices[np.arange(len(forks)), turns.argmin(axis=1)]
    return chosen


def _follow_rightmost(pieces: _Pieces, view_count: int) -> IntArray:
    """(B, S) the pieces around the outside of each view from its right-most point, padded with -1."""
    by_x = np.lexsort((pieces.corners[:, 0, 0], pieces.view))
    extreme = by_x[np.searchsorted(pieces.view[by_x], np.arange(view_count), side="right") - 1]
    current = _rightmost_turn(pieces, pieces.nodes[extreme, 0], np.tile([0.0, 1.0], (view_count, 1)))
    successor = np.append(_rightmost_turn(pieces, pieces.nodes[:, 1], np.diff(pieces.corners, axis=1)[:, 0]), -1)
    visited = np.zeros(len(successor), dtype=bool)
    path = []
    while current.max() >= 0:
        path.append(current)
        visited[current] = True
        current = np.where(visited[successor[current]], -1, successor[current])
    return np.column_stack(path)


def _space_evenly(pieces: _Pieces, path: IntArray, point_count: int) -> tuple[IntArray, FloatArray]:
    """The (B, N) piece of each evenly spaced point, and how far along that piece it lies."""
    lengths = np.where(path < 0, 0.0, np.linalg.norm(np.diff(pieces.corners, axis=1)[:, 0], axis=-1)[path])
    reached = np.cumsum(lengths)
    perimeters = lengths.sum(axis=1, keepdims=True)
    wanted = np.cumsum(perimeters)[:, None] - perimeters * (1 - (np.arange(point_count) + 0.5) / point_count)
    step = np.searchsorted(reached, wanted)
    return path.ravel()[step], 1 - (reached[step] - wanted) / lengths.ravel()[step]
