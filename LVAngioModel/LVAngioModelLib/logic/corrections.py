"""What the user has changed: outlines drawn on views, and the static ventricle."""

import hashlib
from typing import Any

import numpy as np
import slicer

from LVAngioModelLib.logic.film import Film
from LVAngioModelLib.mesh.ventricle import VentricleMesh
from LVCommon.arrays import FloatArray
from LVCommon.errors import InputError
from LVCommon.frames import flip_lps_ras
from LVCommon.scene.models import set_segments
from LVCommon.scene.outputs import Outputs
from LVCommon.scene.world import edit_stamp, markups_points, placed_points, segment_mask, segment_names
from LVCommon.volume import Volume

CONTROL_POINTS = 16
CURVE_COLOR = (1.0, 0.9, 0.2)
STATIC_SEGMENT, STATIC_COLOR = "Static ventricle", (0.95, 0.75, 0.3)


def checksum(*values: Any) -> str:
    """A short text that changes when any array or printable value does."""
    parts = (value.tobytes() if isinstance(value, np.ndarray) else repr(value).encode() for value in values)
    return hashlib.sha256(b"".join(parts)).hexdigest()[:16]


class Corrections:
    """A closed curve for each corrected view, in the role ``corrections/<view>``, and the editable segmentation."""

    def __init__(self, outputs: Outputs, views: Film) -> None:
        self._outputs, self._state, self._views = outputs, outputs.state, views
        self._cavity_checksum: tuple[Any, str | None] = (None, None)

    def curves(self) -> dict[int, Any]:
        """The curve nodes by view, in order."""
        views = (int(role.partition("/")[2]) for role in self._state.roles("corrections"))
        return {view: self._state.node(f"corrections/{view}") for view in sorted(views)}

    def start(self, view: int, outline: FloatArray | None) -> Any:
        """The view's curve, made anew along an outline (n, 2), or empty."""
        curve = self._outputs.node(f"corrections/{view}", "vtkMRMLMarkupsClosedCurveNode", f"Outline on view {view}")
        with slicer.util.NodeModify(curve):
            curve.RemoveAllControlPoints()
            if outline is not None:
                points = self._views.to_scene(view, outline[:: max(len(outline) // CONTROL_POINTS, 1)])
                slicer.util.updateMarkupsControlPointsFromArray(curve, flip_lps_ras(points), world=True)
        with slicer.util.NodeModify(curve.GetDisplayNode()) as display:
            display.SetSelectedColor(*CURVE_COLOR)
            display.SetGlyphScale(1.8)
            display.SetPropertiesLabelVisibility(False)
            display.SetFillVisibility(False)
            display.SetVisibility3D(False)
        return curve

    def polygons(self) -> dict[int, FloatArray]:
        """(n, 3) indices (column, row, view), by view. A curve of under three points is still being drawn."""
        drawn = {view: curve for view, curve in self.curves().items() if len(placed_points(curve)) >= 3}
        return {view: self._views.placed.to_index(markups_points(curve)) for view, curve in drawn.items()}

    def checked_polygons(self) -> dict[int, FloatArray]:
        """(n, 2) pixels by view, refusing a curve that has left its view."""
        polygons = self.polygons()
        for view, indices in polygons.items():
            if np.abs(indices[:, 2] - view).max() > 0.5:
                raise InputError(f"The outline of view {view} has points on other views. Draw it again, or remove it.")
        return {view: indices[:, :2] for view, indices in polygons.items()}

    def show_static(self, mesh: VentricleMesh, volume_node: Any) -> None:
        """Offer the static ventricle as a segmentation on the volume's grid, ready for the Segment Editor."""
        node = self._outputs.node("static", "vtkMRMLSegmentationNode", STATIC_SEGMENT)
        node.SetReferenceImageGeometryParameterFromVolumeNode(volume_node)
        set_segments(node, {STATIC_SEGMENT: (mesh.vertices, mesh.faces, STATIC_COLOR)})
        node.CreateBinaryLabelmapRepresentation()
        node.SetSourceRepresentationToBinaryLabelmap()
        node.GetDisplayNode().SetVisibility3D(False)
        node.GetDisplayNode().SetOpacity2DFill(0.15)
        self._state["static_checksum"] = mask_checksum(segment_mask(node, STATIC_SEGMENT))

    def cavity(self) -> Volume | None:
        """The user's own segment, else the static ventricle if it has been edited, else None."""
        if own := self._state.node("segmentation"):
            segments = list(segment_names(own))
            if self._state["segment"] is None and len(segments) != 1:
                raise InputError(f"{own.GetName()} has {len(segments)} segments. Choose the one that is the cavity.")
            return segment_mask(own, self._state["segment"] or segments[0])
        static = self._state.node("static")
        if static is None or STATIC_SEGMENT not in segment_names(static):
            return None
        mask = segment_mask(static, STATIC_SEGMENT)
        return None if mask_checksum(mask) == self._state["static_checksum"] else mask

    def cavity_checksum(self) -> str | None:
        """Changes when `cavity` does, and is quick to ask for again while the segments stay as they are."""
        node = self._state.node("segmentation") or self._state.node("static")
        if node is None:
            return None
        try:
            key = edit_stamp(node), self._state["segment"], self._state["static_checksum"]
            if key != self._cavity_checksum[0]:
                cavity = self.cavity()
                self._cavity_checksum = key, None if cavity is None else mask_checksum(cavity)
        except InputError as error:
            return str(error)
        return self._cavity_checksum[1]


def mask_checksum(mask: Volume) -> str:
    """Of where the set voxels lie, since saving and loading may crop a segment's grid."""
    points = mask.to_patient(np.argwhere(mask.voxels)[:, ::-1])
    return checksum(len(points), (points.sum(axis=0) / max(len(points), 1)).round(2) + 0.0)
