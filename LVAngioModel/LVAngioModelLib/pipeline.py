"""From a sweep to a beating ventricle: the one analysis behind the command line and the Slicer module."""

from collections.abc import Mapping

import numpy as np

from LVAngioModelLib.beats.beats import Beats
from LVAngioModelLib.beats.finder import find_beats
from LVAngioModelLib.borders.search import CLEAR_CONFIDENCE, DetectedBorders
from LVAngioModelLib.borders.tree import BoostingTree
from LVAngioModelLib.borders.views import BorderViews, prepare_views
from LVAngioModelLib.measures.analysis import Analysis
from LVAngioModelLib.measures.function import measure
from LVAngioModelLib.measures.quality import check_coverage, disagreement, doubts, fit_quality
from LVAngioModelLib.mesh.outlines import DrawnBorders, check_polygons
from LVAngioModelLib.methods import METHODS
from LVAngioModelLib.motion.chen import REACHES_MM, iterate_chen
from LVAngioModelLib.motion.joint import QUICK_STEPS, STEPS, fitted_silhouettes, iterate_joint
from LVAngioModelLib.motion.values import MotionFit, PhasedViews
from LVAngioModelLib.reconstruction.fdk import draft_volume
from LVAngioModelLib.static.finder import StaticVentricle, find_static_ventricle
from LVAngioModelLib.static.placement import placed_in_sweep
from LVAngioModelLib.static.pool import VOXEL_MM
from LVAngioModelLib.sweep.patient import check_apex_direction
from LVAngioModelLib.sweep.sweep import Sweep
from LVCommon.arrays import FloatArray
from LVCommon.errors import InputError
from LVCommon.progress import Progress, part, silent
from LVCommon.threads import one_blas_thread
from LVCommon.volume import Volume

Polygons = Mapping[int, FloatArray]


class AngioPipeline:
    """Each step computes the steps that it needs, and keeps its result; `analyze` is the last.

    The static ventricle is found in `scanner_volume`, or taken from `segmentation` (non-zero in the cavity), if one
    is given. A segmentation lies in the coordinates of `scanner_volume`, or else in the sweep's.
    """

    def __init__(self, sweep: Sweep, scanner_volume: Volume | None = None, segmentation: Volume | None = None) -> None:
        self.sweep = sweep
        self._volume: Volume | None = None
        self.override(scanner_volume, segmentation)

    def override(self, scanner_volume: Volume | None = None, segmentation: Volume | None = None) -> None:
        """Change where the static ventricle comes from, and forget all that followed from the earlier one."""
        self._scanner_volume, self._segmentation = scanner_volume, segmentation
        self._static: StaticVentricle | None = None
        self._beats: Beats | None = None
        self._border_views: BorderViews | None = None
        self._searched_views: BorderViews | None = None
        self._joint_fit: MotionFit | None = None

    def volume(self, progress: Progress = silent) -> Volume:
        """The ungated reconstruction, at the coarse resolution that the analysis needs."""
        if self._volume is None:
            self._volume = draft_volume(self.sweep, VOXEL_MM, progress)
        return self._volume

    @one_blas_thread()
    def static(self, progress: Progress = silent) -> StaticVentricle:
        """The ventricle at rest. Raises `InputError` if none is opacified, or if it is mirrored."""
        if self._static is None:
            volume = self._scanner_volume or self.volume(part(progress, 0, 0.6))
            progress(0.6, "Finding the ventricle")
            static = find_static_ventricle(volume, self._segmentation)
            if self._scanner_volume is not None:
                static = placed_in_sweep(static, self._scanner_volume, self.volume(part(progress, 0.7, 1)))
            check_apex_direction(static.mesh.frame.axes[0])
            self._static = static
        return self._static

    @one_blas_thread()
    def beats(self, progress: Progress = silent) -> Beats:
        """The phase of each view, and the views that are left out."""
        if self._beats is None:
            views = self.border_views(part(progress, 0, 0.9))
            progress(0.9, "Finding the beats")
            self._beats = find_beats(self.sweep, views, self.static().mesh)
        return self._beats

    @one_blas_thread()
    def border_views(self, progress: Progress = silent) -> BorderViews:
        """The ventricle's part of each view, with and without its background."""
        if self._border_views is None:
            static, volume = self.static(part(progress, 0, 0.6)), self.volume(part(progress, 0.6, 0.7))
            self._border_views = prepare_views(self.sweep, volume, static.mesh, part(progress, 0.7, 1))
        return self._border_views

    @one_blas_thread()
    def analyze(
        self,
        detector: BoostingTree,
        method: str = METHODS[0],
        outlines: Polygons | None = None,
        progress: Progress = silent,
        quick: bool = False,
    ) -> Analysis:
        """Fit the motion and measure it.

        `outlines` are closed (M, 2) polygons in the sweep's pixels, by view, which replace the detected borders there.
        `quick` goes on from the last joint fit, if there is one, as suits a correction of a few outlines.
        """
        if method not in METHODS:
            raise InputError(f"There is no method '{method}'. Choose {' or '.join(METHODS)}.")
        outlines = outlines or {}
        check_polygons(outlines, len(self.sweep), self.sweep.shape)
        beats = self.beats(part(progress, 0, 0.5))
        views = PhasedViews(beats.used, self.sweep.matrices[beats.used], beats.phases[beats.used])
        check_coverage(views)
        joint_end = 0.8 if method == "chen" else 0.95
        fit = joint_fit = self._fit_to_rim(views, detector, outlines, quick, part(progress, 0.5, joint_end))
        if method == "chen":
            fit = self._fit(method, views, detector, outlines, quick, part(progress, joint_end, 0.95))

        progress(0.95, "Measuring")
        measures = measure(fit.heart, beats.rr_ms, fit.draws)
        quality = fit_quality(fit, views, self.sweep.shape)
        warnings = (*self.sweep.warnings, *self.static().warnings, *beats.warnings, *doubts(quality, measures))
        warnings += disagreement(fit.heart, joint_fit.heart)
        unused = sorted(set(outlines) & set(beats.left_out))
        if unused:
            warnings += (
                f"The outlines on views {', '.join(map(str, unused))} had no effect: these views are left out.",
            )
        return Analysis(
            method=method,
            heart=fit.heart,
            measures=measures,
            beats=beats,
            matrices=self.sweep.matrices,
            drift_mm=np.interp(np.arange(len(self.sweep)), views.indices, fit.drift_mm),
            outlines=fit.outlines,
            quality=quality,
            settings=self._settings(beats, len(fit.outlines.drawn)),
            warnings=warnings,
            fingerprint=self.sweep.fingerprint,
        )

    def _fit_to_rim(
        self, views: PhasedViews, detector: BoostingTree, outlines: Polygons, quick: bool, progress: Progress
    ) -> MotionFit:
        """The joint fit, done again with a larger pattern if its borders are unsure and that finds them better."""
        if quick and self._joint_fit:
            return self._fit("joint", views, detector, outlines, True, progress)
        self._searched_views = self._joint_fit = None
        fit = self._fit("joint", views, detector, outlines, False, part(progress, 0, 0.7))
        if fit.outlines.confidence.mean() < CLEAR_CONFIDENCE:
            usual = DetectedBorders(self.border_views(), detector)
            suited = usual.suited_to_rim(fitted_silhouettes(fit.heart, fit.drift_mm, views))
            if suited is not usual:
                self._searched_views, self._joint_fit = suited.views, None
                fit = self._fit("joint", views, detector, outlines, False, part(progress, 0.7, 1))
        return fit

    def _fit(
        self, method: str, views: PhasedViews, detector: BoostingTree, drawn: Polygons, quick: bool, progress: Progress
    ) -> MotionFit:
        finder = DrawnBorders(drawn, DetectedBorders(self._searched_views or self.border_views(), detector))
        static, start = self.static().mesh, self._joint_fit if quick else None
        if method == "chen":
            count, fits = len(REACHES_MM), iterate_chen(static, views, finder)
        else:
            steps = STEPS if start is None else QUICK_STEPS
            count, fits = len(steps), iterate_joint(static, views, finder, start, steps)
        for done in range(count):
            progress(done / count, "Fitting the motion")
            fit = next(fits)
        if method == "joint":
            self._joint_fit = fit
        return fit

    def _settings(self, beats: Beats, drawn_count: int) -> dict[str, str]:
        static = "found in the sweep" if self._scanner_volume is None else "found in the scanner's volume"
        return {
            "intensity": self.sweep.intensity,
            "beats": beats.source,
            "static_ventricle": static if self._segmentation is None else "the user's segmentation",
            "borders": f"detected, but drawn on {drawn_count} of the views" if drawn_count else "detected",
        }
