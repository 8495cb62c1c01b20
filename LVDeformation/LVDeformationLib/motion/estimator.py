"""The one way from observations to motion, by any of the three methods."""

from dataclasses import replace
from functools import cached_property
from typing import Literal

import numpy as np

from LVCommon.errors import InputError
from LVCommon.progress import Progress, silent
from LVDeformationLib.motion.clock import Clock
from LVDeformationLib.motion.host import HostMesh
from LVDeformationLib.motion.model import knots_for
from LVDeformationLib.motion.observations import Observations
from LVDeformationLib.motion.posterior import QUICK_ROUNDS, ROUNDS, PosteriorFit
from LVDeformationLib.motion.remme import filter_motion, fit_host
from LVDeformationLib.motion.result import Curves, Motion
from LVDeformationLib.motion.spatial_prior import SpatialPrior, resized
from LVDeformationLib.motion.tracks import Tracks
from LVDeformationLib.motion.wall import Wall
from LVDeformationLib.population.pdm import STEPS, Pdm, transfer
from LVDeformationLib.ventricle.mesh import Mesh
from LVDeformationLib.ventricle.model import Ventricle

Method = Literal["posterior", "remme", "prior-mean"]
LEAST_ELEMENTS_AROUND = 8
"""Four elements round the wall cannot show one segment in six failing, so the posterior method splits them."""


class Estimator:
    """Estimates the motion of one ED ventricle. Keep it between fits: it holds what depends on the shape alone.

    Only the posterior method works with no PDM.
    """

    def __init__(self, ventricle: Ventricle, pdm: Pdm | None, method: Method = "posterior") -> None:
        if method not in ("posterior", "remme", "prior-mean"):
            raise InputError(f"There is no method '{method}'. Choose posterior, remme or prior-mean.")
        self.ventricle, self.pdm, self.method = ventricle, pdm, method

    def fit(self, observations: Observations, clock: Clock, progress: Progress = silent, quick: bool = False) -> Motion:
        """The motion that best explains `observations`. A `quick` fit is coarser and has no samples."""
        if self.method == "posterior":
            fit = PosteriorFit(self._wall, observations, clock)
            return fit.result(fit.run(QUICK_ROUNDS if quick else ROUNDS, progress), with_samples=not quick)
        if self.pdm is None:
            raise InputError(f"The {self.method} method needs a PDM. Give one, or use the posterior method.")
        if self.method == "remme":
            tracks = Tracks.gather(observations.aligned().markers, self.ventricle.frame, clock)
            motion = filter_motion(fit_host(self._host, tracks, clock), self.pdm)
        else:
            motion = self._prior_mean(self.pdm, observations, clock)
        return replace(motion, slice_shifts=observations.slice_shifts)

    def refit(self, observations: Observations, clock: Clock) -> Motion:
        """As `fit`, but fast."""
        return self.fit(observations, clock, quick=True)

    @cached_property
    def _host(self) -> HostMesh:
        return HostMesh(self.ventricle)

    @cached_property
    def _wall(self) -> Wall:
        mesh = self.ventricle.mesh
        finer = Mesh(mesh.around * int(np.ceil(LEAST_ELEMENTS_AROUND / mesh.around)), mesh.along)
        refined = replace(self.ventricle, mesh=finer, parameters=transfer(mesh, finer) @ self.ventricle.parameters)
        return Wall(SpatialPrior.of(refined, self.pdm))

    def _prior_mean(self, pdm: Pdm, observations: Observations, clock: Clock) -> Motion:
        knots = knots_for(clock, observations.study_times(clock))
        steps = Curves.tabulate(Clock(1.0), np.arange(STEPS) / STEPS, np.eye(STEPS))
        curves = Curves.tabulate(clock, knots, steps(clock.normalized(knots)))
        return Motion(self.ventricle, clock, curves, resized(pdm.mean, pdm, self.ventricle))
