"""The shared bridge between MRML and plain values."""

import weakref

import numpy as np
import pytest
import slicer
import vtk

from LVCommon.errors import Cancelled, InputError
from LVCommon.scene import charts, models, world
from LVCommon.scene.folders import folder_of
from LVCommon.scene.outputs import Outputs
from LVCommon.scene.state import State
from LVCommon.scene.timeline import Timeline
from LVCommon.surfaces import enclosed_volume_ml, from_polydata
from LVCommon.volume import Volume
from Testing.gui.nodes import move_by
from Testing.harness.core import core


@pytest.fixture
def outputs(scene):
    return Outputs(State("Kit", {"size": 3, "names": []}))


def timeline_of(outputs):
    return Timeline(outputs, "beat", "Beat", "time", "ms", decimals=1)


def ball(radius):
    source = vtk.vtkSphereSource(radius=radius, center=(5, 0, 0), theta_resolution=24, phi_resolution=24)
    source.Update()
    return from_polydata(source.GetOutput())


def publish_everything(outputs, ticks=(0, 100, 200)):
    timeline = timeline_of(outputs)
    timeline.set_clock(ticks, 10)
    balls = [ball(10 + tick / 100) for tick in ticks]
    items = [models.model_item(models.scene_surface(v, f, {"x": v[:, 0]})) for v, f in balls]
    model = timeline.publish("ball", "Ball", items)
    models.color_by(outputs, model, "x", (-5, 15), "x (mm)")
    charts.publish_chart(outputs, "chart", "Radius", "Time", ticks, "mm", {"Radius": np.array(ticks) / 100})
    outputs.store_arrays("memory", {"ticks": np.array(ticks), "label": np.array(["é"])})
    return model


def radius_of(model):
    return np.ptp(world.model_surface(model)[0][:, 2]) / 2


def test_publishing_again_updates_the_same_nodes(scene, outputs):
    model = publish_everything(outputs)
    count = scene.GetNumberOfNodes()
    timeline_of(outputs).go_to(2)
    assert publish_everything(outputs, ticks=(0, 500)) is model
    assert scene.GetNumberOfNodes() == count
    assert radius_of(model) == pytest.approx(15)
    hierarchy = scene.GetSubjectHierarchyNode()
    assert hierarchy.GetItemParent(hierarchy.GetItemByDataNode(model)) == folder_of("Kit")


def test_removing_roles_leaves_nothing_behind(scene, outputs):
    folder_of("Kit")
    outputs.state["size"] = 4
    count = scene.GetNumberOfNodes()
    publish_everything(outputs)
    outputs.remove("ball", "chart", "colors", "memory", "beat")
    assert scene.GetNumberOfNodes() == count


@pytest.mark.parametrize("role", ["ball", "ball/sequence", "beat", "beat/clock/sequence", "chart/table"])
def test_a_deleted_output_comes_back(scene, outputs, role):
    publish_everything(outputs)
    scene.RemoveNode(outputs.state.node(role))
    model = publish_everything(outputs)
    timeline_of(outputs).go_to(1)
    assert radius_of(model) == pytest.approx(11)
    assert len(slicer.util.getNodesByClass("vtkMRMLModelNode")) == len(slicer.util.getNodes("*Volume Slice")) + 1


def test_everything_survives_a_scene_bundle(scene, outputs, tmp_path):
    publish_everything(outputs)
    outputs.state["names"] = ["ä; b", 'c"%']
    core().save_scene(tmp_path / "scene.mrb")
    core().close_scene()
    assert outputs.state["names"] == []
    assert outputs.state.node("ball") is None
    core().open_scene(tmp_path / "scene.mrb")
    assert outputs.state["names"] == ["ä; b", 'c"%']
    assert outputs.arrays("memory")["label"].tolist() == ["é"]
    timeline_of(outputs).go_to(2)
    assert radius_of(outputs.state.node("ball")) == pytest.approx(12)
    hierarchy = scene.GetSubjectHierarchyNode()
    assert hierarchy.GetItemParent(hierarchy.GetItemByDataNode(outputs.state.node("ball"))) == folder_of("Kit")


def test_a_sequence_with_its_own_times_shows_the_nearest_item(outputs):
    timeline = timeline_of(outputs)
    timeline.set_clock([0, 100, 200, 300], 10)
    items = [models.model_item(models.scene_surface(*ball(radius))) for radius in (1, 2, 3)]
    model = timeline.publish("ball", "Ball", items, times=[10, 130, 310])
    radii = []
    for frame in range(4):
        timeline.go_to(frame)
        radii.append(round(radius_of(model)))
    assert radii == [1, 2, 2, 3]


def test_a_failed_change_leaves_no_trace(scene, outputs):
    outputs.state["size"] = 4
    count = scene.GetNumberOfNodes()

    def change():
        with outputs.state.all_or_nothing():
            outputs.state["size"] = 5
            outputs.state["names"] = ["a"]
            publish_everything(outputs)
            raise Cancelled

    with pytest.raises(Cancelled):
        change()
    assert (outputs.state["size"], outputs.state["names"], outputs.state.roles()) == (4, [], [])
    assert scene.GetNumberOfNodes() == count


def test_a_scene_from_a_newer_version_is_refused(outputs):
    outputs.state["size"] = 4
    outputs.state.parameter_node.SetParameter("formatVersion", "99")
    with pytest.raises(InputError, match="Update LVMotion"):
        outputs.state["size"]


def test_points_are_read_in_world_lps_without_unplaced_ones(scene):
    points = scene.AddNewNodeByClass("vtkMRMLMarkupsFiducialNode")
    move_by((10, 20, 30), points)
    points.AddControlPoint(1, 2, 3)
    points.UnsetNthControlPointPosition(points.AddControlPoint(0, 0, 0))
    assert world.markups_points(points).tolist() == [[-11, -22, 33]]


def test_a_volume_keeps_its_place_and_follows_its_parent(scene):
    index_to_lps = np.array([[0, 2, 0, 5], [1, 0, 0, 6], [0, 0, 3, 7], [0, 0, 0, 1.0]])
    voxels = np.arange(24, dtype=np.int16).reshape(2, 3, 4)
    node = world.set_volume(scene.AddNewNodeByClass("vtkMRMLScalarVolumeNode"), Volume(voxels, index_to_lps))
    move_by((10, 0, 0), node)
    read = world.volume_of(node)
    assert read.to_patient([1, 1, 1]) == pytest.approx([-3, 7, 10])
    assert np.array_equal(read.voxels, voxels)


def test_shared_voxels_live_for_just_as_long_as_their_node():
    voxels = np.arange(24, dtype=np.float32)
    kept, node = weakref.ref(voxels), world.volume_item(Volume(voxels.reshape(2, 3, 4), np.eye(4)))
    del voxels
    assert np.shares_memory(world.volume_of(node).voxels, kept())
    del node
    assert kept() is None


def test_a_segment_is_read_where_it_is_and_left_unchanged(scene):
    vertices, faces = ball(10)
    node = models.set_segments(
        scene.AddNewNodeByClass("vtkMRMLSegmentationNode"), {"Ball": (vertices, faces, (1, 0, 0))}
    )
    move_by((0, 0, 8), node)
    mask = world.segment_mask(node, "Ball")
    assert mask.to_patient(np.argwhere(mask.voxels)[:, ::-1]).mean(axis=0) == pytest.approx([5, 0, 8], abs=0.1)
    volume_ml = mask.voxels.sum() * mask.spacing_mm.prod() / 1000
    assert volume_ml == pytest.approx(enclosed_volume_ml(vertices, faces), rel=0.02)
    assert not node.GetSegmentation().ContainsRepresentation("Binary labelmap")
