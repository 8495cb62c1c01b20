"""Images through time as Slicer's importers leave them: their frames, their labels and the DICOM files behind them.

A user's choice may be a sequence, the proxy that shows it, a multi-volume or a plain volume.
"""

from pathlib import Path
from typing import Any

import numpy as np
import slicer

from LVCommon.arrays import FloatArray
from LVCommon.errors import InputError


def browser_of(node: Any) -> Any:
    """The browser that plays a sequence or a proxy, or None."""
    logic = slicer.modules.sequences.logic()
    if node.IsA("vtkMRMLSequenceNode"):
        return logic.GetFirstBrowserNodeForSequenceNode(node)
    return logic.GetFirstBrowserNodeForProxyNode(node)


def sequence_of(node: Any) -> Any:
    """The sequence that a proxy shows, the node itself if it is a sequence, or None."""
    if node.IsA("vtkMRMLSequenceNode"):
        return node
    return browser.GetSequenceNode(node) if (browser := browser_of(node)) else None


def proxy_of(node: Any) -> Any:
    """The proxy that shows a sequence, or None if nothing plays it. Any other node is its own."""
    if not node.IsA("vtkMRMLSequenceNode"):
        return node
    return browser.GetProxyNode(node) if (browser := browser_of(node)) else None


def is_multi_volume(node: Any) -> bool:
    """Whether the frames are the components of this one volume, which is how Slicer 5.12 loads cine MR."""
    image = node.GetImageData() if node.IsA("vtkMRMLVolumeNode") else None
    says_so = node.IsA("vtkMRMLMultiVolumeNode") or node.GetAttribute("MultiVolume.NumberOfFrames")
    return bool(says_so and image and image.GetNumberOfScalarComponents() > 1)


def frame_nodes(node: Any) -> list[Any]:
    """The volume node of each frame, read without moving the browser. Outside a sequence, the node itself."""
    sequence = sequence_of(node)
    frames = list(map(sequence.GetNthDataNode, range(sequence.GetNumberOfDataNodes()))) if sequence else [node]
    if not frames or not frames[0].IsA("vtkMRMLScalarVolumeNode"):
        raise InputError(f"{node.GetName()} holds no images. Choose a volume, or a sequence of volumes.")
    return frames


def frame_labels(node: Any) -> tuple[FloatArray, str] | None:
    """A number for each frame and their stated unit, or None if there are none that could be times."""
    if owner := sequence_of(node):
        count = owner.GetNumberOfDataNodes()
        labels, unit = list(map(owner.GetNthIndexValue, range(count))), owner.GetIndexUnit()
    elif is_multi_volume(node):
        owner, count, labels, unit = node, node.GetImageData().GetNumberOfScalarComponents(), [], ""
    else:
        return None
    # Only these of the multi-volume importer's labels: its "Time" is the frame number times TR, which cine outlasts.
    if owner.GetAttribute("MultiVolume.FrameIdentifyingDICOMTagName") == "TriggerTime":
        labels, unit = (owner.GetAttribute("MultiVolume.FrameLabels") or "").split(","), "ms"
    try:
        numbers = np.array(labels, dtype=float)
    except ValueError:
        return None
    return (numbers, unit) if len(numbers) == count and not np.allclose(np.diff(numbers), 1) else None


def dicom_uids(node: Any) -> list[str]:
    """The DICOM instances that the frames came from."""
    stated = [frame.GetAttribute("DICOM.instanceUIDs") or "" for frame in frame_nodes(node)]
    hierarchy, proxy = slicer.mrmlScene.GetSubjectHierarchyNode(), proxy_of(node)
    # Multi-frame XA and echo may be marked on the proxy's item in the subject hierarchy alone.
    if not any(stated) and proxy and (item := hierarchy.GetItemByDataNode(proxy)):
        stated = [hierarchy.GetItemUID(item, slicer.vtkMRMLSubjectHierarchyConstants.GetDICOMInstanceUIDName())]
    return list(dict.fromkeys(" ".join(stated).split()))


def dicom_files(node: Any) -> list[Path]:
    """The DICOM files that the frames came from; none unless they can all be found."""
    database, sequence = getattr(slicer, "dicomDatabase", None), sequence_of(node)
    known = [database.fileForInstance(uid) for uid in dicom_uids(node)] if database else []
    listed = sequence and sequence.GetAttribute("MultiVolume.FrameFileList")
    for names in (known, listed.split(",") if listed else []):
        if names and all(Path(name).is_file() for name in names):
            return list(map(Path, names))
    return []
