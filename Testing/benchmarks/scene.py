"""The logic and the panels on a real scene. The panels' views are attached but do not render."""

from functools import partial
from pathlib import Path

import numpy as np

from Testing.benchmarks.timing import timed
from Testing.harness import graphics
from Testing.harness.core import core

MOVES = 15


def load_study(logic):
    logic.addImageFiles(Path("cine"))
    logic.useGeometryFiles(next(Path().glob("geometry.*")))


def open_panel(module):
    if missing := graphics.prepare():
        raise SystemExit(missing)
    from Testing.harness.application import application
    from Testing.harness.user import User

    user = User(application())
    timed(f"Slicer's start-up: {module}", lambda: user.application.load_module(module))
    return user, timed(f"{module} panel: first opening", lambda: user.open(module)).logic


def play(name, timeline):
    timed(f"{name}: play one frame", timeline.go_to, len(timeline.ticks()))


def deformation_logic():
    core()
    from LVDeformationLib.logic.logic import LVDeformationLogic

    logic = LVDeformationLogic()
    timed("LVDeformation logic: load images and geometry", lambda: load_study(logic))
    timed("LVDeformation logic: track and analyze", logic.analyze)
    timed("LVDeformation logic: export", lambda: logic.exportResults("exported"))
    timed("LVDeformation logic: segmentations", logic.createSegmentations)
    timed("LVDeformation logic: transforms", logic.createTransforms)
    timed("LVDeformation logic: reopen the exported result", lambda: logic.openResult("exported", "cine"))


def edit(user, logic, name, change):
    """Time an edit as the panel makes it, until its numbers are drawn, and then until its intervals are."""

    def show_numbers():
        change(wait=False)
        user.application.qt.processEvents()

    def show_intervals():
        while logic.state["updating"]:
            user.wait()

    timed(f"LVDeformation panel: {name}, to new numbers", show_numbers)
    timed(f"LVDeformation panel: {name}, from there to intervals", show_intervals)


def deformation_panel():
    """Without a geometry, so that a border at ED moves the mesh."""
    user, logic = open_panel("LVDeformation")
    logic.addImageFiles(Path("cine"))
    user.wait()
    timed("LVDeformation panel: Analyze", lambda: user.click("Analyze"))
    play("LVDeformation panel", logic.session.timeline)
    label, points = logic.goToWorstMarker(), logic.state.node("markers/points")
    start = np.array(points.GetNthControlPointPositionWorld(points.GetControlPointIndexByLabel(label)))
    preview = logic.dragMarker(label)
    timed("LVDeformation panel: drag a marker, each move", lambda move: preview(start + 0.1 * move), MOVES)
    edit(user, logic, "release it", partial(logic.moveMarker, label, start + 1))

    measures, stack = logic.result().measures, logic.state["fit"]["stack"]
    series = stack[len(stack) // 2]
    for moment, time_ms in (("ES", measures.es_ms), ("ED", measures.ed_ms)):
        logic.goToTime(time_ms)
        endo = logic.borders(series)["endo"]
        narrower = endo + 0.1 * (endo.mean(axis=0) - endo)
        edit(user, logic, f"release a border at {moment}", partial(logic.correctBorders, series, narrower))


def angio_logic():
    core()
    from LVAngioModelLib.logic.logic import LVAngioModelLogic

    logic = LVAngioModelLogic()
    timed("LVAngioModel logic: load the sweep", lambda: logic.loadSweep("sweep.dcm"))
    timed("LVAngioModel logic: analyze", logic.analyze)
    timed("LVAngioModel logic: sharp ED and ES volumes", logic.sharpVolumes)
    timed("LVAngioModel logic: export", lambda: logic.exportResults("exported-angio"))
    timed("LVAngioModel logic: reopen the exported result", lambda: logic.openResult("exported-angio", "sweep.dcm"))


def angio_panel():
    user, logic = open_panel("LVAngioModel")
    logic.loadSweep("sweep.dcm")
    timed("LVAngioModel panel: Analyze", lambda: user.click("Analyze"))
    play("LVAngioModel panel", logic.timeline)
    user.click("Adjust outline")
    timed("LVAngioModel panel: Refit", lambda: user.click("Refit"))
