"""The point in the ventricle and the two valve planes, as markups that the user can place and drag."""

from typing import Any

import numpy as np
import slicer

from LVAngioModelLib.mesh.ventricle import AORTIC, MITRAL, VentricleMesh
from LVAngioModelLib.static.cavity import Plane
from LVAngioModelLib.static.finder import Landmarks
from LVCommon.arrays import FloatArray
from LVCommon.frames import flip_lps_ras
from LVCommon.scene.outputs import Outputs
from LVCommon.scene.world import markups_points

ROLE = "landmarks"
VALVES = {"mitral": (MITRAL, "Mitral valve", (0.3, 0.8, 1.0)), "aortic": (AORTIC, "Aortic valve", (1.0, 0.6, 0.2))}
PLANE_MM = 45.0
UNMOVED = 0.01
"""In mm and in radians. Saving a scene rounds a plane."""


class LandmarkNodes:
    """Markups in the roles ``landmarks/point``, ``landmarks/mitral`` and ``landmarks/aortic``."""

    def __init__(self, outputs: Outputs) -> None:
        self._outputs, self._state = outputs, outputs.state

    @property
    def nodes(self) -> list[Any]:
        return self._state.nodes_under(ROLE)

    def start_point(self, point: FloatArray | None) -> Any:
        """The point's node, at (3,) LPS mm or empty."""
        node = self._outputs.node(f"{ROLE}/point", "vtkMRMLMarkupsFiducialNode", "Ventricle")
        node.SetMaximumNumberOfControlPoints(1)
        node.GetDisplayNode().SetPointLabelsVisibility(False)
        node.RemoveAllControlPoints()
        if point is not None:
            node.AddControlPointWorld(flip_lps_ras(point))
        return node

    def start_planes(self, mesh: VentricleMesh) -> list[Any]:
        """Put a plane on each valve of the static ventricle that has none yet. Returns both nodes."""
        for name, (part, title, color) in VALVES.items():
            if self._state.node(f"{ROLE}/{name}"):
                continue
            center, normal, _ = mesh.valve(part)
            node = self._outputs.node(f"{ROLE}/{name}", "vtkMRMLMarkupsPlaneNode", title)
            node.SetPlaneType(node.PlaneTypePointNormal)
            node.SetOriginWorld(flip_lps_ras(center))
            node.SetNormalWorld(flip_lps_ras(normal))
            node.SetSizeMode(node.SizeModeAbsolute)
            node.SetSize(PLANE_MM, PLANE_MM)
            with slicer.util.NodeModify(node.GetDisplayNode()) as display:
                display.SetSelectedColor(*color)
                display.SetHandlesInteractive(True)
                display.SetTranslationHandleVisibility(True)
                display.SetRotationHandleVisibility(True)
                display.SetScaleHandleVisibility(False)
                # Sliding or turning a plane within itself changes nothing.
                display.SetTranslationHandleComponentVisibility(False, False, True, True)
                display.SetRotationHandleComponentVisibility(True, True, False, False)
                display.SetInteractionHandleScale(0.8)  # A wider ring would cover the other valve's center.
                display.SetPropertiesLabelVisibility(False)
            self._state[f"found_{name}_plane"] = [center, normal]
        return [self._state.node(f"{ROLE}/{name}") for name in VALVES]

    def read(self) -> Landmarks:
        """What the user has marked. A plane that still lies where it was put does not count."""
        node = self._state.node(f"{ROLE}/point")
        point = next(iter(markups_points(node)), None) if node else None
        return Landmarks(point, *map(self._moved_plane, VALVES))

    def numbers(self) -> list[FloatArray]:
        """What `read` gives, rounded to 0.01 so that it stays the same through saving. Empty if nothing is marked."""
        marked = self.read()
        vectors = [] if marked.ventricle_point is None else [np.asarray(marked.ventricle_point)]
        for plane in marked.planes.values():
            vectors += [plane.origin, plane.normal]
        return [vector.round(2) + 0.0 for vector in vectors]

    def _moved_plane(self, name: str) -> Plane | None:
        node, found = self._state.node(f"{ROLE}/{name}"), self._state[f"found_{name}_plane"]
        if node is None or not node.GetIsPlaneValid():
            return None
        plane = Plane(flip_lps_ras(node.GetOriginWorld()), flip_lps_ras(node.GetNormalWorld()))
        return None if found and np.allclose([plane.origin, plane.normal], found, atol=UNMOVED, rtol=0) else plane
