"""The shared panel parts, driven by mouse and keyboard."""

from types import SimpleNamespace

import numpy as np
import pytest

from LVCommon.errors import InputError
from LVCommon.scene import views, world
from LVCommon.scene.state import State
from LVCommon.volume import Volume
from Testing.harness.core import core

SQUARE = '<svg xmlns="http://www.w3.org/2000/svg" width="40" height="30"><rect width="40" height="30"/></svg>'


def refuse():
    raise InputError("That is too large. Choose less.")


@pytest.fixture
def state(user):
    """The state behind a small panel that uses every kind of control."""
    import qt

    from LVCommon.panel.form import Button
    from LVCommon.panel.panel import Panel
    from Testing.harness.pythonqt import unwrap

    state = State("Kit", {"size": None, "limit": 1, "shape": "round", "loud": False, "note": "", "count": 0})

    def count(progress):
        for step in range(10):
            progress(step / 10, f"Step {step}")
        state["count"] += 1

    parent = qt.QWidget()
    user.window.panel.setWidget(unwrap(parent))
    panel = Panel(qt.QVBoxLayout(parent), SimpleNamespace(state=state))
    inputs = panel.addStep("Inputs")
    inputs.node("Points", "", "points", ["vtkMRMLMarkupsFiducialNode"])
    inputs.choice("Shape", "", "shape", {"round": "Round", "flat": "Flat"})
    inputs.player(lambda: None)
    inputs.picture(lambda: SQUARE)
    advanced = inputs.folded()
    advanced.optionalNumber("Size", "", "size", (0, 9), "mm", "automatic")
    advanced.number("Limit", "", "limit", (0, 9), "mm", 0, refuse)
    advanced.check("Loud", "", "loud")
    advanced.text("Note", "", "note")
    panel.addStep("Run", lambda: "" if state.node("points") else "Choose points.").buttons(
        Button("Count", "", lambda: panel.withProgress("Counting", count)),
        Button("Place", "", lambda: views.start_placing(state.node("points"))),
        Button("Break", "", lambda: 1 / 0),
    )
    panel.enter()
    yield state
    panel.cleanup()


@pytest.fixture
def points(user, scene, state):
    scene.AddNewNodeByClass("vtkMRMLMarkupsFiducialNode", "Other")
    node = scene.AddNewNodeByClass("vtkMRMLMarkupsFiducialNode", "Mine")
    user.choose("Points", "Mine")
    return node


def test_controls_write_the_state_and_follow_it(user, state):
    user.choose("Shape", "Flat")
    user.type("Size", 2.5)
    user.click("Loud")
    user.type("Note", "hello")
    assert [state[key] for key in ("shape", "size", "loud", "note")] == ["flat", 2.5, True, "hello"]
    core().close_scene()
    assert user.control("Shape").currentText() == "Round"
    assert user.control("Size").text() == ""


def test_an_optional_number_takes_a_comma_and_its_unit_and_can_be_emptied(user, state):
    user.type("Size", "2,5 mm")
    user.type("Size", "90")
    assert "from 0 to 9 mm" in user.read_message()
    assert (state["size"], user.control("Size").text()) == (2.5, "2.5 mm")
    user.type("Size", "")
    assert state["size"] is None


def test_a_step_waits_for_its_input_and_never_takes_a_neighbor_instead(user, scene, state, points):
    assert user.can_use("Count")
    scene.RemoveNode(points)
    assert not user.can_use("Count")
    assert "Choose points." in user.text()
    assert user.control("Points").currentText() == "None"


def test_cancel_stops_a_job_quietly(user, state, points):
    with user.cancelling(after_percent=30):
        user.click("Count")
    assert state["count"] == 0
    user.click("Count")
    assert state["count"] == 1


def test_a_refused_setting_springs_back(user, state):
    user.type("Limit", 7)
    assert user.read_message() == "That is too large. Choose less."
    assert user.control("Limit").value() == state["limit"] == 1


def test_an_unexpected_error_is_shown_with_details(user, points):
    user.click("Break")
    assert "ZeroDivisionError" in user.read_message()


def test_clicks_land_on_an_oblique_image_shown_upright(user, scene, points):
    index_to_lps = np.array([[1.2, 0, 1.6, 5], [1.6, 0, -1.2, 6], [0, -2, 0, 7], [0, 0, 0, 1]])
    bright_top = Volume(np.repeat(np.linspace(255, 0, 40, dtype=np.float32), 40).reshape(1, 40, 40), index_to_lps)
    node = world.set_volume(scene.AddNewNodeByClass("vtkMRMLScalarVolumeNode"), bright_top)
    node.CreateDefaultDisplayNodes()
    views.set_layout("FourUp")
    user.wait()
    views.show_image("Red", node)
    user.click("Place")
    target = bright_top.to_patient([10, 25, 0])
    user.click_in("Red", target * [-1, -1, 1])
    assert world.markups_points(points) == pytest.approx(target[None], abs=0.3)
    column = user.window.views["Red"].pixels()[:, user.window.views["Red"].width() // 2, 0]
    assert column[40] > 200 > 50 > column[-40]
