"""The LVAngioModel tutorial, on simulated sweeps."""

import json
from unittest import mock

import numpy as np
import slicer

from LVAngioModelLib.logic.sample import TABLE_SHIFT_MM
from Testing.desktop import dicom_module
from Testing.desktop.walks.checks import assert_legend_fits
from Testing.gui.angio_files import EF_PERCENT, small_sweep, write_stack_files, write_xa_file


def analyze(user, logic, true_ef_percent):
    user.click("Analyze")
    assert abs(logic.analysis.heart.ef_percent - true_ef_percent) < 4
    assert user.sees("Ejection fraction"), "The headline numbers are out of sight"


def sample(user):
    logic = user.open("LVAngioModel")
    user.click("Load sample data")
    assert "133 views over 200°" in user.text()
    user.screenshot("angio-1-sweep")
    analyze(user, logic, 58)
    user.screenshot("angio-4-result")
    assert_legend_fits(user)
    assert len(user.play(logic.timeline.browser)) > 2, "The heart does not beat"
    user.click("Static ventricle")
    user.screenshot("angio-2-static")

    user.click("Worst view")
    user.click("Adjust outline")
    view = logic.stored.views.frame
    start = np.array(logic.corrections.curves()[view].GetNthControlPointPositionWorld(2))
    user.drag_in("Red", start, start + np.array([3, 3, 0]))
    assert "Press Refit" in user.text()
    user.screenshot("angio-3-outline")
    user.click("Refit")
    assert logic.analysis.outlines.drawn == (view,)

    user.type("Sharp voxels", 1.6)
    user.click("Sharp ES")
    user.choose("Bullseye", "Fractional shortening")
    user.screenshot("angio-4-sharp")
    user.click("Show overlay")
    user.type("Shift superior", int(TABLE_SHIFT_MM[2]))
    user.click("Next frame")
    assert (logic.stored.frames.frame, logic.state["shift_superior_mm"]) == (1, TABLE_SHIFT_MM[2])
    user.screenshot("angio-5-overlay")

    # The walk should leave no web browser open.
    with mock.patch("LVAngioModelLib.panel.result_step.openInBrowser") as browser:
        user.click("Export results...", user.folder)
    browser.assert_called_once_with(str(user.folder / "LVAngioModel-1" / "report.html"))
    results = json.loads((user.folder / "LVAngioModel-1" / "results.json").read_text(encoding="utf-8"))
    assert abs(results["ef_percent"] - logic.analysis.heart.ef_percent) < 0.1
    user.close_scene()
    assert user.sees("Open file..."), "Closing the scene left the first step folded"


def stack_then_dicom_module(user):
    """Two sweeps in turn. The second must replace the first in every view."""
    logic = user.open("LVAngioModel")
    stack, matrices, r_peaks = write_stack_files(user.folder)
    user.click("Open file...", stack)
    user.click("Matrices", matrices)
    user.type("Patient axes", "LPS")
    user.type("View interval", 62.5)
    user.click("R peaks", r_peaks)
    assert np.allclose(logic.sweep.r_peaks_ms, small_sweep().r_peaks_ms)
    user.screenshot("angio-1-stack")
    analyze(user, logic, EF_PERCENT)

    user.click("Load sample data")
    assert "Discard" in user.read_message()
    analyze(user, logic, 58)
    user.screenshot("check-second-sweep")

    (user.folder / "xa").mkdir()
    (run,) = dicom_module.load(user, write_xa_file(user.folder / "xa").parent)
    user.open("LVAngioModel")
    user.choose("Loaded run", run.GetName())
    assert "Discard" in user.read_message()
    analyze(user, logic, EF_PERCENT)
    user.screenshot("check-sweep-from-dicom-module")


def guided(user):
    logic = user.open("LVAngioModel")
    user.click("Open file...", write_xa_file(user.folder))
    user.click("Mark ventricle")
    user.click_in("Red", np.zeros(3))
    user.type("Beats", "1-4")
    analyze(user, logic, EF_PERCENT)
    assert "user's point" in logic.analysis.settings["static_ventricle"]
    user.click("Adjust valves")
    user.screenshot("check-valve-planes")
    mitral, edv_ml = logic.state.node("landmarks/mitral"), logic.analysis.heart.volumes_ml.max()
    start = np.array(mitral.GetOriginWorld())
    to_aortic = np.array(logic.state.node("landmarks/aortic").GetOriginWorld()) - start
    # The long-axis view in which the two valves' handles lie farthest apart.
    view = min(("Green", "Yellow"), key=lambda name: abs(slice_normal(name) @ to_aortic))
    slicer.mrmlScene.GetNodeByID(f"vtkMRMLSliceNode{view}").JumpSlice(*start)
    user.drag_in(view, start, start - 8 * np.array(mitral.GetNormalWorld()))
    assert "Press Refit" in user.text()
    user.click("Refit")
    assert logic.analysis.heart.volumes_ml.max() < edv_ml - 2
    user.screenshot("check-valve-moved")


def slice_normal(view):
    to_ras = slicer.mrmlScene.GetNodeByID(f"vtkMRMLSliceNode{view}").GetSliceToRAS()
    return slicer.util.arrayFromVTKMatrix(to_ras)[:3, 2]


def reopened(user):
    logic, sweep = user.open("LVAngioModel"), write_xa_file(user.folder)
    logic.loadSweep(sweep)
    ef_percent = logic.analyze().heart.ef_percent
    folder = logic.exportResults(user.folder / "result")
    logic.reset()
    user.click("Open result...", folder)
    user.click("In files...", sweep)
    assert abs(logic.analysis.heart.ef_percent - ef_percent) < 0.01
    user.screenshot("angio-reopened")
    user.click("Save correction")
    assert "keeps this result" in user.read_message()
