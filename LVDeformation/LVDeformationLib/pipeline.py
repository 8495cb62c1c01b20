"""From geometry, images and markers to measures. The command line and the module's logic both drive this class."""

from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import replace
from typing import Literal, Self

import numpy as np

from LVCommon.arrays import FloatArray
from LVCommon.errors import InputError, quoted
from LVCommon.progress import Progress, part, silent
from LVCommon.threads import one_blas_thread, thread_pool
from LVDeformationLib.checks import (
    check_markers,
    check_one_beat,
    check_pace,
    check_sides,
    frame_warnings,
    marker_warnings,
    mirror_warnings,
    missing_geometry,
    motion_warnings,
    off_wall_warnings,
    size_warnings,
)
from LVDeformationLib.measures.echo import TracedView, without_unseen
from LVDeformationLib.measures.measures import Measures, measure, without_unseen_data_share
from LVDeformationLib.measures.result import Result
from LVDeformationLib.modalities.apical import ApicalBorders, outlined_series
from LVDeformationLib.modalities.borders import BorderSource, Evidence, GivenBorders
from LVDeformationLib.modalities.imaging import EchoImaging, Imaging
from LVDeformationLib.modalities.stack import StackBorders
from LVDeformationLib.motion.estimator import ScaledEstimator
from LVDeformationLib.population.pdm import Pdm
from LVDeformationLib.segmentation.cine.contours import Contours
from LVDeformationLib.segmentation.cine.drawn import Correction
from LVDeformationLib.segmentation.cine.outlined import (
    find_contours,
    outline,
    outline_without_images,
    plain_slices,
)
from LVDeformationLib.segmentation.echo.views import EchoSeries
from LVDeformationLib.segmentation.segmenter import Segmenter, shipped_segmenter
from LVDeformationLib.settings import Settings
from LVDeformationLib.study.geometry import Geometry
from LVDeformationLib.study.images import CineStudy, loops_of
from LVDeformationLib.study.observations import Borders, Markers, Observations
from LVDeformationLib.study.schedule import Schedule, make_schedule
from LVDeformationLib.tracking.cine.long_axis import outflow_tract
from LVDeformationLib.tracking.study import Tracked
from LVDeformationLib.ventricle.model import Ventricle
from LVDeformationLib.ventricle.motion import Motion
from LVDeformationLib.ventricle.slices import SliceNames

SET_ASIDE = (
    "The network's borders lie far from the geometry, so the geometry was tracked instead, which is less accurate."
)


class Pipeline:
    """The analysis of one study. Making it finds the borders and fits the ED mesh; `run` does the rest.

    `track` and `analyze` do that in two steps. Keep the pipeline while markers are edited: `refit` builds on the last
    `analyze`.

    Parameters
    ----------
    geometry : Geometry or None
        The user's borders and landmarks, which win over the network's. Cine MR needs none, and 2D echo takes that of
        `place_views`.
    pdm : Pdm or None
        The population prior. Only the posterior method works with None.
    study : CineStudy, optional
        The images, from `read_cine` or `place_views`.
    markers : Markers, optional
        The user's own, in place of tracked ones. Without images, their times are the frames.
    settings : Settings, optional
        The method, times and excluded slices.
    segmenter : Segmenter, "shipped" or None
        Finds the borders in short-axis cine MR. With None they are tracked from the geometry.
    found : Contours, optional
        The ``found`` of an earlier pipeline on the same images and times. The network is then not run.
    corrections : sequence of Correction
        Single contours that replace the network's, or the geometry's.
    progress : callable
        Takes the fraction done and the name of the step. It may raise `Cancelled`.

    Raises
    ------
    InputError
        If the input gives no ventricle, or its parts do not belong together.
    """

    @one_blas_thread()
    def __init__(
        self,
        geometry: Geometry | None,
        pdm: Pdm | None,
        study: CineStudy | None = None,
        markers: Markers | None = None,
        settings: Settings | None = None,
        segmenter: Segmenter | Literal["shipped"] | None = "shipped",
        found: Contours | None = None,
        corrections: Sequence[Correction] = (),
        progress: Progress = silent,
    ) -> None:
        self.geometry, self.markers = geometry or Geometry(()), markers or Markers()
        self.given_study, self.corrections = study or CineStudy(), tuple(corrections)
        settings = settings or Settings()
        if any(isinstance(series, EchoSeries) for series in self.given_study.series):
            settings = replace(settings, speckle=True)
        self.settings = settings
        self.schedule: Schedule = make_schedule(self.given_study, self.markers, self.geometry, settings)
        self.segmenter = shipped_segmenter() if segmenter == "shipped" else segmenter
        self._plain = plain_slices(self.schedule, settings)
        check_one_beat([*self._plain.series, *self.study.volumes], self.schedule.rr_ms)

        self.found = found or find_contours(self.schedule, settings, self.segmenter, progress)
        self._pdm = pdm
        self._fit_borders(None)

    @one_blas_thread()
    def corrected(self, corrections: Sequence[Correction]) -> Self:
        """Return the pipeline of the same study with these `corrections` instead, sooner than a new one would be."""
        pipeline = copy(self)
        pipeline.corrections = tuple(corrections)
        pipeline._fit_borders(self._source)
        pipeline.inherit(self)
        return pipeline

    def _fit_borders(self, earlier: BorderSource | None) -> None:
        """Everything that depends on the corrections. `earlier` is the source of the same study with others."""
        settings, self._source = self.settings, self._border_source(earlier)
        self.reference, self.clock = self._source.reference, self._source.clock
        if self.geometry.moments:
            check_sides(self.geometry, self.ventricle)
        check_pace(self.schedule, self.ventricle)

        imaging = EchoImaging if settings.speckle else Imaging
        self._imaging = imaging(self.schedule, self.ventricle, self.clock, settings.fits_borders)
        scaling, later = self._imaging.scaling, self.reference.later
        self._estimator = ScaledEstimator(self.ventricle, self._pdm, settings.method, scaling)
        # A stack that was drawn without images has named its own slices.
        fitted = () if self.contours and not self.found else self.reference.fit.slices
        self._slices = SliceNames(self.study.series, fitted)
        self._shifts = {**self._source.shifts, **self._slices.shifts}
        self._later = self._slices.of_borders(replace(later, sd_mm=later.sd_mm / scaling.length))
        self._tissue_shifts: dict[str, FloatArray] = {}
        self._outflow: FloatArray | None = None

    @property
    def ventricle(self) -> Ventricle:
        """The mesh fitted at ED."""
        return self.reference.fit.ventricle

    @property
    def edv_ml(self) -> float:
        """The cavity's volume at ED, as a result will have it."""
        return self._source.edv_ml

    @property
    def mass_g(self) -> float:
        """The wall's mass, as a result will have it."""
        return self._source.mass_g

    @property
    def contours(self) -> Contours | None:
        """The short-axis contours that are used, the user's among them; None if the borders are tracked."""
        return self._source.contours

    @property
    def echo_views(self) -> Sequence[TracedView]:
        """The apical views that have borders on every frame, the user's corrections among them."""
        return self._source.views

    @property
    def study(self) -> CineStudy:
        """The images, with the times that are used for them."""
        return self.schedule.study

    @property
    def tracks_images(self) -> bool:
        """Whether `run` tracks the images, for want of the user's markers."""
        return bool(loops_of(self.study)) and not len(self.markers) and self.settings.uses_observations

    def run(self, progress: Progress = silent) -> tuple[Observations, Result]:
        """Analyze the user's markers or, if there are none, whatever can be tracked in the images.

        Returns
        -------
        observations : Observations
            The markers, tracked borders and tags, in LPS mm and ms.
        result : Result
            The motion and its measures.
        """
        tracked = self.observe(part(progress, 0, 0.7))
        return tracked.observations, self.analyze(tracked, part(progress, 0.7, 1))

    @one_blas_thread()
    def observe(self, progress: Progress = silent) -> Tracked:
        """Return the user's markers or, if there are none, what `track` finds."""
        if self.tracks_images:
            return self.track(progress)
        warnings = () if self._source.has_every_frame else self._imaging.check_geometry()
        return Tracked(Observations(self.markers), warnings)

    @one_blas_thread()
    def track(self, progress: Progress = silent) -> Tracked:
        """Place and follow markers, borders and tags in every series that is not excluded."""
        kept = tuple(series for series in self.study.series if series.name not in self.settings.excluded_slices)
        if not kept and not self.study.volumes:
            raise InputError("There are no images to track. Load a cine study, or exclude fewer slices.")
        outlined = self.contours.names if self.contours else ()
        with thread_pool() as pool:
            prior = pool.submit(self._estimator.prepare)  # The first steps of tracking do not need it.
            tracker = self._imaging.tracker(replace(self.study, series=kept), self._shifts, outlined, progress)
            prior.result()
        while (seen := tracker.pending) is not None:
            tracker.follow(self._estimator.fit(self._completed(seen)[0], self.clock, quick=True))
        return tracker.tracked()

    @one_blas_thread()
    def analyze(self, tracked: Tracked, progress: Progress = silent) -> Result:
        """Estimate and measure the motion, from what was ``tracked`` and from the borders away from ED."""
        observations, evidence = self._checked(tracked)
        self._tissue_shifts = self._imaging.tissue_shifts(observations, self._estimator)
        motion = self._estimator.fit(self._on_tissue(observations), self.clock, part(progress, 0, 0.8))
        motion = self._source.widened(motion, evidence, self._imaging)
        progress(0.8, "Measuring strain")
        self._outflow = self.outflow(observations.slice_shifts)
        return self._source.completed(self._result(motion, observations, tracked), evidence)

    @one_blas_thread()
    def refit(self, observations: Observations) -> Motion:
        """Return the motion after a few markers have moved since `analyze`, fast enough to follow a drag."""
        return self._estimator.refit(self._on_tissue(self._completed(observations)[0]), self.clock)

    @one_blas_thread()
    def first_look(self, tracked: Tracked) -> Result:
        """Return a quick estimate of what `analyze` will give, after an edit of markers or borders.

        Intervals are missing. If the edit has changed the ED mesh, the totals are only those of the borders alone.
        """
        has_motion = not self._estimator.awaits_first_fit
        observations, evidence = self._checked(tracked)
        motion = self._estimator.refit(self._on_tissue(observations), self.clock)
        result = self._source.completed(self._result(motion, observations, tracked), evidence)
        totals = {key: each for key, each in result.measures.totals.items() if has_motion or self._source.decides(key)}
        return replace(result, measures=replace(result.measures, totals=totals))

    def inherit(self, earlier: "Pipeline") -> None:
        """Build on the work of an `earlier` pipeline of the same study. No number of `analyze` depends on it."""
        self._tissue_shifts, self._outflow = earlier._tissue_shifts, earlier._outflow
        self._estimator.inherit(earlier._estimator)

    def used_geometry(self) -> Geometry:
        """Return every border that is used, with its time. As the geometry of this study it reruns it."""
        return self._source.used_geometry(self.geometry, self.schedule)

    def outflow(self, shifts: Mapping[str, FloatArray]) -> FloatArray:
        """Return material points (n, 3) of the outflow tract, as the images with these breath-hold shifts show it."""
        return outflow_tract(self._plain.series, self.ventricle, self.clock, shifts)

    def _border_source(self, earlier: BorderSource | None) -> BorderSource:
        geometry, schedule, settings = self.geometry, self.schedule, self.settings
        if not self.found and not geometry.moments:
            raise missing_geometry(self.study, self._plain, settings, has_segmenter=self.segmenter is not None)
        if outlined_series(self.study, settings):
            return ApicalBorders(schedule, geometry, self.corrections, settings)
        outlined = None
        if self.found:
            outlined = outline(self.found, geometry, self.corrections, schedule, settings.ed_ms)
        elif not (loops_of(self.study) or len(self.markers) or settings.excluded_slices):
            outlined = outline_without_images(geometry, schedule, settings.ed_ms)
        if outlined is None:
            return GivenBorders(geometry, schedule, settings)
        try:
            return StackBorders(outlined, self._plain, schedule, settings, earlier)
        except InputError:
            if geometry.moments or self.corrections:
                raise
            # The fit's advice is about points that nobody gave.
            raise missing_geometry(self.study, self._plain, settings, has_segmenter=True) from None

    def _on_tissue(self, observations: Observations) -> Observations:
        if not self._tissue_shifts:
            return observations
        return replace(observations, markers=observations.markers.shifted(self._tissue_shifts))

    def _completed(self, seen: Observations) -> tuple[Observations, Evidence]:
        """All that the motion is fitted to, and the border source's part in it."""
        evidence = self._source.evidence(self._slices.of_markers(seen.markers), bool(len(self.markers)))
        borders = Borders.join([seen.borders, self._later, *evidence.borders])
        completed = Observations(evidence.markers, borders, seen.tags, {**self._shifts, **seen.slice_shifts})
        excluded = self.settings.excluded_slices
        return completed.without_slices(excluded) if excluded else completed, evidence

    def _checked(self, tracked: Tracked) -> tuple[Observations, Evidence]:
        """As `_completed`, if they can be analyzed."""
        check_markers(tracked.observations.markers, self.ventricle)
        observations, evidence = self._completed(tracked.observations)
        self._check_exclusions(tracked.observations)
        if self.settings.uses_observations:
            self._check_evidence(observations)
        return observations, evidence

    def _check_exclusions(self, observations: Observations) -> None:
        if self.settings.excluded_slices:
            tables = (self._slices.of_markers(observations.markers), observations.borders, self._later)
            names = {series.name for series in self.study.series}.union(*(table.slice_id.tolist() for table in tables))
            if unknown := set(self.settings.excluded_slices) - names:
                known = ", ".join(map(quoted, sorted(names - {""}))) or "none"
                raise InputError(f"There is no slice {quoted(min(unknown))} to exclude. The slices are: {known}.")

    def _check_evidence(self, observations: Observations) -> None:
        _, frames = np.unique(observations.markers.label, return_counts=True)
        if not (frames > 1).any() and not len(observations.borders) and not len(observations.tags):
            raise InputError(
                "Nothing shows how the heart moves. Give images, markers that keep their label over at least two "
                "frames, or borders at a second time; or choose the prior-mean method."
            )

    def _result(self, motion: Motion, observations: Observations, tracked: Tracked) -> Result:
        fit, timed, source = self.reference.fit, self.schedule.timed, self._source
        measures, visible_ml = source.visible(self._measures(motion, observations), motion)
        self._imaging.check_measures(measures)
        warnings = (
            *self._imaging.warnings,
            *fit.warnings,
            *mirror_warnings(self.ventricle),
            *source.warnings(measures, motion),
            *((SET_ASIDE,) if self.found and not self.contours else ()),
            *tracked.warnings,
            *marker_warnings(observations.markers),
            *off_wall_warnings(observations.aligned().markers, self.ventricle, motion.clock),
            *motion.warnings,
            *frame_warnings(observations, motion.clock, measures.es_ms),
            *motion_warnings(measures, outlined=source.has_every_frame),
            *size_warnings(measures, self.clock.rr_ms if timed else None),
        )
        pdm, segmenter = self._estimator.pdm_for(observations), self.segmenter if self.contours and self.found else None
        return Result(
            motion=motion,
            measures=measures,
            settings=self.settings,
            residual_mm=fit.residual_mm,
            timed=timed,
            pdm_provenance=pdm.provenance if pdm else (),
            pdm_simulated=bool(pdm and pdm.simulated),
            warnings=warnings,
            tagged_series=tracked.tagged_series,
            notes=(*self._imaging.notes, *self.schedule.notes, *source.notes(), *fit.notes),
            segmenter_provenance=segmenter.provenance if segmenter else (),
            surface_ml=visible_ml,
        )

    def _measures(self, motion: Motion, observations: Observations) -> Measures:
        fit = self.reference.fit
        cavity_error, mass_error = np.hypot([fit.cavity_error, fit.mass_error], self._imaging.geometry_sd)
        measures = measure(
            motion,
            self.schedule.time_ms,
            timed=self.schedule.timed,
            cavity_error=cavity_error,
            mass_error=mass_error,
            outflow=self.outflow(observations.slice_shifts) if self._outflow is None else self._outflow,
        )
        if self.settings.uses_observations:
            measures = without_unseen(measures, self.study.series, self.settings.excluded_slices)
        return without_unseen_data_share(measures, observations, self.ventricle)
