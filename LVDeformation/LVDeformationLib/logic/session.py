"""Keeps the scene true to its inputs: whatever mesh, tracks and result it shows belong to them as they are now."""

import json
import secrets
import zlib
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from LVCommon.arrays import FloatArray
from LVCommon.errors import InputError
from LVCommon.frames import HeartFrame
from LVCommon.progress import Progress, part, silent
from LVCommon.scene.outputs import Outputs
from LVCommon.scene.state import State
from LVCommon.scene.timeline import Timeline
from LVCommon.threads import Background
from LVCommon.units import MS_PER_S
from LVDeformationLib.files.pdm import read_pdm
from LVDeformationLib.files.results import result_from_arrays, result_to_arrays
from LVDeformationLib.logic.display import Display
from LVDeformationLib.logic.geometry import GeometryInputs, geometry_points, geometry_signature
from LVDeformationLib.logic.in_slices import ShiftedSlices
from LVDeformationLib.logic.inputs import Inputs
from LVDeformationLib.logic.loops import Loops
from LVDeformationLib.logic.settings import OUTPUT_ROLES, analysis_settings
from LVDeformationLib.logic.stores import BorderStore, ObservationStore
from LVDeformationLib.logic.viewing import arrange_views
from LVDeformationLib.measures.result import Result
from LVDeformationLib.pipeline import Pipeline
from LVDeformationLib.population.pdm import Pdm
from LVDeformationLib.study.clock import Clock
from LVDeformationLib.study.geometry import Geometry
from LVDeformationLib.study.images import CineStudy, loops_of
from LVDeformationLib.study.observations import Markers
from LVDeformationLib.study.schedule import Schedule, make_schedule
from LVDeformationLib.tracking.study import Tracked
from LVDeformationLib.ventricle.mesh import Mesh
from LVDeformationLib.ventricle.model import Ventricle
from LVDeformationLib.ventricle.reference import is_whole
from LVDeformationLib.ventricle.slices import SliceNames

FITTED_POINTS = "fitted points"
"""The role of the geometry's points as the mesh in the scene had them."""
MAX_FRAMES_PER_SECOND = 60.0


@dataclass(frozen=True, eq=False)
class Update:
    """The analysis of an edit, under way in the background, and the `first_look` that stands in for it."""

    name: str
    """In the state as ``updating``, for as long as the scene's result waits for this very update."""
    first_look: Result
    analysis: Background[Result]
    inputs: Inputs
    pipeline: Pipeline


class Session:
    """Computes first and changes the scene last, so that an error or Cancel leaves it as it was.

    An edit whose analysis is left to the background stays if that fails, and the older result is removed.
    """

    def __init__(self, state: State) -> None:
        self.state, self.outputs = state, Outputs(state)
        self.timeline = Timeline(self.outputs, "beat", "LVDeformation beat", "time", "ms", decimals=1)
        self.loops, self.geometry = Loops(self.outputs, self.timeline), GeometryInputs(self.outputs)
        self.store, self.display = ObservationStore(self.outputs), Display(self.outputs, self.timeline)
        self.borders = BorderStore(self.outputs)
        self._built: tuple[Inputs, Pipeline] | None = None
        self._built_uncorrected: Inputs | None = None
        self._result: tuple[int, Result] | None = None
        self._update: Update | None = None

    def reset(self) -> None:
        """Remove every node that the module made, and restore its default settings."""
        self.outputs.remove(*OUTPUT_ROLES)
        self.outputs.remove("echo", "beat", "colors", "geometry file", "pdm", "segmenter", FITTED_POINTS)
        self.state.clear()
        self._drop_update()

    def result(self) -> Result | None:
        """The result in the scene. Until `finish_update`, it is that from before an edit."""
        node = self.state.node("result/arrays")
        if node is None:
            return None
        if self._result is None or self._result[0] != node.GetMTime():
            self._result = node.GetMTime(), result_from_arrays(self.outputs.arrays("result/arrays") or {})
        return self._result[1]

    def ventricle(self) -> Ventricle | None:
        """The ED mesh in the scene."""
        if not (fit := self.state["fit"]):
            return None
        frame = HeartFrame(np.array(fit["origin"]), np.array(fit["axes"]))
        return Ventricle(frame, np.array(fit["parameters"]), Mesh(**fit["mesh"]))

    def arrange_views(self) -> None:
        """Turn the slice views to the loops, and to the ventricle once it is known."""
        arrange_views(self.state, self.loops, self.ventricle())

    def _inputs(self, geometry: Geometry, clocked: Markers, corrected: bool = True) -> Inputs:
        self.loops.follow_sources()
        state, settings = self.state, analysis_settings(self.state)
        loops = {name: state["loops"][name] for name in self.loops.names}
        timing = [loops, settings.rr_ms, settings.frame_ms, settings.ed_ms, settings.speckle]
        rest = [asdict(settings), state["prior"], state["own_pdm"], np.unique(clocked.time_ms).tolist()]
        # Only if they are set, so that earlier scenes' results stay current.
        rest += filter(None, (state["own_segmenter"], corrected and state["corrections"], state["no_segmenter"]))
        places = geometry_signature(geometry) + self.loops.placement()
        return Inputs(places, json.dumps(timing), json.dumps(rest), geometry_points(geometry))

    def _clocked(self, markers: Markers | None) -> Markers:
        """Without images, the markers' times are the frames."""
        if self.loops.names:
            return Markers()
        return self.store.markers() if markers is None else markers

    def is_current(self) -> bool:
        """Whether the mesh in the scene belongs to the inputs as they are now."""
        return self._inputs(self.geometry.read(), self._clocked(None)).same_as(self._shown_inputs())

    def build(self, markers: Markers | None = None, progress: Progress = silent) -> tuple[Inputs, Pipeline]:
        """The pipeline for the inputs as they are now, which is kept for as long as they stay so."""
        geometry, clocked = self.geometry.read(), self._clocked(markers)
        inputs = self._inputs(geometry, clocked)
        if self._built and inputs.same_as(self._built[0]):
            return self._built
        uncorrected = self._inputs(geometry, clocked, corrected=False)
        # One that is not showing may be from a scene that has been closed.
        earlier = self._built[1] if self._built and self._built[0].same_as(self._shown_inputs()) else None
        if earlier and uncorrected.same_as(self._built_uncorrected):
            pipeline = earlier.corrected(self.borders.corrections(earlier.given_study))
        else:
            pipeline = self._pipeline(geometry, clocked, progress)
            if earlier:
                pipeline.inherit(earlier)
        self._built, self._built_uncorrected = (inputs, pipeline), uncorrected
        return self._built

    def _pipeline(self, geometry: Geometry, clocked: Markers, progress: Progress) -> Pipeline:
        """Until the user asks for an analysis, the network waits for the geometry that they are giving."""
        settings, study, found = analysis_settings(self.state), self.loops.study(), None
        if self.state["automatic"] or any(map(is_whole, geometry.moments)):
            images = self.state["loops"], self.loops.names, self.loops.placement()
            found = self.borders.found(images, make_schedule(study, clocked, geometry, settings), settings, progress)
        # Without a geometry, the pipeline looks again and says why it finds no heart.
        segmenter = self.borders.segmenter() if found or not geometry.moments else None
        corrections = self.borders.corrections(study)
        return Pipeline(geometry, self._pdm(), study, clocked, settings, segmenter, found, corrections)

    def frame(self, frame: int | None) -> int:
        """This frame of the study, if it has one; for None, the one that is showing."""
        count = len(self.timeline.ticks())
        if frame is not None and not 0 <= frame < count:
            raise InputError(f"There is no frame {frame}. They run from 0 to {count - 1}.")
        return self.timeline.frame if frame is None else frame

    def _pdm(self) -> Pdm | None:
        if self.state["prior"] != "own":
            return read_pdm() if self.state["prior"] == "shipped" else None
        own = self.state["own_pdm"]
        if pdm := own and self.outputs.read_file(own["role"], read_pdm):
            return pdm
        raise InputError("No PDM file is chosen. Open or train one, or use the simulated PDM.")

    def _shown_inputs(self) -> Inputs | None:
        if not (fit := self.state["fit"]):
            return None
        return Inputs(**fit["inputs"], points=(self.outputs.arrays(FITTED_POINTS) or {}).get("points"))

    def fit(self) -> Pipeline:
        """Bring the ED mesh up to date. If that changes anything, what was built on the old one goes."""
        inputs, pipeline = self.build()
        if not inputs.same_as(self._shown_inputs()):
            self._show(inputs, pipeline, self.valid_markers(inputs, pipeline), None)
        return pipeline

    def follow_inputs(self) -> None:
        """As `fit`, but if the inputs give no mesh, note why in the state, and keep only the user's own markers."""
        try:
            if not self.is_current():
                self.fit()
        except InputError as error:
            self._abandon_fit(str(error))

    def _abandon_fit(self, problem: str) -> None:
        if self.state["fit"]:
            markers = self.store.own_markers(self.schedule(self.loops.study(in_world=False)).study)
            self.store.forget_tracked()
            self.store.store_markers(markers)
            self.outputs.remove("markers/points")
            self._remove_result()
        self.state["fit"], self.state["fit_problem"] = None, problem
        guess = self.geometry.first_guess() if self.state["geometry_source"] == "clicks" else None
        self.display.show_mesh(guess, ShiftedSlices(CineStudy(), {}))

    def valid_markers(self, inputs: Inputs, pipeline: Pipeline) -> Markers:
        """The stored markers that still hold for these inputs."""
        keep_all = inputs.tracks_like(self._shown_inputs())
        return self.store.markers() if keep_all else self.store.own_markers(pipeline.study)

    def clear_observations(self) -> None:
        """Drop all markers, borders and tags, and the result."""
        self.store.forget_tracked()
        self.store.store_markers(Markers())
        self.outputs.remove("markers")
        self.state["current_marker"], self.state["doubtful_markers"] = "", []
        self._remove_result()

    def analyze(
        self, progress: Progress, markers: Markers | None = None, track: bool = False, wait: bool = True
    ) -> Result:
        """Analyze `markers`, by default the stored ones, tracking first if asked or if the tracks no longer serve.

        Without `wait`, and if nothing needs tracking, return a first look and leave the rest to `finish_update`.
        """
        with self.state.all_or_nothing():
            self.state["automatic"] = self.state["modality"] == "mr" and bool(self.loops.names)
            return self._analyze(progress, markers, track, wait)

    def _analyze(self, progress: Progress, markers: Markers | None, track: bool, wait: bool) -> Result:
        inputs, pipeline = self.build(markers, part(progress, 0, 0.3))
        progress = part(progress, 0.3, 1)
        has_new_markers = markers is not None
        markers = self.valid_markers(inputs, pipeline) if markers is None else markers
        tracks_hold = inputs.tracks_like(self._shown_inputs())
        series = [name for name in loops_of(pipeline.study) if name not in pipeline.settings.excluded_slices]
        labels = None
        if track or self._needs_tracking(tracks_hold, series, pipeline.settings.method, markers):
            tracked, own = pipeline.track(part(progress, 0, 0.75)), self.store.own_markers(pipeline.study)
            found = tracked.observations.markers
            found, progress = found.select(~np.isin(found.label, own.label)), part(progress, 0.75, 1)
            markers, labels = Markers.join([found, own]), np.unique(found.label).tolist()
        else:
            tracked = self.store.tracked() if tracks_hold else Tracked()
            if not wait and tracks_hold:
                return self._start_update(inputs, pipeline, tracked.with_markers(markers), has_new_markers)
        result = pipeline.analyze(tracked.with_markers(markers), part(progress, 0, 0.95))
        progress(0.95, "Showing the result")
        self._show(inputs, pipeline, markers, result)
        if labels is not None:
            self.keep_tracked(pipeline, tracked, labels, series, pipeline.settings.method)
        return result

    def _start_update(self, inputs: Inputs, pipeline: Pipeline, tracked: Tracked, has_new_markers: bool) -> Result:
        first_look = pipeline.first_look(tracked)
        self._drop_update()
        self._show_fit(inputs, pipeline)
        if has_new_markers:
            self.show_markers(pipeline, tracked.observations.markers, first_look.motion.outliers)
        analysis = Background(partial(pipeline.analyze, tracked))
        self._update = Update(secrets.token_hex(4), first_look, analysis, inputs, pipeline)
        self.state.update({"updating": self._update.name, "exported": ""})
        return first_look

    def _drop_update(self) -> None:
        if self._update:
            self._update.analysis.cancel()
        self._update = None

    @property
    def update(self) -> Update | None:
        """The update that the scene's result waits for, if this session is computing it. Any other is cancelled."""
        if self._update and self._update.name != self.state["updating"]:
            self._drop_update()
        return self._update

    def finish_update(self, progress: Progress = silent) -> None:
        """Replace a result that predates an edit. An update that another session began is computed again here."""
        if self.state["updating"]:
            self.follow_inputs()
        try:
            if update := self.update:
                self._show(update.inputs, update.pipeline, self.store.markers(), update.analysis.result())
            elif self.state["updating"]:
                self.analyze(progress)
        except Exception:
            self._remove_result()
            raise
        finally:
            self._drop_update()

    def keep_tracked(
        self, pipeline: Pipeline, tracked: Tracked, labels: list[str], series: list[str], method: str
    ) -> None:
        """Store and show what was `tracked` in these `series`; `labels` are the tracker's markers."""
        self.store.store_tracked(tracked, labels, series, method)
        self.display.show_tags(tracked.observations.tags, pipeline.study, pipeline.clock)

    def adopt(self, pipeline: Pipeline, markers: Markers, result: Result) -> None:
        """Show what was computed elsewhere from the very inputs that the scene now has."""
        self._built = self._inputs(self.geometry.read(), self._clocked(markers)), pipeline
        self._built_uncorrected = None
        self._show(*self._built, markers, result)

    def keep_copy(self, kind: str, path: Path) -> dict[str, str]:
        """Copy a file into the scene. Each has a role of its own, so that the last one is still there after Cancel."""
        role = f"{kind}/{zlib.crc32(path.read_bytes())}"
        self.outputs.store_file(role, path)
        return {"name": path.name, "role": role}

    def _needs_tracking(self, tracks_hold: bool, series: list[str], method: str, markers: Markers) -> bool:
        about = self.state["tracked"]
        if not series or method == "prior-mean":
            return False
        if not about:
            return not len(markers)
        lacks_borders = method == "posterior" and about["method"] != method
        return not tracks_hold or lacks_borders or not set(series) <= set(about["series"])

    def schedule(self, study: CineStudy) -> Schedule:
        """The clock of some images, whatever the geometry."""
        return make_schedule(study, Markers(), Geometry(()), replace(analysis_settings(self.state), es_ms=None))

    def set_images(self, study: CineStudy, sources: dict[str, Any]) -> None:
        """Replace the loops, which are given before their parent transforms."""
        schedule = self.schedule(study)
        self._set_clock(schedule.time_ms)
        self.loops.publish(study, schedule, sources)
        self.borders.keep_only(self.loops.names)
        self.follow_inputs()

    def _set_clock(self, ticks_ms: FloatArray) -> None:
        rate = MS_PER_S / np.diff(ticks_ms).mean() if len(ticks_ms) > 1 else 1.0
        self.timeline.set_clock(ticks_ms, min(rate, MAX_FRAMES_PER_SECOND))

    def follow_clock(self, schedule: Schedule) -> None:
        """Retime the browser and the loops if they do not play at these times."""
        if not self.timeline.has_clock(schedule.time_ms):
            self._set_clock(schedule.time_ms)
            self.loops.publish(self.loops.study(in_world=False), schedule, {})

    def show_markers(self, pipeline: Pipeline, markers: Markers, outliers: tuple[str, ...]) -> None:
        """Store the markers and show them."""
        self.store.store_markers(markers)
        self.state["doubtful_markers"] = outliers
        self.display.show_markers(markers, Clock(pipeline.clock.rr_ms), pipeline.schedule.time_ms, set(outliers))

    def _show(self, inputs: Inputs, pipeline: Pipeline, markers: Markers, result: Result | None) -> None:
        self._show_fit(inputs, pipeline)
        with self.timeline.publishing():
            self.show_markers(pipeline, markers, result.motion.outliers if result else ())
            if result:
                self._show_result(result, pipeline)
        if not result:
            self._remove_result()

    def _show_fit(self, inputs: Inputs, pipeline: Pipeline) -> None:
        ventricle, fit = pipeline.ventricle, pipeline.reference.fit
        if not inputs.tracks_like(self._shown_inputs()):
            self.store.forget_tracked()
        self.outputs.store_arrays(FITTED_POINTS, {"points": inputs.points})
        self.state["fit"] = {
            "inputs": {"places": inputs.places, "timing": inputs.timing, "rest": inputs.rest},
            "origin": ventricle.frame.origin.tolist(),
            "axes": ventricle.frame.axes.tolist(),
            "parameters": ventricle.parameters.tolist(),
            "mesh": asdict(ventricle.mesh),
            "edv_ml": pipeline.edv_ml,
            "mass_g": pipeline.mass_g,
            "residual_mm": fit.residual_mm,
            "ed_ms": pipeline.clock.ed_ms,
            "warnings": fit.warnings,
            "stack": pipeline.contours.names if pipeline.contours and pipeline.found else (),
            "views": [view.series.name for view in pipeline.echo_views],
        }
        self.state["fit_problem"] = ""
        self.follow_clock(pipeline.schedule)
        shifts = SliceNames(pipeline.study.series, fit.slices).shifts
        self.display.show_mesh(ventricle, ShiftedSlices(pipeline.study, shifts))

    def _show_result(self, result: Result, pipeline: Pipeline) -> None:
        self.state.update({"exported": "", "updating": ""})
        contours = pipeline.contours if pipeline.found else None
        self.display.show_result(result, pipeline.study, contours, pipeline.echo_views)
        self.geometry.show_guide_points(False)
        self.outputs.store_arrays("result/arrays", result_to_arrays(result))
        self._result = self.state.node("result/arrays").GetMTime(), result

    def _remove_result(self) -> None:
        self.state.update({"exported": "", "updating": ""})
        self.display.remove_result()
        self.geometry.show_guide_points(True)
