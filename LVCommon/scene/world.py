"""Nodes as plain values in patient LPS, with their parent transforms applied, and back. Inputs are never changed."""

from typing import Any

import numpy as np
import slicer
import vtk
from vtkmodules.util.numpy_support import create_vtk_array, get_vtk_array_type, vtk_to_numpy

from LVCommon.arrays import FloatArray, IntArray, apply_affine
from LVCommon.errors import InputError
from LVCommon.frames import LPS_RAS_MATRIX, flip_lps_ras
from LVCommon.surfaces import from_polydata
from LVCommon.volume import Volume


def check_class(node: Any, class_name: str) -> None:
    """Refuse anything but a node of this class in the scene."""
    if not isinstance(node, getattr(slicer, class_name)) or not node.GetScene():
        raise InputError(f"Give a {class_name} of the scene here, as slicer.util.getNode returns it.")


def parent_matrix(node: Any) -> FloatArray:
    """The (4, 4) matrix from a node's own LPS to the world's. Its parent transform must be linear."""
    parent, matrix = node.GetParentTransformNode(), vtk.vtkMatrix4x4()
    if parent and not parent.IsTransformToWorldLinear():
        raise InputError(f"{node.GetName()} is under a warping transform. Harden it in the Data module first.")
    slicer.vtkMRMLTransformNode.GetMatrixTransformBetweenNodes(parent, None, matrix)
    return LPS_RAS_MATRIX @ slicer.util.arrayFromVTKMatrix(matrix) @ LPS_RAS_MATRIX


def placed_points(markups: Any) -> dict[int, FloatArray]:
    """World LPS position of each placed control point, by index. The preview under the cursor is left out."""
    return {
        index: flip_lps_ras(markups.GetNthControlPointPositionWorld(index))
        for index in range(markups.GetNumberOfControlPoints())
        if markups.GetNthControlPointPositionStatus(index) == markups.PositionDefined
    }


def markups_points(markups: Any) -> FloatArray:
    """World LPS points, shape (N, 3): along a curve, or else the placed control points."""
    placed = placed_points(markups)
    if markups.IsA("vtkMRMLMarkupsCurveNode") and len(placed) > 1:
        return flip_lps_ras(slicer.util.arrayFromMarkupsCurvePoints(markups, world=True))
    return np.reshape(list(placed.values()), (-1, 3))


def model_surface(model: Any) -> tuple[FloatArray, IntArray]:
    """World LPS vertices, shape (V, 3), and triangles, shape (F, 3), of a model node."""
    if not model.GetPolyData() or not model.GetPolyData().GetNumberOfPoints():
        raise InputError(f"The model {model.GetName()} is empty. Choose one that has a surface.")
    vertices, faces = from_polydata(model.GetPolyData())
    matrix = parent_matrix(model)
    return apply_affine(matrix, flip_lps_ras(vertices)), faces if np.linalg.det(matrix) > 0 else faces[:, ::-1]


def volume_of(node: Any, in_world: bool = True) -> Volume:
    """A volume node in LPS, by default the world's. The voxels are a view: copy them if the node may change."""
    if not node.GetImageData():
        raise InputError(f"The volume {node.GetName()} is empty. Choose one that has an image.")
    index_to_ras = vtk.vtkMatrix4x4()
    node.GetIJKToRASMatrix(index_to_ras)
    index_to_lps = LPS_RAS_MATRIX @ slicer.util.arrayFromVTKMatrix(index_to_ras)
    return Volume(slicer.util.arrayFromVolume(node), parent_matrix(node) @ index_to_lps if in_world else index_to_lps)


def segment_names(segmentation: Any) -> dict[str, str]:
    """The name of each segment of a segmentation node, by ID."""
    segments = segmentation.GetSegmentation()
    return {segment_id: segments.GetSegment(segment_id).GetName() for segment_id in segments.GetSegmentIDs()}


def edit_stamp(node: Any) -> list[Any]:
    """A value that changes whenever a model or a segmentation is edited or moved."""
    if node.IsA("vtkMRMLModelNode"):
        contents = [node.GetPolyData()]
    else:
        segments = node.GetSegmentation()
        source = segments.GetSourceRepresentationName()
        contents = [segments.GetSegment(each).GetRepresentation(source) for each in segments.GetSegmentIDs()]
    return [[each and each.GetMTime() for each in contents], parent_matrix(node).tolist()]


def segment_mask(segmentation: Any, segment_id: str) -> Volume:
    """One segment as a boolean volume in world LPS, on the segmentation's own grid cropped to the segment."""
    if segment_id not in segment_names(segmentation):
        raise InputError(f"{segmentation.GetName()} no longer has the chosen segment. Choose the segments again.")
    copy, image = slicer.vtkMRMLSegmentationNode(), slicer.vtkOrientedImageData()
    copy.GetSegmentation().DeepCopy(segmentation.GetSegmentation())
    copy.CreateBinaryLabelmapRepresentation()
    if not copy.GetBinaryLabelmapRepresentation(segment_id, image) or image.IsEmpty():
        raise InputError(f"The segment {segment_names(segmentation)[segment_id]} is empty. Paint it or choose another.")
    index_to_ras = vtk.vtkMatrix4x4()
    image.GetImageToWorldMatrix(index_to_ras)
    first_voxel = np.eye(4)
    first_voxel[:3, 3] = image.GetExtent()[::2]
    voxels = vtk_to_numpy(image.GetPointData().GetScalars()).reshape(image.GetDimensions()[::-1]) > 0
    index_to_lps = LPS_RAS_MATRIX @ slicer.util.arrayFromVTKMatrix(index_to_ras) @ first_voxel
    return Volume(voxels, parent_matrix(segmentation) @ index_to_lps)


def segment_masks(segmentation: Any, segment_ids: list[str]) -> list[Volume]:
    """Several segments as `segment_mask` gives them, on one grid that holds them all with a voxel to spare."""
    masks = [segment_mask(segmentation, segment_id) for segment_id in segment_ids]
    starts = np.rint([masks[0].to_index(mask.index_to_lps[:3, 3]) for mask in masks]).astype(int)[:, ::-1]
    ends = starts + [mask.voxels.shape for mask in masks]
    low, high = starts.min(axis=0) - 1, ends.max(axis=0) + 1
    index_to_lps = masks[0].index_to_lps.copy()
    index_to_lps[:3, 3] = masks[0].to_patient(low[::-1])
    return [
        Volume(np.pad(mask.voxels, np.column_stack([start - low, high - end])), index_to_lps)
        for mask, start, end in zip(masks, starts, ends, strict=True)
    ]


def set_volume(node: Any, volume: Volume, copy: bool = True) -> Any:
    """Put a volume into a volume node, and return the node. Without `copy` the two share their voxels."""
    voxels = np.array(volume.voxels, order="C", copy=copy or None).ravel()
    scalars, image = create_vtk_array(get_vtk_array_type(voxels.dtype)), vtk.vtkImageData()
    scalars.SetVoidArray(voxels, voxels.size, 1)
    # VTK does not own this memory, so the observer keeps it for just as long as the array lives.
    scalars.AddObserver("DeleteEvent", lambda *event: voxels)
    image.SetDimensions(volume.voxels.shape[::-1])
    image.GetPointData().SetScalars(scalars)
    node.SetIJKToRASMatrix(slicer.util.vtkMatrixFromArray(LPS_RAS_MATRIX @ volume.index_to_lps))
    node.SetAndObserveImageData(image)
    return node


def volume_item(volume: Volume) -> Any:
    """A volume node outside the scene, for `Timeline.publish` to copy."""
    return set_volume(slicer.vtkMRMLScalarVolumeNode(), volume, copy=False)
