"""`LVDeformationLogic` on real MRML scenes."""

import json
import re
import shutil
from dataclasses import replace

import numpy as np
import pydicom
import pytest
import slicer
import vtk

from LVCommon.arrays import unit
from LVCommon.errors import Cancelled, InputError
from LVCommon.frames import flip_lps_ras
from LVCommon.scene import world
from LVCommon.surfaces import distance_to_surface, enclosed_volume_ml
from LVCommon.volume import Volume
from LVDeformationLib.analysis.settings import Settings
from LVDeformationLib.files.markers import write_markers
from LVDeformationLib.files.pdm import SHIPPED_PDM, read_pdm
from LVDeformationLib.logic.logic import LVDeformationLogic
from LVDeformationLib.motion.observations import Markers
from LVDeformationLib.phantom.cine import Scan, cine_phantom
from LVDeformationLib.pipeline import Pipeline
from LVDeformationLib.ventricle.geometry import Geometry
from LVDeformationLib.ventricle.mesh import ENDO, EPI, MID_WALL, material_grid
from Testing.deformation.cine_dicom import write_cine_dicom
from Testing.deformation.speckle import write_echo_dicom
from Testing.gui import deformation_scenes as scenes
from Testing.gui.deformation_scenes import BORDERS, ES_FRAME, FRAMES, HEART, TRUTH, total
from Testing.gui.exports import words_found
from Testing.harness import importers
from Testing.harness.core import core
from Testing.harness.processes import REPOSITORY, run_python


@pytest.fixture
def logic(scene):
    return LVDeformationLogic()


@pytest.fixture(scope="module")
def dicom(tmp_path_factory):
    """The folder of the small study."""
    folder = tmp_path_factory.mktemp("Private images")
    write_cine_dicom(folder, scenes.small_study().series)
    return folder


def files_of(folder, series, tmp_path):
    write_cine_dicom(tmp_path / folder, series)
    return sorted(path for path in (tmp_path / folder).rglob("*") if path.is_file())


@pytest.fixture(scope="module")
def bundle(dicom, tmp_path_factory):
    """A scene saved after tracking with the user's own PDM, whose file is gone."""
    path = tmp_path_factory.mktemp("scene") / "tracked.mrb"
    pdm = shutil.copy(SHIPPED_PDM, path.with_name("Private prior.npz"))
    core()
    logic = LVDeformationLogic()
    logic.addImageFiles(dicom)
    scenes.add_guide_points(logic)
    logic.usePdm(pdm)
    pdm.unlink()
    logic.trackMarkers()
    core().save_scene(path)
    core().close_scene()
    return path


@pytest.fixture
def tracked(logic, bundle):
    core().open_scene(bundle)
    return logic


def assert_same_loops(logic, expected, with_clocks=True):
    found = logic.session.loops.study().series
    assert len(found) == len(expected)
    for series in expected:
        (match,) = [each for each in found if np.allclose(each.plane.origin, series.plane.origin, atol=0.01)]
        assert match.plane.steps == pytest.approx(series.plane.steps, abs=1e-3)
        assert np.array_equal(match.frames, series.frames)
        if with_clocks:
            assert match.time_ms == pytest.approx(series.time_ms, abs=0.1)
            assert match.rr_ms == pytest.approx(series.rr_ms, abs=1)


@pytest.mark.parametrize("files_remain", [True, False])
@pytest.mark.parametrize("importer", ["image sequence", "multi-volume", "one sequence a slice", "time as depth"])
def test_every_importer_gives_the_same_loops(logic, tmp_path, importer, files_remain):
    series = scenes.small_study().series
    stack = [each for each in series if each.name.startswith("short")]
    if importer == "image sequence":
        nodes = [importers.load_image_sequence(files_of("in/all", series, tmp_path))]
    elif importer == "multi-volume":
        series, nodes = stack, [importers.load_multi_volume(files_of("in/stack", stack, tmp_path))]
    else:
        load = importers.load_time_as_depth if importer == "time as depth" else importers.load_multi_volume
        nodes = [load(files_of(f"in/{each.name}", [each], tmp_path)) for each in series]
    if not files_remain:
        shutil.rmtree(tmp_path / "in")
    before = [world.volume_of(node).voxels.copy() for node in nodes]
    logic.addImages(*nodes)
    own_clocks = files_remain or importer in ("image sequence", "one sequence a slice")
    assert_same_loops(logic, series, with_clocks=own_clocks)
    logic.session.timeline.go_to(ES_FRAME)
    assert all(np.array_equal(world.volume_of(node).voxels, was) for node, was in zip(nodes, before, strict=True))
    shown = world.volume_of(logic.session.loops.proxy("slice-1")).voxels[0]
    assert np.array_equal(shown, logic.session.loops.study().series[0].frames[ES_FRAME])


def test_images_that_cannot_be_used_are_refused_with_a_cure(logic, scene, dicom, tmp_path):
    with pytest.raises(InputError, match="No cine sequence is loaded"):
        logic.addImages()
    noise = np.random.default_rng(0).integers(0, 255, (12, 40, 40), np.uint8)
    still = world.set_volume(scene.AddNewNodeByClass("vtkMRMLScalarVolumeNode"), Volume(noise, np.eye(4)))
    with pytest.raises(InputError, match="single 3D volume"):
        logic.addImages(still)
    write_echo_dicom(tmp_path / "echo.dcm", noise, 30, 0.5)
    with pytest.raises(InputError, match="choose 2D echo"):
        logic.addImages(importers.load_multi_frame(tmp_path / "echo.dcm"))
    logic.addImageFiles(dicom)
    with pytest.raises(InputError, match="added already"):
        logic.addImageFiles(dicom)
    assert_same_loops(logic, scenes.small_study().series)


def test_a_4d_ct_is_analyzed_as_one_volume(logic, scene, tmp_path):
    scan = Scan(frames=6, pixel_mm=2.8, slice_step_mm=3.5, thickness_mm=3.5, long_axis_degrees=(), margin_mm=15.0)
    stack = cine_phantom(HEART, scan).series
    assert logic.addImages(importers.load_multi_volume(files_of("ct", stack, tmp_path))) == ["volume-1"]
    scenes.add_guide_points(logic)
    logic.arrangeViews()
    red = slicer.util.arrayFromVTKMatrix(scene.GetSingletonNode("Red", "vtkMRMLSliceNode").GetSliceToRAS())
    assert abs(flip_lps_ras(red[:3, 2]) @ HEART.ventricle.frame.axes[0]) == pytest.approx(1, abs=1e-3)
    result = logic.analyze()
    assert result.motion.clock.rr_ms == pytest.approx(HEART.clock.rr_ms, abs=1)
    for name, tolerance in {"ef_percent": 6, "gls_percent": 3, "gcs_percent": 3}.items():
        assert total(result, name) == pytest.approx(TRUTH[name], abs=tolerance)
    assert logic.state.node("result/endo").GetDisplayNode().GetVisibility2D()
    label = logic.goToWorstMarker()
    place = scenes.marker_position(logic, label) + 1
    logic.moveMarker(label, place)
    assert scenes.marker_position(logic, label) == pytest.approx(place, abs=0.01)
    assert (logic.exportResults(tmp_path / "result") / "report.html").is_file()


def test_two_patients_in_one_scene_are_never_mixed(logic, tmp_path):
    nodes = []
    for number, series in enumerate(scenes.small_study().series[:3]):
        files = files_of(str(number), [series], tmp_path)
        for dataset in map(pydicom.dcmread, files if number == 2 else ()):
            dataset.PatientID = "Another"
            dataset.save_as(dataset.filename)
        nodes.append(importers.load_multi_volume(files))
    with pytest.raises(InputError, match="different patients"):
        logic.addImages()
    logic.addImages(nodes[0])
    assert logic.addImages() == ["slice-2"]
    with pytest.raises(InputError, match="Start over"):
        logic.addImageFiles(tmp_path / "2")
    logic.reset()
    assert logic.addImages(nodes[2]) == ["slice-1"]


def test_unreadable_files_behind_a_loaded_series_only_cost_their_timing(logic, tmp_path):
    series = scenes.small_study().series[0]
    files = files_of("one", [series], tmp_path)
    node = importers.load_multi_volume(files)
    files[3].write_bytes(files[3].read_bytes()[:-2000])
    logic.addImages(node)
    assert_same_loops(logic, [series])
    assert "Check the RR interval" in logic.state["image_warnings"][0]


def use_geometry(logic, source):
    """Return the nodes that the geometry is read from."""
    if source == "contours":
        scenes.add_contours()
        logic.addContours()
        return logic.session.geometry.nodes()
    logic.addGuidePoints("rv", flip_lps_ras(BORDERS.rv))
    if source == "models":
        logic.useModels(scenes.add_model("Inner", ENDO), scenes.add_model("Outer", EPI))
    else:
        logic.useSegmentation(scenes.add_segmentation(), cavity="Blood pool", wall="Myocardium")
    return logic.session.geometry.nodes()


@pytest.mark.parametrize("source", ["segmentation", "contours", "models"])
def test_each_source_gives_the_ventricle_and_follows_its_parent_transform(logic, scene, source):
    nodes = use_geometry(logic, source)
    ventricle = logic.fitGeometry()
    assert ventricle.cavity_ml == pytest.approx(TRUTH["edv_ml"], rel=0.04)
    assert ventricle.frame.axes == pytest.approx(HEART.ventricle.frame.axes, abs=0.05)
    transform = scene.AddNewNodeByClass("vtkMRMLLinearTransformNode")
    slicer.util.updateTransformMatrixFromArray(transform, np.eye(4) + 30 * np.eye(4, k=3))
    for node in nodes:
        node.SetAndObserveTransformNodeID(transform.GetID())
    assert logic.fitGeometry().frame.origin - ventricle.frame.origin == pytest.approx([-30, 0, 0], abs=0.3)
    scene.RemoveNode(nodes[-1] if source != "contours" else slicer.util.getNode("RV insertions"))
    with pytest.raises(InputError):
        logic.fitGeometry()
    assert logic.state.node("mesh/endo") is None


def test_images_follow_the_transform_of_the_node_they_came_from(logic, scene, tmp_path):
    series = scenes.small_study().series[0]
    node = importers.load_multi_volume(files_of("one", [series], tmp_path))
    logic.addImages(node)
    transform = scene.AddNewNodeByClass("vtkMRMLLinearTransformNode")
    slicer.util.updateTransformMatrixFromArray(transform, np.eye(4) + 30 * np.eye(4, k=3))
    node.SetAndObserveTransformNodeID(transform.GetID())
    scenes.add_guide_points(logic)
    assert logic.session.fit().study.series[0].plane.origin == pytest.approx(series.plane.origin - [30, 0, 0], abs=0.01)
    node.SetAndObserveTransformNodeID(scene.AddNewNodeByClass("vtkMRMLGridTransformNode").GetID())
    with pytest.raises(InputError, match="warping transform"):
        logic.fitGeometry()
    assert logic.state["fit"] is None


def test_the_scene_gives_the_same_numbers_as_the_pipeline_and_shows_them(tracked):
    _, direct = Pipeline(Geometry((BORDERS,)), read_pdm(), scenes.small_study()).run()
    result = tracked.result()
    for name in ("gls_percent", "gcs_percent", "ef_percent"):
        assert total(result, name) == pytest.approx(total(direct, name), abs=0.5)
        assert total(result, name) == pytest.approx(TRUTH[name], rel=0.15)
    tracked.session.timeline.go_to(ES_FRAME)
    volumes = slicer.util.arrayFromTableColumn(tracked.state.node("result/chart/volume/table"), "Volume")
    shown = enclosed_volume_ml(*world.model_surface(tracked.state.node("result/endo")))
    assert shown == pytest.approx(volumes[ES_FRAME], rel=0.02)
    assert slicer.util.arrayFromModelPointData(tracked.state.node("result/epi"), "longitudinal_percent").mean() < -12


def test_work_continues_in_a_new_process_whose_scene_is_not_empty(bundle):
    script = f"""
import json
from Testing.harness import problems
from Testing.harness.core import core
for class_name in ("Text", "Sequence", "Model", "ScalarVolume", "SequenceBrowser", "MarkupsFiducial"):
    core().scene.AddNewNodeByClass(f"vtkMRML{{class_name}}Node")
core().open_scene({str(bundle)!r}, clear=False)
from LVDeformationLib.logic.logic import LVDeformationLogic
logic = LVDeformationLogic()
stored, count = logic.result().summary(), core().scene.GetNumberOfNodes()
logic.deleteMarkers(logic.goToWorstMarker())
print(json.dumps([stored, logic.result().summary(), core().scene.GetNumberOfNodes() - count, problems.take()]))
"""
    stored, continued, added_nodes, problems = json.loads(run_python("-c", script))
    assert (added_nodes, problems) == (0, [])
    assert continued["gls_percent"] != stored["gls_percent"]
    assert continued["gls_percent"] == pytest.approx(stored["gls_percent"], abs=0.5)
    assert continued["warnings"] == stored["warnings"]


def test_nothing_that_names_the_patient_or_a_path_is_exported(tracked, tmp_path):
    for node in slicer.mrmlScene.GetNodes():
        node.SetName(f"Private {node.GetName()}")
    assert not words_found(
        tracked.exportResults(tmp_path / "Private result"), "Private", "Phantom^", "PHANTOM-", "pytest"
    )


def test_outlines_are_drawn_where_a_shifted_breath_hold_saw_the_wall(tracked):
    result, study = tracked.result(), tracked.session.loops.study()
    plane, display = study.series[2].plane, tracked.session.display
    shift = 6 * unit(plane.steps[0]) + 2 * plane.normal
    display.show_result(replace(result, motion=replace(result.motion, slice_shifts={"slice-3": shift})), study)
    tracked.session.timeline.go_to(ES_FRAME)
    ribbons = world.model_surface(tracked.state.node("result/endo/outlines"))[0].reshape(2, -1, 3).mean(axis=0)
    outline = ribbons[np.abs(plane.distance(ribbons)) < 0.001]
    model = tracked.state.node("result/endo")
    assert np.percentile(np.abs(distance_to_surface(outline + shift, *world.model_surface(model))), 90) < 0.01
    assert len(outline) > 50
    assert not model.GetDisplayNode().GetVisibility2D()


def test_cancel_at_any_point_changes_nothing(tracked, scene):
    before = tracked.result().summary(), scene.GetNumberOfNodes(), tracked.markers().position.tolist()
    for stop in (0.0, 0.5, 0.94):

        def progress(fraction, step, stop=stop):
            if fraction >= stop:
                raise Cancelled

        with pytest.raises(Cancelled):
            tracked.configure(progress, ed_ms=20.0)
        assert (tracked.result().summary(), scene.GetNumberOfNodes(), tracked.markers().position.tolist()) == before


def test_a_changed_geometry_drops_what_was_built_on_it_but_not_the_users_markers(tracked):
    series = scenes.small_study().series[-1]
    label = tracked.addMarker(flip_lps_ras(HEART.ventricle.positions(np.array([[0.25, 0.3, ENDO]]))[0]), frame=0)
    own = tracked.markers().select(tracked.markers().label == label)
    assert own.time_ms == pytest.approx(series.time_ms, abs=0.1)
    assert own.pinned.tolist() == [True] + [False] * (FRAMES - 1)
    tracked.addGuidePoints("endo", flip_lps_ras(BORDERS.endo[0] + 1))
    assert tracked.result() is None
    assert not slicer.util.getNodesByClass("vtkMRMLPlotChartNode")
    assert set(tracked.markers().label) == {label}
    with pytest.raises(InputError, match="no result"):
        tracked.exportResults("unused")
    tracked.configure(frame_ms=50.0)
    assert tracked.markers().time_ms == pytest.approx(50 * np.arange(FRAMES))


def test_a_deleted_series_drops_out(tracked, scene):
    scene.RemoveNode(tracked.state.node("loop/slice-2/sequence"))
    assert "slice-2" not in tracked.seriesNames()
    assert tracked.result() is None
    tracked.removeSeries("slice-3")
    assert len(tracked.seriesNames()) == len(scenes.small_study().series) - 2


def test_impossible_settings_are_refused_and_change_nothing(tracked):
    result = tracked.result()
    for settings in ({"rr_ms": 0.9}, {"method": "best"}, {"strain": "x"}, {"excluded_series": ["x"]}, {"speed": 1}):
        with pytest.raises(InputError):
            tracked.configure(**settings)
        assert tracked.result() is result


def test_segmentations_and_transforms_follow_the_beat_and_survive_saving(tracked, tmp_path):
    tracked.createSegmentations()
    tracked.createTransforms()
    core().save_scene(tmp_path / "extras.mrb")
    core().close_scene()
    core().open_scene(tmp_path / "extras.mrb")
    tracked.session.timeline.go_to(ES_FRAME)
    result, surface = tracked.result(), vtk.vtkPolyData()
    tracked.state.node("result/extra/segmentation").GetClosedSurfaceRepresentation("Myocardium", surface)
    assert enclosed_volume_ml(*world.from_polydata(surface)) == pytest.approx(TRUTH["mass_g"] / 1.05, rel=0.1)
    material = material_grid([0.1, 0.6], [0.2, 0.7], [MID_WALL])
    to_frame = tracked.state.node("result/extra/transform").GetTransformToParent()
    moved = [to_frame.TransformPoint(point) for point in flip_lps_ras(result.motion.ventricle.positions(material))]
    assert flip_lps_ras(moved) == pytest.approx(
        result.motion.move(material, result.measures.time_ms[ES_FRAME]), abs=0.2
    )


def test_a_marker_table_needs_no_images_and_a_missing_frame_can_be_filled(logic, tmp_path):
    points = HEART.ventricle.positions(material_grid(np.arange(6) / 6, [0.1, 0.4, 0.7], [0.2, 0.8]))
    times = np.arange(FRAMES) * HEART.clock.rr_ms / FRAMES
    labels = [f"P{number}" for number in range(len(points))]
    frames = [Markers(position=HEART.move(points, t), time_ms=t, label=labels, rr_ms=HEART.clock.rr_ms) for t in times]
    frames[3] = frames[3].select(np.arange(1, len(points)))
    write_markers(tmp_path / "markers.csv", Markers.join(frames))
    scenes.add_guide_points(logic)
    logic.configure(method="remme")
    result = logic.importMarkers(tmp_path / "markers.csv")
    _, direct = Pipeline(Geometry((BORDERS,)), read_pdm(), None, Markers.join(frames), Settings("remme")).run()
    assert total(result, "gcs_percent") == pytest.approx(total(direct, "gcs_percent"), abs=0.05)
    assert logic.session.timeline.ticks() == pytest.approx(times, abs=0.1)
    logic.session.timeline.go_to(3)
    assert logic.state.node("markers/points").GetNumberOfControlPoints() == len(points) - 1
    place = flip_lps_ras(HEART.move(points, times[3])[0])
    logic.moveMarker("P0", place)
    assert scenes.marker_position(logic, "P0") == pytest.approx(place)
    assert len(logic.markers()) == FRAMES * len(points)
    assert logic.markers().time_ms[logic.markers().pinned] == pytest.approx(times[[0, 3]], abs=0.1)


def test_starting_over_leaves_only_the_users_nodes(logic, scene, bundle):
    names = {node.GetName() for node in scene.GetNodes()}
    core().open_scene(bundle)
    logic.reset()
    assert {node.GetName() for node in scene.GetNodes()} - names <= {"LVDeformation", "SubjectHierarchy"}
    assert logic.seriesNames() == []


def test_the_console_examples_run(scene, tmp_path, monkeypatch):
    text = (REPOSITORY / "docs/console/deformation.md").read_text(encoding="utf-8")
    importers.load_image_sequence(files_of("cine", scenes.small_study().series, tmp_path), name="Cine")
    scenes.add_segmentation()
    scenes.add_markups("vtkMRMLMarkupsFiducialNode", "RV insertions", BORDERS.rv)
    monkeypatch.chdir(tmp_path)
    names = {}
    for example in re.findall(r"```python\n(.*?)```", text, flags=re.DOTALL):
        exec(example, names)
    assert float(names["gls"].value) == pytest.approx(TRUTH["gls_percent"], abs=3)
    assert (tmp_path / "result" / "report.html").is_file()
    calls = {name for name in dir(LVDeformationLogic) if not name.startswith("_")}
    assert not {name for name in calls if f"{name}(" not in text}
