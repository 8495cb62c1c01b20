"""What tests of both modules do to nodes."""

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
