"""The LVDeformation tutorial, on generated data."""

import time
from dataclasses import replace

import numpy as np
import qt
import slicer

from LVCommon.frames import flip_lps_ras
from LVCommon.scene import world
from LVDeformationLib.files.results import read_result, write_result
from LVDeformationLib.phantom.cine import Scan, cine_phantom, phantom_heart
from LVDeformationLib.ventricle.mesh import ENDO, EPI
from Testing.desktop import dicom_module
from Testing.desktop.walks.checks import assert_legend_fits, assert_near_truth, shown_ef_percent
from Testing.gui import deformation_scenes as scenes
from Testing.gui.deformation_scenes import HEART, TRUTH, on_wall, total
from Testing.phantoms import speckle
from Testing.phantoms.cine_dicom import enhanced_dataset, write_cine_dicom, write_datasets
from Testing.phantoms.tagged import tagged_phantom


def wait_for_intervals(user, logic):
    """In Qt's own loop, which holds the interpreter lock while it idles, as it does for a user who does nothing."""
    loop, start = qt.QEventLoop(), time.monotonic()
    while logic.state["updating"]:
        assert time.monotonic() - start < 30, "The analysis in the background does not end"
        qt.QTimer.singleShot(200, loop.quit)
        loop.exec_()
    user.wait()
    assert user.sees("95% interval")


def analyze(user, logic, button="Track and analyze"):
    user.click(button)
    assert user.sees(f"<b>{total(logic.result(), 'ef_percent'):.1f}</b>"), "The headline numbers are out of sight"
    assert slicer.modules.sequences.toolBar().activeBrowserNode() is logic.session.timeline.browser


def sample(user):
    logic = user.open("LVDeformation")
    user.click("Load sample data")
    user.screenshot("deformation-sample")
    user.click("Analyze", cancel=True)
    assert logic.result() is None
    analyze(user, logic, "Analyze")
    user.screenshot("deformation-results")
    assert_near_truth(logic, gls_percent=3, gcs_percent=3, ef_percent=5)
    assert_legend_fits(user)
    assert len(user.play(logic.session.timeline.browser)) > 2, "The heart does not beat"

    user.click("Go to worst")
    label = logic.state["current_marker"]
    start, red = scenes.marker_position(logic, label), slicer.app.layoutManager().sliceWidget("Red").mrmlSliceNode()
    end = start + 3 * slicer.util.arrayFromVTKMatrix(red.GetSliceToRAS())[:3, 0]
    user.drag_in("Red", start, end)
    wait_for_intervals(user, logic)
    assert np.linalg.norm(scenes.marker_position(logic, label) - end) < 0.7
    user.screenshot("deformation-markers")

    user.choose("Strain", "Circumferential")
    user.choose("Curves", "Twist")
    logic.goToTime(0)
    logic.arrangeViews()
    user.screenshot("check-outlines-at-ed")
    assert_legend_fits(user)
    user.click("Segmentations")
    user.click("Transforms")
    user.click("Export results...", user.folder)
    assert read_result(user.folder / "LVDeformation-1").summary() == logic.result().summary()
    user.close_scene()
    assert user.sees("Load sample data")
    assert user.sees("Add all loaded"), "Closing the scene left the first steps folded"


def unaided_and_corrected(user):
    dicom_module.load(user, write_cine_dicom(user.folder / "cine", cine_phantom(HEART, Scan(frames=12)).series))
    logic = user.open("LVDeformation")
    user.click("Add all loaded")
    analyze(user, logic, "Analyze")
    assert_near_truth(logic, gls_percent=3, gcs_percent=3, ef_percent=4)
    before, series = total(logic.result(), "esv_ml"), logic.state["shown_Red"]
    user.click("Correct borders")
    endo = logic.borders(series)["endo"]
    target = endo[0] + 0.3 * (endo[0] - endo.mean(axis=0))
    user.drag_in("Red", endo[0], target)
    user.screenshot("check-first-numbers")
    wait_for_intervals(user, logic)
    assert np.linalg.norm(logic.borders(series)["endo"] - target, axis=1).min() < 1
    assert total(logic.result(), "esv_ml") > before
    user.reach("Correct borders")
    user.screenshot("deformation-borders")
    user.click("Undo all")
    assert abs(total(logic.result(), "esv_ml") - before) < 0.01


def reopened(user):
    images, folder = write_cine_dicom(user.folder / "cine", scenes.stack()), user.folder / "cohort" / "one"
    (user.folder / "manifest.csv").write_text("study,images\none,cine")
    logic = user.open("LVDeformation")
    logic.addImageFiles(images)
    before = total(logic.analyze(), "esv_ml")
    logic.exportResults(folder)
    logic.reset()
    user.click("Open result...", folder)
    user.screenshot("deformation-open-result")
    user.click("In a manifest...", user.folder / "manifest.csv")
    assert abs(total(logic.result(), "esv_ml") - before) < 0.01
    user.screenshot("deformation-reopened")
    series = logic.state["shown_Red"]
    user.click("Correct borders")
    endo = logic.borders(series)["endo"]
    user.drag_in("Red", endo[0], endo[0] + 0.3 * (endo[0] - endo.mean(axis=0)))
    user.click("Save correction")
    assert "keeps this result" in user.read_message()
    assert total(read_result(folder), "esv_ml") > before


def dicom_module_and_clicks(user):
    study = cine_phantom(HEART, Scan(frames=12, slice_step_mm=16.0, long_axis_degrees=(0.0, 90.0)))
    nodes = dicom_module.load(user, write_cine_dicom(user.folder / "cine", study.series))
    nodes[0].SetName("A series whose name goes on and on, as those from scanners do " * 2)
    logic = user.open("LVDeformation")
    user.choose("Add series", "A series whose name")
    user.click("Add all loaded")
    assert f"{len(study.series)} series of 12 frames" in user.text()
    user.screenshot("deformation-images")

    long_axes = scenes.long_axis_views(logic)
    user.click("Apex")
    user.click_in(next(iter(long_axes)), on_wall(0, 1, EPI))
    user.click("RV insertions")
    for u in (-1 / 6, 1 / 6):
        user.click_in("Red", on_wall(u, 0.4, EPI))
    for button, levels, depth in (
        ("Mitral points", [0], ENDO),
        ("Endo points", [0.3, 0.7], ENDO),
        ("Epi points", [0.45], EPI),
    ):
        user.click(button)
        for view, sides in long_axes.items():
            for point in (on_wall(u, v, depth) for u in sides for v in levels):
                user.click_in(view, point)
    user.right_click_in(view, on_wall(0, 0.5, ENDO))
    assert abs(logic.fitGeometry().cavity_ml / TRUTH["edv_ml"] - 1) < 0.08
    user.screenshot("deformation-guide-points")
    analyze(user, logic)
    assert_near_truth(logic, gls_percent=3, gcs_percent=4)
    return f"loaded as {', '.join(sorted({node.GetClassName() for node in nodes}))}"


def enhanced_mr(user):
    """A stack in one file whose values are rescaled, as Philips writes it, and the long axes in a file each."""
    series = scenes.small_study().series
    stack = [each for each in series if each.name.startswith("short")]
    datasets = [enhanced_dataset(part) for part in (stack, *([each] for each in series if each not in stack))]
    scenes.rescale(datasets[0], slope=1.7, intercept=-3)
    for number, dataset in enumerate(datasets, start=1):
        dataset.SeriesNumber, dataset.SeriesInstanceUID = number, f"1.2.3.{number}"
    nodes = dicom_module.load(user, write_datasets(user.folder / "enhanced", datasets))
    assert "Multi-frame image" in user.read_message()
    logic = user.open("LVDeformation")
    user.click("Add all loaded")
    assert f"{len(series)} series of {scenes.FRAMES} frames" in user.text()
    scenes.add_guide_points(logic)
    analyze(user, logic)
    assert_near_truth(logic, gls_percent=3, gcs_percent=4)
    return f"loaded as {', '.join(sorted({node.GetClassName() for node in nodes}))}"


def geometry_sources(user):
    logic = user.open("LVDeformation")
    user.click("DICOM folder...", write_cine_dicom(user.folder / "cine", scenes.small_study().series))

    def check(source):
        assert abs(logic.state["fit"]["edv_ml"] / TRUTH["edv_ml"] - 1) < 0.04
        user.screenshot(f"check-geometry-{source}")
        analyze(user, logic)
        assert_near_truth(logic, gls_percent=3, ef_percent=6)

    scenes.add_contours()
    user.choose("From", "Curves")
    user.click("Add all by name")
    check("curves")
    for node in logic.session.geometry.nodes():
        slicer.mrmlScene.RemoveNode(node)

    segmentation = scenes.add_segmentation()
    segmentation.CreateDefaultDisplayNodes()
    user.choose("From", "Segmentation")
    for label, item in (("Segmentation", "Segmentation"), ("Cavity", "Blood pool"), ("Wall", "Myocardium")):
        user.choose(label, item)
    user.click("RV insertions")
    for u in (-1 / 6, 1 / 6):
        user.click_in("Red", on_wall(u, 0.4, EPI))
    user.right_click_in("Red", on_wall(0, 0.4, ENDO))
    check("segmentation")
    slicer.mrmlScene.RemoveNode(segmentation)

    user.choose("From", "Surface models")
    for label, depth in (("Endocardium", ENDO), ("Epicardium", EPI)):
        user.choose(
            label, scenes.add_model(f"My {label} with a name as long as a path on a server " * 2, depth).GetName()
        )
    check("models")


def tags_and_training(user):
    study = tagged_phantom(HEART, Scan(frames=12, slice_step_mm=24.0, long_axis_degrees=(0.0, 90.0)))
    dicom_module.load(user, write_cine_dicom(user.folder / "tagged", study.series))
    logic, subjects = user.open("LVDeformation"), user.folder / "subjects"
    user.click("Add all loaded")
    scenes.add_guide_points(logic)
    user.choose("Prior", "None")
    analyze(user, logic)
    assert "Tags were followed in" in user.text()
    assert_near_truth(logic, twist_deg=2.5, gcs_percent=3)
    user.screenshot("deformation-tags")

    subjects.mkdir()
    user.click("Export results...", subjects)
    for seed in (1, 2):
        write_result(subjects / str(seed), replace(logic.result(), motion=phantom_heart(seed).motion()))
    user.click("Train PDM...", subjects, user.folder / "pdm.npz")
    assert "trained and in use" in user.read_message()
    assert user.control("Prior").currentText == "pdm.npz (3 subjects)"
    user.screenshot("check-trained-pdm")


def click_echo_view(user, logic, title, pixels):
    """Describe the chosen loop by three (row, column) pixels."""
    user.choose("View", title)
    user.click("Click three points")
    picture = world.volume_of(logic.state.node("picked echo"))
    for row, column in pixels:
        user.click_in("Red", flip_lps_ras(picture.to_patient([column, row, 0])))


def echo_2d(user):
    """One view from its file, and one from the DICOM module."""
    rng, frame_ms = np.random.default_rng(0), HEART.clock.rr_ms / 24
    tissue, views = speckle.Tissue(HEART, np.arange(24) * frame_ms, rng, 150_000), {}
    for preset in ("a4c", "a2c"):
        views[preset] = view = speckle.echo_view(HEART, tissue, preset, rng, 0.0)
        dataset = speckle.echo_dataset(view.loop.frames, frame_ms, view.loop.spacing_mm[0], PatientID="ECHO")
        dataset.update({"PatientName": "Phantom^Echo", "StudyInstanceUID": "1.2.4", "SeriesInstanceUID": "1.2.4.1"})
        write_datasets(user.folder / preset, [dataset])
    (loaded,) = dicom_module.load(user, user.folder / "a2c")
    logic = user.open("LVDeformation")
    user.choose("Kind", "2D echo")
    user.click("Open echo file...", next((user.folder / "a4c").iterdir()))
    click_echo_view(user, logic, "Apical 4-chamber", views["a4c"].clicks)
    user.choose("Loop", loaded.GetName())
    click_echo_view(user, logic, "Apical 2-chamber", views["a2c"].clicks)
    user.click("Place views")
    assert logic.seriesNames() == ["a4c", "a2c"]
    user.reach("Place views")
    user.screenshot("deformation-echo")
    analyze(user, logic)
    assert_near_truth(logic, gls_endo_percent=3)


def echo_unaided(user):
    """No clicks, and then a correction at ES."""
    rng, frame_ms = np.random.default_rng(0), HEART.clock.rr_ms / 24
    tissue, logic = speckle.Tissue(HEART, np.arange(24) * frame_ms, rng, 150_000), user.open("LVDeformation")
    user.choose("Kind", "2D echo")
    for preset, title in (("a4c", "Apical 4-chamber"), ("a2c", "Apical 2-chamber")):
        loop = speckle.echo_view(HEART, tissue, preset, rng).loop
        speckle.write_echo_dicom(user.folder / preset, loop.frames, frame_ms, loop.spacing_mm[0])
        user.click("Open echo file...", user.folder / preset)
        user.choose("View", title)
        user.click("Use this loop")
    analyze(user, logic, "Analyze views")
    assert_near_truth(logic, gls_endo_percent=3)
    user.screenshot("check-echo-unaided")
    before, series = total(logic.result(), "esv_ml"), logic.state["shown_Red"]
    user.click("Correct borders")
    endo = logic.borders(series)["endo"]
    target = endo[12] + 0.2 * (endo[12] - endo[-13])
    user.drag_in("Red", endo[12], target)
    assert np.linalg.norm(logic.borders(series)["endo"] - target, axis=1).min() < 2
    assert total(logic.result(), "esv_ml") > before
    user.reach("Correct borders")
    user.screenshot("check-echo-borders")


def echo_3d(user):
    rng, frame_ms = np.random.default_rng(0), HEART.clock.rr_ms / 16
    tissue = speckle.Tissue(HEART, np.arange(16) * frame_ms, rng, 150_000)
    speckle.write_volumes(user.folder / "echo.nrrd", speckle.echo_volumes(HEART, tissue, rng, voxel_mm=1.6))
    logic = user.open("LVDeformation")
    user.choose("Kind", "3D echo")
    user.click("4D file...", user.folder / "echo.nrrd")
    user.type("Frame interval", f"{frame_ms:g}")
    scenes.add_guide_points(logic)
    analyze(user, logic)
    assert_near_truth(logic, gls_percent=2, gcs_percent=2, ef_percent=3)
    assert abs(shown_ef_percent(logic.session.timeline, logic.state.node("result/endo")) - TRUTH["ef_percent"]) < 4
    user.screenshot("check-echo-3d")
