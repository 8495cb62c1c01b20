"""The posterior method: one robust Gaussian fit of the whole beat to every observation, linearized again and again.

The first rounds use few unknowns, so that they find the timing and the mistracked markers before the model is supple
enough to absorb either. Later rounds also learn how noisy the markers are and how uneven this heart is.
"""

from dataclasses import dataclass, replace

import numpy as np

from LVCommon.arrays import BoolArray, FloatArray
from LVCommon.progress import Progress
from LVCommon.solver.posterior import Gaussian, normal_equations, robust_weight
from LVDeformationLib.motion import track_noise
from LVDeformationLib.motion.clock import Clock
from LVDeformationLib.motion.marker_rows import Anchors, Distrust, MarkerRows
from LVDeformationLib.motion.model import Model, Timing
from LVDeformationLib.motion.observations import Observations
from LVDeformationLib.motion.planes import Planes, border_planes, border_shares, tag_planes, thinned
from LVDeformationLib.motion.result import Motion
from LVDeformationLib.motion.scars import ScarBelief
from LVDeformationLib.motion.tracks import Tracks
from LVDeformationLib.motion.wall import SQUEEZE, SQUEEZE_SD, Wall

ROUNDS = (100, 100, 200, 500, 800, 800)
QUICK_ROUNDS = (100, 100, 300)
"""Unknowns in each round."""
STIFF_ROUNDS = 2
BORDERS_PER_UNKNOWN, TAGS_PER_UNKNOWN = 7, 20
UNFOLDING_ROUNDS = 6
SAMPLES, LEARNING_SAMPLES = 200, 16
SHIFT_SD_MM, KNOWN_SHIFT_SD_MM = 2.0, 0.5
UNEVENNESS_RANGE = (0.3, 30.0)
UNEVENNESS_WEIGHT = 2.0
"""The expected unevenness counts as this many well-determined unknowns."""
UNFOLDED_WARNING = (
    "The observations would turn part of the wall inside out, so the motion was scaled down to {:.0%}. "
    "Check the markers, the borders and the ED geometry."
)


@dataclass(frozen=True, eq=False)
class Solution:
    """One round's fit. `base` is the posterior were there no scar, and `response` (Z, K) what a scar adds to it."""

    model: Model
    base: Gaussian
    scars: ScarBelief
    response: FloatArray

    @property
    def mean(self) -> FloatArray:
        """Of the unknowns (Z,)."""
        return self.base.mean + self.response @ self.scars.expected

    def samples(self, count: int) -> FloatArray:
        """Draws (count, Z), the same on every run, in mirrored pairs so that their mean is right."""
        rng = np.random.default_rng(0)
        half = self.base.samples(count // 2, rng)
        return np.vstack([half, 2 * self.base.mean - half]) + self.scars.samples(count, rng) @ self.response.T


class PosteriorFit:
    """The state of one fit. Its unknowns are the model's, then the wall's squeeze, then three shifts for each slice."""

    def __init__(self, wall: Wall, observations: Observations, clock: Clock) -> None:
        spatial = wall.spatial
        self.wall, self.clock, self.known_shifts = wall, clock, observations.slice_shifts
        self.observations = observations.aligned()
        self.tracks = Tracks.gather(self.observations.markers, spatial.ventricle.frame, clock)
        self.slices = sorted(set(observations.borders.slice_id.tolist()) - {""})
        self.shifts = np.zeros((len(self.slices), 3))
        times = observations.study_times(clock)
        self.timing = Timing.expected(spatial, _with_lone_frame_as_es(clock, times), times)
        model = Model(spatial, self.timing, ROUNDS[-1])
        self.motion = model.motion(model.prior_mean)
        self.amplitudes = model.amplitudes(model.prior_mean)
        self.squeeze = SQUEEZE
        self.unevenness = np.ones(3)
        self.levels, self.distrust = track_noise.EXPECTED_LEVELS, Distrust.none(self.tracks)
        self.markers: MarkerRows | None = None
        self.held_open: BoolArray | None = None

    def run(self, rounds: tuple[int, ...], progress: Progress) -> Solution:
        """Iterate to the answer, leaving it in `motion` too."""
        for index, size in enumerate(rounds):
            progress(index / len(rounds), "Fitting the motion")
            if 0 < index <= STIFF_ROUNDS + 1:
                followed = self.motion.curves(self.timing.knots_ms) @ self.amplitudes
                self.timing = self.timing.following(self.wall.spatial, followed, find_es=self.clock.es_ms is None)
            solution = self._round(Model(self.wall.spatial, self.timing, size), index)
            if index + 1 < len(rounds):
                self._learn(solution, stiff=index < STIFF_ROUNDS)
        for _ in range(UNFOLDING_ROUNDS):
            folding = self.wall.near_folds(self.motion)
            if not folding.any():
                break
            self.held_open = folding if self.held_open is None else folding | self.held_open
            solution = self._round(solution.model, len(rounds))
        return solution

    def result(self, solution: Solution, with_samples: bool) -> Motion:
        """The motion with all that is known about it."""
        model, axes = solution.model, self.motion.ventricle.frame.axes
        shifts = dict(self.known_shifts)
        for name, shift in zip(self.slices, self.shifts @ axes, strict=True):
            shifts[name] = shifts.get(name, 0) + shift
        outliers = tuple(dict.fromkeys(self.tracks.label[self.distrust.named(self.tracks)].tolist()))
        motion = unfolded(self.wall, replace(self.motion, clock=self.clock, outliers=outliers, slice_shifts=shifts))
        if not with_samples:
            return motion
        prior = self._solve(model, *self._wall_equations(model, model.motion(model.prior_mean)), np.ones(3))[0]
        posterior_fields, prior_fields = (model.fields(each.samples(SAMPLES)) for each in (solution, prior))
        return replace(motion, posterior_fields=posterior_fields, prior_fields=prior_fields)

    def _round(self, model: Model, index: int) -> Solution:
        precision, information = self._wall_equations(model, self.motion)
        size, borders, tags = model.mode_counts.sum(), self.observations.borders, self.observations.tags
        if len(self.tracks):
            keep = self.markers is not None and index != STIFF_ROUNDS
            anchors = self.markers.anchors if self.markers and keep else Anchors.locate(self.tracks, self.motion)
            self.markers = MarkerRows(self.tracks, anchors, model, self.motion, self.levels, self.distrust)
            marker_precision, marker_information = self.markers.normal_equations()
            precision[:size, :size] += marker_precision
            information[:size] += marker_information
        if len(borders):
            borders = thinned(borders, BORDERS_PER_UNKNOWN * max(model.size, 200))
            planes = border_planes(borders, model, self.motion, self.slices, self.shifts)
            weight = border_shares(borders, self.clock) * self._robust(planes, self.shifts.ravel(), index)
            _add(precision, information, model, planes, weight, first_constant=1)
        if len(tags):
            planes = tag_planes(thinned(tags, TAGS_PER_UNKNOWN * model.size), model, self.motion, index >= STIFF_ROUNDS)
            _add(precision, information, model, planes, self._robust(planes, np.empty(0), index))
        if self.held_open is not None:
            _add(
                precision,
                information,
                model,
                self.wall.opening_planes(self.motion, model.mode_counts[0], self.held_open),
            )
        solution, self._evidence = self._solve(model, precision, information, self.unevenness)
        mean = solution.mean
        self.motion, self.amplitudes, self.shifts = (
            model.motion(mean),
            model.amplitudes(mean),
            mean[size + 1 :].reshape(-1, 3),
        )
        return solution

    def _wall_equations(self, model: Model, motion: Motion) -> tuple[FloatArray, FloatArray]:
        size = model.mode_counts.sum() + 1 + self.shifts.size
        precision, information = np.zeros((size, size)), np.zeros(size)
        _add(precision, information, model, self.wall.volume_planes(motion, model.mode_counts[0]))
        return precision, information

    def _robust(self, planes: Planes, constants: FloatArray, index: int) -> FloatArray:
        """Weights from how far each plane lies from the last round's motion, of which the first round has none."""
        if index == 0:
            return np.ones(len(planes.time_ms))
        rows, terms = planes.constraints(self.motion.curves)
        rows = replace(rows, modes=rows.modes[:, : self.amplitudes.shape[1]])
        amplitudes = self.amplitudes[:, : rows.modes.shape[1]]
        residual = rows.residual_mm(terms, np.append(amplitudes, constants))
        excess = max(np.median(np.abs(residual) / planes.sd_mm) / 0.6745, 1)
        return robust_weight(rows, residual / excess)

    def _solve(
        self, model: Model, precision: FloatArray, information: FloatArray, unevenness: FloatArray
    ) -> tuple[Solution, FloatArray]:
        """The posterior, and for each unknown the two terms (2, Z) whose balance says if its prior is wide enough."""
        shift_sd = [KNOWN_SHIFT_SD_MM if name in self.known_shifts else SHIFT_SD_MM for name in self.slices]
        variance = np.concatenate([unevenness @ model.variance_parts, [SQUEEZE_SD**2], np.repeat(shift_sd, 3) ** 2])
        mean = np.concatenate([model.prior_mean, [SQUEEZE], np.zeros(self.shifts.size)])
        precision[np.diag_indices_from(precision)] += 1 / variance
        base = Gaussian.from_precision(precision, information + mean / variance)

        count, covariance = model.mode_counts[0], base.covariance()
        response = covariance[:, :count] / variance[:count]
        firmness = (np.eye(count) - response[:count]) / variance[:count, None]
        scars = ScarBelief.weigh(model.spatial.scars[:, :count], ((base.mean - mean) / variance)[:count], firmness)
        solution = Solution(model, base, scars, response)
        mean[:count] += scars.expected
        return solution, np.stack([(solution.mean - mean) ** 2, variance - covariance.diagonal()]) / variance**2

    def _learn(self, solution: Solution, stiff: bool) -> None:
        if self.markers is not None:
            self.distrust = self.markers.judged(solution.mean)
            if not stiff:
                self.levels = self.markers.learned_levels(solution.samples(LEARNING_SAMPLES), self.distrust)
        if not stiff:
            # MacKay's fixed point for the evidence, drawn towards the expected level.
            parts = solution.model.variance_parts[1:] * self.unevenness[1:, None]
            found, determined = self._evidence[:, : parts.shape[1]] @ parts.T
            level = (self.unevenness[1:] * found + UNEVENNESS_WEIGHT) / (determined + UNEVENNESS_WEIGHT)
            self.unevenness = np.append(1, np.clip(level, *UNEVENNESS_RANGE))


def unfolded(wall: Wall, motion: Motion) -> Motion:
    """The last resort against observations that no wall can follow: less of the same motion, and a warning."""
    share = 1.0
    while wall.near_folds(replace(motion, fields=share * motion.fields), margin=0.02).any():
        share *= 0.9
    if share == 1:
        return motion
    return replace(motion, fields=share * motion.fields, warnings=(*motion.warnings, UNFOLDED_WARNING.format(share)))


def _add(
    precision: FloatArray,
    information: FloatArray,
    model: Model,
    planes: Planes,
    weight: FloatArray | None = None,
    first_constant: int = 0,
) -> None:
    """Add the normal equations of `planes`, whose constants start at this place among the fit's."""
    weight = np.ones(len(planes.time_ms)) if weight is None else weight
    own_precision, own_information = normal_equations(*planes.constraints(model.curves), weight, model.mode_counts)
    size = model.mode_counts.sum()
    constants = slice(size + first_constant, len(own_information) + first_constant)
    places = ((slice(size), slice(size)), (constants, slice(size, None)))
    for rows, own_rows in places:
        information[rows] += own_information[own_rows]
        for columns, own_columns in places:
            precision[rows, columns] += own_precision[own_rows, own_columns]


def _with_lone_frame_as_es(clock: Clock, times_ms: FloatArray) -> Clock:
    """A study of two frames is nearly always of ED and ES, provided that the second could be ES."""
    elapsed = clock.since_ed(times_ms)
    others = elapsed[np.abs(elapsed) > 0.05 * clock.beat_ms]
    if clock.es_ms is not None or not len(others) or np.ptp(others) > 0.1 * clock.beat_ms:
        return clock
    plausible = clock.rr_ms is None or 0.6 < others.mean() / clock.systole_ms < 1.6
    return replace(clock, es_ms=clock.ed_ms + others.mean()) if plausible else clock
