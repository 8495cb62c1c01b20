"""Puts right what Slicer gets wrong when a saved scene is opened or added. Light enough to import at start-up."""

from collections.abc import Callable
from functools import cache
from typing import Any

import slicer
import vtk

from LVCommon.scene.folders import MODULE_ATTRIBUTE, module_folders, set_aside, unlist_if_unknown
from LVCommon.scene.legends import FIRST_RELEASE_SIZE, legend_of, place_legend
from LVCommon.scene.state import State

LAST = -100.0
"""The priority of an observer that needs the views to have taken in the new nodes."""


@cache
def watch_opening(module_name: str) -> "Opening":
    """Look after this module's work whenever a scene is read from now on."""
    return Opening(module_name)


class Opening:
    """Slicer overwrites a module's state with the file's, even with an empty one. That must not cost the open work."""

    def __init__(self, module_name: str) -> None:
        self._state = State(module_name, {})
        self._before: tuple[set[Any], Callable[[], None], list[int]] | None = None
        scene = slicer.mrmlScene
        scene.AddObserver(scene.StartImportEvent, self._remember)
        scene.AddObserver(scene.EndImportEvent, self._keep_work)
        scene.AddObserver(scene.EndBatchProcessEvent, self._refit_cameras, LAST)
        self._needs_refit = False
        self._held: list[Any] = []
        self._hold_tag = 0

    def _nodes(self) -> list[Any]:
        return self._state.nodes_under(*self._state.roles()) if self._state.exists() else []

    def _work(self) -> set[Any]:
        """Settings, a color table or a PDM alone are no work."""
        return {node for node in self._nodes() if node.IsA("vtkMRMLDisplayableNode")}

    def _remember(self, *event: Any) -> None:
        folders = [item for item, name in module_folders().items() if name == self._state.module_name]
        self._before = (work, self._state.snapshot(), folders) if (work := self._work()) else None
        self._hold_tag = slicer.mrmlScene.AddObserver(slicer.mrmlScene.NodeAddedEvent, self._hold_browser)

    @vtk.calldata_type(vtk.VTK_OBJECT)
    def _hold_browser(self, scene: Any, event: str, node: Any) -> None:
        """Until Slicer has renumbered its references, a browser would write its frames into the open scene's nodes."""
        concerns_us = self._before or node.GetAttribute(MODULE_ATTRIBUTE) == self._state.module_name
        if concerns_us and node.IsA("vtkMRMLSequenceBrowserNode") and not node.GetDisableModifiedEvent():
            node.StartModify()
            self._held.append(node)

    def _keep_work(self, *event: Any) -> None:
        slicer.mrmlScene.RemoveObserver(self._hold_tag)
        while self._held:
            self._held.pop().EndModify(False)
        if self._before:
            (earlier, restore, folders), self._before = self._before, None
            if not self._work():
                restore()
            elif self._work().isdisjoint(earlier):
                for folder in folders:
                    set_aside(folder)
        for node in self._nodes():
            _bring_up_to_date(node)
        self._needs_refit = bool(self._work())

    def _refit_cameras(self, *event: Any) -> None:
        """A camera's clipping range is not saved, and the one that it is left with cuts the model open."""
        if self._needs_refit:
            self._needs_refit = False
            for camera in slicer.util.getNodesByClass("vtkMRMLCameraNode"):
                camera.ResetClippingRange()


def _bring_up_to_date(node: Any) -> None:
    """Show a node of the first release's scenes as this one would."""
    unlist_if_unknown(node)
    if (legend := legend_of(node)) and legend.GetSize() == FIRST_RELEASE_SIZE:
        place_legend(legend)
