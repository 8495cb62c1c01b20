"""Steps 4 and 5: the result, and its overlay on fluoroscopy."""

from typing import Any

import numpy as np
import slicer
from slicer.i18n import tr as _

from LVAngioModelLib.files.report import BULLSEYES
from LVAngioModelLib.logic.display import summary_rows
from LVAngioModelLib.logic.settings import SHIFT_KEYS
from LVAngioModelLib.panel.sweep_step import RUN_CLASSES
from LVAngioModelLib.panel.wording import angleText, warningText
from LVCommon.files.report.bullseye import bullseye
from LVCommon.panel.form import Button
from LVCommon.panel.jobs import askForFile, askForResultFolder, confirm, openInBrowser
from LVCommon.panel.panel import Panel

SHARP_VOXEL_RANGE_MM = (0.4, 4.0)
SHIFT_RANGE_MM = (-300, 300)


class ResultStep:
    def __init__(self, panel: Panel) -> None:
        self.panel, self.logic, self.state = panel, panel.logic, panel.logic.state
        form = panel.addStep(_("Result"), lambda: "" if self.logic.analysis else _("Analyze the sweep first."))
        form.label(self.summaryText)
        form.label(lambda: warningText(self.logic.analysis.warnings if self.logic.analysis else ()))
        form.player(lambda: self.logic.timeline.browser)
        sharp = _("Reconstruct with the motion compensated, and show the heart standing still at {0}.")
        form.buttons(
            Button(_("Show model"), _("The beating model and its volume curve."), self.logic.viewer.showResult),
            Button(
                _("Sharp ED"), sharp.format(_("end-diastole")), lambda: self.sharpen("ED"), lambda: self.logic.sweep
            ),
            Button(_("Sharp ES"), sharp.format(_("end-systole")), lambda: self.sharpen("ES"), lambda: self.logic.sweep),
        )
        form.buttons(Button(_("Export..."), _("Write the report, tables and surfaces into a folder."), self.export))
        maps = {key: _(title) for title, key, *limits in BULLSEYES}
        form.choice(_("Bullseye"), _("What to show for the 17 AHA segments."), "bullseye", maps)
        form.picture(self.bullseye)
        tooltip = _("The voxel size of the sharp volumes, in mm. Half the size takes eight times as long.")
        form.folded().number(
            _("Sharp voxels"), tooltip, "sharp_voxel_mm", SHARP_VOXEL_RANGE_MM, "mm", 1, changed=self.forgetSharp
        )

    def summaryText(self) -> str:
        if self.logic.analysis is None:
            return ""
        rows = ""
        for name, unit, value, low, high in summary_rows(self.logic.analysis):
            interval = "" if np.isnan(low) else f"({low:g}\N{EN DASH}{high:g})"
            number = f'<td align="right"><b>{value:g}</b></td>'
            rows += f"<tr><td>{_(name)}&nbsp;</td>{number}<td>&nbsp;{unit}&nbsp;</td><td>{interval}</td></tr>"
        note = _("In brackets: 95% interval.") if self.logic.analysis.measures.intervals else ""
        return f'<table cellspacing="2">{rows}</table><small>{note}</small>'

    def bullseye(self) -> str:
        for _title, key, scale, low, high in BULLSEYES:
            if self.logic.analysis and key == self.state["bullseye"]:
                return bullseye(scale * self.logic.analysis.measures.values[key], low, high)
        return ""

    def forgetSharp(self) -> None:
        self.logic.outputs.remove("result/sharp")

    def sharpen(self, moment: str) -> None:
        if self.state.node(f"result/sharp/{moment}") is None:
            self.panel.withProgress(_("Reconstructing sharp volumes"), self.logic.sharpVolumes)
        self.logic.viewer.showSharpVolume(moment)

    def export(self) -> None:
        if self.logic.isOutdated():
            confirm(_("The result does not have your latest changes. Export it all the same?"))
        folder = askForResultFolder(self.state.module_name)
        with slicer.util.WaitCursor():
            self.logic.export(folder)
        openInBrowser(str(folder / "report.html"))


class OverlayStep:
    def __init__(self, panel: Panel) -> None:
        self.logic, self.state = panel.logic, panel.logic.state
        form = panel.addStep(
            _("Fluoroscopy overlay"), lambda: "" if self.logic.analysis else _("Analyze the sweep first.")
        )
        form.buttons(
            Button(_("Open run..."), _("An XA file of the same patient on the same table."), self.open),
            Button(
                _("Show overlay"), _("The run with the model's outline."), self.logic.viewer.showOverlay, self.hasRun
            ),
            Button(_("Next frame"), _("The mouse wheel in the red view does the same."), self.step, self.hasRun),
        )
        tooltip = _("A fluoroscopy run that is already loaded from the DICOM browser.")
        form.node(_("Loaded XA"), tooltip, "run input", RUN_CLASSES, lambda: self.load(self.state.node("run input")))
        loaded = form.section(self.hasRun)
        loaded.label(self.description)
        tooltip = _("How far the table has carried the patient this way since the sweep, in mm.")
        for label, key in zip((_("Shift left"), _("Shift posterior"), _("Shift superior")), SHIFT_KEYS, strict=True):
            loaded.number(label, tooltip, key, SHIFT_RANGE_MM, "mm", changed=self.logic.updateOverlay)
        tooltip = _("One phase for every frame, as a part of the beat from the R wave.")
        loaded.number(_("Phase"), tooltip, "run_phase", (0, 1), "", 2, _("by the ECG"), self.logic.updateOverlay)

    def hasRun(self) -> bool:
        return self.logic.stored.run is not None

    def open(self) -> None:
        self.load(askForFile(_("Open a fluoroscopy run"), _("All files (*)")))

    def load(self, source: Any) -> None:
        if source is not None:
            self.logic.loadFluoroscopy(source)
            self.logic.viewer.showOverlay()

    def step(self) -> None:
        self.logic.stored.frames.step(1)

    def description(self) -> str:
        run = self.logic.stored.run
        if run is None:
            return ""
        text = _("{0} frames at {1}, with ECG") if run.has_ecg else _("{0} frames at {1}, without ECG")
        return text.format(len(run.frames), angleText(run.matrices[0]))
