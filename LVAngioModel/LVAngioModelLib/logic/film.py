"""X-ray frames in the scene: one volume with a frame in each slice, and outlines that lie in those slices."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import slicer

from LVCommon.arrays import BoolArray, FloatArray, IntArray
from LVCommon.frames import flip_lps_ras
from LVCommon.scene.models import Color, flat_surface, ribbons, set_surface, style_ribbons
from LVCommon.scene.outputs import Outputs
from LVCommon.scene.views import set_window, show_image, slice_view_of
from LVCommon.scene.world import set_volume, volume_of
from LVCommon.volume import Volume

FRAME_SPACING_MM = 4.0
VIEW = "Red"
MODEL_COLOR, BORDER_COLOR = (1.0, 0.25, 0.2), (0.2, 0.65, 1.0)


class Film:
    """The frames in one role, with what else is known of them in ``<role>/data``.

    Projections have no place in the patient, so they lie far from it, where no 3D model cuts through them.
    """

    def __init__(self, outputs: Outputs, role: str, name: str, place_mm: float) -> None:
        self._outputs, self._role, self._name, self._place_mm = outputs, role, name, place_mm

    @property
    def node(self) -> Any:
        """The volume node, or None if it or its data is missing."""
        state = self._outputs.state
        return state.node(self._role) if state.node(f"{self._role}/data") else None

    @property
    def placed(self) -> Volume:
        """The frames [frame, row, column], where they lie in the scene."""
        return volume_of(self.node)

    @property
    def data(self) -> dict[str, Any]:
        """The arrays that were stored with the frames."""
        return self._outputs.arrays(f"{self._role}/data") or {}

    def publish(self, frames: FloatArray, pixel_mm: float, data: Mapping[str, Any], inverted: bool = False) -> Any:
        """Take over the frames, and store the arrays in ``data`` that are not None; returns the volume node."""
        index_to_lps = np.diag([pixel_mm, pixel_mm, FRAME_SPACING_MM, 1])
        index_to_lps[[0, 2], 3] = self._place_mm, self._place_mm
        node = self._outputs.node(self._role, "vtkMRMLScalarVolumeNode", self._name)
        _fit_window(node, frames[len(frames) // 2])
        node.GetDisplayNode().SetAndObserveColorNodeID(f"vtkMRMLColorTableNode{'Inverted' * inverted}Grey")
        set_volume(node, Volume(frames, index_to_lps), copy=False)
        known = {name: np.asarray(value) for name, value in data.items() if value is not None}
        self._outputs.store_arrays(f"{self._role}/data", known)
        return node

    def to_scene(self, frames: IntArray | int, pixels: FloatArray) -> FloatArray:
        """LPS points (..., n, 3) of (column, row) ``pixels`` (..., n, 2) in ``frames`` (...)."""
        depth = np.broadcast_to(np.asarray(frames)[..., None, None], (*pixels.shape[:-1], 1))
        return self.placed.to_patient(np.concatenate([pixels, depth], axis=-1))

    def draw(
        self, role: str, name: str, color: Color, frames: IntArray, outlines: FloatArray, shown: BoolArray | bool = True
    ) -> None:
        """Draw closed outlines (frames, n, 2), or their ``shown`` (frames, n) points, as ribbons that slices cut."""
        middle = self.to_scene(frames, outlines).reshape(-1, 3)
        half_depth = 0.45 * self.placed.index_to_lps[:3, 2]
        here = np.arange(len(middle)).reshape(outlines.shape[:2])
        visible = np.broadcast_to(shown, here.shape)
        joined = visible & np.roll(visible, -1, axis=1)
        lines = np.c_[here[joined], np.roll(here, -1, axis=1)[joined]]
        model = self._outputs.node(role, "vtkMRMLModelNode", name)
        set_surface(model, flat_surface(*ribbons(middle, lines, half_depth)))
        style_ribbons(model, color)

    def show(self, frame: int, around: FloatArray | None = None) -> None:
        """Show a frame in the red view: all of it, or the part round an outline (n, 2)."""
        image = self.placed.voxels[frame]
        size = np.array(image.shape[::-1])
        middle, width = (size - 1) / 2, size.max()
        if around is not None:
            middle, width = around.mean(axis=0).clip(0, size - 1), 1.7 * np.ptp(around, axis=0).max()
        show_image(VIEW, self.node, self.placed.to_patient([*middle, frame]), width * self.placed.spacing_mm[0])
        (left, top), (right, bottom) = (middle + np.array([[-0.35], [0.35]]) * width).clip(0).astype(int)
        _fit_window(self.node, image[top : bottom + 1, left : right + 1])

    @property
    def slice_node(self) -> Any:
        """The node of a slice view that shows the frames, or None."""
        view = self.node and slice_view_of(self.node)
        return slicer.mrmlScene.GetSingletonNode(view, "vtkMRMLSliceNode") if view else None

    @property
    def frame(self) -> int | None:
        """The frame that is showing, if any."""
        if not self.slice_node:
            return None
        center = slicer.util.arrayFromVTKMatrix(self.slice_node.GetSliceToRAS())[:3, 3]
        frame = round(self.placed.to_index(flip_lps_ras(center))[2])
        return frame if 0 <= frame < len(self.placed.voxels) else None

    def step(self, frames: int) -> None:
        """Move on by some frames, keeping the zoom."""
        if self.frame is None:
            self.show(0)
            return
        target = self.placed.to_patient([0, 0, (self.frame + frames) % len(self.placed.voxels)])
        self.slice_node.JumpSliceByOffsetting(*flip_lps_ras(target))


def _fit_window(volume: Any, pixels: FloatArray) -> None:
    low, high = np.percentile(pixels, [0.5, 99.5])
    set_window(volume, low - 0.2 * (high - low), high + 0.2 * (high - low))
