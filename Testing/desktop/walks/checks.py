"""What several parts of the walk look at."""

import numpy as np
import slicer

from LVCommon.scene.world import model_surface
from LVCommon.surfaces import enclosed_volume_ml
from Testing.gui.deformation_scenes import TRUTH, total


def assert_near_truth(logic, **tolerances):
    for name, tolerance in tolerances.items():
        found = total(logic.result(), name)
        assert abs(found - TRUTH[name]) < tolerance, f"{name} is {found:.1f}, not {TRUTH[name]:.1f}"


def shown_ef_percent(timeline, model):
    """The EF of the surface that is on screen, as the browser goes through the beat."""
    volumes, shown = [], timeline.frame
    for frame in range(len(timeline.ticks())):
        timeline.go_to(frame)
        volumes.append(enclosed_volume_ml(*model_surface(model)))
    timeline.go_to(shown)
    return 100 * (1 - min(volumes) / max(volumes))


def three_d_view():
    return slicer.app.layoutManager().threeDWidget(0).threeDView()


def assert_legend_fits(user):
    (legend,) = slicer.util.getNodesByClass("vtkMRMLColorLegendDisplayNode")
    pictures = []
    for visible in (False, True):
        legend.SetVisibility(visible)
        three_d_view().forceRender()
        pictures.append(user.pixels(three_d_view()))
    rows, columns = np.nonzero((pictures[0] != pictures[1]).any(axis=2))
    assert len(rows) > 100, "There is no legend"
    assert min(rows.min(), columns.min()) > 3, "The legend runs off the 3D view"


def props_in_3d():
    """The names of the models that the 3D view draws, and the titles of its legends."""
    view = three_d_view()
    models = view.displayableManagerByClassName("vtkMRMLModelDisplayableManager")
    drawn = set()
    for display in slicer.util.getNodesByClass("vtkMRMLModelDisplayNode"):
        if (actor := models.GetActorByID(display.GetID())) and actor.GetVisibility():
            drawn.add(display.GetDisplayableNode().GetName())
    props = [prop for renderer in view.renderWindow().GetRenderers() for prop in renderer.GetViewProps()]
    return drawn, {prop.GetTitle().strip() for prop in props if prop.IsA("vtkScalarBarActor") and prop.GetVisibility()}
