"""Step 3: tracking, and correcting markers with the mouse."""

from collections.abc import Callable
from typing import Any

import slicer
from slicer.i18n import tr as _

from LVCommon.frames import flip_lps_ras
from LVCommon.panel.form import Button
from LVCommon.panel.jobs import askForFile, askForNewFile, showingErrors
from LVCommon.panel.panel import Panel
from LVCommon.progress import Progress
from LVCommon.scene import views
from LVCommon.scene.world import markups_points
from LVDeformationLib.logic.logic import LVDeformationLogic
from LVDeformationLib.panel.border_editor import BorderEditor
from LVDeformationLib.panel.texts import markersText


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
        """After Cancel or an error, the markers and the model spring back."""
        try:
            if self.session.result():
                self.panel.withProgress(_("Updating"), lambda progress: change(*arguments, progress=progress))
            else:
                change(*arguments)
        finally:
            self.session.timeline.show_frame_again()

    def onImport(self) -> None:
        path = askForFile(_("Markers"), _("Tables") + " (*.csv *.tsv *.txt)")
        self._run(_("Analyzing"), lambda progress: self.logic.importMarkers(path, progress))

    def onExport(self) -> None:
        self.logic.exportMarkers(askForNewFile(_("Markers"), "markers.csv", _("Tables") + " (*.csv)"))
