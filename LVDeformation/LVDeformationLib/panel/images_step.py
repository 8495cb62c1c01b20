"""Step 1: cine series, or 2D echo views."""

from functools import partial
from typing import Any

from slicer.i18n import tr as _

from LVCommon.panel.form import Action, Button, Form
from LVCommon.panel.jobs import askForFile, askForFolder
from LVCommon.panel.panel import Panel
from LVCommon.scene import views
from LVDeformationLib.logic.logic import LVDeformationLogic
from LVDeformationLib.panel.echo_views import EchoViews
from LVDeformationLib.panel.texts import imagesText


class ImagesStep:
    """The controls of step 1."""

    def __init__(self, panel: Panel, applySettings: Action, analyze: Action) -> None:
        self.panel, self.applySettings = panel, applySettings
        self.logic: LVDeformationLogic = panel.logic
        self.state = self.logic.state
        form = panel.addStep(_("Images"))
        kinds = {"mr": _("Cine or tagged MR, or CT"), "echo2d": _("2D echo"), "echo3d": _("3D echo")}
        form.choice(_("Kind"), _("Tagged series are recognized by themselves."), "modality", kinds, applySettings)
        self._addCine(form.section(lambda: self.state["modality"] != "echo2d"))
        EchoViews(panel, form.section(lambda: self.state["modality"] == "echo2d"), analyze)
        form.label(lambda: imagesText(self.logic))
        tooltip = _("Find the ventricle and its borders in short-axis cine MR, and measure how it moves.")
        hasCine = form.section(lambda: self.state["modality"] == "mr")
        hasCine.buttons(Button(_("Analyze"), tooltip, analyze, self.logic.seriesNames))
        self._addSeries(form.section(self.logic.seriesNames).folded(_("Series and timing")))

    def _addCine(self, form: Form) -> None:
        tooltip = _("A cine sequence in the scene. Choose as many as you have, one after another.")
        form.node(_("Add series"), tooltip, "picked images", ["vtkMRMLScalarVolumeNode"], self.onPick)
        form.buttons(
            Button(_("Add all loaded"), _("Add every cine sequence in the scene."), self.onAddAll),
            Button(_("DICOM folder..."), _("Read the cine series in a folder and its subfolders."), self.onFolder),
            Button(_("4D file..."), _("Read a NRRD or NIfTI file with a time axis."), self.onFile),
        )

    def _addSeries(self, form: Form) -> None:
        labels = (_("Red view"), _("Green view"), _("Yellow view"))
        for view, label in zip(views.SLICE_VIEWS, labels, strict=True):
            tooltip = _("The series that this view shows, turned to its image plane.")
            form.choice(label, tooltip, f"shown_{view}", self._seriesOptions, partial(self.onShow, view))
        form.buttons(
            Button(
                _("Leave out Red"),
                _("Ignore the series in the Red view, for a bad breath-hold say. Press again to use it."),
                self.onExclude,
                self._redSeries,
                lambda: self._redSeries() in self.state["excluded_series"],
            ),
            Button(_("Remove Red"), _("Remove the series in the Red view."), self.onRemove, self._redSeries),
            Button(_("Reset views"), _("Show the short axis and two long axes."), self.logic.arrangeViews),
        )
        for label, tooltip, key, limits in (
            (_("RR interval"), _("Length of the beat in ms, for all series."), "rr_ms", (50, 5000)),
            (_("Frame interval"), _("Time between frames in ms, for all series."), "frame_ms", (0.5, 2000)),
        ):
            form.optionalNumber(label, tooltip, key, limits, "ms", _("from the images"), self.applySettings)

    def _seriesOptions(self) -> dict[str, str]:
        return {name: name for name in self.logic.seriesNames()}

    def _redSeries(self) -> str:
        return self.state["shown_Red"] if self.state["shown_Red"] in self.logic.seriesNames() else ""

    def _read(self, add: Any, *sources: Any) -> None:
        self.panel.withProgress(_("Reading images"), lambda progress: add(*sources, progress=progress))

    def onPick(self) -> None:
        if node := self.state.node("picked images"):
            self._read(self.logic.addImages, node)
            self.state.set_node("picked images", None)

    def onAddAll(self) -> None:
        self._read(self.logic.addImages)

    def onFolder(self) -> None:
        self._read(self.logic.addImageFiles, askForFolder(_("Folder of cine DICOM")))

    def onFile(self) -> None:
        path = askForFile(_("4D image"), _("Images") + " (*.nrrd *.nhdr *.nii *.nii.gz *.mha *.mhd)")
        self._read(self.logic.addImageFiles, path)

    def onShow(self, view: str) -> None:
        self.logic.showSeries(view, self.state[f"shown_{view}"])

    def onExclude(self) -> None:
        names = sorted(set(self.state["excluded_series"]) & set(self.logic.seriesNames()) ^ {self._redSeries()})
        self.panel.withProgress(_("Updating"), partial(self.logic.configure, excluded_series=names))

    def onRemove(self) -> None:
        self.logic.removeSeries(self._redSeries())
