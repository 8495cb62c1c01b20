"""CPU time of LVDeformation's panel in the test harness, with its views attached but not rendering.

``python -m Testing.validation.panel_speed``; with ``LVMOTION_DATA`` set, a real study is timed too.
"""

import os
import time
from pathlib import Path

import numpy as np

from Testing.harness import graphics

MOVES = 10


def milliseconds(action, *arguments):
    start = time.process_time()
    action(*arguments)
    return 1000 * (time.process_time() - start)


def timings(user, logic):
    """Of a study whose images and geometry are loaded."""
    track = milliseconds(user.click, "Track and analyze")
    timeline = logic.session.timeline
    frame = np.median([milliseconds(timeline.go_to, tick) for tick in range(len(timeline.ticks()))])
    label, points = logic.goToWorstMarker(), logic.state.node("markers/points")
    start = np.array(points.GetNthControlPointPositionWorld(points.GetControlPointIndexByLabel(label)))
    preview = logic.dragMarker(label)
    drag = np.median([milliseconds(preview, start + 0.1 * move) for move in range(MOVES)])
    release = milliseconds(logic.moveMarker, label, start + 1)
    return f"{track / 1000:.1f} s | {drag:.0f} ms | {release / 1000:.1f} s | {1000 / frame:.0f}"


def main():
    if missing := graphics.prepare():
        raise SystemExit(missing)
    from Testing.harness.application import application
    from Testing.harness.user import User

    user = User(application())
    start_up = sum(milliseconds(user.application.load_module, name) for name in ("LVDeformation", "LVAngioModel"))
    print(f"Start-up cost of both modules: {start_up:.0f} ms\n")
    print("| Study | Track and analyze | Drag, each move | Release | Frames a second |\n|---|---|---|---|---|")
    logic = user.open("LVDeformation").logic
    logic.loadSampleData()
    print(f"| Sample data | {timings(user, logic)} |")
    if data := os.environ.get("LVMOTION_DATA"):
        study = Path(data) / "cine-mr-bivme"
        logic.reset()
        logic.addImageFiles(study / "dicom")
        logic.useGeometryFiles(study / "guidepoints" / "GPFile_000.txt")
        print(f"| `cine-mr-bivme` | {timings(user, logic)} |")


if __name__ == "__main__":
    main()
