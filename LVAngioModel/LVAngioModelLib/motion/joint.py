"""The default fit: one periodic field, from all views at their true phases."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from LVAngioModelLib.mesh.outlines import BorderFinder, Outlines, Silhouettes
from LVAngioModelLib.mesh.silhouette import extract_silhouettes
from LVAngioModelLib.mesh.ventricle import BeatingMesh, VentricleMesh
from LVAngioModelLib.motion.drift import SUPERIOR, drift_terms
from LVAngioModelLib.motion.field import MODE_COUNTS, MotionField
from LVAngioModelLib.motion.modes import spatial_modes
from LVAngioModelLib.motion.tangents import border_offsets_mm, border_weights, tangent_planes
from LVAngioModelLib.motion.values import PHASE_COUNT, MotionFit, PhasedViews
from LVCommon.arrays import FloatArray
from LVCommon.solver.posterior import Posterior, Prior, solve
from LVCommon.surfaces import vertex_normals

SOLVES_PER_STEP = 2
DRAW_COUNT = 24

# Errors that all views share leave no residual, so the posterior cannot know of them.
EDGE_SD_MM = 0.3
"""Where on the blurred rim of the blood pool the border is put."""
MOTION_GAIN_SD = 0.04
"""The subtracted background keeps a trace of the wall's mean place, which draws borders towards it."""


@dataclass(frozen=True)
class Step:
    """One search for borders, and the fit to them."""

    reach_mm: float
    most_modes: int = MODE_COUNTS[0]


STEPS = (Step(14, 14), Step(10, 60), Step(7), Step(5), Step(4))
"""From stiff and far-reaching to supple and near, so that a false border cannot capture the wall early."""

QUICK_STEPS = (Step(7), Step(4))


def iterate_joint(
    static: VentricleMesh,
    views: PhasedViews,
    find_borders: BorderFinder,
    start: MotionFit | None = None,
    steps: Sequence[Step] = STEPS,
) -> Iterator[MotionFit]:
    """Yield the fit after each step; the last has draws. `start` is an earlier fit of these views, to go on from."""
    modes, drifts = spatial_modes(static, MODE_COUNTS[0]), drift_terms(views)
    heart = start.heart if start else BeatingMesh(static, np.repeat(static.vertices[None], PHASE_COUNT, axis=0))
    drift_mm = start.drift_mm if start else np.zeros(len(drifts))
    for number, step in enumerate(steps, start=1):
        field = MotionField.following(heart, modes, step.most_modes)
        silhouettes = fitted_silhouettes(heart, drift_mm, views)
        outlines = find_borders(silhouettes, step.reach_mm)
        posterior = _fit_field(field, drifts, views.phases, silhouettes, outlines)
        heart = BeatingMesh(static, static.vertices + field.displacements(posterior.mean, heart.phases))
        drift_mm = drifts @ posterior.mean[field.mode_counts.sum() :]
        fit = MotionFit(heart, outlines, drift_mm)
        yield fit if number < len(steps) else replace(fit, draws=_draws(heart, field, posterior))


def fitted_silhouettes(heart: BeatingMesh, drift_mm: FloatArray, views: PhasedViews) -> Silhouettes:
    """The model's outline in each view, at that view's phase and (B,) drift."""
    vertices = heart.at(views.phases) + drift_mm[:, None, None] * SUPERIOR
    return extract_silhouettes(heart.mesh, views.matrices, vertices, views.indices)


def _fit_field(
    field: MotionField, drifts: FloatArray, phases: FloatArray, silhouettes: Silhouettes, outlines: Outlines
) -> Posterior:
    planes = tangent_planes(silhouettes, outlines, field.modes.fields, drifts)
    sds = np.append(field.prior_sd, np.ones(drifts.shape[1]))
    prior = Prior(np.zeros(len(sds)), np.diag(sds**-2.0))
    residuals = border_offsets_mm(silhouettes, outlines)
    for _ in range(SOLVES_PER_STEP):
        weights = border_weights(residuals, outlines).ravel()
        posterior = solve(planes, field.time_terms(phases), prior, 0, weights, field.mode_counts)
        residuals = posterior.residual_mm.reshape(residuals.shape)
    return posterior


def _draws(heart: BeatingMesh, field: MotionField, posterior: Posterior) -> FloatArray:
    """(S, P, V, 3) beats from the posterior, each with its own share of the errors that all views have in common."""
    beats = heart.mesh.vertices + field.displacements(
        posterior.samples(DRAW_COUNT, np.random.default_rng(0)), heart.phases
    )
    # Points on a circle have exactly unit variance and no correlation, which so few random ones would not.
    angles = 2 * np.pi * np.arange(DRAW_COUNT)[:, None, None, None] / DRAW_COUNT
    edge = EDGE_SD_MM * vertex_normals(heart.vertices, heart.mesh.faces)
    gain = MOTION_GAIN_SD * (heart.vertices - heart.vertices.mean(axis=0))
    return beats + np.sqrt(2) * (np.cos(angles) * edge + np.sin(angles) * gain)
