"""The LVDeformation panel."""

from html import escape
from pathlib import Path
from typing import Any

import slicer
from slicer.i18n import tr as _

from LVCommon.body import BODY_SURFACE_RANGE_M2
from LVCommon.panel.form import Button, Form
from LVCommon.panel.jobs import (
    askForFile,
    askForFolder,
    askForNewFile,
    askForResultFolder,
    confirm,
    openInBrowser,
    progressDialog,
    showingErrors,
)
from LVCommon.panel.panel import Panel
from LVCommon.panel.reopening import ResultOpener, addSaveCorrection
from LVCommon.panel.window import showInToolBar, waitForLayouts
from LVCommon.report.plots import bullseye
from LVCommon.scene.body import body_surface_in
from LVCommon.scene.views import set_layout
from LVDeformationLib.files.reopening import own_files_of
from LVDeformationLib.logic.display import STRAIN_LIMITS
from LVDeformationLib.logic.logic import LVDeformationLogic
from LVDeformationLib.logic.settings import OUTPUT_ROLES
from LVDeformationLib.panel.geometry_step import GeometryStep
from LVDeformationLib.panel.images_step import ImagesStep
from LVDeformationLib.panel.markers_step import MarkersStep
from LVDeformationLib.panel.texts import summaryNotes, summaryText, updatingText
from LVDeformationLib.panel.updates import UpdateWatcher


def loadSampleData() -> None:
    """Replace the module's work with the sample data, asking first if there is any."""
    logic = LVDeformationLogic()
    with showingErrors():
        _confirmDiscarding(logic)
        with progressDialog(_("Generating sample data")) as progress:
            logic.loadSampleData(progress)


def _confirmDiscarding(logic: LVDeformationLogic) -> None:
    if logic.seriesNames() or logic.session.geometry.nodes():
        confirm(_("Discard the present series, guide points, markers and results?"))


def _askForOwnFiles(folder: Path) -> dict[str, str]:
    captions = {"pdm": _("The PDM of this result"), "segmenter": _("The segmenter of this result")}
    return {kind: askForFile(captions[kind], "(*.npz)") for kind in own_files_of(folder)}


class LVDeformationPanel(Panel):
    """Images, ED geometry, markers, results and method."""

    logic: LVDeformationLogic

    def __init__(self, layout: Any) -> None:
        Panel.__init__(self, layout, LVDeformationLogic(), OUTPUT_ROLES)
        self.state, self.session = self.logic.state, self.logic.session
        self._inputCount = 0
        top = self.addForm()
        opener = ResultOpener(self, lambda: _confirmDiscarding(self.logic), _askForOwnFiles)
        top.buttons(
            Button(_("Load sample data"), _("A generated cine MR study with its guide points."), loadSampleData),
            Button(_("Start over"), _("Remove all that this module made. Your own nodes stay."), self.onStartOver),
            opener.button,
        )
        opener.addQuestion(top)
        top.section(lambda: self.session.timeline.browser).player(lambda: self.session.timeline.browser)
        tooltip = _("Go through the series in the Red view.")
        top.section(lambda: len(self.logic.seriesNames()) > 1).buttons(
            Button(_("Previous slice"), tooltip, lambda: self.logic.stepSeries("Red", -1)),
            Button(_("Next slice"), tooltip, lambda: self.logic.stepSeries("Red", 1)),
        )
        self._steps = (
            ImagesStep(self, self.onSettings, self.onAnalyze),
            GeometryStep(self, self.onSettings),
            MarkersStep(self),
        )
        self._updates = UpdateWatcher(self, self._steps[2].isDragging)
        self._addResults(
            self.addStep(_("Results"), lambda: "" if self.session.result() else _("First analyze the study."))
        )
        self._addMethod(self.addStep(_("Method and prior")))

    def _addResults(self, form: Form) -> None:
        form.headlines(self._summary, lambda: summaryNotes(result) if (result := self.session.result()) else "")
        form.buttons(
            Button(_("Export results..."), _("Write tables, surfaces and the report into a folder."), self.onExport),
            Button(_("Open report"), _("Show the exported report."), self.onReport, self._isExported),
        )
        addSaveCorrection(form, self)
        form.label(
            lambda: _("Exported to {path}").format(path=escape(self.state["exported"])) if self._isExported() else ""
        )
        strains = {"longitudinal": _("Longitudinal"), "circumferential": _("Circumferential"), "radial": _("Radial")}
        form.choice(_("Strain"), _("Colors the model and the bullseye, in %."), "strain", strains, self.onStyle)
        form.picture(self._bullseye)
        charts = {"strain": _("Global strain"), "twist": _("Twist"), "volume": _("Volume")}
        form.choice(_("Curves"), _("What the plot view shows."), "chart", charts, self.logic.showResults)
        tooltip = _("In m², to index volumes and mass. By default from the height and weight in DICOM.")
        limits = BODY_SURFACE_RANGE_M2
        form.optionalNumber(
            _("Body surface"), tooltip, "body_surface_m2", limits, "m²", _("from the images"), self.onStyle
        )
        form.folded(_("More outputs")).buttons(
            Button(
                _("Segmentations"),
                _("Cavity and myocardium on each frame."),
                lambda: self.withProgress(_("Making segmentations"), self.logic.createSegmentations),
            ),
            Button(
                _("Transforms"),
                _("The displacement from ED to each frame. A node put under it moves with the wall."),
                lambda: self.withProgress(_("Making transforms"), self.logic.createTransforms),
            ),
        )

    def _addMethod(self, form: Form) -> None:
        methods = {
            "posterior": _("Posterior (recommended)"),
            "remme": _("Remme 2005, as published"),
            "prior-mean": _("Population mean, no markers"),
        }
        tooltip = _("Only the posterior method gives intervals and does not pull a sick heart towards normal.")
        form.choice(_("Method"), tooltip, "method", methods, self.onSettings)
        tooltip = _("The population model of motion (PDM). Use none for tagged studies that will train your own.")
        form.choice(_("Prior"), tooltip, "prior", self._priors, self.onSettings)
        form.buttons(
            Button(_("Open PDM..."), _("Use a PDM that you have trained."), self.onOpenPdm),
            Button(_("Train PDM..."), _("From a folder of exported results or CAP .exnode models."), self.onTrainPdm),
        )
        tooltip = _("Find the borders with a network that you have trained. Press again for the shipped one.")
        form.buttons(
            Button(_("Own segmenter..."), tooltip, self.onSegmenter, checked=lambda: self.state["own_segmenter"])
        )

    def _priors(self) -> dict[str, str]:
        priors = {"shipped": _("Simulated population"), "none": _("None")}
        if own := self.state["own_pdm"]:
            priors["own"] = _("{name} ({count} subjects)").format(name=own["name"], count=own["subjects"])
        return priors

    def _isExported(self) -> bool:
        """The folder is gone if the scene came from another computer."""
        return bool(self.state["exported"]) and Path(self.state["exported"]).is_dir()

    def _summary(self) -> str:
        result, bodySurface, update = self.session.result(), body_surface_in(self.state).m2, self.session.update
        if result and self.state["updating"]:
            return updatingText(result, update.first_look if update else None, bodySurface)
        return summaryText(result, bodySurface) if result else ""

    def _bullseye(self) -> str:
        result, strain = self.session.result(), self.state["strain"]
        if result is None:
            return ""
        return bullseye(result.measures.segment_totals[f"{strain}_percent"].value, *STRAIN_LIMITS[strain])

    def enter(self) -> None:
        """The inputs may have been edited in another module meanwhile."""
        Panel.enter(self)
        self.act(self._followInputs)

    def exit(self) -> None:
        self._updates.finish()
        Panel.exit(self)

    def refresh(self) -> None:
        """Notice a deleted input before redrawing."""
        inputCount = len(self.session.geometry.nodes()) + len(self.logic.seriesNames())
        if inputCount < self._inputCount:
            self._followInputs()
        self._inputCount = inputCount
        Panel.refresh(self)

    def showWork(self) -> None:
        if self.logic.result():
            self.logic.showResults()
            showInToolBar(self.session.timeline.browser)  # An echo loop may have had it.
            waitForLayouts()
        elif self.logic.seriesNames():
            set_layout("FourUp")
        self.logic.arrangeViews()

    def _followInputs(self) -> None:
        if self.state["fit"] or self.session.geometry.nodes():
            self.session.follow_inputs()

    def onAnalyze(self) -> None:
        self._steps[2].onTrack()

    def onSettings(self) -> None:
        self.withProgress(_("Updating"), self.logic.applySettings)

    def onStyle(self) -> None:
        self.logic.applySettings()

    def onStartOver(self) -> None:
        _confirmDiscarding(self.logic)
        self.logic.reset()
        self.showFirstSteps()

    def onExport(self) -> None:
        folder = askForResultFolder(self.state.module_name)
        with slicer.util.WaitCursor():
            self.logic.exportResults(folder)

    def onReport(self) -> None:
        openInBrowser(str(Path(self.state["exported"]) / "report.html"))

    def onOpenPdm(self) -> None:
        path = askForFile(_("PDM"), _("PDM files") + " (*.npz)")
        self.withProgress(_("Updating"), lambda progress: self.logic.usePdm(path, progress))

    def onSegmenter(self) -> None:
        path = None if self.state["own_segmenter"] else askForFile(_("Segmenter"), _("Segmenter files") + " (*.npz)")
        self.withProgress(_("Updating"), lambda progress: self.logic.useSegmenter(path, progress))

    def onTrainPdm(self) -> None:
        source = askForFolder(_("Folder that holds the subjects"))
        out = askForNewFile(_("New PDM"), "pdm.npz", _("PDM files") + " (*.npz)")
        report = self.withProgress(
            _("Training"), lambda progress: self.logic.trainPdm(source, out=out, progress=progress)
        )
        slicer.util.infoDisplay(_("The PDM is trained and in use."), detailedText="\n".join(report))
