"""Everything that the LVAngioModel panel can do, as calls on the scene."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import slicer

from LVAngioModelLib.beats.beats import Selection
from LVAngioModelLib.borders.tree import BoostingTree
from LVAngioModelLib.files.detector import read_detector
from LVAngioModelLib.files.outlines import write_outlines
from LVAngioModelLib.files.results import read_result, write_result
from LVAngioModelLib.logic.corrections import Corrections, checksum, mask_checksum
from LVAngioModelLib.logic.display import publish_result, publish_volume
from LVAngioModelLib.logic.film import MODEL_COLOR
from LVAngioModelLib.logic.importing import body_surface_of, import_run, import_sweep
from LVAngioModelLib.logic.landmarks import LandmarkNodes
from LVAngioModelLib.logic.reopening import reopen
from LVAngioModelLib.logic.sample import write_samples
from LVAngioModelLib.logic.settings import DEFAULTS, MODULE, RUN, SELECTION_DEFAULTS, SHIFT_KEYS, SWEEP, Choice
from LVAngioModelLib.logic.stored import Stored
from LVAngioModelLib.logic.viewing import Viewer
from LVAngioModelLib.measures.analysis import Analysis
from LVAngioModelLib.mesh.ventricle import BeatingMesh
from LVAngioModelLib.overlay import fluoroscopy_outlines, model_outlines
from LVAngioModelLib.pipeline import Pipeline
from LVAngioModelLib.reconstruction.grid import cubic_grid
from LVAngioModelLib.reconstruction.moving import reconstruct_at_phase
from LVAngioModelLib.static.finder import MOVED
from LVAngioModelLib.sweep.sweep import Sweep
from LVCommon.body import BodySurface
from LVCommon.errors import InputError
from LVCommon.files.results import as_opened, folder_to_correct, origin_in_slicer
from LVCommon.progress import Progress, part, silent
from LVCommon.scene.body import BODY_DEFAULTS, body_surface_in
from LVCommon.scene.outputs import Outputs
from LVCommon.scene.state import State
from LVCommon.scene.timeline import Timeline
from LVCommon.scene.world import volume_of
from LVCommon.threads import one_blas_thread
from LVCommon.volume import Volume

COMPUTED = ("volume", "static", "result", "beat")
"""The roles that follow from the sweep."""
SHARP_MARGIN_MM = 28.0


class LVAngioModelLogic:
    """All state lives in the scene: settings are ``state[key]``, and nodes are ``state.node(role)``.

    A call that fails or is cancelled leaves the scene as it was. Bad input raises `InputError`.
    """

    def __init__(self) -> None:
        self.state = State(MODULE, DEFAULTS)
        self.outputs = Outputs(self.state)
        self.chosenSweep, self.chosenRun = Choice(self.state, SWEEP), Choice(self.state, RUN)
        self.timeline = Timeline(self.outputs, "beat", "Heartbeat", "phase", "", decimals=3)
        self.stored = Stored(self.outputs)
        self.corrections = Corrections(self.outputs, self.stored.views)
        self.landmarks = LandmarkNodes(self.outputs)
        self.viewer = Viewer(self.stored, self.timeline, self.state)
        self._overridden: tuple[Pipeline, str] | None = None

    @property
    def sweep(self) -> Sweep | None:
        """The loaded sweep."""
        return self.stored.pipeline.sweep if self.stored.pipeline else None

    @property
    def analysis(self) -> Analysis | None:
        """The last result."""
        return self.stored.analysis

    def getParameterNode(self) -> Any:
        """The node that holds the module's settings and references."""
        return self.state.parameter_node

    def loadSweep(self, source: Any, progress: Progress = silent, **options: Any) -> Sweep:
        """Start on an XA file, an image stack or a loaded node, dropping all that belonged to the last sweep.

        Keywords are `SweepOptions`.
        """
        with self.state.all_or_nothing():
            self.chosenSweep.set(source, **options)
            sweep = self._read(progress)
        self._forgetPatient()
        self.state["stated_body"] = body_surface_of(source)
        return self._install(sweep)

    def rereadSweep(self, progress: Progress = silent) -> Sweep:
        """Read the chosen sweep with the options now in `state`. Results go; drawn outlines stay."""
        return self._install(self._read(progress))

    @one_blas_thread()
    def loadSampleData(self, progress: Progress = silent) -> BeatingMesh:
        """Simulate and load a sweep and a fluoroscopy run; returns the true ventricle."""
        folder = Path(slicer.modules.volumes.logic().GetMRMLApplicationLogic().GetTemporaryPath()) / MODULE
        sweep, run, truth = write_samples(folder, part(progress, 0, 0.9))
        self.loadSweep(sweep, part(progress, 0.9, 1))
        self.loadFluoroscopy(run)
        return truth

    def reset(self) -> None:
        """Remove the sweep and everything that came from it. The user's own nodes stay."""
        self.chosenSweep.set(None)
        self._forgetPatient()
        self.outputs.remove("sweep", *COMPUTED)

    def _forgetPatient(self) -> None:
        self.outputs.remove("corrections", "landmarks")
        self.removeFluoroscopy()
        self.state.update({"segment": None, "opened": None, **BODY_DEFAULTS, **SELECTION_DEFAULTS})
        for role in ("segmentation", "scanner volume"):
            self.state.set_node(role, None)

    def _read(self, progress: Progress) -> Sweep:
        source = self.chosenSweep.source
        if source is None:
            raise InputError("No sweep is chosen, or its node was deleted. Choose a sweep.")
        progress(0, "Reading the sweep")
        sweep = import_sweep(source, self.chosenSweep.options)
        progress(1, "Reading the sweep")
        return sweep

    def _install(self, sweep: Sweep) -> Sweep:
        drawn = self.corrections.polygons() if self.sweep else {}
        self.outputs.remove(*COMPUTED, "corrections")
        self.stored.store_sweep(sweep)
        for view, indices in drawn.items():
            self.corrections.start(view, indices[:, :2])
        self.state["problem"] = ""
        return sweep

    def _pipeline(self) -> Pipeline:
        if self.stored.pipeline is None:
            raise InputError("There is no sweep. Load one first.")
        return self.stored.pipeline

    def _result(self) -> Analysis:
        if self.analysis is None:
            raise InputError("There is no result yet. Analyze a sweep first.")
        return self.analysis

    def reconstruct(self, progress: Progress = silent) -> Any:
        """The ungated volume's node; enough to segment the ventricle by hand if it is not found."""
        volume = self._pipeline().volume(progress)
        return self.state.node("volume") or publish_volume(self.outputs, "volume", "Ungated volume", volume)

    @one_blas_thread()
    def analyze(self, progress: Progress = silent, quick: bool = False) -> Analysis:
        """Run every step, with the user's outlines and segmentation. ``quick`` goes on from the last fit."""
        selection = Selection.from_text(self.state["chosen_beats"], self.state["skipped_views"])
        cavity, polygons = self.corrections.cavity(), self.corrections.checked_polygons()
        pipeline = self._guidedPipeline(cavity)
        analysis = pipeline.run(self._detector(), self.state["method"], polygons, progress, quick, selection)
        volume = self.reconstruct()
        if cavity is None:
            self.corrections.show_static(analysis.heart.mesh, volume)
        self._show(analysis)
        return analysis

    def _guidedPipeline(self, cavity: Volume | None) -> Pipeline:
        """The pipeline, told of the user's cavity, landmarks and scanner's volume if any of them has changed."""
        pipeline, node = self._pipeline(), self.state.node("scanner volume")
        scanner = node and volume_of(node)
        inputs = checksum(
            cavity and mask_checksum(cavity),
            node and (node.GetImageData().GetMTime(), scanner.index_to_lps),
            *self.landmarks.numbers(),
        )
        if self._overridden != (pipeline, inputs):
            pipeline.override(scanner, cavity, self.landmarks.read())
            self._overridden = pipeline, inputs
        return pipeline

    def markVentricle(self, point: Sequence[float] | None = None) -> Any:
        """The markups node whose point says where the cavity is: at (3,) LPS mm, or empty for a click."""
        self._pipeline()
        return self.landmarks.start_point(None if point is None else np.array(point, float))

    @one_blas_thread()
    def adjustValves(self, progress: Progress = silent) -> list[Any]:
        """Plane nodes on the mitral and the aortic valve. `analyze` closes the cavity at one that has been moved."""
        static = self._guidedPipeline(self.corrections.cavity()).static(progress)
        if MOVED in static.notes:
            raise InputError("The scanner's volume lies elsewhere than the sweep. Adjust the valves without it.")
        return self.landmarks.start_planes(static.mesh)

    def removeLandmarks(self) -> None:
        """Remove the ventricle point and the valve planes."""
        self.outputs.remove("landmarks")

    def _show(self, analysis: Analysis) -> None:
        self.outputs.remove("result/sharp")
        self.stored.store_analysis(analysis)
        publish_result(self.outputs, self.timeline, self.stored.views, analysis)
        self.state["analyzed_checksum"] = self._settingsChecksum()
        self.updateOverlay()

    def useDetector(self, path: str | Path | None) -> None:
        """Use the border detector in this file, of which the scene keeps a copy; None is the built-in one."""
        if path is None:
            self.outputs.remove("detector")
        else:
            read_detector(Path(path))
            self.outputs.store_file("detector", Path(path))
        self.state["detector"] = path and Path(path).name

    def _detector(self) -> BoostingTree | None:
        if not self.state["detector"]:
            return None
        if detector := self.outputs.read_file("detector", read_detector):
            return detector
        raise InputError("The chosen detector is not in the scene. Choose its file again (useDetector).")

    def _settingsChecksum(self) -> str:
        chosen = [self.state["method"], self.corrections.cavity_checksum()]
        chosen += [node.GetText() for node in self.state.nodes("detector")]
        chosen += [node.GetName() for node in self.state.nodes("scanner volume")]
        chosen += [(key, self.state[key]) for key in SELECTION_DEFAULTS if self.state[key]]
        return checksum(
            chosen,
            *self.landmarks.numbers(),
            *(indices.round(1) + 0.0 for indices in self.corrections.polygons().values()),
        )

    def isOutdated(self) -> bool:
        """Whether an outline, the segmentation or a setting has changed since the result was computed."""
        return bool(self.analysis and self.sweep) and self.state["analyzed_checksum"] != self._settingsChecksum()

    def correctOutline(self, view: int, fromModel: bool = True) -> Any:
        """A closed curve on a view that replaces its detected border: along the model's outline, or empty."""
        if not 0 <= view < len(self._pipeline().sweep):
            raise InputError(f"There is no view {view}. Count from 0 to {len(self._pipeline().sweep) - 1}.")
        outline, result = None, self.analysis
        if fromModel and result:
            outline = model_outlines(result.heart, result.heart_matrices[[view]], result.beats.phases[[view]])[0]
        return self.corrections.start(view, outline)

    def removeCorrection(self, view: int) -> None:
        """Give a view back to the detector."""
        self.outputs.remove(f"corrections/{view}")

    def exportOutlines(self, path: str | Path) -> None:
        """Write the drawn outlines as ``lvangio analyze --outlines`` and ``lvangio detector train`` read them."""
        first, polygons = self._pipeline().sweep.first_pixel, self.corrections.checked_polygons()
        write_outlines(Path(path), {view: polygon + first for view, polygon in polygons.items()})

    def sharpVolumes(self, progress: Progress = silent) -> tuple[Any, Any]:
        """Motion-compensated volumes round the ventricle at end-diastole and end-systole; returns their nodes."""
        result = self._result()
        sweep = replace(self._pipeline().sweep, matrices=result.heart_matrices)
        low, high = result.heart.vertices.min(axis=(0, 1)), result.heart.vertices.max(axis=(0, 1))
        voxel_mm = float(self.state["sharp_voxel_mm"])
        grid = cubic_grid(sweep, int(((high - low).max() + 2 * SHARP_MARGIN_MM) / voxel_mm), voxel_mm, (low + high) / 2)
        phases = result.measures.phases[[result.measures.ed_index, result.measures.es_index]]
        diastole, systole = (
            reconstruct_at_phase(sweep, result.beats, result.heart, phase, grid, part(progress, start, start + 0.5))
            for phase, start in zip(phases, (0, 0.5), strict=True)
        )
        return (
            publish_volume(self.outputs, "result/sharp/ED", "Sharp volume at ED", diastole),
            publish_volume(self.outputs, "result/sharp/ES", "Sharp volume at ES", systole),
        )

    def loadFluoroscopy(self, source: Any, **options: Any) -> None:
        """Load a run from an XA file or its node, and draw the model on it. Keywords are `SweepOptions`."""
        with self.state.all_or_nothing():
            self.chosenRun.set(source, **options)
            self.state.update(dict.fromkeys(SHIFT_KEYS, 0))
            self.rereadFluoroscopy()

    def rereadFluoroscopy(self) -> None:
        """Read the chosen run with the options now in `state`, and draw the model on it."""
        if self.chosenRun.source is None:
            raise InputError("No fluoroscopy run is chosen, or its node was deleted. Choose a run.")
        run = import_run(self.chosenRun.source, self.chosenRun.options)
        self.state.update({"run_phase": None if run.has_ecg else 0.0, "run_problem": ""})
        self.stored.store_run(run)
        self.updateOverlay()

    def removeFluoroscopy(self) -> None:
        """Remove the run and its overlay."""
        self.chosenRun.set(None)
        self.state.update(dict.fromkeys(SHIFT_KEYS, 0))
        self.outputs.remove("run", "result/overlay")

    def updateOverlay(self) -> np.ndarray | None:
        """Draw the model on the run with the shift and phase in `state`; returns the outlines (frames, n, 2)."""
        run, result = self.stored.run, self.analysis
        if run is None or result is None:
            self.outputs.remove("result/overlay")
            return None
        shift = [self.state[key] for key in SHIFT_KEYS]
        outlines = fluoroscopy_outlines(result.heart, result.matrices, run, shift, self.state["run_phase"])
        self.stored.frames.draw("result/overlay", "Overlay", MODEL_COLOR, np.arange(len(outlines)), outlines)
        return outlines

    def exportResults(self, folder: str | Path) -> Path:
        """Write the result folder of ``lvangio analyze``."""
        analysis = body_surface_in(self.state).applied_to(self._result())
        write_result(Path(folder), analysis, self.sweep, origin_in_slicer(self.state["opened"]))
        return Path(folder)

    def needsImages(self, folder: str | Path) -> bool:
        """Whether `openResult` needs a sweep for this result folder, because the loaded one is not its own."""
        analysis = read_result(Path(folder))
        return not (self.sweep and analysis.is_of(self.sweep))

    def openResult(
        self, folder: str | Path, *sources: Any, manifest: str | Path | None = None, progress: Progress = silent
    ) -> list[str]:
        """Start again with a result folder and its sweep. Return what the user should know.

        The sweep is the one source, or that which a cohort's `manifest` names, or else the loaded one.
        """
        reopened = reopen(Path(folder), sources, manifest, self.sweep, progress)
        analysis = reopened.analysis
        self._forgetPatient()
        if reopened.source is not None:
            self.chosenSweep.set(reopened.source, **vars(reopened.options))
        self._install(reopened.sweep)
        self.useDetector(reopened.detector)
        self.state.update({"method": analysis.method, "stated_body": BodySurface.of(analysis)})
        self.state.update({key: analysis.settings.get(key) for key in SELECTION_DEFAULTS})
        self.state["opened"] = as_opened(Path(folder))
        self.corrections.show_static(analysis.heart.mesh, self.reconstruct())
        if reopened.has_own_static:
            self.state["static_checksum"] = None  # It then counts as edited, so that a refit starts from it.
        for view, outline in reopened.drawn.items():
            self.corrections.start(view, outline)
        self._show(analysis)
        return reopened.remarks

    def openedFolder(self) -> Path | None:
        """The result folder that this sweep was opened from."""
        return Path(opened["folder"]) if (opened := self.state["opened"]) else None

    def saveCorrection(self) -> Path:
        """Replace the result in the folder that was opened. A rerun of its cohort keeps it."""
        return self.exportResults(folder_to_correct(self.state["opened"]))
