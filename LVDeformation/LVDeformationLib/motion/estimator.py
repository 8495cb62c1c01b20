"""The one way from observations to motion, by any of the three methods."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from LVCommon.arrays import exactly_equal
from LVCommon.errors import InputError
from LVCommon.progress import Progress, silent
from LVDeformationLib.motion.posterior.fit import QUICK_ROUNDS, ROUNDS, FinishedFit, PosteriorFit
from LVDeformationLib.motion.posterior.model import PDM_STEPS, knots_for
from LVDeformationLib.motion.posterior.planes import WallConstraints
from LVDeformationLib.motion.posterior.spatial_prior import SpatialPrior, resized
from LVDeformationLib.motion.remme import HostMesh, filter_motion, fit_host, reconstruct_from_tags
from LVDeformationLib.motion.tracks import MarkerTracks
from LVDeformationLib.population.pdm import Pdm, transfer
from LVDeformationLib.settings import METHODS, check_method
from LVDeformationLib.study.clock import Clock
from LVDeformationLib.study.observations import Observations
from LVDeformationLib.ventricle.mesh import Mesh
from LVDeformationLib.ventricle.model import Ventricle
from LVDeformationLib.ventricle.motion import Curves, Motion
from LVDeformationLib.ventricle.scaling import Scaling

MIN_ELEMENTS_AROUND = 8
"""Four elements round the wall cannot show one segment in six failing, so the posterior method splits them."""
UNFINISHED_WARNING = (
    "The cavity is smallest on the last frame, so the frames may end before ES and understate contraction. "
    "Add later frames, or set the time of ES."
)


class Estimator:
    """Estimates the motion of one ED ventricle. Keep it between fits: it holds what depends on the shape alone.

    With no PDM, the posterior method assumes only a smooth wall that keeps its volume, and `remme` needs tags.
    """

    def __init__(self, ventricle: Ventricle, pdm: Pdm | None, method: str = METHODS[0]) -> None:
        check_method(method)
        self.ventricle, self.pdm, self.method = ventricle, pdm, method
        self._last: FinishedFit | None = None

    def fit(self, observations: Observations, clock: Clock, progress: Progress = silent, quick: bool = False) -> Motion:
        """The motion that best explains `observations`. A `quick` fit is coarser and has no samples."""
        if self.method == "posterior":
            fit = PosteriorFit(self._wall, observations, clock)
            solution = fit.run(QUICK_ROUNDS if quick else ROUNDS, progress)
            motion = self._with_warnings(fit.result(solution, not quick), observations)
            self._last = FinishedFit(fit, solution, observations, clock, motion)
            return motion
        if self.method == "remme" and len(observations.tags):
            motion = reconstruct_from_tags(self.ventricle, observations, clock)
        elif self.pdm is None:
            raise InputError(f"The {self.method} method needs a PDM. Give one, or use the posterior method.")
        elif self.method == "remme":
            tracks = MarkerTracks.gather(observations.aligned().markers, self.ventricle.frame, clock)
            motion = self._with_warnings(filter_motion(fit_host(self._host, tracks, clock), self.pdm), observations)
        else:
            motion = self._with_warnings(self._prior_mean(self.pdm, observations, clock), observations)
        return replace(motion, slice_shifts=observations.slice_shifts)

    def refit(self, observations: Observations, clock: Clock) -> Motion:
        """Follow an edit at once, and without samples. A `fit` must follow, since timing and noise are kept here.

        A few changed markers are exchanged in the last `fit`, which may be inherited. Other changes take one more
        round from it. With another clock this is a quick fit.
        """
        last = self._last
        if last is None or last.clock != clock:
            return self.fit(observations, clock, quick=True)
        if self._is_of_other_ed(last):
            return _from_other_ed(last.motion, self._refined)
        if updated := last.updated(observations):
            return updated
        fit = PosteriorFit(last.fit.wall, observations, clock)
        return self._with_warnings(fit.result(fit.go_on_from(last.fit), with_samples=False), observations)

    @property
    def awaits_first_fit(self) -> bool:
        """Whether `refit` has only the fit of another ED shape. Its motion is then only a sketch."""
        return self._last is not None and self._is_of_other_ed(self._last)

    def _is_of_other_ed(self, fit: FinishedFit) -> bool:
        return not exactly_equal(fit.motion.ventricle, self._refined)

    def pdm_for(self, observations: Observations) -> Pdm | None:
        """The PDM that a fit of these uses. Remme reconstructs tags without one."""
        return None if self.method == "remme" and len(observations.tags) else self.pdm

    def _with_warnings(self, motion: Motion, observations: Observations) -> Motion:
        cautions, times = self.pdm.cautions if self.pdm else (), observations.study_times(motion.clock)
        # With an RR the prior completes the beat, and two frames are taken to be ED and ES.
        unbounded = motion.clock.rr_ms is None and motion.clock.es_ms is None and len(times) > 2
        if unbounded and motion.es_ms > times[-2:].mean():
            cautions += (UNFINISHED_WARNING,)
        return replace(motion, warnings=motion.warnings + cautions)

    def prepare(self) -> None:
        """Do ahead of time what the first fit would have to do before it looks at any observation."""
        if self.method == "posterior":
            _ = self._wall
        elif self.method == "remme":
            _ = self._host.carrier

    def inherit(self, earlier: "Estimator") -> None:
        """Take from an `earlier` estimator of this PDM a start for `refit`, and its prior if the shape is the same."""
        if not exactly_equal(self.pdm, earlier.pdm):
            return
        if self.method == earlier.method and self.ventricle.mesh == earlier.ventricle.mesh:
            self._last = earlier._last
        if "_wall" in vars(earlier) and exactly_equal(self.ventricle, earlier.ventricle):
            self._wall = earlier._wall

    @cached_property
    def _host(self) -> HostMesh:
        return HostMesh(self.ventricle)

    @cached_property
    def _wall(self) -> WallConstraints:
        return WallConstraints(SpatialPrior.of(self._refined, self.pdm))

    @cached_property
    def _refined(self) -> Ventricle:
        mesh = self.ventricle.mesh
        finer = Mesh(mesh.around * int(np.ceil(MIN_ELEMENTS_AROUND / mesh.around)), mesh.along)
        return replace(self.ventricle, mesh=finer, parameters=transfer(mesh, finer) @ self.ventricle.parameters)

    def _prior_mean(self, pdm: Pdm, observations: Observations, clock: Clock) -> Motion:
        knots = knots_for(clock, observations.study_times(clock))
        curves = Curves.tabulate(clock, knots, PDM_STEPS(clock.normalized(knots)))
        return Motion(self.ventricle, clock, curves, resized(pdm.mean, pdm, self.ventricle))


def _from_other_ed(motion: Motion, ventricle: Ventricle) -> Motion:
    """The motion that starts from this ventricle and reaches the same shape at ES. Its first curve is 1 there."""
    earlier = motion.ventricle
    fields = motion.fields @ earlier.frame.axes @ ventricle.frame.axes.T
    fields[0] += earlier.in_frame(ventricle.frame).parameters - ventricle.parameters
    return replace(motion, ventricle=ventricle, fields=fields, posterior_fields=None, prior_fields=None)


class ScaledEstimator:
    """An `Estimator` of the ``scaling``'s copy of a heart, which takes and gives everything at its own scale."""

    def __init__(self, ventricle: Ventricle, pdm: Pdm | None, method: str, scaling: Scaling) -> None:
        self._estimator, self._scaling = Estimator(scaling.ventricle(ventricle), pdm, method), scaling
        self.prepare, self.pdm_for = self._estimator.prepare, self._estimator.pdm_for

    @property
    def awaits_first_fit(self) -> bool:
        """As `Estimator.awaits_first_fit`."""
        return self._estimator.awaits_first_fit

    def inherit(self, earlier: "ScaledEstimator") -> None:
        """As `Estimator.inherit`."""
        self._estimator.inherit(earlier._estimator)

    def fit(self, observations: Observations, clock: Clock, progress: Progress = silent, quick: bool = False) -> Motion:
        """As `Estimator.fit`."""
        scaled = self._scaling.observations(observations), self._scaling.clock(clock)
        return self._scaling.inverse.motion(self._estimator.fit(*scaled, progress, quick))

    def refit(self, observations: Observations, clock: Clock) -> Motion:
        """As `Estimator.refit`."""
        scaled = self._scaling.observations(observations), self._scaling.clock(clock)
        return self._scaling.inverse.motion(self._estimator.refit(*scaled))
