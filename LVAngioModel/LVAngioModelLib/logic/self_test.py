"""The self-test that users can run in Slicer."""

import tempfile
from collections.abc import Callable
from pathlib import Path

import slicer

from LVAngioModelLib.files.results import read_result
from LVAngioModelLib.logic.logic import LVAngioModelLogic

EF_TOLERANCE = 4.0
EDV_TOLERANCE = 0.07


def run_self_test(say: Callable[[str], object]) -> None:
    """Close the scene, analyze the sample data, and compare with the truth. Raises `AssertionError` if it is off."""
    slicer.mrmlScene.Clear(False)
    logic = LVAngioModelLogic()
    say("Simulating a sweep")
    truth = logic.loadSampleData()
    say("Analyzing it")
    logic.analyze()
    logic.viewer.showResult()
    with tempfile.TemporaryDirectory() as folder:
        logic.exportResults(Path(folder) / "result")
        heart = read_result(Path(folder) / "result").heart
    edv_ml, true_edv_ml = heart.volumes_ml.max(), truth.volumes_ml.max()
    found = f"EF {heart.ef_percent:.1f}% (true {truth.ef_percent:.1f}), EDV {edv_ml:.0f} ml (true {true_edv_ml:.0f})"
    if abs(heart.ef_percent - truth.ef_percent) > EF_TOLERANCE or abs(edv_ml / true_edv_ml - 1) > EDV_TOLERANCE:
        raise AssertionError(found)
    say(f"Passed: {found}")
