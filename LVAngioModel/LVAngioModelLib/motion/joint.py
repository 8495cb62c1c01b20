"""The default fit: one periodic field, which touches the plane of each border point at that view's own phase."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse import csr_array

from LVAngioModelLib.mesh.outlines import BorderFinder, Outlines, Silhouettes, border_offsets_mm
from LVAngioModelLib.mesh.silhouette import extract_silhouettes
from LVAngioModelLib.mesh.ventricle import BeatingMesh, VentricleMesh
from LVAngioModelLib.motion.field import MODE_COUNTS, MotionField, spatial_modes
from LVAngioModelLib.motion.uncertainty import draw_beats
from LVAngioModelLib.motion.views import PHASE_COUNT, SUPERIOR, MotionFit, PhasedViews, drift_terms
from LVCommon.arrays import FloatArray
from LVCommon.solver.constraints import PlaneConstraints
from LVCommon.solver.posterior import Posterior, Prior, solve

SOLVES_PER_STEP = 2


MIN_SCATTER_MM = 0.3
"""A pixel, and what a smooth model leaves out of a real wall."""

SD_PER_MEDIAN = 1.4826
OUTLIER_SCATTERS = 2.4
"""A point this many robust standard deviations off counts half (Cauchy's weight at 95% efficiency)."""

CORRELATED_POINTS = 6.0
"""Errors run along an outline, so this many neighboring points are worth one."""

INDEPENDENT_VIEWS = 133
"""More views than this see the same ribs and the same faults again, and add little."""

DRAWN_WEIGHT = 5.0
DRAWN_TOLERANCE_MM = 6.0


@dataclass(frozen=True)
class Step:
    """One search for borders, and the fit to them."""

    reach_mm: float
    most_modes: int = MODE_COUNTS[0]
    views_per_beat: float = np.inf
    """About so many are read, which is enough for a step whose fit only guides the next search."""


STEPS = (Step(14, 14, 9), Step(10, 60, 9), Step(7, views_per_beat=13), Step(5, views_per_beat=13), Step(4))
"""From stiff and far-reaching to supple and near, so that a false border cannot capture the wall early."""

QUICK_STEPS = (Step(7), Step(4))
STEPS_ON_ALL_VIEWS = tuple(replace(step, views_per_beat=np.inf) for step in STEPS)
"""These two suit a sweep with drawn outlines, which may lie on any view."""


def iterate_joint(
    static: VentricleMesh,
    views: PhasedViews,
    find_borders: BorderFinder,
    start: MotionFit | None = None,
    steps: Sequence[Step] = STEPS_ON_ALL_VIEWS,
) -> Iterator[MotionFit]:
    """Yield the fit after each step; the last has draws. `start` is an earlier fit of these views, to go on from."""
    modes, drifts = spatial_modes(static, MODE_COUNTS[0]), drift_terms(views)
    heart = start.heart if start else BeatingMesh(static, np.repeat(static.vertices[None], PHASE_COUNT, axis=0))
    drift_mm = start.drift_mm if start else np.zeros(len(drifts))
    for number, step in enumerate(steps, start=1):
        field = MotionField.following(heart, modes, step.most_modes)
        stride = max(round(views.views_per_beat / step.views_per_beat), 1)
        rows = slice(number % stride, None, stride)
        silhouettes = fitted_silhouettes(heart, drift_mm[rows], views.select(rows))
        outlines = find_borders(silhouettes, step.reach_mm)
        posterior = _fit_field(field, drifts[rows], views.phases[rows], silhouettes, outlines, stride)
        heart = BeatingMesh(static, static.vertices + field.displacements(posterior.mean, heart.phases))
        drift_mm = drifts @ posterior.mean[field.mode_counts.sum() :]
        if number < len(steps):
            yield MotionFit(heart, outlines, drift_mm)
        else:
            relaxed = heart.vertices[heart.volumes_ml.argmax()]
            heart = replace(heart, vertices=relaxed + (heart.vertices - relaxed) / (1 - outlines.missed_motion))
            yield MotionFit(heart, outlines, drift_mm, draw_beats(heart, field, posterior, outlines))


def fitted_silhouettes(heart: BeatingMesh, drift_mm: FloatArray, views: PhasedViews) -> Silhouettes:
    """The model's outline in each view, at that view's phase and (B,) drift."""
    vertices = heart.at(views.phases) + drift_mm[:, None, None] * SUPERIOR
    return extract_silhouettes(heart.mesh, views.matrices, vertices, views.indices)


def _fit_field(
    field: MotionField,
    drifts: FloatArray,
    phases: FloatArray,
    silhouettes: Silhouettes,
    outlines: Outlines,
    stride: int,
) -> Posterior:
    """Each view stands for `stride` of the sweep's."""
    planes = tangent_planes(silhouettes, outlines, field.modes.fields, drifts)
    sds = np.append(field.prior_sd, np.ones(drifts.shape[1]))
    prior = Prior(np.zeros(len(sds)), np.diag(sds**-2.0))
    residuals = border_offsets_mm(silhouettes, outlines)
    for _ in range(SOLVES_PER_STEP):
        weights = border_weights(residuals, outlines, stride).ravel()
        posterior = solve(planes, field.time_terms(phases), prior, 0, weights, field.mode_counts)
        residuals = posterior.residual_mm.reshape(residuals.shape)
    return posterior


def tangent_planes(
    silhouettes: Silhouettes, outlines: Outlines, fields: FloatArray, drifts: FloatArray
) -> PlaneConstraints:
    """A row for each of the B * N points, on (V, 3, K) fields that displace the static mesh and (B, Q) drifts."""
    lines = np.concatenate([silhouettes.normals, -np.sum(silhouettes.normals * outlines.pixels, -1, keepdims=True)], -1)
    planes = lines @ silhouettes.matrices
    planes /= np.linalg.norm(planes[..., :3], axis=-1, keepdims=True)
    distances = -np.sum(planes[..., :3] * silhouettes.sample(silhouettes.mesh.vertices), axis=-1) - planes[..., 3]

    count = distances.size
    fractions = np.stack([1 - silhouettes.fractions, silhouettes.fractions], axis=-1)
    entries, columns = fractions[..., None] * planes[..., None, :3], 3 * silhouettes.ends[..., None] + np.arange(3)
    along_normals = csr_array((entries.ravel(), columns.ravel(), 6 * np.arange(count + 1)), (count, 3 * len(fields)))
    return PlaneConstraints(
        modes=along_normals @ fields.reshape(-1, fields.shape[-1]),
        time_index=np.repeat(np.arange(len(distances)), distances.shape[1]),
        distance_mm=distances.ravel(),
        sd_mm=np.ones(count),
        group=np.arange(count),
        constants=((planes[..., :3] @ SUPERIOR)[..., None] * drifts[:, None]).reshape(count, drifts.shape[1]),
    )


def border_weights(residuals_mm: FloatArray, outlines: Outlines, stride: int = 1) -> FloatArray:
    """(B, N) one over the variance of each border point, from its confidence and from how well the points agree."""
    found = outlines.confidence > 0
    if not found.any():
        return outlines.confidence
    typical = np.quantile(np.abs(residuals_mm[found]), 0.5, weights=outlines.confidence[found], method="inverted_cdf")
    scatter = np.hypot(SD_PER_MEDIAN * typical, MIN_SCATTER_MM)
    # An outline that someone drew among detected ones corrects them, so they must not outvote it.
    corrects = (np.isin(outlines.views, outlines.drawn) & (len(outlines.drawn) < len(outlines.views)))[:, None]
    tolerance = np.where(corrects, DRAWN_TOLERANCE_MM, 0) + OUTLIER_SCATTERS * scatter
    trust = np.where(corrects, DRAWN_WEIGHT, 1.0) * outlines.confidence / (1 + (residuals_mm / tolerance) ** 2)
    return trust / (scatter**2 * CORRELATED_POINTS * max(len(trust) / INDEPENDENT_VIEWS, 1 / stride))
