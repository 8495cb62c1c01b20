"""Everything that the LVDeformation panel does, for Slicer's Python console."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import slicer
from numpy.typing import ArrayLike

from LVCommon.arrays import FloatArray
from LVCommon.errors import InputError
from LVCommon.files.inputs import FilePath, as_paths
from LVCommon.files.results import folder_to_correct
from LVCommon.frames import flip_lps_ras
from LVCommon.progress import Progress, part, silent
from LVCommon.scene import views
from LVCommon.scene.folders import is_in_front
from LVCommon.scene.world import check_class, markups_points
from LVCommon.threads import one_blas_thread
from LVDeformationLib.files.geometry import read_geometry
from LVDeformationLib.files.markers import write_markers
from LVDeformationLib.files.pdm import read_pdm
from LVDeformationLib.files.segmenter import read_segmenter
from LVDeformationLib.files.subjects import train_pdm_file
from LVDeformationLib.logic import borders, echo, images, markers, results, viewing
from LVDeformationLib.logic.importing import SAMPLE
from LVDeformationLib.logic.session import Session
from LVDeformationLib.logic.settings import USER_SETTINGS, analysis_settings, new_state
from LVDeformationLib.measures.result import Result
from LVDeformationLib.phantom.cine import Scan, cine_phantom, phantom_heart
from LVDeformationLib.population.simulator import SimulatedHeart
from LVDeformationLib.study.geometry import KINDS
from LVDeformationLib.study.observations import Markers
from LVDeformationLib.ventricle.model import Ventricle, borders_of

SAMPLE_SCAN = Scan(frames=16, slice_step_mm=14.0, long_axis_degrees=(0.0, 90.0))
SAMPLE_GUIDE_POINTS = {"around": 12, "along": 5}


class LVDeformationLogic:
    """Images, then the ED geometry, then markers, then results.

    All state is in the scene, so any number of these objects agree with each other and with the panel. Points are
    RAS mm, as elsewhere in Slicer; times are ms since the R wave. Bad input raises `InputError`, and a `progress`
    callback may raise `Cancelled`. A `frame` is one of the study's, by default the one showing.

    An edit of markers or borders with ``wait=False`` returns before its analysis ends; `result` waits for that.
    """

    def __init__(self) -> None:
        self.state = new_state()
        self.session = Session(self.state)

    def getParameterNode(self) -> Any:
        """The node that holds the module's settings and references."""
        return self.state.parameter_node

    def reset(self) -> None:
        """Remove every node that the module made, and restore its default settings. Inputs stay in the scene."""
        self.session.reset()

    @one_blas_thread()
    def loadSampleData(self, progress: Progress = silent) -> SimulatedHeart:
        """Start again with a generated cine study and its guide points. Return the heart, whose motion is known."""
        heart = phantom_heart()
        study = cine_phantom(heart, SAMPLE_SCAN, part(progress, 0, 0.9))
        progress(0.9, "Fitting the ventricle")
        self.reset()
        points = borders_of(heart.ventricle, **SAMPLE_GUIDE_POINTS)
        for kind in KINDS:
            self.session.geometry.add_guide_points(kind, getattr(points, kind))
        images.add_studies(self.session, [(study, None)], SAMPLE)
        return heart

    def configure(self, progress: Progress = silent, **settings: Any) -> None:
        """Change settings, and bring the scene up to date: a result is computed again if they bear on it."""
        if unknown := settings.keys() - USER_SETTINGS.keys():
            raise InputError(f"There is no setting '{min(unknown)}'. There are: {', '.join(USER_SETTINGS)}.")
        for name in settings.get("excluded_series", ()):
            self.session.loops.proxy(name)
        with self.state.all_or_nothing():
            self.state.update(settings)
            self.applySettings(progress)

    @one_blas_thread()
    def applySettings(self, progress: Progress = silent) -> None:
        """Bring the scene up to date with the settings in `state`."""
        session = self.session
        analysis_settings(self.state)
        if result := session.result():
            if session.is_current():
                session.display.restyle(result)
            else:
                session.analyze(progress)
            return
        if session.loops.names:
            session.follow_clock(session.schedule(session.loops.study()))
        session.follow_inputs()

    def usePdm(self, path: FilePath, progress: Progress = silent) -> None:
        """Use the population prior in this file. The scene keeps a copy of it."""
        path = Path(path)
        subjects = read_pdm(path).subject_count
        with self.state.all_or_nothing():
            copy = self.session.keep_copy("pdm", path)
            self.state["own_pdm"] = {**copy, "subjects": subjects}
            self.configure(progress, prior="own")
        self._dropCopies("pdm", copy["role"])

    def useSegmenter(self, path: FilePath | None, progress: Progress = silent) -> None:
        """Find borders with the network in this file, of which the scene keeps a copy; with None, the shipped one."""
        copy = None
        with self.state.all_or_nothing():
            if path is not None:
                read_segmenter(Path(path))
                copy = self.session.keep_copy("segmenter", Path(path))
            self.state.update({"own_segmenter": copy, "no_segmenter": False})
            self.applySettings(progress)
        self._dropCopies("segmenter", copy["role"] if copy else None)

    def _dropCopies(self, kind: str, kept: str | None) -> None:
        self.session.outputs.remove(*(held for held in self.state.roles(kind) if held != kept))

    def trainPdm(self, *sources: FilePath, out: FilePath, progress: Progress = silent) -> list[str]:
        """Train a PDM on result folders and Cardiac Atlas Project models, and use it. Return the report's lines."""
        training = train_pdm_file([Path(source) for source in sources], Path(out), part(progress, 0, 0.7))
        self.usePdm(out, part(progress, 0.7, 1))
        return list(training.report())

    # Images.

    def seriesNames(self) -> list[str]:
        """The names that the loops were given: ``slice-1``, ``volume-1``, ``a4c`` and so on."""
        return self.session.loops.names

    def addImages(self, *nodes: Any, progress: Progress = silent) -> list[str]:
        """Add the loops in these volume or sequence nodes, by default all that are loaded. Return the new names.

        Series of another patient or day are refused, or passed over if no nodes are named.
        """
        return images.add_images(self.session, nodes, progress)

    def addImageFiles(self, *paths: FilePath, progress: Progress = silent) -> list[str]:
        """Add the loops in DICOM folders, or in 3D or 4D image files. Return the new names."""
        return images.add_image_files(self.session, paths, progress)

    def removeSeries(self, name: str) -> None:
        """Remove a loop, and the markers in it. To leave one out for now, see ``excluded_series``."""
        images.remove_series(self.session, name)

    def showSeries(self, view: str, name: str) -> None:
        """Turn the "Red", "Green" or "Yellow" view to a loop."""
        viewing.show_loop(self.session.state, self.session.loops, view, name, self.session.ventricle())

    def stepSeries(self, view: str, steps: int) -> None:
        """Turn a view to a later or, if `steps` is negative, an earlier loop."""
        names, shown = self.seriesNames(), self.session.state[f"shown_{view}"]
        if not names:
            raise InputError("There are no series to show. Add images first.")
        self.showSeries(view, names[(names.index(shown) + steps) % len(names) if shown in names else 0])

    def arrangeViews(self) -> None:
        """Show a short-axis and two long-axis loops, zoomed in on the ventricle once it is known."""
        self.session.arrange_views()

    # 2D echo, whose views must first be placed round the heart.

    def loadEchoFile(self, path: FilePath, *later: FilePath) -> Any:
        """Load a 2D echo loop from a file, a folder or the files of its frames. Return the node that shows it."""
        return echo.load_echo_file(self.session.outputs, as_paths([path, *later]))

    def addEchoView(
        self,
        node: Any,
        preset: str,
        clicks: ArrayLike | None = None,
        edFrame: int | None = None,
        nextEdFrame: int | None = None,
        mmPerPixel: float | None = None,
    ) -> None:
        """Describe a 2D echo loop by its preset's three `clicks` (RAS) on `edFrame`, by default the one showing.

        An apical view needs no clicks. A later view with the same preset replaces this one. Nothing moves until
        `placeEchoViews`.
        """
        echo.add_echo_view(self.session, node, preset, clicks, edFrame, nextEdFrame, mmPerPixel)

    def echoViews(self) -> list[str]:
        """The presets of the views that have been described."""
        return echo.echo_views(self.session)

    def removeEchoView(self, preset: str) -> None:
        """Forget a view's description."""
        self.session.state.set_node(f"echo source/{preset}", None)

    def placeEchoViews(self, progress: Progress = silent) -> None:
        """Find each view's beat and borders, and place it round the heart. They replace the images and the geometry."""
        echo.place_echo_views(self.session, progress)

    # The ventricle at ED. Each call updates the ED mesh if the geometry is by then enough for one.

    def addGuidePoints(self, kind: str, points: Any) -> None:
        """Add RAS points, or copy those of a markups node, as "apex", "base" (mitral ring), "rv", "endo" or "epi".

        Guide points count with every other source of geometry, and replace its apex, base or RV landmark.
        """
        is_node = isinstance(points, slicer.vtkMRMLMarkupsNode)
        lps = markups_points(points) if is_node else flip_lps_ras(np.reshape(points, (-1, 3)))
        self.session.geometry.add_guide_points(kind, lps)
        self.session.follow_inputs()

    def clearGuidePoints(self) -> None:
        """Remove all guide points."""
        self.session.outputs.remove("guide")
        self.session.follow_inputs()

    def useGuidePoints(self) -> None:
        """Take the geometry from the guide points alone."""
        self._use("clicks")

    def useSegmentation(self, segmentation: Any, cavity: str, wall: str, rv: str | None = None) -> None:
        """Take the geometry from the segments with these names or IDs. Without `rv`, add an RV guide point."""
        check_class(segmentation, "vtkMRMLSegmentationNode")
        with self.session.state.all_or_nothing():
            self.session.geometry.choose_segments(segmentation, {"cavity": cavity, "wall": wall, "rv": rv})
        self._use("segmentation")

    def useModels(self, endo: Any, epi: Any, rv: Any = None) -> None:
        """Take the geometry from surface models. Without `rv`, add an RV guide point."""
        for model in (endo, epi, rv or endo):
            check_class(model, "vtkMRMLModelNode")
        for kind, model in {"endo": endo, "epi": epi, "rv": rv}.items():
            self.session.state.set_node(f"input/models/{kind}", model)
        self._use("models")

    def addContours(self, *nodes: Any, kind: str | None = None) -> None:
        """Take the geometry from curves or point lists, each of one `kind`, which by default its name must say.

        With no nodes, every markups node whose name says a kind ("endo 3", "RV insertions") is added.
        """
        self.session.geometry.add_contours(nodes, kind)
        self._use("contours")

    def clearContours(self) -> None:
        """Stop using the contours. Their nodes stay in the scene."""
        for kind in KINDS:
            self.session.state.set_nodes(f"input/contours/{kind}", [])
        self.session.follow_inputs()

    def useGeometryFiles(
        self, *paths: FilePath, cavity: str | None = None, wall: str | None = None, rv: str | None = None
    ) -> None:
        """Take the geometry from anything that ``lvdeformation analyze --geometry`` reads."""
        self.session.geometry.store_file(read_geometry([Path(path) for path in paths], cavity, wall, rv))
        self._use("file")

    def fitGeometry(self) -> Ventricle:
        """The ED mesh for the inputs as they are now. Raises `InputError` saying what is missing if there is none."""
        self.session.follow_inputs()
        if ventricle := self.session.ventricle():
            return ventricle
        raise InputError(self.session.state["fit_problem"])

    def _use(self, source: str) -> None:
        self.session.state["geometry_source"] = source
        self.session.follow_inputs()

    # The network's borders. Once there is a result, each correction updates it.

    def borders(self, series: str, frame: int | None = None) -> dict[str, FloatArray]:
        """The RAS points (n, 3) of "endo" and "epi" in a short-axis slice or apical view, if it has them."""
        return borders.border_points(self.session, series, frame)

    def suggestedBorders(self, series: str, frame: int | None = None) -> dict[str, FloatArray]:
        """As `borders`, but one that the slice lacks is copied from the nearest slice that has it."""
        return borders.suggested_borders(self.session, series, frame)

    @one_blas_thread()
    def correctBorders(
        self,
        series: str,
        endo: ArrayLike | None = None,
        epi: ArrayLike | None = None,
        frame: int | None = None,
        progress: Progress = silent,
        wait: bool = True,
    ) -> None:
        """Replace borders with those through RAS points (n, 3), which in a short-axis slice must go round the wall."""
        borders.correct_borders(self.session, series, endo, epi, frame, progress, wait)

    @one_blas_thread()
    def removeBorders(
        self, series: str, frame: int | None = None, progress: Progress = silent, wait: bool = True
    ) -> None:
        """Say that a slice shows no ventricle on this frame, as when it shows the atrium."""
        borders.remove_borders(self.session, series, frame, progress, wait)

    @one_blas_thread()
    def clearCorrections(self, progress: Progress = silent, wait: bool = True) -> None:
        """Go back to the network's borders."""
        borders.clear_corrections(self.session, progress, wait)

    # Markers. Once there is a result, each change updates it.

    def markers(self) -> Markers:
        """All markers on all frames, in LPS."""
        return self.session.store.markers()

    @one_blas_thread()
    def trackMarkers(self, progress: Progress = silent) -> Result:
        """Place and track markers, borders and tags in all series, keep the user's own markers, and analyze."""
        return self.session.analyze(progress, track=True)

    @one_blas_thread()
    def addMarker(
        self, position: ArrayLike, frame: int | None = None, progress: Progress = silent, wait: bool = True
    ) -> str:
        """Track the tissue at this RAS point of a series through the beat. Return the marker's label."""
        return markers.add_marker(self.session, position, frame, progress, wait)

    @one_blas_thread()
    def moveMarker(
        self, label: str, position: ArrayLike, frame: int | None = None, progress: Progress = silent, wait: bool = True
    ) -> None:
        """Pin a marker at this RAS point on one frame. Unless it was imported, its other frames are tracked again."""
        markers.move_marker(self.session, label, position, frame, progress, wait)

    def dragMarker(self, label: str) -> Callable[[ArrayLike], None]:
        """A fast function that shows the model as it would be with this marker at an RAS point on this frame.

        It changes nothing that lasts: end with `moveMarker`.
        """
        return markers.drag_marker(self.session, label)

    @one_blas_thread()
    def deleteMarkers(self, *labels: str, progress: Progress = silent, wait: bool = True) -> None:
        """Delete markers from all frames."""
        markers.delete_markers(self.session, labels, progress, wait)

    def clearMarkers(self) -> None:
        """Delete all markers, tracked borders and tags, and the result."""
        self.session.clear_observations()

    @one_blas_thread()
    def goToWorstMarker(self) -> str:
        """Show the marker and frame that disagree most with the model, or if that one is current, the next worst."""
        return markers.go_to_worst_marker(self.session)

    @one_blas_thread()
    def importMarkers(self, path: FilePath, progress: Progress = silent) -> Result:
        """Replace the markers with a table of all frames, and analyze. Tracked borders and tags are kept."""
        return markers.import_markers(self.session, path, progress)

    def exportMarkers(self, path: FilePath) -> None:
        """Write all markers on all frames as one CSV table, in LPS."""
        if not len(table := self.markers()):
            raise InputError("There are no markers to export. Track or place some first.")
        write_markers(Path(path), table)

    # Results.

    @one_blas_thread()
    def analyze(self, progress: Progress = silent) -> Result:
        """Estimate and measure the motion, tracking first if there are no markers. Cine MR needs no geometry."""
        return self.session.analyze(progress)

    def showResults(self) -> None:
        """Arrange the views round the beating model, with the chart of the setting ``chart``."""
        results.require_result(self.session)
        if not is_in_front(self.state.module_name):
            self.arrangeViews()
        views.set_layout("ConventionalPlot")
        if chart := self.state.node(f"result/chart/{self.state['chart']}"):
            views.show_chart(chart)

    def goToTime(self, timeMs: float) -> None:
        """Stop playing, and show the frame nearest to this time."""
        self.session.timeline.go_to_nearest(timeMs)

    def result(self) -> Result | None:
        """The result in the scene, or None if there is none for the inputs as they are now."""
        return results.current_result(self.session)

    @one_blas_thread()
    def exportResults(self, folder: FilePath) -> Path:
        """Write the result folder of the command line, with ``report.html``."""
        return results.export_results(self.session, folder)

    def needsImages(self, folder: FilePath) -> bool:
        """Whether `openResult` may need images for this result folder."""
        return results.needs_images(self.session, folder)

    @one_blas_thread()
    def openResult(
        self,
        folder: FilePath,
        *imagePaths: FilePath,
        manifest: FilePath | None = None,
        pdm: FilePath | None = None,
        segmenter: FilePath | None = None,
        progress: Progress = silent,
    ) -> list[str]:
        """Start again with a result folder and the images that it was made from. Return what the user should know.

        A cohort's `manifest` names the images, and any `pdm` or `segmenter` of the user's own.
        """
        return results.open_result(self.session, folder, imagePaths, manifest, pdm, segmenter, progress)

    def openedFolder(self) -> Path | None:
        """The result folder that this study was opened from."""
        return Path(opened["folder"]) if (opened := results.opened_record(self.session)) else None

    def saveCorrection(self) -> Path:
        """Replace the result in the folder that was opened. A rerun of its cohort keeps it."""
        return results.export_results(self.session, folder_to_correct(results.opened_record(self.session)))

    @one_blas_thread()
    def createSegmentations(self, progress: Progress = silent) -> Any:
        """Add a sequence with the segments "Cavity" and "Myocardium" on each frame, and return its proxy."""
        return results.create_segmentations(self.session, progress)

    @one_blas_thread()
    def createTransforms(self, progress: Progress = silent) -> Any:
        """Add a sequence of grid transforms from ED to each frame, and return its proxy."""
        return results.create_transforms(self.session, progress)
