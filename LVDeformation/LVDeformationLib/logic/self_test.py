"""The check that users can run inside Slicer: a generated heart must come back with its known strain."""

import tempfile
from collections.abc import Callable
from pathlib import Path

import slicer

from LVDeformationLib.logic.logic import LVDeformationLogic
from LVDeformationLib.measures.measures import measure

TOLERANCES = {"gls_percent": 3.0, "gcs_percent": 3.0, "ef_percent": 5.0}


def run_self_test(say: Callable[[str], None]) -> None:
    """Clear the scene and analyze the sample data. Raises `AssertionError` if a number is off."""
    slicer.mrmlScene.Clear()
    logic = LVDeformationLogic()
    say("Generating a cine study")
    heart = logic.loadSampleData()
    say("Tracking the wall")
    measures = logic.analyze().measures
    logic.showResults()
    truth = measure(heart.motion(), measures.time_ms).totals
    for name, tolerance in TOLERANCES.items():
        found, expected = measures.totals[name].value, truth[name].value
        if not abs(found - expected) < tolerance:
            raise AssertionError(f"{name} is {found:.1f}, but should be {expected:.1f}")
    with tempfile.TemporaryDirectory() as folder:
        if not (logic.exportResults(Path(folder) / "result") / "report.html").is_file():
            raise AssertionError("No report was written")
    say("LVDeformation works")
