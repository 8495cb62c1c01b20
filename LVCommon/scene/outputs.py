"""The nodes that a module makes: one for each role, in one subject-hierarchy folder, updated in place."""

import base64
import io
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import slicer

from LVCommon.scene.folders import file_node
from LVCommon.scene.opening import watch_opening
from LVCommon.scene.state import State

Content = TypeVar("Content")


class Outputs:
    """Creates, finds and removes a module's nodes by role. The roles are those of its `State`."""

    def __init__(self, state: State) -> None:
        self.state = state
        watch_opening(state.module_name)

    def node(self, role: str, class_name: str, name: str, hidden: bool = False) -> Any:
        """The node in this role. If there is none it is created, with display nodes, and filed in the folder."""
        node = self.state.node(role)
        if node is None:
            node = getattr(slicer, class_name)()
            node.SetName(name)
            node.SetHideFromEditors(hidden)
            slicer.mrmlScene.AddNode(node)
            if node.IsA("vtkMRMLDisplayableNode") and not hidden:
                node.CreateDefaultDisplayNodes()
            if not hidden:
                file_node(self.state.module_name, node)
            self.state.set_node(role, node)
        return node

    def remove(self, *roles: str) -> None:
        """Remove the nodes in these roles and in those under them: "plot" also removes "plot/table"."""
        doomed = self.state.nodes_under(*roles)
        for node in doomed:
            if node.IsA("vtkMRMLSequenceNode"):
                for browser in slicer.util.getNodesByClass("vtkMRMLSequenceBrowserNode"):
                    if browser.IsSynchronizedSequenceNode(node, True):
                        browser.RemoveSynchronizedSequenceNode(node.GetID())
        for node in doomed:
            remove_node(node)

    def store_arrays(self, role: str, arrays: Mapping[str, Any]) -> None:
        """Keep numeric or string arrays in a hidden node, so that they are saved with the scene."""
        stream = io.BytesIO()
        np.savez_compressed(stream, allow_pickle=False, **arrays)
        node = self.node(role, "vtkMRMLTextNode", f"{self.state.module_name} {role.replace('/', ' ')}", hidden=True)
        # Hidden nodes get no file of their own in a plain scene save, so the text stays inside the scene file.
        node.SetForceCreateStorageNode(node.CreateStorageNodeNever)
        node.SetText(base64.b64encode(stream.getvalue()).decode())

    def arrays(self, role: str) -> dict[str, Any] | None:
        """What `store_arrays` kept in this role, or None."""
        node = self.state.node(role)
        if node is None:
            return None
        with np.load(io.BytesIO(base64.b64decode(node.GetText())), allow_pickle=False) as stored:
            return dict(stored)

    def store_file(self, role: str, path: Path) -> None:
        """Keep a copy of a small file in the scene, which then needs the file no more."""
        self.store_arrays(role, {"bytes": np.fromfile(path, np.uint8)})

    def read_file(self, role: str, reader: Callable[[Path], Content]) -> Content | None:
        """What `reader` makes of the file that `store_file` kept in this role, or None."""
        if (stored := self.arrays(role)) is None:
            return None
        with tempfile.TemporaryDirectory() as folder:
            copy = Path(folder) / "The scene's copy"
            copy.write_bytes(stored["bytes"].tobytes())
            return reader(copy)


def remove_node(node: Any) -> None:
    """Remove a node with its display and storage nodes."""
    helpers = []
    if node.IsA("vtkMRMLDisplayableNode"):
        helpers += [node.GetNthDisplayNode(index) for index in reversed(range(node.GetNumberOfDisplayNodes()))]
    if node.IsA("vtkMRMLStorableNode"):
        helpers.append(node.GetStorageNode())
    for doomed in (node, *helpers):
        if doomed and doomed.GetScene():
            slicer.mrmlScene.RemoveNode(doomed)
