"""The posterior method: one robust Gaussian fit of the whole beat to every observation, linearized again and again.

The first rounds use few unknowns, so that they find the timing, the markers' jitter and the mistracked ones before the
model is supple enough to absorb them. Later rounds also learn how the markers drift and how uneven this heart is.
"""

from dataclasses import dataclass, field, fields, replace
from functools import cached_property

import numpy as np

from LVCommon.arrays import BoolArray, FloatArray
from LVCommon.progress import Progress
from LVCommon.solver.posterior import robust_weight
from LVDeformationLib.motion.posterior.marker_noise import EXPECTED_LEVELS, OutlierWeights
from LVDeformationLib.motion.posterior.marker_rows import Anchors, MarkerRows
from LVDeformationLib.motion.posterior.model import MotionModel, Timing
from LVDeformationLib.motion.posterior.planes import (
    BORDER_SLIPS,
    SQUEEZE,
    SQUEEZE_SD,
    BorderRows,
    Planes,
    WallConstraints,
    tag_planes,
    thinned,
)
from LVDeformationLib.motion.posterior.solution import Equations, Solution
from LVDeformationLib.motion.tracks import MarkerTracks
from LVDeformationLib.motion.uncertainty import GAIN, TAG_APEX, TAG_GAIN, widened
from LVDeformationLib.study.clock import Clock
from LVDeformationLib.study.observations import Markers, Observations, Points
from LVDeformationLib.ventricle.motion import Motion

ROUNDS = (100, 100, 250, 400, 400, 750)
QUICK_ROUNDS = (100, 100, 300)
"""Unknowns in each round."""
STIFF_ROUNDS = 2
OUT_OF_STEP = 2.0
"""With this many times the expected variance in timing, the last rounds get a curve made for a late wall.

Not with borders, whose errors persist over frames and would pass for one.
"""
MAX_STIFF_BORDERS, MAX_BORDERS = 800, 8000
"""The second is more than a usual study has, since halving those moves EF by up to half a point."""
TAGS_PER_UNKNOWN = 20
UNFOLDING_ROUNDS = 6
SAMPLES, LEARNING_SAMPLES = 200, 16
PRIOR_SAMPLES = 64
"""They serve only the data's share, which needs less precision than an interval."""
SHIFT_SD_MM, KNOWN_SHIFT_SD_MM = 2.0, 0.5
SAME_FRAME_BEATS, NEAR_FRAME_BEATS = 0.02, 0.1
"""Observations this close together in time fix ES, or only give the first guess of it."""
MEDIAN_OF_NORMAL = 0.6745


MAX_CHANGED = 4


class PosteriorFit:
    """The state of one fit. Its constants are the wall's squeeze, the borders' slips, and each slice's shift."""

    def __init__(self, wall: WallConstraints, observations: Observations, clock: Clock) -> None:
        times = observations.study_times(clock)
        clock = _with_lone_frame_as_es(clock, times, SAME_FRAME_BEATS) if clock.rr_ms else clock
        self.wall, self.clock, self.known_shifts = wall, clock, observations.slice_shifts
        self.observations = observations.aligned()
        self.tracks = MarkerTracks.gather(self.observations.markers, wall.spatial.ventricle.frame, clock)
        self.slices = sorted(set(observations.borders.slice_id.tolist()) - {""})
        shift_sd = [KNOWN_SHIFT_SD_MM if name in self.known_shifts else SHIFT_SD_MM for name in self.slices]
        self.constant_sd = np.concatenate([[SQUEEZE_SD], np.ones(BORDER_SLIPS), np.repeat(shift_sd, 3)])
        self.constant_mean = np.append(SQUEEZE, np.zeros(len(self.constant_sd) - 1))
        self.timing = Timing.expected(wall.spatial, _with_lone_frame_as_es(clock, times, NEAR_FRAME_BEATS), times)
        self.unevenness, self.levels, self.outlier_weights = (
            np.ones(3),
            EXPECTED_LEVELS,
            OutlierWeights.none(self.tracks),
        )
        self.markers: MarkerRows | None = None
        self.anchors: Anchors | None = None
        self.motion: Motion
        self.amplitudes: FloatArray
        self.constants: FloatArray
        model = MotionModel(wall.spatial, self.timing, ROUNDS[-1])
        self._adopt(model, np.append(model.prior_mean, self.constant_mean))

    def run(self, rounds: tuple[int, ...], progress: Progress) -> Solution:
        """Iterate to the answer."""
        for index, size in enumerate(rounds):
            progress(index / len(rounds), "Fitting the motion")
            if 0 < index <= STIFF_ROUNDS + 1:
                followed = self.motion.curves(self.timing.knots_ms) @ self.amplitudes
                self.timing = self.timing.following(self.wall.spatial, followed, find_es=self.clock.es_ms is None)
            elif self.unevenness[-1] > OUT_OF_STEP and not len(self.observations.borders):
                self.timing = replace(self.timing, out_of_step=True)
            solution = self._round(MotionModel(self.wall.spatial, self.timing, size), index)
            if index + 1 < len(rounds):
                self._learn(solution, stiff=index < STIFF_ROUNDS)
        held_open = folding = self.wall.near_folds(self.motion)
        for _ in range(UNFOLDING_ROUNDS):
            if not folding.any():
                break
            solution = self._round(solution.model, len(rounds), held_open)
            folding = self.wall.near_folds(self.motion)
            held_open = held_open | folding
        return solution

    def go_on_from(self, earlier: "PosteriorFit") -> Solution:
        """Take one round, with all that a finished fit of nearly the same observations has learned."""
        self.timing, self.unevenness, self.levels = earlier.timing, earlier.unevenness, earlier.levels
        self.motion, self.amplitudes = earlier.motion, earlier.amplitudes
        shared = len(self.constants) if self.slices == earlier.slices else 1 + BORDER_SLIPS
        self.constants[:shared] = earlier.constants[:shared]
        if (
            np.array_equal(self.tracks.label, earlier.tracks.label)
            and self.tracks.seen.shape == earlier.tracks.seen.shape
        ):
            self.outlier_weights = earlier.outlier_weights
        return self._round(MotionModel(self.wall.spatial, self.timing, ROUNDS[-1]), STIFF_ROUNDS)

    def result(self, solution: Solution, with_samples: bool) -> Motion:
        """The motion with all that is known about it."""
        model, shifts = solution.model, dict(self.known_shifts)
        for name, shift in zip(self.slices, self._shifts @ self.motion.ventricle.frame.axes, strict=True):
            shifts[name] = shifts.get(name, 0) + shift
        outliers = tuple(dict.fromkeys(self.tracks.label[self.outlier_weights.named].tolist()))
        motion = self.wall.unfolded(replace(self.motion, clock=self.clock, outliers=outliers, slice_shifts=shifts))
        if not with_samples:
            return motion
        prior = self._wall_equations(model, model.motion(model.prior_mean)).solve(np.ones(3))
        # Drawn with the posterior's random numbers, so that the ratio of their variances is steady.
        prior_fields = model.fields(prior.samples(SAMPLES)[:PRIOR_SAMPLES].astype(np.float32))
        posterior_fields = model.fields(self._draws(solution).astype(np.float32))
        motion = replace(motion, posterior_fields=posterior_fields, prior_fields=prior_fields)
        if len(self.observations.tags):
            return widened(widened(motion, TAG_GAIN), TAG_APEX)
        return widened(motion, GAIN)

    def _draws(self, solution: Solution) -> FloatArray:
        """Of the unknowns (SAMPLES, Z), widened by the slips that markers share."""
        rng, draws = np.random.default_rng(1), solution.samples(SAMPLES)
        if self.markers is None:
            return draws
        shared = np.pad(self.markers.shared_errors(), ((0, len(self.constants)), (0, 0)))
        return draws + rng.standard_normal((SAMPLES, shared.shape[1])) @ solution.base.covariance_times(shared).T

    @property
    def _shifts(self) -> FloatArray:
        return self.constants[1 + BORDER_SLIPS :].reshape(-1, 3)

    def _adopt(self, model: MotionModel, unknowns: FloatArray) -> None:
        self.motion, self.amplitudes = model.motion(unknowns), model.amplitudes(unknowns)
        self.constants = unknowns[len(model.prior_mean) :]

    def _round(self, model: MotionModel, index: int, held_open: BoolArray | None = None) -> Solution:
        equations = self._wall_equations(model, self.motion)
        borders, tags = self.observations.borders, self.observations.tags
        if len(self.tracks):
            self.anchors = self.anchors or Anchors.locate(self.tracks, self.motion)
            self.markers = MarkerRows(self.tracks, self.anchors, model, self.motion, self.levels, self.outlier_weights)
            equations.add(*self.markers.normal_equations())
        if len(borders):
            if index in (0, STIFF_ROUNDS):
                most = MAX_BORDERS if index else MAX_STIFF_BORDERS
                self._borders = BorderRows(thinned(borders, most), self.motion, self.slices)
            planes = self._borders.planes(model, self.motion, self._shifts)
            weight = self._robust(planes, self.constants[1:]) if index else 1.0
            equations.add_planes(planes, weight * self._borders.weights, first_constant=1)
        if len(tags):
            planes = tag_planes(thinned(tags, TAGS_PER_UNKNOWN * model.size), model, self.motion, index >= STIFF_ROUNDS)
            equations.add_planes(planes, self._robust(planes, np.empty(0)) if index else 1.0)
        if held_open is not None:
            equations.add_planes(self.wall.opening_planes(self.motion, model.mode_counts[0], held_open))
        solution = equations.solve(self.unevenness)
        self._adopt(model, solution.mean)
        return solution

    def _wall_equations(self, model: MotionModel, motion: Motion) -> Equations:
        equations = Equations(model, self.constant_mean, self.constant_sd)
        equations.add_planes(self.wall.volume_planes(motion, model.mode_counts[0]))
        return equations

    def _robust(self, planes: Planes, constants: FloatArray) -> FloatArray:
        """Weights from how far each plane lies from the last round's motion, compared with the typical plane."""
        count = min(planes.modes.shape[1], self.amplitudes.shape[1])
        rows, terms = replace(planes, modes=planes.modes[:, :count]).constraints(self.motion.curves)
        residual = rows.residual_mm(terms, np.append(self.amplitudes[:, :count], constants))
        return robust_weight(rows, residual / max(np.median(np.abs(residual) / planes.sd_mm) / MEDIAN_OF_NORMAL, 1))

    def _learn(self, solution: Solution, stiff: bool) -> None:
        if not stiff:
            self.unevenness = solution.favored_unevenness()
        if self.markers is None:
            return
        self.outlier_weights = self.markers.judged(solution.mean)
        levels = self.markers.learned_levels(solution.samples(LEARNING_SAMPLES), self.outlier_weights)
        if stiff:
            # What a stiff model cannot follow looks like drift. Only jitter beyond the expected is surely noise.
            self.levels, self.anchors = np.append(max(levels[0], self.levels[0]), self.levels[1:]), None
        else:
            self.levels, self.anchors = levels, self.markers.anchored(solution.mean, self.outlier_weights)


def _with_lone_frame_as_es(clock: Clock, times_ms: FloatArray, spread_beats: float) -> Clock:
    """A study of two frames is nearly always of ED and ES, provided that the second could be ES."""
    others = clock.since_ed(times_ms[clock.gap_ms(times_ms, clock.ed_ms) > 0.05 * clock.beat_ms])
    if clock.es_ms is not None or not len(others) or np.ptp(others) > spread_beats * clock.beat_ms:
        return clock
    plausible = clock.rr_ms is None or 0.6 < others.mean() / clock.systole_ms < 1.6
    es_ms = float(clock.ed_ms + others.mean())
    return replace(clock, es_ms=es_ms % clock.rr_ms if clock.rr_ms else es_ms) if plausible else clock


@dataclass(frozen=True, eq=False)
class FinishedFit:
    """A finished fit of `observations` on a `clock`, and the `motion` that it gave."""

    fit: PosteriorFit
    solution: Solution
    observations: Observations
    clock: Clock
    motion: Motion
    _dragged: dict[tuple[str, ...], MarkerRows | None] = field(default_factory=dict)
    """The fit's own rows of the markers that were changed, which every move of a drag takes away again."""

    def updated(self, observations: Observations) -> Motion | None:
        """The motion with a few markers moved, added or removed; None if more has changed. It has no samples."""
        if not _same_but_for_markers(observations, self.observations):
            return None
        changed = sorted({label for label, _ in _rows_by_label(observations.markers) ^ self._rows_by_label})
        if len(changed) > MAX_CHANGED:
            return None
        markers = observations.markers.select(np.isin(observations.markers.label, changed))
        if (key := tuple(changed)) not in self._dragged:
            self._dragged[key] = self._old_rows(changed)
        old = self._dragged[key]
        new = self._new_rows(markers.shifted(observations.slice_shifts), old)
        mean = self._exchanged([(sign, rows) for sign, rows in ((1, new), (-1, old)) if rows is not None])
        outliers = [label for label in self.motion.outliers if label not in changed]
        outliers += [] if new is None else new.tracks.label[new.outlier_weights.named].tolist()
        moved = replace(self.motion, fields=self.solution.model.fields(mean), outliers=tuple(outliers))
        return self.fit.wall.unfolded(replace(moved, posterior_fields=None, prior_fields=None))

    @cached_property
    def _rows_by_label(self) -> set[tuple[str, bytes]]:
        return _rows_by_label(self.observations.markers)

    def _old_rows(self, labels: list[str]) -> MarkerRows | None:
        chosen = np.flatnonzero(np.isin(self.fit.tracks.label, labels))
        return self.fit.markers.of_markers(chosen) if self.fit.markers and len(chosen) else None

    def _new_rows(self, markers: Markers, old: MarkerRows | None) -> MarkerRows | None:
        fit, model = self.fit, self.solution.model
        tracks = MarkerTracks.gather(markers, fit.motion.ventricle.frame, fit.clock)
        if not len(tracks):
            return None
        unmoved = old is not None and np.array_equal(tracks.at_ed(fit.clock)[0], old.tracks.at_ed(fit.clock)[0])
        anchors = old.anchors if old and unmoved else Anchors.locate(tracks, fit.motion)
        rows = MarkerRows(tracks, anchors, model, fit.motion, fit.levels, OutlierWeights.none(tracks))
        outlier_weights = rows.judged(self.solution.mean)
        return replace(rows, outlier_weights=outlier_weights) if outlier_weights.named.any() else rows

    def _exchanged(self, changes: list[tuple[int, MarkerRows]]) -> FloatArray:
        """The posterior mean with rows added (1) or taken away (-1), by Woodbury's identity."""
        base, mean = self.solution.base, self.solution.mean
        if not changes:
            return mean
        roots, information, signs = [], np.zeros(len(mean)), []
        for sign, rows in changes:
            root, own_information = rows.low_rank()
            roots.append(np.pad(root, ((0, len(mean) - len(root)), (0, 0))))
            information[: len(root)] += sign * own_information
            signs += [sign] * root.shape[1]
        root = np.hstack(roots)
        spread, shifted_mean = base.covariance_times(root), mean + base.covariance_times(information)
        return shifted_mean - spread @ np.linalg.solve(np.diag(signs) + root.T @ spread, root.T @ shifted_mean)


def _rows_by_label(markers: Markers) -> set[tuple[str, bytes]]:
    """Each label with its rows, as bytes, which a set can compare."""
    order = np.lexsort((markers.time_ms, markers.label))
    labels, starts = np.unique(markers.label[order], return_index=True)
    columns = [markers.time_ms, markers.sd_mm, markers.along_sd_mm, markers.pinned, markers.position, markers.normal]
    rows = np.column_stack([*columns, markers.slip_sd_mm, markers.along])[order]
    return {(label, own.tobytes()) for label, own in zip(labels.tolist(), np.split(rows, starts)[1:], strict=True)}


def _same_but_for_markers(first: Observations, second: Observations) -> bool:
    shifts, other_shifts = first.slice_shifts, second.slice_shifts
    same_shifts = shifts.keys() == other_shifts.keys() and all(
        np.array_equal(shifts[k], other_shifts[k]) for k in shifts
    )
    return same_shifts and _same(first.borders, second.borders) and _same(first.tags, second.tags)


def _same(first: Points, second: Points) -> bool:
    names = [column.name for column in fields(first)]
    return first is second or all(getattr(first, name).tobytes() == getattr(second, name).tobytes() for name in names)
