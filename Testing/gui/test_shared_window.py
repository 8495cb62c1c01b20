"""The modules in one window and one scene: whose work the views show, what is in sight, and scenes that are added."""

import numpy as np
import pytest
import slicer

from LVAngioModelLib.logic.logic import LVAngioModelLogic
from LVCommon.scene import legends, models, views
from LVCommon.scene.folders import folder_of
from LVCommon.scene.outputs import Outputs
from LVCommon.scene.state import State
from LVDeformationLib.logic.logic import LVDeformationLogic
from LVDeformationLib.ventricle.mesh import EPI
from Testing.gui import deformation_scenes as scenes
from Testing.gui.nodes import outline_displays, unpack_version_1
from Testing.harness.core import core


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """The path of a scene with a result, by module."""
    folder = tmp_path_factory.mktemp("scenes")
    return {name: unpack_version_1(name, folder) for name in ("deformation", "angio")}


def shown_in_3d(user):
    """The names of the models that the 3D view draws, and how many legends."""
    view = user.window.views["1"]
    drawn = view.managers.GetDisplayableManagerByClassName("vtkMRMLModelDisplayableManager")
    actors = {each: drawn.GetActorByID(each.GetID()) for each in slicer.util.getNodesByClass("vtkMRMLModelDisplayNode")}
    names = {each.GetDisplayableNode().GetName() for each, actor in actors.items() if actor and actor.GetVisibility()}
    return names, sum(legend.GetVisibility() for legend in slicer.util.getNodesByClass("vtkMRMLColorLegendDisplayNode"))


def test_each_module_takes_the_views_plot_and_toolbar_when_it_is_opened(user, saved):
    user.open("LVDeformation")
    for path in saved.values():
        core().open_scene(path, clear=False)
    for _ in range(2):
        state = user.open("LVDeformation").logic.state
        assert shown_in_3d(user) == ({"Endocardium", "Epicardium"}, 1)
        assert user.window.views["PlotView1"].node.GetPlotChartNode() is state.node("result/chart/strain")
        assert user.application.toolbar_browser is state.node("beat")
        assert views.slice_view_of(state.node(f"loop/{state['shown_Red']}")) == "Red"
        markers, state = state.node("markers/points"), user.open("LVAngioModel").logic.state
        assert shown_in_3d(user) == ({"Ventricle"}, 1)
        assert not slicer.vtkMRMLFolderDisplayNode.GetHierarchyVisibility(markers)
        assert user.window.views["PlotView1"].node.GetPlotChartNode() is state.node("result/chart")
        assert user.application.toolbar_browser is state.node("beat")
        assert [display.GetScalarVisibility() for display in outline_displays(state.node("result/model"))] == [0]


def test_after_adding_a_scene_the_views_show_its_images_and_legend(user, saved):
    state = user.open("LVDeformation").logic.state
    for _ in range(2):
        core().open_scene(saved["deformation"], clear=False)
        user.wait()
        assert views.slice_view_of(state.node(f"loop/{state['shown_Red']}")) == "Red"
    assert shown_in_3d(user) == ({"Endocardium", "Epicardium"}, 1)
    assert legends.legend_of(state.node("result/epi")).GetSize() == legends.SIZE


def test_a_new_layout_is_drawn_and_its_slices_may_be_narrow(user, saved):
    core().open_scene(saved["angio"])
    user.open("LVAngioModel")
    user.click("X-ray views")
    user.click("Show model")
    assert user.window.views["1"].isVisible()
    assert not user.window.stale_views
    assert all(0 < user.window.views[name].minimumWidth() <= 250 for name in views.SLICE_VIEWS)


def test_headlines_come_into_sight_and_closing_brings_back_the_first_steps(user, saved):
    user.open("LVDeformation")
    core().open_scene(saved["deformation"])
    assert user.sees("GLS")
    user.click("Track and analyze")
    assert user.sees("GLS")
    assert not user.sees("Add all loaded")
    core().close_scene()
    assert user.sees("Add all loaded")


def test_a_long_node_name_does_not_widen_the_panel(user, scene):
    user.open("LVAngioModel")
    width = user.window.panel.widget().sizeHint().width()
    scene.AddNewNodeByClass("vtkMRMLScalarVolumeNode", "A long name " * 20)
    assert user.control("Loaded run").count() == 2
    assert user.window.panel.widget().sizeHint().width() == width


def test_the_legend_stays_inside_a_small_3d_view(user):
    views.set_layout("ConventionalPlot")
    user.wait()
    view, model = user.window.views["1"], scenes.add_model("Wall", EPI)
    model.CreateDefaultDisplayNodes()
    view.render_window.SetSize(380, 250)
    model.GetDisplayNode().SetOpacity(0)
    models.color_by(Outputs(State("Kit", {})), model, "Normals", (-30, 30), "Circumferential\nstrain (%)")
    legend = legends.legend_of(model)
    shown = view.pixels()
    legend.SetVisibility(False)
    rows, columns = np.nonzero((shown != view.pixels()).any(axis=2))
    view.render_window.SetSize(view.width(), view.height())
    assert shown.shape == (250, 380, 3)
    assert rows.min() > 20
    assert columns.min() > 190, "the title should leave the left half to the model"


def test_a_reopened_model_is_not_cut_by_the_camera(user, saved):
    user.application.load_module("LVDeformation")
    view = user.window.views["1"]
    view.renderer.GetActiveCamera().SetClippingRange(290, 300)
    core().open_scene(saved["deformation"])
    user.wait()
    camera = view.renderer.GetActiveCamera()
    points = slicer.util.arrayFromModelPoints(LVDeformationLogic().state.node("result/epi"))
    depths = (points - camera.GetPosition()) @ camera.GetDirectionOfProjection()
    near, far = camera.GetClippingRange()
    assert near < depths.min() < depths.max() < far


@pytest.mark.parametrize("name", ["deformation", "angio"])
def test_adding_a_scene_with_an_empty_state_keeps_the_open_work(scene, saved, tmp_path, name):
    logic = LVDeformationLogic() if name == "deformation" else LVAngioModelLogic()
    logic.state["method"] = logic.state["method"]
    core().save_scene(tmp_path / "empty.mrb")
    core().open_scene(saved[name])
    before = {role: logic.state.nodes(role) for role in logic.state.roles()}
    core().open_scene(tmp_path / "empty.mrb", clear=False)
    assert {role: logic.state.nodes(role) for role in logic.state.roles()} == before
    assert logic.result() if name == "deformation" else logic.analysis and not logic.isOutdated()


@pytest.mark.parametrize("order", [("deformation", "angio"), ("angio", "deformation")])
def test_an_added_scene_writes_into_none_of_the_open_nodes(scene, saved, order):
    strain, sweep = LVDeformationLogic(), LVAngioModelLogic()
    for name in order:
        core().open_scene(saved[name], clear=False)
    assert scenes.total(strain.result(), "ef_percent") == pytest.approx(67.741, abs=0.001)
    assert (len(sweep.sweep), sweep.isOutdated()) == (61, False)
    for state, role in ((strain.state, "result/endo"), (sweep.state, "result/model")):
        assert state.node("beat").GetProxyNode(state.node(f"{role}/sequence")) is state.node(role)


def test_work_that_an_added_scene_replaces_is_set_aside(scene, saved):
    logic, hierarchy = LVDeformationLogic(), scene.GetSubjectHierarchyNode
    scenes.add_guide_points(logic)
    earlier = logic.state.node("mesh/endo")
    core().open_scene(saved["deformation"], clear=False)
    parent = hierarchy().GetItemParent(hierarchy().GetItemByDataNode(earlier))
    assert hierarchy().GetItemName(parent) == "LVDeformation (replaced)"
    assert not slicer.vtkMRMLFolderDisplayNode.GetHierarchyVisibility(earlier)
    assert hierarchy().GetItemParent(hierarchy().GetItemByDataNode(logic.state.node("result/endo"))) == folder_of(
        "LVDeformation"
    )


def test_nodes_that_the_data_module_has_no_icon_for_are_not_listed(scene, saved):
    logic = LVDeformationLogic()
    core().open_scene(saved["deformation"])
    logic.createSegmentations()
    unlisted = slicer.vtkMRMLSubjectHierarchyConstants.GetSubjectHierarchyExcludeFromTreeAttributeName()
    nodes = logic.state.nodes_under(*logic.state.roles())
    listed = {
        node.GetClassName()[7:-4] for node in nodes if not (node.GetHideFromEditors() or node.GetAttribute(unlisted))
    }
    assert listed == {"ScalarVolume", "Model", "MarkupsFiducial", "Segmentation", "Table", "PlotChart"}
