"""Points the views at things, through their MRML nodes. A view that does not exist is left out."""

from typing import Any

import numpy as np
import slicer
import vtk
from numpy.typing import ArrayLike

from LVCommon.arrays import FloatArray, unit
from LVCommon.frames import flip_lps_ras
from LVCommon.scene.world import volume_of

SLICE_VIEWS = ("Red", "Green", "Yellow")
CAMERA_DISTANCE_PER_SIZE = 2.6


def set_layout(name: str) -> None:
    """Switch to one of Slicer's layouts: "FourUp", "ConventionalPlot", "OneUpRedSlice" and so on."""
    layout = slicer.mrmlScene.GetFirstNodeByClass("vtkMRMLLayoutNode")
    if layout:
        layout.SetViewArrangement(getattr(layout, f"SlicerLayout{name}View"))


def show_image(view: str, volume: Any, through: ArrayLike | None = None, field_mm: float | None = None) -> None:
    """Show a volume in a slice view, turned to its own image plane with the first row on top.

    The view is centered on the voxel plane nearest the LPS point `through`, by default the middle of the volume,
    and shows at least `field_mm` across, by default the whole image.
    """
    placed = volume_of(volume)
    size = np.array(placed.voxels.shape[2::-1])
    index = (size - 1) / 2 if through is None else placed.to_index(through).clip(0, size - 1)
    center = placed.to_patient([*index[:2], round(index[2])])
    right, down = placed.index_to_lps[:3, :2].T
    show_plane(view, volume, center, right, -down, field_mm or (size * placed.spacing_mm)[:2].max())


def show_plane(view: str, volume: Any, center: ArrayLike, right: ArrayLike, up: ArrayLike, field_mm: float) -> None:
    """Show a volume in a slice view on any plane, given in LPS."""
    node = slicer.mrmlScene.GetSingletonNode(view, "vtkMRMLSliceNode")
    layers = slicer.mrmlScene.GetSingletonNode(view, "vtkMRMLSliceCompositeNode")
    if not node:
        return
    if layers:
        layers.SetLinkedControl(False)
        layers.SetBackgroundVolumeID(volume.GetID())
    across = unit(right)
    normal = unit(np.cross(across, unit(up)))
    slice_to_ras = np.eye(4)
    slice_to_ras[:3] = flip_lps_ras(np.stack([across, np.cross(normal, across), normal, np.asarray(center)])).T
    width, height, _ = node.GetDimensions()
    mm_per_pixel = field_mm / min(width, height)
    with slicer.util.NodeModify(node):
        node.GetSliceToRAS().DeepCopy(slicer.util.vtkMatrixFromArray(slice_to_ras))
        node.SetSliceOrigin(0, 0, 0)
        node.SetFieldOfView(width * mm_per_pixel, height * mm_per_pixel, node.GetFieldOfView()[2])
        node.UpdateMatrices()


def set_window(volume: Any, low: float, high: float) -> None:
    """Show a volume's values from `low` to `high`.

    Call it before the voxels are set. Slicer's automatic window takes seconds on a large volume, fails on values far
    below 1, and makes a loop flicker.
    """
    with slicer.util.NodeModify(volume.GetDisplayNode()) as display:
        display.SetAutoWindowLevel(False)
        display.SetWindowLevelMinMax(float(low), float(high))


def slice_view_of(volume: Any) -> str | None:
    """The name of a slice view that shows this volume, or None."""
    for layers in slicer.util.getNodesByClass("vtkMRMLSliceCompositeNode"):
        if layers.GetBackgroundVolumeID() == volume.GetID():
            return layers.GetLayoutName()
    return None


def look_at(center: ArrayLike, size_mm: float, towards: FloatArray, up: ArrayLike) -> None:
    """Aim the 3D views along `towards` at a thing of this size (all LPS), and clear them of the box and its labels."""
    for view in slicer.util.getNodesByClass("vtkMRMLViewNode"):
        view.SetBoxVisible(False)
        view.SetAxisLabelsVisible(False)
    for node in slicer.util.getNodesByClass("vtkMRMLCameraNode"):
        camera: vtk.vtkCamera = node.GetCamera()
        camera.SetFocalPoint(*flip_lps_ras(center))
        camera.SetPosition(*flip_lps_ras(np.asarray(center) - CAMERA_DISTANCE_PER_SIZE * size_mm * unit(towards)))
        camera.SetViewUp(*flip_lps_ras(up))
        camera.OrthogonalizeViewUp()
        node.ResetClippingRange()


def show_chart(chart: Any) -> None:
    """Show a chart, switching to a layout with the 3D view, a plot and three slices unless one has a plot."""
    slicer.modules.plots.logic().ShowChartInLayout(chart)


def start_placing(markups: Any, many: bool = True) -> None:
    """Make clicks in the views add points to this markups node; if `many`, until a right click."""
    slicer.modules.markups.logic().SetActiveList(markups)
    _interaction().SetPlaceModePersistence(int(many))
    _interaction().SetCurrentInteractionMode(_interaction().Place)


def stop_placing() -> None:
    """Give the mouse back to the views."""
    _interaction().SwitchToViewTransformMode()


def placing_node() -> Any:
    """The markups node that clicks now add points to, or None. Slicer switches to any that is added to the scene."""
    node_id = slicer.mrmlScene.GetNodeByID("vtkMRMLSelectionNodeSingleton").GetActivePlaceNodeID()
    placing = _interaction().GetCurrentInteractionMode() == _interaction().Place
    return slicer.mrmlScene.GetNodeByID(node_id) if placing and node_id else None


def is_placing(markups: Any) -> bool:
    """Whether clicks now add points to this markups node, which may be None."""
    return markups is not None and placing_node() is markups


def _interaction() -> Any:
    return slicer.mrmlScene.GetNodeByID("vtkMRMLInteractionNodeSingleton")
