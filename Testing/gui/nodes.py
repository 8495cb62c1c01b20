"""What tests of both modules do to nodes."""

import lzma
from pathlib import Path

import numpy as np
import slicer


def move_by(ras_shift, *nodes):
    """Put nodes under a new translation, and return it."""
    transform, matrix = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLLinearTransformNode"), np.eye(4)
    matrix[:3, 3] = ras_shift
    slicer.util.updateTransformMatrixFromArray(transform, matrix)
    for node in nodes:
        node.SetAndObserveTransformNodeID(transform.GetID())
    return transform


def outline_displays(model):
    """The display nodes that draw a model in the slice views."""
    displays = map(model.GetNthDisplayNode, range(model.GetNumberOfDisplayNodes()))
    return [each for each in displays if each.IsA("vtkMRMLModelDisplayNode") and each.GetVisibility2D()]


def unpack_version_1(name, folder):
    """The path of a scene that the first release saved: "deformation" or "angio"."""
    packed, path = Path(__file__).with_name("version_1") / f"{name}.mrb.xz", folder / f"{name}.mrb"
    path.write_bytes(lzma.decompress(packed.read_bytes()))
    return path
