"""Correcting the network's borders with the mouse."""

from functools import partial
from typing import Any

import slicer
from slicer.i18n import tr as _

from LVCommon.frames import flip_lps_ras
from LVCommon.panel.form import Button, Form
from LVCommon.panel.panel import Panel
from LVCommon.scene import views
from LVCommon.scene.world import markups_points
from LVDeformationLib.logic.display import LAYERS
from LVDeformationLib.logic.logic import LVDeformationLogic

HANDLE_STRIDE, APICAL_HANDLE_STRIDE = 2, 4


class BorderEditor:
    """While it is on, two curves follow the Red view's slice and frame, and a drag corrects that border."""

    def __init__(self, panel: Panel, form: Form) -> None:
        self.panel = panel
        self.logic: LVDeformationLogic = panel.logic
        self.state, self.session = self.logic.state, self.logic.session
        self._shown: Any = None
        form = form.section(self._stack)
        form.buttons(
            Button(
                _("Correct borders"),
                _("Drag the borders of the slice in the Red view, on any frame. Press again to end."),
                self.onToggle,
                checked=self._isOn,
            ),
            Button(
                _("No ventricle here"),
                _("Remove the borders of the slice in the Red view from this frame, as when it shows the atrium."),
                lambda: self._update(partial(self.logic.removeBorders, self.state["shown_Red"])),
                lambda: self._showsStack() and not self._views(),
            ),
            Button(
                _("Undo all"),
                _("Go back to the borders that the network found."),
                lambda: self._update(self.logic.clearCorrections),
                lambda: self.state["corrections"],
            ),
        )
        form.label(self._text)
        panel.updaters.append(self._follow)

    def _stack(self) -> list[str]:
        return (self.state["fit"] or {}).get("stack") or self._views()

    def _views(self) -> list[str]:
        return (self.state["fit"] or {}).get("views", [])

    def _showsStack(self) -> bool:
        return self.state["shown_Red"] in self._stack()

    def _isOn(self) -> bool:
        return bool(self.state.roles("placing/border"))

    def _text(self) -> str:
        count = len({(name, frame) for name, frame, *rest in self.state["corrections"]})
        text = _("Pictures corrected: {count}.").format(count=count) if count else ""
        if not self._isOn():
            return text
        if not self._showsStack():
            apical = _("Show an apical view in the Red view.")
            return apical if self._views() else _("Show a short-axis slice in the Red view.")
        if not self.logic.borders(self.state["shown_Red"]):
            return _("<b>This slice is not counted on this frame.</b> Drag a point to count it.") + f" {text}"
        return _("<b>Drag a point.</b> The curves follow the slice and the frame.") + f" {text}"

    def onToggle(self) -> None:
        views.stop_placing()
        if self._isOn():
            self.session.outputs.remove("placing/border")
            return
        self.panel.withProgress(_("Finding the borders"), lambda progress: self.session.build(progress=progress))
        self.session.timeline.go_to(self.session.timeline.frame)
        kind = "vtkMRMLMarkupsCurveNode" if self._views() else "vtkMRMLMarkupsClosedCurveNode"
        for layer, (name, _depth, color) in LAYERS.items():
            curve = self.session.outputs.node(f"placing/border/{layer}", kind, name)
            display = curve.GetDisplayNode()
            display.SetSelectedColor(*color)
            display.SetGlyphScale(2.2)
            display.SetPropertiesLabelVisibility(False)
            display.SetVisibility3D(False)
            display.SetViewNodeIDs(["vtkMRMLSliceNodeRed"])
        self._shown = None

    def _follow(self) -> None:
        if self._isOn() and not self._stack():
            self.session.outputs.remove("placing/border")
        browser = self.session.timeline.browser if self._isOn() else None
        self.panel.watch("border frame", browser, {"ModifiedEvent": self.panel.requestRefresh})
        curves = {layer: self.state.node(f"placing/border/{layer}") for layer in LAYERS}
        for layer, curve in curves.items():
            released = slicer.vtkMRMLMarkupsNode.PointEndInteractionEvent
            self.panel.watch(f"border {layer}", curve, {released: partial(self._releasedSoon, layer)})
        shown = self.state["shown_Red"], self.session.timeline.frame, self.state["fit"]
        if browser and shown != self._shown:
            self._shown = shown
            borders = self.logic.suggestedBorders(shown[0]) if self._showsStack() else {}
            stride = APICAL_HANDLE_STRIDE if self._views() else HANDLE_STRIDE
            for layer, curve in curves.items():
                if curve and layer in borders:
                    slicer.util.updateMarkupsControlPointsFromArray(curve, borders[layer][::stride], world=True)
                elif curve:
                    curve.RemoveAllControlPoints()

    def _releasedSoon(self, layer: str, *event: Any) -> None:
        self.panel.actSoon(partial(self.onReleased, layer))

    def onReleased(self, layer: str) -> None:
        """A slice that was not counted takes both curves."""
        series = self.state["shown_Red"]
        layers = [layer] if self.logic.borders(series) else list(LAYERS)
        curves = {name: curve for name in layers if (curve := self.state.node(f"placing/border/{name}"))}
        points: dict[str, Any] = {name: flip_lps_ras(markups_points(curve)) for name, curve in curves.items()}
        self._update(partial(self.logic.correctBorders, series, **points))

    def _update(self, change: Any) -> None:
        """After Cancel or an error, the curves spring back."""
        self._shown = None
        self.panel.withProgress(_("Updating"), lambda progress: change(progress=progress))
