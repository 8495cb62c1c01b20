"""Results that are made on request: a segmentation and a displacement transform for each frame."""

from typing import Any

import numpy as np
import slicer
import vtk
from scipy.ndimage import distance_transform_edt
from scipy.spatial import KDTree
from vtkmodules.util.numpy_support import numpy_to_vtk

from LVCommon.arrays import FloatArray, IntArray
from LVCommon.frames import flip_lps_ras
from LVCommon.progress import Progress
from LVCommon.scene.models import set_segments
from LVDeformationLib.analysis.result import Result
from LVDeformationLib.logic.display import LAYERS
from LVDeformationLib.ventricle.mesh import MID_WALL

GRID_STEPS_ALONG_CAVITY = 28
REACH_STEPS = 4
"""How far from mid-wall, in grid steps, the model is evaluated."""
MATERIAL_LIMITS = ([-np.inf, -0.1, -0.5], [np.inf, 1.0, 1.5])


def segmentation_items(result: Result, progress: Progress) -> list[Any]:
    """For each frame, a segmentation node outside the scene with the segments "Cavity" and "Myocardium"."""
    maps, items = result.surfaces, list[Any]()
    wall_faces = _wall_faces(maps.faces)
    for endo, epi in zip(maps.endo, maps.epi, strict=True):
        progress(len(items) / len(maps.endo), "Making segmentations")
        surfaces = {
            "Cavity": (endo, maps.faces, LAYERS["endo"][2]),
            "Myocardium": (np.vstack([endo[:-1], epi[:-1]]), wall_faces, LAYERS["epi"][2]),
        }
        items.append(set_segments(slicer.vtkMRMLSegmentationNode(), surfaces))
    return items


def _wall_faces(closed: IntArray) -> IntArray:
    """Both cups, without the vertex at the center of the base, joined along their rims."""
    center = closed.max()
    in_cap = (closed == center).any(axis=1)
    first, second = closed[in_cap][:, :2].T
    rim = [(first + center, second + center, second), (first + center, second, first)]
    return np.vstack([closed[~in_cap][:, ::-1], closed[~in_cap] + center, *map(np.column_stack, rim)])


def transform_items(result: Result, progress: Progress) -> list[Any]:
    """For each frame, a grid transform outside the scene that carries ED points to that frame.

    It is the model's motion in and near the wall. Further away it continues as at the nearest such point.
    """
    motion, ventricle = result.motion, result.motion.ventricle
    wall, step = flip_lps_ras(ventricle.surface(MID_WALL)[0][:-1]), ventricle.length_mm / GRID_STEPS_ALONG_CAVITY
    corner = wall.min(axis=0) - REACH_STEPS * step
    shape = (np.ptp(wall, axis=0) / step + 2 * REACH_STEPS + 2).astype(int)[::-1]
    nodes = corner + step * np.moveaxis(np.indices(shape)[::-1], 0, -1)
    near = KDTree(wall).query(nodes, distance_upper_bound=REACH_STEPS * step)[0] < np.inf
    nearest = tuple(distance_transform_edt(~near, return_distances=False, return_indices=True))
    progress(0, "Making transforms")
    material = ventricle.material_coordinates(flip_lps_ras(nodes[near])).clip(*MATERIAL_LIMITS)
    displacements = flip_lps_ras(motion.move(material, result.measures.time_ms) - ventricle.positions(material))
    field, items = np.zeros(nodes.shape, np.float32), list[Any]()
    for at_frame in displacements:
        progress(len(items) / len(displacements), "Making transforms")
        field[near] = at_frame
        items.append(_grid_transform(field[nearest], corner, step))
    return items


def _grid_transform(field: FloatArray, corner: FloatArray, step: float) -> Any:
    grid, transform, node = vtk.vtkImageData(), slicer.vtkOrientedGridTransform(), slicer.vtkMRMLGridTransformNode()
    grid.SetDimensions(*field.shape[2::-1])
    grid.SetOrigin(*corner)
    grid.SetSpacing(step, step, step)
    grid.GetPointData().SetScalars(numpy_to_vtk(field.reshape(-1, 3).astype(float), deep=True))
    transform.SetDisplacementGridData(grid)
    node.SetAndObserveTransformToParent(transform)
    return node
