"""From geometry, images and markers to measures. The command line and the module's logic both drive this class."""

from dataclasses import replace

import numpy as np

from LVCommon.arrays import FloatArray
from LVCommon.errors import InputError
from LVCommon.progress import Progress, part, silent
from LVCommon.threads import one_blas_thread, thread_pool
from LVDeformationLib.analysis.cautions import (
    frame_warnings,
    marker_warnings,
    mirror_warnings,
    motion_warnings,
    off_wall_warnings,
)
from LVDeformationLib.analysis.plausibility import check_markers, check_sides
from LVDeformationLib.analysis.reference import find_reference
from LVDeformationLib.analysis.result import Result
from LVDeformationLib.analysis.schedule import Schedule, make_schedule
from LVDeformationLib.analysis.settings import Settings
from LVDeformationLib.analysis.slice_names import SliceNames
from LVDeformationLib.analysis.tracking import Tracked, check_images, track_images
from LVDeformationLib.echo.descent import passing_tissue_shifts
from LVDeformationLib.echo.speckle import track_speckle, with_speckle_doubt
from LVDeformationLib.images.series import CineStudy
from LVDeformationLib.measures.measures import measure
from LVDeformationLib.motion.clock import Clock
from LVDeformationLib.motion.estimator import Estimator
from LVDeformationLib.motion.observations import Borders, Markers, Observations
from LVDeformationLib.motion.result import Motion
from LVDeformationLib.population.pdm import Pdm
from LVDeformationLib.ventricle.geometry import Geometry
from LVDeformationLib.ventricle.model import Ventricle

ECHO_GEOMETRY_ERROR = 0.07
"""Relative, in volumes: echo's borders are blurred and its views only roughly placed, which no fit to them can see."""
NOMINAL_TIMES = "The input states no times, so those given are nominal, and rates and times to peak are left out."


class Pipeline:
    """One study. Making it fits the ED mesh; ``run`` does the rest, or ``track`` and ``analyze`` do it in two steps.

    Keep it while markers are edited: ``refit`` builds on the last ``analyze``.

    Parameters
    ----------
    pdm
        The population prior. Only the posterior method works with None.
    markers
        The user's own. Without images, their times are the frames.
    """

    @one_blas_thread()
    def __init__(
        self,
        geometry: Geometry,
        pdm: Pdm | None,
        study: CineStudy | None = None,
        markers: Markers | None = None,
        settings: Settings | None = None,
    ) -> None:
        self.settings, self.markers = settings or Settings(), markers or Markers()
        self.schedule: Schedule = make_schedule(study or CineStudy(), self.markers, geometry, self.settings)
        self.reference = find_reference(geometry, self.schedule, self.settings.ed_ms)
        check_sides(geometry, self.ventricle)
        self.clock = Clock(self.schedule.rr_ms, self.reference.ed_ms, self.settings.es_ms)
        self._estimator = Estimator(self.ventricle, pdm, self.settings.method)
        self._slices = SliceNames(self.study.series, self.reference.fit.slices)
        self._outlined = self._slices.of_borders(self.reference.later)
        self._to_passing_tissue: dict[str, FloatArray] = {}
        self.tracked = Tracked()

    @property
    def ventricle(self) -> Ventricle:
        """The mesh fitted at ED."""
        return self.reference.fit.ventricle

    @property
    def study(self) -> CineStudy:
        """The images, with the times that are used for them."""
        return self.schedule.study

    @one_blas_thread()
    def run(self, progress: Progress = silent) -> tuple[Observations, Result]:
        """Analyze the user's markers or, if there are none, whatever can be tracked in the images."""
        has_images = bool(self.study.series or self.study.volumes)
        if has_images and not len(self.markers) and self.settings.method != "prior-mean":
            observations, progress = self.track(part(progress, 0, 0.7)), part(progress, 0.7, 1)
        else:
            observations = Observations(self.markers)
            if has_images and not self.settings.speckle:
                self.tracked = check_images(self.study, self.ventricle, self.clock)
        return observations, self.analyze(observations, progress)

    @one_blas_thread()
    def track(self, progress: Progress = silent) -> Observations:
        """Place and follow markers, borders and tags in every series that is not excluded."""
        kept = tuple(series for series in self.study.series if series.name not in self.settings.excluded_slices)
        if not kept and not self.study.volumes:
            raise InputError("There are no images to track. Load a cine study, or exclude fewer slices.")

        def estimate(observations: Observations) -> Motion:
            prepared.result()
            return self._estimator.fit(self._completed(observations), self.clock, quick=True)

        guide = estimate if self.settings.method == "posterior" else None
        study = replace(self.study, series=kept)
        with thread_pool() as pool:
            prepared = pool.submit(self._estimator.prepare)
            if self.settings.speckle:
                markers = track_speckle(study, self.ventricle, self.clock, progress, self._slices.shifts)
                self.tracked = Tracked(Observations(markers))
            else:
                self.tracked = track_images(study, self.ventricle, self.clock, self._slices.shifts, guide, progress)
        return self.tracked.observations

    @one_blas_thread()
    def analyze(self, observations: Observations, progress: Progress = silent) -> Result:
        """Estimate and measure the motion, from ``observations`` and from the geometry's borders away from ED."""
        check_markers(observations.markers, self.ventricle)
        completed = self._completed(observations)
        self._check_exclusions(observations)
        if self.settings.method != "prior-mean":
            self._check_evidence(completed)
        if self.settings.speckle and self.settings.method == "posterior":
            self._to_passing_tissue = passing_tissue_shifts(
                completed, self.ventricle, lambda: self._estimator.fit(completed, self.clock, quick=True)
            )
        motion = self._estimator.fit(self._on_tissue(completed), self.clock, part(progress, 0, 0.8))
        if self.settings.speckle:
            motion = with_speckle_doubt(motion, self.study)
        progress(0.8, "Measuring strain")
        return self._result(motion, completed)

    @one_blas_thread()
    def refit(self, observations: Observations) -> Motion:
        """The motion after a few markers have moved since ``analyze``, fast enough to follow a drag."""
        return self._estimator.refit(self._on_tissue(self._completed(observations)), self.clock)

    def _on_tissue(self, observations: Observations) -> Observations:
        if not self._to_passing_tissue:
            return observations
        return replace(observations, markers=observations.markers.shifted(self._to_passing_tissue))

    def _completed(self, observations: Observations) -> Observations:
        completed = Observations(
            self._slices.of_markers(observations.markers),
            Borders.join([observations.borders, self._outlined]) if len(self._outlined) else observations.borders,
            observations.tags,
            {**self._slices.shifts, **observations.slice_shifts},
        )
        return completed.without_slices(self.settings.excluded_slices) if self.settings.excluded_slices else completed

    def _check_exclusions(self, observations: Observations) -> None:
        if self.settings.excluded_slices:
            tables = (self._slices.of_markers(observations.markers), observations.borders, self._outlined)
            names = {series.name for series in self.study.series}.union(*(table.slice_id.tolist() for table in tables))
            if unknown := set(self.settings.excluded_slices) - names:
                known = ", ".join(sorted(names - {""})) or "none"
                raise InputError(f"There is no slice '{min(unknown)}' to exclude. The slices are: {known}.")

    def _check_evidence(self, observations: Observations) -> None:
        _, frames = np.unique(observations.markers.label, return_counts=True)
        if not (frames > 1).any() and not len(observations.borders) and not len(observations.tags):
            raise InputError(
                "Nothing shows how the heart moves. Give images, markers that keep their label over at least two "
                "frames, or borders at a second time; or choose the prior-mean method."
            )

    def _result(self, motion: Motion, observations: Observations) -> Result:
        fit, timed = self.reference.fit, self.schedule.timed
        extra = ECHO_GEOMETRY_ERROR if self.settings.speckle else 0.0
        cavity_error, mass_error = np.hypot([fit.cavity_error, fit.mass_error], extra)
        measures = measure(motion, self.schedule.time_ms, timed=timed, cavity_error=cavity_error, mass_error=mass_error)
        warnings = (
            *self.study.warnings,
            *(() if timed else (NOMINAL_TIMES,)),
            *fit.warnings,
            *mirror_warnings(self.ventricle),
            *self.tracked.warnings,
            *marker_warnings(observations.markers),
            *off_wall_warnings(observations.aligned().markers, self.ventricle, motion.clock),
            *motion.warnings,
            *frame_warnings(observations, motion.clock, measures.es_ms),
            *motion_warnings(measures, self.clock.rr_ms),
        )
        pdm = self._estimator.pdm_for(observations)
        provenance, simulated = (pdm.provenance, pdm.simulated) if pdm else ((), False)
        about = fit.residual_mm, timed, provenance, simulated, warnings, self.tracked.tagged_series
        return Result(motion, measures, self.settings, *about)
