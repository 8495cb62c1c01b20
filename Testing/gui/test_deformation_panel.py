"""The LVDeformation panel, walked through with the mouse."""

import json
import sys
from dataclasses import replace

import numpy as np
import pytest
import slicer

from LVCommon.frames import flip_lps_ras
from LVCommon.scene import world
from LVDeformationLib.files.results import read_result, write_result
from LVDeformationLib.phantom.cine import Scan, phantom_heart
from LVDeformationLib.ventricle.mesh import ENDO, EPI
from Testing.gui import deformation_scenes as scenes
from Testing.gui.deformation_scenes import HEART, TRUTH, on_wall, total
from Testing.harness import importers
from Testing.harness.core import core
from Testing.phantoms.cine_dicom import write_cine_dicom
from Testing.phantoms.speckle import Tissue, echo_view, write_echo_dicom
from Testing.phantoms.tagged import tagged_phantom


@pytest.fixture
def logic(user):
    return user.open("LVDeformation").logic


def view_right(user, view):
    return slicer.util.arrayFromVTKMatrix(user.window.views[view].node.GetSliceToRAS())[:3, 0]


def model_points(logic):
    return world.model_surface(logic.state.node("result/endo"))[0]


def test_sample_data_to_export(user, logic, scene, tmp_path):
    from Testing.harness import dialogs

    assert not user.can_use("Track and analyze")
    assert "give the ventricle's shape." in user.text()
    user.click("Load sample data")
    with user.cancelling(after_percent=10):
        user.click("Track and analyze")
    assert not user.can_use("Export results...")
    user.click("Track and analyze")
    assert total(logic.result(), "gls_percent") == pytest.approx(TRUTH["gls_percent"], abs=2)
    assert f"{total(logic.result(), 'gls_percent'):.1f}" in user.text()
    red, _, blue = user.window.views["1"].pixels()[220, 200].astype(int)
    assert blue > red + 30, "shortening should color the wall blue"

    count, before = scene.GetNumberOfNodes(), logic.result()
    user.click("Go to worst")
    label = logic.state["current_marker"]
    start, shape, live = scenes.marker_position(logic, label), model_points(logic), []
    end = start + 3 * view_right(user, "Red")
    user.drag_in("Red", start, end, before_release=lambda: live.append(model_points(logic)))
    assert np.abs(live[0] - shape).max() > 0.02, "the model should follow before the button is released"
    assert scenes.marker_position(logic, label) == pytest.approx(end, abs=0.3)
    assert logic.result() is not before
    assert scene.GetNumberOfNodes() == count

    user.choose("Strain", "Circumferential")
    assert logic.state.node("result/epi").GetDisplayNode().GetActiveScalarName() == "circumferential_percent"
    user.choose("Curves", "Twist")
    assert user.window.views["PlotView1"].node.GetPlotChartNode().GetTitle() == "Twist"
    user.type("Body surface", 2)
    assert f"<b>{total(logic.result(), 'edv_ml') / 2:.1f}</b>" in user.text()
    user.click("Export results...", choosing=tmp_path)
    user.click("Open report")
    assert dialogs.opened_urls[-1].endswith("LVDeformation-1/report.html")
    assert read_result(tmp_path / "LVDeformation-1").summary() == logic.result().summary()

    user.click("DICOM folder...", choosing=tmp_path)
    assert "sample data is still loaded" in user.read_message()
    user.application.reload_module()
    assert "GLS" in user.text()

    core().close_scene()
    assert not user.can_use("Track and analyze")
    assert "GLS" not in user.text()


def test_guided_clicks_on_imported_series_then_markers_by_hand(user, logic, scene, tmp_path):
    write_cine_dicom(tmp_path / "cine", scenes.small_study().series)
    source = importers.load_image_sequence([path for path in sorted(tmp_path.rglob("*")) if path.is_file()], "Cine")
    user.choose("Add series", "Cine")
    assert "6 series of 10 frames" in user.text()
    assert user.application.toolbar_browser is logic.session.timeline.browser
    middle = logic.state["shown_Red"]
    user.click("Next slice")
    assert logic.state["shown_Red"] != middle
    user.click("Previous slice")
    long_axes = scenes.long_axis_views(logic)
    at_septum = next(iter(long_axes))

    def click_long_axes(button, levels, depth):
        user.click(button)
        for view, sides in long_axes.items():
            for point in (on_wall(u, v, depth) for u in sides for v in levels):
                user.click_in(view, point)

    user.click("Apex")
    user.click_in(at_septum, on_wall(0, 1, EPI))
    click_long_axes("Mitral points", [0], ENDO)
    user.click("RV insertions")
    for u in (-1 / 6, 1 / 6):
        user.click_in("Red", on_wall(u, 0.4, EPI))
    assert logic.state.node("mesh/endo"), "a first guess should show as soon as there are landmarks"
    assert not user.can_use("Track and analyze")
    assert "joins the septum" in user.text()
    click_long_axes("Endo points", [0.3, 0.7], ENDO)
    click_long_axes("Epi points", [0.45], EPI)
    assert logic.fitGeometry().cavity_ml == pytest.approx(TRUTH["edv_ml"], rel=0.05)

    user.go_to_frame(3)
    user.click_in(at_septum, on_wall(0, 0.7, EPI))
    assert "belong on the ED frame" in user.read_message()
    assert len(logic.session.geometry.guide_points("epi")) == 4
    volume = logic.state["fit"]["edv_ml"]
    wall = on_wall(0, 0.3, ENDO)
    user.drag_in(at_septum, wall, wall + 0.15 * (wall - on_wall(0.5, 0.3, ENDO)))
    assert logic.state["fit"]["edv_ml"] > volume + 1
    scene.RemoveNode(source)

    user.click("Add marker")
    for u in (0, 0.5):
        user.click_in(at_septum, on_wall(u, 0, ENDO))
    user.right_click_in(at_septum, on_wall(0, 0.5, ENDO))
    assert set(logic.markers().label) == {"M1", "M2"}
    user.go_to_frame(scenes.ES_FRAME)
    es_ms = scenes.ES_FRAME * HEART.clock.rr_ms / scenes.FRAMES
    truth = flip_lps_ras(HEART.move(flip_lps_ras(on_wall(0, 0, ENDO))[None], es_ms)[0])
    assert np.linalg.norm(scenes.marker_position(logic, "M1") - truth) < 4
    logic.state.node("markers/points").RemoveNthControlPoint(1)
    user.click("Export...", choosing=tmp_path / "markers.csv")
    assert (tmp_path / "markers.csv").read_text(encoding="utf-8").count("\nM") == scenes.FRAMES

    scene.RemoveNode(logic.state.node("guide/endo"))
    assert not user.can_use("Track and analyze")
    assert "Too few border points" in user.text()


def test_the_frame_of_the_first_click_becomes_ed_and_other_frames_are_refused(user, logic, tmp_path):
    write_cine_dicom(tmp_path, scenes.small_study().series)
    user.click("DICOM folder...", choosing=tmp_path)
    user.go_to_frame(9)
    user.click("Apex")
    user.click_in("Green", on_wall(0, 1, EPI))
    assert logic.state["ed_ms"] == logic.session.timeline.ticks()[9]
    user.click("Apex")
    user.go_to_frame(3)
    user.click_in("Green", on_wall(0, 1, ENDO))
    assert "belong on the ED frame" in user.read_message()
    assert flip_lps_ras(logic.session.geometry.guide_points("apex")[0]) == pytest.approx(on_wall(0, 1, EPI), abs=1)


def test_with_another_source_of_geometry_placing_starts_by_going_to_ed(user, logic, tmp_path):
    user.click("DICOM folder...", choosing=write_cine_dicom(tmp_path, scenes.small_study().series))
    user.choose("From", "Segmentation")
    user.go_to_frame(3)
    user.click("RV insertions")
    user.click_in("Red", on_wall(1 / 6, 0.4, EPI))
    assert (logic.session.timeline.frame, len(logic.session.geometry.guide_points("rv"))) == (0, 1)


def test_segments_are_chosen_and_never_assumed(user, logic, scene):
    segmentation = scenes.add_segmentation()
    user.choose("From", "Segmentation")
    user.choose("Segmentation", "Segmentation")
    assert "segments for the cavity and the wall" in user.text()
    user.choose("Cavity", "Blood pool")
    user.choose("Wall", "Myocardium")
    assert "RV" in logic.state["fit_problem"]
    logic.addGuidePoints("rv", flip_lps_ras(scenes.BORDERS.rv))
    user.choose("Method", "Population mean, no markers")
    user.click("Analyze as they are")
    assert "None of it was measured in this heart" in user.text()
    scene.RemoveNode(segmentation)
    assert "GLS" not in user.text()


def test_curves_models_and_the_folded_controls(user, logic, tmp_path):
    write_cine_dicom(tmp_path / "cine", scenes.small_study().series)
    user.click("DICOM folder...", choosing=tmp_path / "cine")
    user.choose("Red view", "slice-1")
    user.click("Remove Red")
    assert "slice-1" not in logic.seriesNames()
    user.type("RR interval", 800)
    assert logic.session.timeline.ticks()[-1] < 900

    scenes.add_contours()
    user.choose("From", "Curves")
    user.click("Add all by name")
    assert "Endocardium: 4, Epicardium: 4" in user.text()
    assert user.can_use("Track and analyze")
    user.click("Forget curves")
    assert not user.can_use("Track and analyze")
    user.choose("From", "Surface models")
    for label, depth in (("Endocardium", ENDO), ("Epicardium", EPI)):
        user.choose(label, scenes.add_model(f"Model {depth}", depth).GetName())
    logic.addGuidePoints("rv", flip_lps_ras(scenes.BORDERS.rv))

    user.choose("Method", "Population mean, no markers")
    user.click("Analyze as they are")
    user.go_to_frame(5)
    user.click("ES is this frame")
    assert logic.result().measures.es_ms == logic.session.timeline.ticks()[5]
    user.click("Segmentations")
    assert logic.state.node("result/extra/segmentation/sequence").GetNumberOfDataNodes() == scenes.FRAMES
    (tmp_path / "notes.csv").write_text("label,x\nA,1\n", encoding="utf-8")
    user.click("Import...", choosing=tmp_path / "notes.csv")
    assert "time_ms" in user.read_message()
    assert "GLS" in user.text()
    user.click("Start over")
    assert "Discard" in user.read_message()
    assert [model.GetName() for model in slicer.util.getNodes("Model*").values() if model.IsA("vtkMRMLModelNode")]
    assert not user.can_use("Track and analyze")


def test_echo_views_from_three_clicks_each(user, logic, tmp_path):
    rng, frame_ms = np.random.default_rng(0), HEART.clock.rr_ms / 24
    tissue = Tissue(HEART, np.arange(24) * frame_ms, rng, 150_000)
    user.choose("Kind", "2D echo")
    for preset, title in (("a4c", "Apical 4-chamber"), ("a2c", "Apical 2-chamber")):
        view, path = echo_view(HEART, tissue, preset, rng, 0.0), tmp_path / f"{preset}.dcm"
        write_echo_dicom(path, view.loop.frames, frame_ms, view.loop.spacing_mm[0])
        if preset == "a4c":
            user.click("Open echo file...", choosing=path)
        else:
            importers.load_multi_frame(path, "Imported")
            user.choose("Loop", "Imported")
        user.choose("View", title)
        user.click("Click three points")
        picture = world.volume_of(logic.state.node("picked echo"))
        for row, column in view.clicks:
            user.click_in("Red", flip_lps_ras(picture.to_patient([column, row, 0])))
    user.click("Place views")
    assert logic.seriesNames() == ["a4c", "a2c"]
    user.choose("Loop", "Echo 1")
    user.click("Track and analyze")
    assert user.application.toolbar_browser is logic.session.timeline.browser
    assert logic.result().settings.speckle
    assert total(logic.result(), "gls_endo_percent") == pytest.approx(TRUTH["gls_endo_percent"], abs=3)
    # The simulator has no valve, and the network's hinges fall behind in one view. The speckle shows that.
    mid_wall = logic.result().measures.totals["gls_percent"]
    assert mid_wall.low < TRUTH["gls_percent"] < mid_wall.high
    assert "In view a2c the speckle moves" in user.text()


def test_a_tagged_study_trains_a_pdm(user, logic, tmp_path):
    from Testing.harness import dialogs

    scan = Scan(frames=12, slice_step_mm=24.0, long_axis_degrees=(0.0, 90.0))
    write_cine_dicom(tmp_path / "tagged", tagged_phantom(HEART, scan).series)
    user.click("DICOM folder...", choosing=tmp_path / "tagged")
    scenes.add_guide_points(logic)
    user.choose("Prior", "None")
    user.click("Track and analyze")
    assert "Tags were followed in" in user.text()
    tags, crosses = logic.session.store.tracked().observations.tags, logic.state.node("tracked/crosses")
    centers = world.model_surface(crosses)[0].reshape(2, -1, 4, 3).mean(axis=(0, 2))
    shown_ms = logic.session.timeline.ticks()[logic.session.timeline.frame]
    assert centers == pytest.approx(tags.position[np.isclose(tags.time_ms, shown_ms, atol=1)], abs=0.01)
    assert total(logic.result(), "twist_deg") == pytest.approx(TRUTH["twist_deg"], abs=2.5)
    user.click("Export results...", choosing=tmp_path / "subjects")
    for seed in (1, 2):
        other = replace(logic.result(), motion=phantom_heart(seed).motion())
        write_result(tmp_path / "subjects" / str(seed), other)
    dialogs.chosen_paths.append(tmp_path / "subjects")
    user.click("Train PDM...", choosing=tmp_path / "pdm.npz")
    assert "trained and in use" in user.read_message()
    assert user.control("Prior").currentText() == "pdm.npz (3 subjects)"
    assert len(logic.result().pdm_provenance) > 0


def test_the_self_test_passes_and_the_sample_is_listed(user, logic):
    from Testing.harness import scripted

    assert "LVDeformation cine MR" in scripted.sample_data
    user.application.load_module("LVDeformation").runTest()
    assert "GLS" in user.text()
    assert isinstance(logic, sys.modules["LVDeformation"].LVDeformationLogic)


def test_a_real_study_from_slicers_importer(user, logic, outside_data, tmp_path):
    study = outside_data / "cine-mr-bivme"
    for folder in sorted((study / "dicom").iterdir()):
        importers.load_multi_volume_node(sorted(folder.iterdir()), folder.name)
    user.click("Add all loaded")
    assert "11 series of 25 frames. RR 776 - 975 ms." in user.text()
    user.choose("From", "File")
    user.click("Open geometry file...", choosing=study / "guidepoints" / "GPFile_000.txt")
    user.click("Leave out Red")
    left_out = logic.state["shown_Red"]
    user.click("Track and analyze")
    user.click("Export results...", choosing=tmp_path)
    results = json.loads((tmp_path / "LVDeformation-1" / "results.json").read_text(encoding="utf-8"))
    assert results["edv_ml"] == pytest.approx(170, rel=0.05)
    assert results["ef_percent"] == pytest.approx(62.9, abs=6)  # Of our mesh, fitted to its contours.
    assert results["settings"]["excluded_slices"] == [left_out]
