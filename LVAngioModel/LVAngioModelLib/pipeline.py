"""From a sweep to a beating ventricle: the one analysis behind the command line and the Slicer module."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property

import numpy as np

from LVAngioModelLib.beats.beats import SINUS_BEATS, Beats, Selection, as_ranges
from LVAngioModelLib.beats.finder import WallSignal, find_beats, wall_signal
from LVAngioModelLib.borders.learned import LearnedBorders
from LVAngioModelLib.borders.search import DetectedBorders
from LVAngioModelLib.borders.tree import BoostingTree, shipped_tree
from LVAngioModelLib.borders.views import PIXEL_MM, BorderViews, prepare_views
from LVAngioModelLib.measures.analysis import FOUND_IN_SWEEP, Analysis
from LVAngioModelLib.measures.function import measure
from LVAngioModelLib.measures.quality import check_coverage, disagreement, fit_quality, fit_warnings
from LVAngioModelLib.mesh.outlines import DrawnBorders, check_polygons
from LVAngioModelLib.methods import METHODS
from LVAngioModelLib.motion.chen import REACHES_MM, iterate_chen
from LVAngioModelLib.motion.joint import QUICK_STEPS, STEPS, STEPS_ON_ALL_VIEWS, fitted_silhouettes, iterate_joint
from LVAngioModelLib.motion.views import MotionFit, PhasedViews
from LVAngioModelLib.reconstruction.fdk import draft_volume
from LVAngioModelLib.static.cavity import held_at
from LVAngioModelLib.static.finder import (
    NO_LANDMARKS,
    Landmarks,
    StaticVentricle,
    find_static_ventricle,
    placed_in_sweep,
)
from LVAngioModelLib.static.pool import VOXEL_MM
from LVAngioModelLib.sweep.checks import check_apex_direction
from LVAngioModelLib.sweep.metal import without_metal
from LVAngioModelLib.sweep.sweep import Sweep
from LVCommon.arrays import FloatArray
from LVCommon.errors import InputError
from LVCommon.progress import Progress, part, silent
from LVCommon.threads import one_blas_thread
from LVCommon.volume import Volume

Polygons = Mapping[int, FloatArray]


class Pipeline:
    """Each step computes the steps that it needs, and keeps its result; `run` is the last.

    Parameters
    ----------
    sweep
        From `read_sweep`.
    scanner_volume
        The scanner's own reconstruction, in which to find the static ventricle.
    segmentation
        Non-zero in the static cavity, in place of the network's.
    landmarks
        A point in the cavity, and planes that close it. They and the segmentation lie in the coordinates of
        `scanner_volume`, or else in the sweep's.
    """

    def __init__(
        self,
        sweep: Sweep,
        scanner_volume: Volume | None = None,
        segmentation: Volume | None = None,
        landmarks: Landmarks = NO_LANDMARKS,
    ) -> None:
        self.sweep = sweep
        self._binning = max(round(PIXEL_MM / sweep.pixel_mm), 1)
        self._volume: Volume | None = None
        self.override(scanner_volume, segmentation, landmarks)

    def override(
        self,
        scanner_volume: Volume | None = None,
        segmentation: Volume | None = None,
        landmarks: Landmarks = NO_LANDMARKS,
    ) -> None:
        """Change where the static ventricle comes from, and forget all that followed from the earlier one."""
        self._scanner_volume, self._segmentation, self._landmarks = scanner_volume, segmentation, landmarks
        self._static: StaticVentricle | None = None
        self._border_views: BorderViews | None = None
        self._wall: WallSignal | None = None
        self._joint_fit: MotionFit | None = None

    @cached_property
    def _masked_sweep(self) -> Sweep:
        return without_metal(self.sweep.binned(self._binning))

    def volume(self, progress: Progress = silent) -> Volume:
        """The ungated reconstruction, at the coarse resolution that the analysis needs and without metal."""
        if self._volume is None:
            self._volume = draft_volume(self._masked_sweep, VOXEL_MM, progress)
        return self._volume

    @one_blas_thread()
    def static(self, progress: Progress = silent) -> StaticVentricle:
        """The ventricle at rest. Raises `InputError` if none is opacified, or if it is mirrored."""
        if self._static is None:
            volume = self._scanner_volume or self.volume(part(progress, 0, 0.6))
            progress(0.6, "Finding the ventricle")
            static = find_static_ventricle(volume, self._segmentation, self._landmarks)
            if self._scanner_volume is not None:
                static = placed_in_sweep(static, self._scanner_volume, self.volume(part(progress, 0.7, 1)))
            check_apex_direction(static.mesh.frame.axes[0])
            self._static = static
        return self._static

    @one_blas_thread()
    def beats(self, progress: Progress = silent, selection: Selection = SINUS_BEATS) -> Beats:
        """The phase of each view, the class of each beat, and the views that are left out."""
        if self._wall is None:
            views = self.border_views(part(progress, 0, 0.9))
            progress(0.9, "Finding the beats")
            self._wall = wall_signal(views, self.static().mesh, self.sweep.matrices)
        return find_beats(self._wall, self.sweep.times_ms, self.sweep.r_peaks_ms, selection)

    @one_blas_thread()
    def border_views(self, progress: Progress = silent) -> BorderViews:
        """The ventricle's part of each view, with and without its background."""
        if self._border_views is None:
            static, volume = self.static(part(progress, 0, 0.6)), self.volume(part(progress, 0.6, 0.7))
            views = prepare_views(self._masked_sweep, volume, static.mesh, part(progress, 0.7, 1))
            self._border_views = views.before_binning(self._binning, self.sweep.shape)
        return self._border_views

    @one_blas_thread()
    def run(
        self,
        detector: BoostingTree | None = None,
        method: str = METHODS[0],
        outlines: Polygons | None = None,
        progress: Progress = silent,
        quick: bool = False,
        selection: Selection = SINUS_BEATS,
    ) -> Analysis:
        """Fit the motion and measure it.

        Parameters
        ----------
        detector
            From `read_detector`. It replaces the border network of the joint fit, or the shipped tree of Chen's.
        method
            "joint" or "chen".
        outlines
            Closed (M, 2) polygons in the sweep's pixels, by view, which replace the detected borders there.
        progress
            Called with the fraction done and the name of the step.
        quick
            Go on from the last joint fit, if there is one, as suits a correction of a few outlines.
        selection
            The beats and views to fit; by default the sinus beats.

        Returns
        -------
        Analysis
            The beating mesh, its measures, and the warnings.
        """
        if method not in METHODS:
            raise InputError(f"There is no method '{method}'. Choose {' or '.join(METHODS)}.")
        outlines = outlines or {}
        check_polygons(outlines, len(self.sweep), self.sweep.shape)
        beats = self.beats(part(progress, 0, 0.5), selection)
        views = PhasedViews(beats.used, self.sweep.matrices[beats.used], beats.phases[beats.used])
        check_coverage(views)
        static = self.static()

        start = self._joint_fit if quick else None
        if start is not None and not np.array_equal(start.outlines.views, views.indices):
            start = None
        steps = QUICK_STEPS if start else STEPS_ON_ALL_VIEWS if outlines else STEPS
        fits = iterate_joint(
            static.mesh, views, DrawnBorders(outlines, LearnedBorders(self.border_views())), start, steps
        )
        fit = joint_fit = _last_of(fits, len(steps), part(progress, 0.5, 0.8))
        if method == "chen" or detector is not None:
            tree = DetectedBorders(self.border_views(), detector or shipped_tree())
            finder = DrawnBorders(outlines, tree.suited_to_rim(fitted_silhouettes(fit.heart, fit.drift_mm, views)))
            if method == "chen":
                fits, count = iterate_chen(static.mesh, views, finder), len(REACHES_MM)
            else:
                fits, count = iterate_joint(static.mesh, views, finder, fit, QUICK_STEPS), len(QUICK_STEPS)
            fit = _last_of(fits, count, part(progress, 0.8, 0.95))
        self._joint_fit = joint_fit
        # Chen's fit follows every border that it is given, so its own residuals say little.
        quality = fit_quality(joint_fit if method == "chen" else fit, views, self.sweep.shape)

        disagreeing = disagreement(fit.heart, joint_fit.heart)
        for valve, plane in self._landmarks.planes.items():
            draws = None if fit.draws is None else held_at(plane, valve, static.mesh, fit.draws)
            heart = replace(fit.heart, vertices=held_at(plane, valve, static.mesh, fit.heart.vertices))
            fit = replace(fit, heart=heart, draws=draws)

        progress(0.95, "Measuring")
        measures = measure(fit.heart, beats.rr_ms, fit.draws)
        warnings = (*self.sweep.warnings, *static.warnings, *beats.warnings, *fit_warnings(quality, measures))
        warnings += disagreeing
        if unused := set(outlines) & set(beats.left_out):
            warnings += (f"The outlines on views {as_ranges(unused)} had no effect: these views are left out.",)
        return Analysis(
            method=method,
            heart=fit.heart,
            measures=measures,
            beats=beats,
            matrices=self.sweep.matrices,
            drift_mm=np.interp(np.arange(len(self.sweep)), views.indices, fit.drift_mm),
            outlines=fit.outlines,
            quality=quality,
            settings=self._settings(beats, len(fit.outlines.drawn), selection, detector is not None),
            warnings=warnings,
            fingerprint=self.sweep.fingerprint,
            notes=(*self.sweep.notes, *static.notes),
        )

    def _settings(self, beats: Beats, drawn_count: int, selection: Selection, has_own_detector: bool) -> dict[str, str]:
        static = FOUND_IN_SWEEP if self._scanner_volume is None else "found in the scanner's volume"
        if self._segmentation is not None:
            static = "the user's segmentation"
        elif self._landmarks.ventricle_point is not None:
            static += ", at the user's point"
        if self._landmarks.planes:
            static += ", closed at the user's planes"
        settings = {
            "intensity": self.sweep.intensity,
            "beats": beats.source,
            "static_ventricle": static,
            "borders": f"detected, but drawn on {drawn_count} of the views" if drawn_count else "detected",
        }
        if has_own_detector:
            settings["detector"] = "the user's"
        return settings | selection.as_text()


def _last_of(fits: Iterator[MotionFit], count: int, progress: Progress) -> MotionFit:
    for done in range(count):
        progress(done / count, "Fitting the motion")
        fit = next(fits)
    return fit
