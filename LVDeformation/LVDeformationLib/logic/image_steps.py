"""Step 1 of the logic: the images."""

from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import slicer
from numpy.typing import ArrayLike

from LVCommon.errors import InputError
from LVCommon.frames import flip_lps_ras
from LVCommon.progress import Progress, part, silent
from LVCommon.scene.views import set_layout
from LVCommon.scene.world import volume_of
from LVDeformationLib.echo.placement import place_views
from LVDeformationLib.echo.views import PRESETS, EchoView
from LVDeformationLib.files.cine import read_cine
from LVDeformationLib.images.series import CineStudy
from LVDeformationLib.logic import viewing
from LVDeformationLib.logic.echo import echo_loop_of, load_echo_file
from LVDeformationLib.logic.examinations import SAMPLE, UNKNOWN, examination_of, one_examination
from LVDeformationLib.logic.importing import is_unplaced, loaded_loops, source_files, study_of_node
from LVDeformationLib.logic.loops import loops_of, study_of_loops
from LVDeformationLib.logic.session import Session
from LVDeformationLib.ventricle.geometry import KINDS

FilePath = str | PathLike[str]


class ImageSteps:
    """Part of `LVDeformationLogic`."""

    session: Session

    def seriesNames(self) -> list[str]:
        """The names that the loops were given: ``slice-1``, ``volume-1``, ``a4c`` and so on."""
        return self.session.loops.names

    def addImages(self, *nodes: Any, progress: Progress = silent) -> list[str]:
        """Add the loops in these volume or sequence nodes, by default all that are loaded. Return the new names.

        Series of another patient or day are refused, or passed over if no nodes are named.
        """
        nodes = nodes or self._loadedLoops()
        if not nodes:
            raise InputError("No cine sequence is loaded. Load one in the DICOM module, or open its folder here.")
        examination = one_examination(self._examination(), map(_examinationOfNode, nodes))
        steps = np.linspace(0, 1, len(nodes) + 1)
        studies = [study_of_node(node, part(progress, *steps[index : index + 2])) for index, node in enumerate(nodes)]
        return self._addStudies(list(zip(studies, nodes, strict=True)), examination)

    def _loadedLoops(self) -> tuple[Any, ...]:
        state, present = self.session.state, self._examination()
        own = [self.session.loops.proxy(name) for name in self.seriesNames()]
        own += [state.node(role) for role in state.roles() if role.startswith("echo/file/")]
        loops = tuple(node for node in loaded_loops() if node not in own and not is_unplaced(node))
        if present in (UNKNOWN, SAMPLE):
            return loops
        return tuple(node for node in loops if _examinationOfNode(node) in (UNKNOWN, present)) or loops

    def _examination(self) -> str:
        return self.session.state["examination"] if self.seriesNames() else UNKNOWN

    def addImageFiles(self, *paths: FilePath, progress: Progress = silent) -> list[str]:
        """Add the loops in DICOM folders, or in 3D or 4D image files. Return the new names."""
        places = [Path(path) for path in paths]
        examination = one_examination(self._examination(), [examination_of(places)])
        return self._addStudies([(read_cine(places, progress), None)], examination)

    def _addStudies(self, studies: list[tuple[CineStudy, Any]], examination: str) -> list[str]:
        study, sources = self.session.loops.with_added(studies)
        if not sources:
            raise InputError("These images have been added already. Choose others, or go on to the next step.")
        self.session.set_images(study, sources)
        self.session.state["examination"] = examination
        set_layout("FourUp")
        self.arrangeViews()
        return list(sources)

    def removeSeries(self, name: str) -> None:
        """Remove a loop, and the markers in it. To leave one out for now, see ``excluded_series``."""
        session = self.session
        session.loops.proxy(name)
        study = session.loops.study(in_world=False)
        kept = [loop for loop in loops_of(study).values() if loop.name != name]
        session.state["excluded_series"] = [other for other in session.state["excluded_series"] if other != name]
        session.set_images(study_of_loops(kept, study.warnings), {})
        self.arrangeViews()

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
        viewing.arrange_views(self.session.state, self.session.loops, self.session.ventricle())

    def loadEchoFile(self, path: FilePath) -> Any:
        """Load a 2D echo loop from multi-frame DICOM, and return the volume node that shows it."""
        return load_echo_file(self.session.outputs, Path(path))

    def addEchoView(
        self,
        node: Any,
        preset: str,
        clicks: ArrayLike,
        edFrame: int | None = None,
        nextEdFrame: int | None = None,
        mmPerPixel: float | None = None,
    ) -> None:
        """Describe a 2D echo loop by its preset's three `clicks` (RAS) on `edFrame`, by default the one showing.

        A later view with the same preset replaces this one. Nothing moves until `placeEchoViews`.
        """
        if preset not in PRESETS:
            raise InputError(f"There is no echo view '{preset}'. Choose one of {', '.join(PRESETS)}.")
        browser = slicer.modules.sequences.logic().GetFirstBrowserNodeForProxyNode(node)
        if browser is None:
            raise InputError(f"{node.GetName()} is not a loop. Choose the volume that shows an echo sequence.")
        state = self.session.state
        view = {
            "clicks": volume_of(node).to_index(flip_lps_ras(clicks))[:, 1::-1].tolist(),
            "ed_frame": max(browser.GetSelectedItemNumber(), 0) if edFrame is None else int(edFrame),
            "next_ed_frame": nextEdFrame,
            "mm_per_pixel": mmPerPixel,
        }
        state["echo_views"] = {**state["echo_views"], preset: view}
        state.set_node(f"echo source/{preset}", node)

    def echoViews(self) -> list[str]:
        """The presets of the views that have been described."""
        state = self.session.state
        return [preset for preset in state["echo_views"] if state.node(f"echo source/{preset}")]

    def removeEchoView(self, preset: str) -> None:
        """Forget a view's description."""
        self.session.state.set_node(f"echo source/{preset}", None)

    def placeEchoViews(self, progress: Progress = silent) -> None:
        """Place one beat of each view round the heart. They replace the images, and their borders the guide points."""
        session, presets, views = self.session, self.echoViews(), list[EchoView]()
        for preset in presets:
            progress(len(views) / len(presets), "Reading the echo loops")
            about, loop = session.state["echo_views"][preset], echo_loop_of(session.state.node(f"echo source/{preset}"))
            views.append(EchoView(loop, preset, np.array(about.pop("clicks")), **about))
        placed = place_views(views)
        session.outputs.remove("guide", "markers")
        for kind in KINDS:
            session.geometry.add_guide_points(kind, getattr(placed.geometry.moments[0], kind))
        for key, value in {
            "modality": "echo2d",
            "geometry_source": "clicks",
            "ed_ms": None,
            "examination": UNKNOWN,
        }.items():
            session.state[key] = value
        session.set_images(placed.study, dict.fromkeys(series.name for series in placed.study.series))
        self.arrangeViews()


def _examinationOfNode(node: Any) -> str:
    try:
        return examination_of(source_files(node)[:1])
    except InputError:  # Whatever is wrong with the node or its files is reported when its images are read.
        return UNKNOWN
