"""Where a model's color legend lies in the 3D views."""

from typing import Any

import slicer

SIZE, POSITION = (0.09, 0.55), (0.97, 0.4)
"""Fractions of the view. Slicer scales the text to this box, and lets the title grow out of its top."""
FIRST_RELEASE_SIZE = (0.15, 0.7)


def legend_of(node: Any) -> Any:
    """The legend's display node, or None if this is no model or has none."""
    return slicer.vtkSlicerColorLogic.GetColorLegendDisplayNode(node) if node.IsA("vtkMRMLModelNode") else None


def place_legend(legend: Any) -> None:
    """Leave room for a title of two lines, even in a small view."""
    legend.SetSize(*SIZE)
    legend.SetPosition(*POSITION)
