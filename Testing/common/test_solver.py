"""The structured solver against plain dense algebra."""

from dataclasses import replace

import numpy as np
import pytest

from LVCommon.solver.constraints import PlaneConstraints
from LVCommon.solver.posterior import Prior, solve
from LVCommon.solver.time_basis import fourier_terms

ROWS, MODES, CONSTANTS, TIMES = 400, 6, 2, 11


@pytest.fixture
def problem():
    rng = np.random.default_rng(0)
    time_terms = fourier_terms(rng.random(TIMES), 2)
    modes, constants = rng.normal(size=(ROWS, MODES)), rng.normal(size=(ROWS, CONSTANTS))
    time_index = rng.integers(TIMES, size=ROWS)
    design = np.hstack([(time_terms[time_index][:, :, None] * modes[:, None]).reshape(ROWS, -1), constants])
    truth, sd = rng.normal(size=design.shape[1]), rng.uniform(0.05, 0.2, ROWS)
    distance = design @ truth + sd * rng.normal(size=ROWS)
    constraints = PlaneConstraints(modes, time_index, distance, sd, np.arange(ROWS) // 2, constants)
    return constraints, time_terms, Prior(np.full(len(truth), 0.1), np.eye(len(truth))), design, truth


def test_least_squares_matches_dense_algebra(problem):
    constraints, time_terms, prior, design, _ = problem
    weighted = design.T / constraints.sd_mm**2
    covariance = np.linalg.inv(weighted @ design + prior.precision)
    posterior = solve(constraints, time_terms, prior, reweightings=0)
    np.testing.assert_allclose(posterior.mean, covariance @ (weighted @ constraints.distance_mm + prior.mean))
    spread = np.sqrt(covariance.diagonal())
    np.testing.assert_allclose(posterior.variances(), spread**2)
    np.testing.assert_allclose(posterior.leading_covariance(2), posterior.covariance()[:2, :2])
    np.testing.assert_allclose(posterior.samples(4000, np.random.default_rng(1)).std(axis=0), spread, rtol=0.06)


def test_wrong_groups_lose_their_weight(problem):
    constraints, time_terms, prior, _, truth = problem
    wrong = constraints.group % 10 == 0
    spoilt = replace(constraints, distance_mm=constraints.distance_mm + 10 * wrong)
    posterior = solve(spoilt, time_terms, prior, reweightings=8)
    assert posterior.weight[wrong].max() < 0.01
    assert np.abs(posterior.mean - truth).max() < 0.1
