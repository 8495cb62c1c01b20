"""Step 3: tracking, and correcting markers and borders with the mouse."""

from collections.abc import Callable
from functools import partial
from typing import Any

import slicer
from slicer.i18n import tr as _

from LVCommon.frames import flip_lps_ras
from LVCommon.panel.form import Button, Form
from LVCommon.panel.jobs import askForFile, askForNewFile, showingErrors
from LVCommon.panel.panel import Panel
from LVCommon.progress import Progress
from LVCommon.scene import views
from LVCommon.scene.world import markups_points
from LVDeformationLib.logic.display import LAYERS
from LVDeformationLib.logic.logic import LVDeformationLogic
from LVDeformationLib.panel.texts import markersText

HANDLE_STRIDE, APICAL_HANDLE_STRIDE = 2, 4


class MarkersStep:
    """The controls of step 3, and the observers that turn clicks and drags into calls of the logic."""

    def __init__(self, panel: Panel) -> None:
        self.panel = panel
        self.logic: LVDeformationLogic = panel.logic
        self.state, self.session = self.logic.state, self.logic.session
        self._drag: tuple[str, Callable[[Any], None]] | None = None
        self._hasMoved = False
        form = panel.addStep(
            _("Motion and markers"),
            lambda: "" if self.state["fit"] else _("First press Analyze, or give the ventricle's shape."),
        )
        hasImages, hasResult = self.logic.seriesNames, self.session.result
        form.buttons(
            Button(
                _("Track and analyze"),
                _("Place markers and follow them, the borders and any tags through the beat. Yours are kept."),
                self.onTrack,
                hasImages,
            )
        )
        BorderEditor(panel, form)
        form.label(lambda: markersText(self.logic))
        form.buttons(
            Button(
                _("Add marker"),
                _("Click on a feature of the wall, on any frame, and it is tracked. Right-click to end."),
                self.onAdd,
                hasImages,
                lambda: views.is_placing(self.state.node("placing/marker")),
            ),
            Button(
                _("Go to worst"),
                _("Center the Red view on the marker that fits worst. Press again for the next."),
                self.logic.goToWorstMarker,
                lambda: hasResult() and self._hasMarkers(),
            ),
            Button(
                _("Delete current"),
                _("Delete the marker last shown or touched, from all frames."),
                self.onDelete,
                lambda: self.state["current_marker"],
            ),
        )
        table = form.folded(_("Your own markers"))
        table.buttons(
            Button(_("Import..."), _("Replace the markers with a table: label,time_ms,l,p,s."), self.onImport),
            Button(_("Export..."), _("Write all markers on all frames as one table."), self.onExport, self._hasMarkers),
        )
        table.buttons(
            Button(
                _("Analyze as they are"),
                _("Use the present markers, and borders of other frames from a file, without tracking again."),
                lambda: self._run(_("Analyzing"), self.logic.analyze),
            ),
            Button(_("Clear all"), _("Delete markers, tracked borders and the result."), self.logic.clearMarkers),
        )
        panel.updaters.append(self._watchMarkers)

    def isDragging(self) -> bool:
        return self._drag is not None

    def _hasMarkers(self) -> bool:
        return self.state.node("markers/points") is not None

    def onTrack(self) -> None:
        self._run(_("Tracking"), self.logic.trackMarkers)

    def _run(self, title: str, job: Callable[[Progress], Any]) -> None:
        views.stop_placing()
        result = self.panel.withProgress(title, job)
        self.panel.foldSteps(2)
        self.logic.goToTime(result.measures.es_ms)
        self.panel.showWork()
        self.panel.showHeadlines()

    def _watchMarkers(self) -> None:
        markups = slicer.vtkMRMLMarkupsNode
        edits = {
            markups.PointStartInteractionEvent: self.onDragStarted,
            markups.PointModifiedEvent: self.onDragged,
            markups.PointEndInteractionEvent: self.onDragEnded,
            markups.PointRemovedEvent: self.onPointRemoved,
        }
        self.panel.watch("markers", self.state.node("markers/points"), edits)
        placed = {markups.PointPositionDefinedEvent: lambda *event: self.panel.actSoon(self.onPlaced)}
        self.panel.watch("new marker", self.state.node("placing/marker"), placed)

    def onAdd(self) -> None:
        if views.is_placing(self.state.node("placing/marker")):
            views.stop_placing()
            return
        self.session.timeline.go_to(self.session.timeline.frame)
        node = self.session.outputs.node("placing/marker", "vtkMRMLMarkupsFiducialNode", "New marker")
        node.GetDisplayNode().SetPointLabelsVisibility(False)
        views.start_placing(node)

    def onPlaced(self) -> None:
        node = self.state.node("placing/marker")
        points = flip_lps_ras(markups_points(node))
        node.RemoveAllControlPoints()
        for point in points:
            self._edit(self.logic.addMarker, point)

    def onDragStarted(self, node: Any, event: str) -> None:
        index = node.GetDisplayNode().GetActiveControlPoint()
        if index >= 0:
            label = node.GetNthControlPointLabel(index)
            self.session.timeline.go_to(self.session.timeline.frame)
            with showingErrors():
                self._drag, self._hasMoved = (label, self.logic.dragMarker(label)), False

    def onDragged(self, node: Any, event: str) -> None:
        if self._drag:
            label, preview = self._drag
            self._hasMoved = True
            preview(node.GetNthControlPointPositionWorld(node.GetControlPointIndexByLabel(label)))

    def onDragEnded(self, node: Any, event: str) -> None:
        if self._drag:
            (label, _preview), self._drag = self._drag, None
            position = node.GetNthControlPointPositionWorld(node.GetControlPointIndexByLabel(label))
            frame = self.session.timeline.frame
            self.panel.actSoon(lambda: self._finishDrag(label, position, frame))

    def _finishDrag(self, label: str, position: Any, frame: int) -> None:
        self.state["current_marker"] = label
        if self._hasMoved:
            self._edit(self.logic.moveMarker, label, position, frame)

    def onPointRemoved(self, node: Any, event: str) -> None:
        """A frame change also removes points, but leaves the proxy with all those of the new frame."""
        sequence = self.state.node("markers/points/sequence")
        stored = sequence.GetNthDataNode(self.session.timeline.frame) if sequence else None
        if stored and stored.GetNumberOfControlPoints() > node.GetNumberOfControlPoints():
            self.panel.actSoon(lambda: self._deleteMissing(node))

    def _deleteMissing(self, node: Any) -> None:
        stored = self.state.node("markers/points/sequence").GetNthDataNode(self.session.timeline.frame)
        labels = map(stored.GetNthControlPointLabel, range(stored.GetNumberOfControlPoints()))
        if missing := [label for label in labels if node.GetControlPointIndexByLabel(label) < 0]:
            self._edit(self.logic.deleteMarkers, *missing)

    def onDelete(self) -> None:
        self._edit(self.logic.deleteMarkers, self.state["current_marker"])

    def _edit(self, change: Callable[..., object], *arguments: Any) -> None:
        """If the edit is refused, the markers and the model spring back."""
        try:
            with slicer.util.WaitCursor():
                change(*arguments, wait=False)
        finally:
            self.session.timeline.show_frame_again()
        if update := self.session.update:
            timeMs = self.session.timeline.ticks()[self.session.timeline.frame]
            self.session.display.preview(update.first_look.motion, update.pipeline.study, timeMs)

    def onImport(self) -> None:
        path = askForFile(_("Markers"), _("Tables") + " (*.csv *.tsv *.txt)")
        self._run(_("Analyzing"), lambda progress: self.logic.importMarkers(path, progress))

    def onExport(self) -> None:
        self.logic.exportMarkers(askForNewFile(_("Markers"), "markers.csv", _("Tables") + " (*.csv)"))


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
        """If the edit is refused, the curves spring back."""
        self._shown = None
        with slicer.util.WaitCursor():
            change(wait=False)
