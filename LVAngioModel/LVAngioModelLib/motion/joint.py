"""The default fit: one periodic field, from all views at their true phases."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from LVAngioModelLib.mesh.outlines import BorderFinder
from LVAngioModelLib.mesh.silhouette import extract_silhouettes
from LVAngioModelLib.mesh.ventricle import BeatingMesh, VentricleMesh
from LVAngioModelLib.motion.field import MODE_COUNTS, MotionField
from LVAngioModelLib.motion.modes import spatial_modes
from LVAngioModelLib.motion.tangents import border_offsets_mm, border_weights, tangent_planes
from LVAngioModelLib.motion.values import PHASE_COUNT, MotionFit, PhasedViews
from LVCommon.solver.posterior import Prior, solve

DRAW_COUNT = 24
SOLVES_PER_STEP = 2


@dataclass(frozen=True)
class Step:
    """One search for borders, and the fit to them."""

    reach_mm: float
    most_modes: int


STEPS = (Step(14, 14), Step(10, 60), Step(7, 160), Step(5, 160), Step(4, 160))
"""From stiff and far-reaching to supple and near, so that a false border cannot capture the wall early."""


def iterate_joint(
    static: VentricleMesh,
    views: PhasedViews,
    find_borders: BorderFinder,
    start: BeatingMesh | None = None,
    steps: Sequence[Step] = STEPS,
) -> Iterator[MotionFit]:
    """Yield the fit after each step; the last has posterior draws. `start` is an earlier fit to go on from."""
    modes = spatial_modes(static, MODE_COUNTS[0])
    heart = start or BeatingMesh(static, np.repeat(static.vertices[None], PHASE_COUNT, axis=0))
    for number, step in enumerate(steps, start=1):
        field = MotionField.following(heart, modes, step.most_modes)
        silhouettes = extract_silhouettes(static, views.matrices, heart.at(views.phases), views.indices)
        outlines = find_borders(silhouettes, step.reach_mm)
        planes = tangent_planes(silhouettes, outlines, field.modes.fields)
        prior = Prior(np.zeros(len(field.prior_sd)), np.diag(field.prior_sd**-2.0))
        residuals = border_offsets_mm(silhouettes, outlines)
        for _ in range(SOLVES_PER_STEP):
            weights = border_weights(residuals, outlines).ravel()
            posterior = solve(planes, field.time_terms(views.phases), prior, 0, weights, field.mode_counts)
            residuals = posterior.residual_mm.reshape(residuals.shape)
        heart = BeatingMesh(static, static.vertices + field.displacements(posterior.mean, heart.phases))
        draws = None
        if number == len(steps):
            draws = static.vertices + field.displacements(
                posterior.samples(DRAW_COUNT, np.random.default_rng(0)), heart.phases
            )
        yield MotionFit(heart, outlines, draws)
