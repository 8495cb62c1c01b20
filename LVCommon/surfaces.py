"""Triangle surfaces: vertices, shape (V, 3) in mm, and faces, shape (F, 3), anticlockwise seen from outside."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.sparse import csr_array
from scipy.spatial import KDTree

from LVCommon.arrays import FloatArray, IntArray, cross_first, dot_first, unit
from LVCommon.units import MM3_PER_ML

CANDIDATE_FACES = 16


def enclosed_volume_ml(vertices: FloatArray, faces: IntArray) -> FloatArray:
    """Volume inside a closed surface; negative if its faces point inwards. `vertices` may be (..., V, 3)."""
    first, second, third = _corners(vertices, faces)
    return dot_first(first, cross_first(second, third)).sum(axis=-1) / (6 * MM3_PER_ML)


def face_area_vectors(vertices: FloatArray, faces: IntArray) -> FloatArray:
    """Each face's normal times its area in mm², shape (..., F, 3). `vertices` may be (..., V, 3)."""
    first, second, third = _corners(vertices, faces)
    second -= first
    third -= first
    return np.moveaxis(cross_first(second, third) / 2, 0, -1)


def _corners(vertices: FloatArray, faces: IntArray) -> list[FloatArray]:
    """The three corners (3, ..., F) of the faces. Coordinates come first, since NumPy is slow over short last axes."""
    by_axis = np.ascontiguousarray(np.moveaxis(vertices, -1, 0))
    return [by_axis.take(corner, axis=-1) for corner in faces.T]


def vertex_area_vectors(vertices: FloatArray, faces: IntArray) -> FloatArray:
    """A third of the area vectors of the faces round each vertex, shape (..., V, 3): the gradient of the volume."""
    incidence = csr_array(
        (np.full(faces.size, 1 / 3), faces.ravel(), np.arange(0, faces.size + 1, 3)),
        shape=(len(faces), vertices.shape[-2]),
    )
    by_face = np.moveaxis(face_area_vectors(vertices, faces), -2, 0)
    return np.moveaxis((incidence.T @ by_face.reshape(len(faces), -1)).reshape(-1, *by_face.shape[1:]), 0, -2)


def vertex_normals(vertices: FloatArray, faces: IntArray) -> FloatArray:
    """Outward unit normals, shape (..., V, 3)."""
    return unit(vertex_area_vectors(vertices, faces))


def distance_to_surface(points: FloatArray, vertices: FloatArray, faces: IntArray) -> FloatArray:
    """Distance in mm from each point, shape (N, 3), to the nearest point of a surface with fairly even triangles."""
    triangles = vertices[faces]
    _, nearest = KDTree(triangles.mean(axis=1)).query(points, min(CANDIDATE_FACES, len(faces)))
    corners = triangles[nearest.reshape(len(points), -1)] - points[:, None, None]
    edges = np.roll(corners, -1, axis=2) - corners
    along = -np.sum(corners * edges, axis=-1) / np.maximum(np.sum(edges**2, axis=-1), np.finfo(float).eps)
    to_edge = np.linalg.norm(corners + along.clip(0, 1)[..., None] * edges, axis=-1).min(axis=2)
    normals = unit(np.cross(edges[:, :, 0], edges[:, :, 1]))
    above_face = (np.einsum("nfci,nfi->nfc", np.cross(corners, edges), normals) > 0).all(axis=2)
    return np.where(above_face, np.abs(np.sum(corners[:, :, 0] * normals, axis=-1)), to_edge).min(axis=1)


def crossing_fraction(start_heights: FloatArray, end_heights: FloatArray) -> FloatArray:
    """Return how far along (n, 1) a plane cuts edges, whose ends lie at these heights (n,) on either side of it."""
    return (start_heights / (start_heights - end_heights))[:, None]


def plane_sections(vertices: FloatArray, faces: IntArray, heights: FloatArray) -> tuple[FloatArray, IntArray]:
    """Return the lines (L, 2, 3) along which planes cut a surface, and the plane (L,) of each.

    ``heights`` (P, V) are the signed distances of the vertices from each plane.
    """
    is_above = heights > 0
    first, second, third = (is_above[:, corners] for corners in faces.T)
    plane, face = np.nonzero((first != second) | (first != third))
    starts, ends = faces[face], faces[face][:, [2, 0, 1]]
    # A triangle is cut in two edges or in none, so the cuts come in pairs.
    is_cut = is_above[plane[:, None], starts] != is_above[plane[:, None], ends]
    start, end, planes = starts[is_cut], ends[is_cut], plane.repeat(2)
    fraction = crossing_fraction(heights[planes, start], heights[planes, end])
    return (vertices[start] + fraction * (vertices[end] - vertices[start])).reshape(-1, 2, 3), plane


def to_polydata(vertices: FloatArray, faces: IntArray, point_data: Mapping[str, FloatArray] | None = None) -> Any:
    """Copy a surface, and named arrays with a row for each vertex, into a ``vtkPolyData``."""
    # VTK takes a while to import, and most callers of this module never need it.
    from vtkmodules.util.numpy_support import numpy_to_vtk
    from vtkmodules.vtkCommonCore import vtkPoints
    from vtkmodules.vtkCommonDataModel import vtkCellArray, vtkPolyData

    points, cells, surface = vtkPoints(), vtkCellArray(), vtkPolyData()
    points.SetData(numpy_to_vtk(np.ascontiguousarray(vertices), deep=True))
    # Offsets that VTK implies from a cell size crash its XML writer when Slicer saves without compression.
    offsets = np.arange(0, faces.size + 1, 3)
    cells.SetData(*(numpy_to_vtk(each.astype(np.int64).ravel(), deep=True) for each in (offsets, faces)))
    surface.SetPoints(points)
    surface.SetPolys(cells)
    for name, values in (point_data or {}).items():
        array = numpy_to_vtk(np.ascontiguousarray(values), deep=True)
        array.SetName(name)
        surface.GetPointData().AddArray(array)
    return surface


def from_polydata(surface: Any) -> tuple[FloatArray, IntArray]:
    """Vertices and triangles of a ``vtkPolyData`` that has points. Polygons and strips are triangulated."""
    from vtkmodules.util.numpy_support import vtk_to_numpy
    from vtkmodules.vtkFiltersCore import vtkTriangleFilter

    triangulate = vtkTriangleFilter()
    triangulate.SetInputData(surface)
    triangulate.Update()
    faces = vtk_to_numpy(triangulate.GetOutput().GetPolys().GetConnectivityArray())
    return vtk_to_numpy(surface.GetPoints().GetData()).astype(float), faces.reshape(-1, 3).astype(int)
