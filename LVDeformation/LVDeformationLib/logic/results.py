"""Exporting a result, opening one to correct it, and making its segmentations and transforms.

The calls of `LVDeformationLogic` with the same names say what each function does.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import slicer
import vtk
from scipy.ndimage import distance_transform_edt
from scipy.spatial import KDTree
from vtkmodules.util.numpy_support import numpy_to_vtk

from LVCommon.arrays import FloatArray, IntArray
from LVCommon.body import BodySurface
from LVCommon.cli.manifest import arguments_of_result
from LVCommon.errors import InputError
from LVCommon.files.inputs import FilePath
from LVCommon.files.results import Opened, as_opened, origin_in_slicer, read_results_json
from LVCommon.frames import flip_lps_ras
from LVCommon.progress import Progress, part
from LVCommon.scene.body import body_surface_in
from LVCommon.scene.models import set_segments
from LVCommon.scene.sequences import sequence_of
from LVCommon.scene.views import set_layout
from LVDeformationLib.cli.main import analyze_parser
from LVDeformationLib.files.pdm import read_pdm
from LVDeformationLib.files.reopening import Reopened, Sources, reopen, stored_setup
from LVDeformationLib.files.results import MODULE, write_result
from LVDeformationLib.files.setup import Setup
from LVDeformationLib.logic.display import LAYERS
from LVDeformationLib.logic.importing import examination_of
from LVDeformationLib.logic.session import Session
from LVDeformationLib.measures.result import Result
from LVDeformationLib.pipeline import Pipeline
from LVDeformationLib.segmentation.echo.views import EchoSeries
from LVDeformationLib.study.geometry import KINDS, SIDES, Geometry
from LVDeformationLib.study.images import loops_of
from LVDeformationLib.ventricle.mesh import MID_WALL

MAX_GUIDE_POINTS = 300
"""A stored geometry with no more points than this comes back as points that can be dragged."""


GRID_STEPS_ALONG_CAVITY = 28
REACH_STEPS = 4
"""How far from mid-wall, in grid steps, the model is evaluated."""
MATERIAL_LIMITS = ([-np.inf, -0.1, -0.5], [np.inf, 1.0, 1.5])


def current_result(session: Session) -> Result | None:
    session.follow_inputs()
    session.finish_update()
    result = session.result()
    return result and body_surface_in(session.state).applied_to(result)


def require_result(session: Session) -> Result:
    if result := current_result(session):
        return result
    raise InputError("There is no result for the present inputs. Track or analyze first.")


def export_results(session: Session, folder: FilePath) -> Path:
    state, folder = session.state, Path(folder)
    result, pipeline = require_result(session), session.build()[1]
    observations = session.store.tracked().with_markers(session.store.markers()).observations
    # A result of the first release rests on no contours of the network's.
    contours = pipeline.contours if state["fit"].get("stack") else None
    geometry = pipeline.used_geometry() if "stack" in state["fit"] else None
    borders = geometry, contours, pipeline.echo_views
    origin = origin_in_slicer(opened_record(session))
    write_result(folder, result, observations, pipeline.study, *borders, _setup(session, pipeline), origin)
    state["exported"] = str(folder.resolve())
    return folder


def _setup(session: Session, pipeline: Pipeline) -> Setup:
    state, about = session.state, session.state["tracked"]
    has_network = pipeline.found and "stack" in state["fit"]
    return Setup(
        study=pipeline.given_study,
        geometry=pipeline.geometry,
        prior=state["prior"],
        segmenter="none" if not has_network else "own" if state["own_segmenter"] else "shipped",
        corrections=pipeline.corrections,
        tracked=session.store.tracked(),
        tracking=about and {key: about[key] for key in ("labels", "series", "method")},
        followed=state["followed_markers"],
    )


def needs_images(session: Session, folder: FilePath) -> bool:
    read_results_json(Path(folder), MODULE)
    record = stored_setup(Path(folder))
    return record is None or record.has_images


def open_result(
    session: Session,
    folder: FilePath,
    images: Sequence[FilePath],
    manifest: FilePath | None,
    pdm: FilePath | None,
    segmenter: FilePath | None,
    progress: Progress,
) -> list[str]:
    folder = Path(folder)
    if manifest is None:
        sources = Sources([*map(Path, images)], Path(pdm) if pdm else None, Path(segmenter) if segmenter else None)
    else:
        sources = sources_in_manifest(Path(manifest), folder)
    reopened, opened = reopen(folder, sources, part(progress, 0, 0.9)), as_opened(folder)
    examination = examination_of(sources.images)
    progress(0.9, "Showing the result")
    session.reset()
    _restore_inputs(session, reopened, sources)
    setup = reopened.setup
    session.state["opened"] = {**opened, "pixels": _pixel_sums(session)}
    session.adopt(reopened.pipeline, reopened.markers, reopened.result)
    if setup.tracking:
        session.keep_tracked(reopened.pipeline, setup.tracked, **setup.tracking)
    session.state.update({"followed_markers": setup.followed, "examination": examination})
    session.timeline.go_to_nearest(reopened.result.measures.es_ms)
    set_layout("FourUp")
    session.arrange_views()
    return reopened.remarks


def _restore_inputs(session: Session, reopened: Reopened, sources: Sources) -> None:
    state, setup, settings = session.state, reopened.setup, reopened.stored.settings
    is_placed = any(isinstance(series, EchoSeries) for series in setup.study.series)
    state["modality"] = "echo2d" if is_placed else "echo3d" if settings.speckle else "mr"
    state.update({key: getattr(settings, key) for key in ("method", "rr_ms", "frame_ms", "ed_ms", "es_ms")})
    if loops := loops_of(setup.study):
        session.set_images(setup.study, dict.fromkeys(loops))
    state["excluded_series"] = settings.excluded_slices
    state["stated_body"] = BodySurface.of(reopened.stored)
    state.update({"prior": setup.prior, "no_segmenter": setup.segmenter == "none" and not settings.speckle})
    state["automatic"] = bool(loops) and not settings.speckle
    if setup.prior == "own" and sources.pdm:
        state["own_pdm"] = {
            **session.keep_copy("pdm", sources.pdm),
            "subjects": read_pdm(sources.pdm).subject_count,
        }
    if setup.segmenter == "own" and sources.segmenter:
        state["own_segmenter"] = session.keep_copy("segmenter", sources.segmenter)
    _restore_geometry(session, setup.geometry)
    for each in setup.corrections:
        session.borders.correct(setup.study, each.series, each.frame, {each.side: each.points})


def _restore_geometry(session: Session, geometry: Geometry) -> None:
    if not geometry.moments:
        return
    inputs, (first, *later) = session.geometry, geometry.moments
    is_plain = first.time_ms is None and first.frame is None and not any(len(getattr(first, s)) for s in SIDES)
    if is_plain and not later and sum(len(getattr(first, kind)) for kind in KINDS) <= MAX_GUIDE_POINTS:
        for kind in KINDS:
            inputs.add_guide_points(kind, getattr(first, kind))
    else:
        inputs.store_file(geometry)
        session.state["geometry_source"] = "file"


def _pixel_sums(session: Session) -> list[float]:
    return [session.state["loops"][name]["checksum"] for name in session.loops.names]


def opened_record(session: Session) -> Opened:
    """None once other images have taken the place of those that were opened."""
    opened, sums = session.state["opened"], _pixel_sums(session)
    return opened if opened and (sums == opened["pixels"] or set(sums) & set(opened["pixels"]) - {0}) else None


def sources_in_manifest(manifest: Path, folder: Path) -> Sources:
    """Return the files that a cohort's manifest names for the study in ``folder``."""
    given = arguments_of_result(manifest, analyze_parser(), folder)
    echo = [(name, paths) for name, *paths in given.echo or ()]
    return Sources(given.images or (), given.pdm, given.segmenter, echo, given.echo_views)


def create_segmentations(session: Session, progress: Progress) -> Any:
    items = _segmentation_items(require_result(session), progress)
    segmentation = session.timeline.publish("result/extra/segmentation", "Ventricle segments", items)
    segmentation.GetDisplayNode().SetVisibility3D(False)
    return segmentation


def create_transforms(session: Session, progress: Progress) -> Any:
    items = _transform_items(require_result(session), progress)
    transform = session.timeline.publish("result/extra/transform", "Displacement from ED", items)
    sequence = sequence_of(transform)
    # Slicer's default, .seq.nrrd, silently loses fields that map to the parent.
    if not sequence.GetStorageNode():
        sequence.SetAndObserveStorageNodeID(slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSequenceStorageNode").GetID())
    return transform


def _segmentation_items(result: Result, progress: Progress) -> list[Any]:
    """For each frame, a segmentation node outside the scene with the segments "Cavity" and "Myocardium"."""
    maps, items = result.surfaces, list[Any]()
    wall_faces = _wall_faces(maps.faces)
    for endo, epi in zip(maps.endo, maps.epi, strict=True):
        progress(len(items) / len(maps.endo), "Making segmentations")
        surfaces = {
            "Cavity": (endo, maps.faces, LAYERS["endo"][2]),
            "Myocardium": (np.vstack([endo[:-1], epi[:-1]]), wall_faces, LAYERS["epi"][2]),
        }
        items.append(set_segments(slicer.vtkMRMLSegmentationNode(), surfaces))
    return items


def _wall_faces(closed: IntArray) -> IntArray:
    """Both cups, without the vertex at the center of the base, joined along their rims."""
    center = closed.max()
    in_cap = (closed == center).any(axis=1)
    first, second = closed[in_cap][:, :2].T
    rim = [(first + center, second + center, second), (first + center, second, first)]
    return np.vstack([closed[~in_cap][:, ::-1], closed[~in_cap] + center, *map(np.column_stack, rim)])


def _transform_items(result: Result, progress: Progress) -> list[Any]:
    """For each frame, a grid transform outside the scene that carries ED points to that frame.

    It is the model's motion in and near the wall. Further away it continues as at the nearest such point.
    """
    motion, ventricle = result.motion, result.motion.ventricle
    wall, step = flip_lps_ras(ventricle.surface(MID_WALL)[0][:-1]), ventricle.length_mm / GRID_STEPS_ALONG_CAVITY
    corner = wall.min(axis=0) - REACH_STEPS * step
    shape = (np.ptp(wall, axis=0) / step + 2 * REACH_STEPS + 2).astype(int)[::-1]
    nodes = corner + step * np.moveaxis(np.indices(shape)[::-1], 0, -1)
    near = KDTree(wall).query(nodes, distance_upper_bound=REACH_STEPS * step)[0] < np.inf
    nearest = tuple(distance_transform_edt(~near, return_distances=False, return_indices=True))
    progress(0, "Making transforms")
    material = ventricle.material_coordinates(flip_lps_ras(nodes[near])).clip(*MATERIAL_LIMITS)
    displacements = flip_lps_ras(motion.move(material, result.measures.time_ms) - ventricle.positions(material))
    field, items = np.zeros(nodes.shape, np.float32), list[Any]()
    for at_frame in displacements:
        progress(len(items) / len(displacements), "Making transforms")
        field[near] = at_frame
        items.append(_grid_transform(field[nearest], corner, step))
    return items


def _grid_transform(field: FloatArray, corner: FloatArray, step: float) -> Any:
    grid, transform, node = vtk.vtkImageData(), slicer.vtkOrientedGridTransform(), slicer.vtkMRMLGridTransformNode()
    grid.SetDimensions(*field.shape[2::-1])
    grid.SetOrigin(*corner)
    grid.SetSpacing(step, step, step)
    grid.GetPointData().SetScalars(numpy_to_vtk(field.reshape(-1, 3).astype(float), deep=True))
    transform.SetDisplacementGridData(grid)
    node.SetAndObserveTransformToParent(transform)
    return node
