"""The Gaussian posterior of a field given plane constraints, with wrong measurements weighted down."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import cho_solve, cholesky, solve_triangular

from LVCommon.arrays import FloatArray
from LVCommon.solver.constraints import PlaneConstraints

STUDENT_DEGREES_OF_FREEDOM = 4.0


@dataclass(frozen=True, eq=False)
class Prior:
    """`mean`, shape (Z,), and `precision`, shape (Z, Z), of the Z = M * K + Q unknowns."""

    mean: FloatArray
    precision: FloatArray


@dataclass(frozen=True, eq=False)
class Posterior:
    """The fitted unknowns, the lower Cholesky `factor` of their precision, and each row's residual and weight."""

    mean: FloatArray
    factor: FloatArray
    residual_mm: FloatArray
    weight: FloatArray

    def samples(self, count: int, rng: np.random.Generator) -> FloatArray:
        """Draws of the unknowns, shape (count, Z)."""
        noise = rng.standard_normal((len(self.mean), count))
        return self.mean + solve_triangular(self.factor, noise, lower=True, trans="T", check_finite=False).T

    def standard_deviation(self, gradients: FloatArray) -> FloatArray:
        """Of G linear functions of the unknowns, given as shape (G, Z)."""
        return np.linalg.norm(solve_triangular(self.factor, gradients.T, lower=True, check_finite=False), axis=0)


def solve(
    constraints: PlaneConstraints,
    time_terms: FloatArray,
    prior: Prior,
    reweightings: int = 2,
    weight: FloatArray | None = None,
) -> Posterior:
    """Fit under Student-t noise by iteratively reweighted least squares.

    Parameters
    ----------
    time_terms : (T, M) array
        The time basis at each time that the constraints refer to.
    reweightings : int
        Fits after the first; 0 is plain least squares.
    weight : (N,) array, optional
        Weights for the first fit, say `robust_weight` of an earlier linearisation.
    """
    weight = np.ones(len(constraints.sd_mm)) if weight is None else weight
    for _ in range(reweightings + 1):
        precision, information = normal_equations(constraints, time_terms, weight)
        precision += prior.precision
        factor = cholesky(precision.T, lower=True, overwrite_a=True, check_finite=False)
        mean = cho_solve((factor, True), information + prior.precision @ prior.mean, check_finite=False)
        posterior = Posterior(mean, factor, constraints.residual_mm(time_terms, mean), weight)
        weight = robust_weight(constraints, posterior.residual_mm)
    return posterior


def robust_weight(constraints: PlaneConstraints, residual_mm: FloatArray) -> FloatArray:
    """Student-t weights, shape (N,), at most 1 and equal within each group."""
    _, group = np.unique(constraints.group, return_inverse=True)
    squares = np.bincount(group, (residual_mm / constraints.sd_mm) ** 2)
    weight = (STUDENT_DEGREES_OF_FREEDOM + np.bincount(group)) / (STUDENT_DEGREES_OF_FREEDOM + squares)
    return np.where(constraints.group < 0, 1.0, np.minimum(weight, 1.0)[group])


def normal_equations(
    constraints: PlaneConstraints, time_terms: FloatArray, weight: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """The data's precision, shape (Z, Z), and information vector, shape (Z,).

    Rows at one time share their time terms, so they are summed over K spatial modes before time multiplies the size.
    """
    term_count, mode_count = time_terms.shape[1], constraints.modes.shape[1]
    size, constant_count = term_count * mode_count, constraints.constants.shape[1]
    scale = (np.sqrt(weight) / constraints.sd_mm)[:, None]
    modes = constraints.modes * scale
    others = np.column_stack([constraints.constants, constraints.distance_mm]) * scale

    terms = time_terms[[time for time, _ in constraints.rows_by_time]]
    grams = np.empty((len(terms), mode_count, mode_count))
    crosses = np.empty((len(terms), mode_count, constant_count + 1))
    for index, (_, rows) in enumerate(constraints.rows_by_time):
        block = modes[rows]
        grams[index], crosses[index] = block.T @ block, block.T @ others[rows]

    precision = np.empty((size + constant_count, size + constant_count))
    blocks = [slice(term * mode_count, (term + 1) * mode_count) for term in range(term_count)]
    first, second = np.triu_indices(term_count)
    for row, column, gram in zip(
        first, second, np.tensordot(terms[:, first] * terms[:, second], grams, (0, 0)), strict=True
    ):
        precision[blocks[row], blocks[column]] = precision[blocks[column], blocks[row]] = gram
    border = np.vstack([np.tensordot(terms, crosses, (0, 0)).reshape(size, -1), others[:, :-1].T @ others])
    precision[:, size:] = border[:, :-1]
    precision[size:] = border[:, :-1].T
    return precision, border[:, -1]
