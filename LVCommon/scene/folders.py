"""Each module's folder in the subject hierarchy, and which of them the views show."""

from typing import Any

import slicer

from LVCommon.scene.legends import legend_of

MODULE_ATTRIBUTE = "LVMotion.Module"
"""Names the module on its folder and on its sequence browsers."""
UNLISTED_CLASSES = (
    "vtkMRMLSequenceNode",
    "vtkMRMLSequenceBrowserNode",
    "vtkMRMLColorTableNode",
    "vtkMRMLPlotSeriesNode",
)
"""The Data module has no plugin for these, and would show them as question marks."""


def module_folders() -> dict[int, str]:
    """The name of the module that owns each folder, by item."""
    hierarchy = slicer.mrmlScene.GetSubjectHierarchyNode()
    owners = {item: hierarchy.GetItemAttribute(item, MODULE_ATTRIBUTE) for item in _under(hierarchy.GetSceneItemID())}
    return {item: name for item, name in owners.items() if name}


def folder_of(module_name: str) -> int:
    """The item of a module's folder, created on first use."""
    for item, name in module_folders().items():
        if name == module_name:
            return item
    hierarchy = slicer.mrmlScene.GetSubjectHierarchyNode()
    item = hierarchy.CreateFolderItem(hierarchy.GetSceneItemID(), module_name)
    hierarchy.SetItemAttribute(item, MODULE_ATTRIBUTE, module_name)
    return item


def file_node(module_name: str, node: Any) -> None:
    """Put a node into a module's folder."""
    unlist_if_unknown(node)
    # The application makes an item as soon as a node is added; its core libraries alone do not.
    hierarchy = slicer.mrmlScene.GetSubjectHierarchyNode()
    if item := hierarchy.GetItemByDataNode(node):
        hierarchy.SetItemParent(item, folder_of(module_name))
    else:
        hierarchy.CreateItem(folder_of(module_name), node)


def unlist_if_unknown(node: Any) -> None:
    """Keep a node of `UNLISTED_CLASSES` out of the Data module's tree. It is still deleted with its folder."""
    if any(map(node.IsA, UNLISTED_CLASSES)):
        node.SetAttribute(
            slicer.vtkMRMLSubjectHierarchyConstants.GetSubjectHierarchyExcludeFromTreeAttributeName(), "1"
        )


def is_in_front(module_name: str) -> bool:
    """Whether the views show this module's nodes and no other's."""
    return all(_is_shown(item) == (name == module_name) for item, name in module_folders().items())


def bring_to_front(module_name: str) -> None:
    """Show this module's folder, and hide the others as their eye icons would. Each node keeps its own visibility."""
    for item, name in module_folders().items():
        if name != module_name or not _is_shown(item):
            _set_shown(item, name == module_name)


def set_aside(folder: int) -> None:
    """Hide a folder, and take it from its module, which will not use its nodes again."""
    hierarchy = slicer.mrmlScene.GetSubjectHierarchyNode()
    _set_shown(folder, False)
    hierarchy.SetItemName(folder, f"{hierarchy.GetItemName(folder)} (replaced)")
    hierarchy.RemoveItemAttribute(folder, MODULE_ATTRIBUTE)


def _under(item: int) -> list[int]:
    items: list[int] = []
    slicer.mrmlScene.GetSubjectHierarchyNode().GetItemChildren(item, items, True)
    return items


def _is_shown(folder: int) -> bool:
    display = slicer.mrmlScene.GetSubjectHierarchyNode().GetItemDataNode(folder)
    return display is None or bool(display.GetVisibility())


def _set_shown(folder: int, shown: bool) -> None:
    hierarchy = slicer.mrmlScene.GetSubjectHierarchyNode()
    slicer.vtkMRMLFolderDisplayNode.AddDisplayNodeForItem(hierarchy, folder).SetVisibility(shown)
    for node in filter(None, map(hierarchy.GetItemDataNode, _under(folder))):
        if node.IsA("vtkMRMLSequenceBrowserNode") and not shown:
            node.SetPlaybackActive(False)
        # Legends take no notice of folders.
        elif legend := legend_of(node):
            legend.SetVisibility(shown)
