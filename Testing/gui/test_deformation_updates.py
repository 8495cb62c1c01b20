"""After an edit the panel shows new numbers at once, and the whole result follows without holding it up."""

import threading

import numpy as np
import pytest

from LVCommon.errors import InputError
from LVDeformationLib import Pipeline
from LVDeformationLib.logic.logic import LVDeformationLogic
from Testing.gui.deformation_scenes import marker_position, stack, total
from Testing.harness.core import core
from Testing.phantoms.cine_dicom import write_cine_dicom

KEYS = ("edv_ml", "esv_ml", "ef_percent", "gls_percent", "gcs_percent")


@pytest.fixture
def logic(user, tmp_path):
    logic = user.open("LVDeformation").logic
    user.click("DICOM folder...", choosing=write_cine_dicom(tmp_path / "cine", stack()))
    user.click("Analyze")
    return logic


@pytest.fixture
def gate(monkeypatch):
    """Analyses in the background wait until this event is set."""
    event, analyze = threading.Event(), Pipeline.analyze

    def held(*arguments):
        assert threading.current_thread() is threading.main_thread() or event.wait(60)
        return analyze(*arguments)

    monkeypatch.setattr(Pipeline, "analyze", held)
    yield event
    event.set()


def numbers(result):
    return [total(result, key) for key in KEYS]


def narrow(logic, fraction=0.15, **options):
    series = logic.state["shown_Red"]
    endo = logic.borders(series)["endo"]
    logic.correctBorders(series, endo + fraction * (endo.mean(axis=0) - endo), **options)


def wait_for_intervals(user):
    while "Updating..." in user.text():
        user.wait()


def test_numbers_come_first_and_the_result_is_that_of_a_new_analysis(user, logic, gate):
    before = logic.result()
    user.click("Correct borders")
    endo = logic.borders(logic.state["shown_Red"])["endo"]
    user.drag_in("Red", endo[0], endo[0] + 0.3 * (endo[0] - endo.mean(axis=0)))
    narrow(logic, wait=False)
    label = logic.markers().label[0]
    logic.moveMarker(label, marker_position(logic, label) + 1, wait=False)
    user.wait()
    first_look = logic.session.update.first_look
    assert total(first_look, "esv_ml") < total(before, "esv_ml") - 1
    assert all(f"<i>{number:.1f}</i>" in user.text() for number in numbers(first_look))
    assert "95% interval" not in user.text()

    gate.set()
    wait_for_intervals(user)
    assert "95% interval" in user.text()
    shown = logic.session.result()
    assert numbers(first_look) == pytest.approx(numbers(shown), abs=0.5)
    assert numbers(shown) == pytest.approx(numbers(LVDeformationLogic().analyze()), abs=1e-3)


def test_after_a_border_at_ed_only_the_volumes_come_first(user, logic, gate):
    before = logic.result()
    logic.goToTime(before.measures.ed_ms)
    narrow(logic, wait=False)
    user.wait()
    first_look = logic.session.update.first_look
    assert total(first_look, "edv_ml") < total(before, "edv_ml") - 2
    assert f"<i>{total(first_look, 'edv_ml'):.1f}</i>" in user.text()
    assert f">{total(before, 'gls_percent'):.1f}<" not in user.text()
    assert ">...<" in user.text()
    gate.set()
    assert total(logic.result(), "ef_percent") == pytest.approx(total(first_look, "ef_percent"))


def test_no_result_from_before_an_edit_is_given_exported_or_reopened(user, logic, gate, tmp_path):
    before = total(logic.result(), "esv_ml")
    narrow(logic, wait=False)
    core().save_scene(tmp_path / "early.mrb")
    after = total(LVDeformationLogic().result(), "esv_ml")
    assert after < before - 1
    gate.set()
    user.wait()
    assert total(logic.result(), "esv_ml") == after

    core().open_scene(tmp_path / "early.mrb")
    user.wait()
    wait_for_intervals(user)
    assert total(logic.session.result(), "esv_ml") == pytest.approx(after)

    logic.clearCorrections(wait=False)
    logic.exportResults(tmp_path / "out")
    assert f"{before:.3f}"[:-1] in (tmp_path / "out/results.json").read_text()


def test_an_analysis_that_ends_after_the_scene_is_closed_adds_nothing(user, logic, gate, scene):
    narrow(logic, wait=False)
    user.wait()
    analysis = logic.session.update.analysis
    core().close_scene()
    gate.set()
    assert analysis.has_ended(60)
    user.wait()
    assert logic.result() is None
    assert not scene.GetFirstNodeByName("Endocardium")


def test_an_analysis_that_fails_says_why_and_keeps_the_edit_but_no_old_numbers(user, logic, monkeypatch):
    def refuse(*_):
        raise InputError("No wall can follow this.")

    monkeypatch.setattr(Pipeline, "analyze", refuse)
    narrow(logic, wait=False)
    user.wait()
    wait_for_intervals(user)
    assert "No wall can follow" in user.read_message()
    assert logic.result() is None
    assert np.size(logic.state["corrections"][0][-1])


def test_cancelling_the_analysis_of_a_scene_saved_too_early_asks_only_once(user, logic, gate, tmp_path):
    narrow(logic, wait=False)
    core().save_scene(tmp_path / "early.mrb")
    core().close_scene()
    user.wait()
    with user.cancelling():
        core().open_scene(tmp_path / "early.mrb")
        for _ in range(3):
            user.wait()
    assert not logic.state["updating"]
    assert logic.result() is None
    assert logic.state["corrections"]


def test_a_cancelled_change_of_settings_keeps_the_update_under_way(user, logic, gate):
    narrow(logic, wait=False)
    update = logic.session.update
    with user.cancelling():
        user.choose("Prior", "None")
    assert logic.session.update is update
    gate.set()
    assert total(logic.result(), "esv_ml") == pytest.approx(total(update.first_look, "esv_ml"))
