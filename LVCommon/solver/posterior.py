"""The Gaussian posterior of a field given plane constraints, with wrong measurements weighted down."""

from dataclasses import dataclass
from functools import partial, reduce
from operator import iadd

import numpy as np
from scipy.linalg import cho_solve, cholesky, lapack, solve_triangular

from LVCommon.arrays import FloatArray, IntArray
from LVCommon.solver.constraints import PlaneConstraints
from LVCommon.threads import thread_pool

STUDENT_DEGREES_OF_FREEDOM = 4.0
GRAM_VALUES_AT_ONCE = 1_000_000
ROWS_AT_ONCE = 4500
"""Larger sums are split among threads, in parts that stay in the processor's cache."""


@dataclass(frozen=True, eq=False)
class Prior:
    """`mean`, shape (Z,), and `precision`, shape (Z, Z), of the Z = M * K + Q unknowns."""

    mean: FloatArray
    precision: FloatArray


@dataclass(frozen=True, eq=False)
class Gaussian:
    """The `mean` of the unknowns, shape (Z,), and the lower Cholesky `factor` of their precision."""

    mean: FloatArray
    factor: FloatArray

    @staticmethod
    def from_precision(precision: FloatArray, information: FloatArray) -> "Gaussian":
        """Solve ``precision @ mean = information``. The matrix is overwritten."""
        factor = cholesky(precision.T, lower=True, overwrite_a=True, check_finite=False)
        return Gaussian(cho_solve((factor, True), information, check_finite=False), factor)

    def covariance_times(self, vectors: FloatArray) -> FloatArray:
        """The covariance applied to `vectors`, shape (Z, ...)."""
        return cho_solve((self.factor, True), vectors, check_finite=False)

    def covariance(self) -> FloatArray:
        """Shape (Z, Z)."""
        lower = np.tril(lapack.dpotri(self.factor, lower=True)[0])
        return lower + np.tril(lower, -1).T

    def samples(self, count: int, rng: np.random.Generator) -> FloatArray:
        """Draws of the unknowns, shape (count, Z)."""
        noise = rng.standard_normal((len(self.mean), count))
        return self.mean + solve_triangular(self.factor, noise, lower=True, trans="T", check_finite=False).T

    def leading_covariance(self, count: int) -> FloatArray:
        """Of the first `count` unknowns, shape (count, count)."""
        root = solve_triangular(self.factor, np.eye(count, len(self.mean)).T, lower=True, check_finite=False)
        return root.T @ root

    def variances(self) -> FloatArray:
        """Shape (Z,)."""
        root, _ = lapack.dtrtri(self.factor, lower=True)
        return np.einsum("ij,ij->j", root, root)


@dataclass(frozen=True, eq=False)
class Posterior(Gaussian):
    """The fitted unknowns, with each row's residual and weight."""

    residual_mm: FloatArray
    weight: FloatArray


def solve(
    constraints: PlaneConstraints,
    time_terms: FloatArray,
    prior: Prior,
    reweightings: int = 2,
    weight: FloatArray | None = None,
    mode_counts: IntArray | None = None,
) -> Posterior:
    """Fit under Student-t noise by iteratively reweighted least squares.

    Parameters
    ----------
    time_terms : (T, M) array
        The time basis at each time that the constraints refer to.
    reweightings : int
        Fits after the first; 0 is plain least squares.
    weight : (N,) array, optional
        Weights for the first fit, say `robust_weight` of an earlier linearization.
    mode_counts : (M,) array, optional
        As in `normal_equations`.
    """
    weight = np.ones(len(constraints.sd_mm)) if weight is None else weight
    for _ in range(reweightings + 1):
        precision, information = normal_equations(constraints, time_terms, weight, mode_counts)
        fit = Gaussian.from_precision(precision + prior.precision, information + prior.precision @ prior.mean)
        posterior = Posterior(fit.mean, fit.factor, constraints.residual_mm(time_terms, fit.mean, mode_counts), weight)
        weight = robust_weight(constraints, posterior.residual_mm)
    return posterior


def robust_weight(constraints: PlaneConstraints, residual_mm: FloatArray) -> FloatArray:
    """Student-t weights, shape (N,), at most 1 and equal within each group."""
    _, group = np.unique(constraints.group, return_inverse=True)
    squares = np.bincount(group, (residual_mm / constraints.sd_mm) ** 2)
    weight = (STUDENT_DEGREES_OF_FREEDOM + np.bincount(group)) / (STUDENT_DEGREES_OF_FREEDOM + squares)
    return np.where(constraints.group < 0, 1.0, np.minimum(weight, 1.0)[group])


def normal_equations(
    constraints: PlaneConstraints, time_terms: FloatArray, weight: FloatArray, mode_counts: IntArray | None = None
) -> tuple[FloatArray, FloatArray]:
    """The data's precision, shape (Z, Z), and information vector, shape (Z,).

    Rows at one time share their time terms, so they are summed over K spatial modes before time multiplies the size.
    With `mode_counts`, shape (M,) and never rising, time term m has unknowns for only that many leading modes.
    """
    mode_count, constant_count = constraints.modes.shape[1], constraints.constants.shape[1]
    counts = np.full(time_terms.shape[1], mode_count) if mode_counts is None else mode_counts
    moments, scale = constraints.rows_by_time, np.sqrt(weight) / constraints.sd_mm
    gram_values = len(moments) * counts[0] * counts[1:].max(initial=0)
    parts = int(max(gram_values / GRAM_VALUES_AT_ONCE, len(scale) / ROWS_AT_ONCE)) + 1
    summed = partial(_sums_over_moments, constraints, time_terms, scale, counts)
    if parts == 1:
        first, border, *strips = summed(moments)
    else:
        with thread_pool() as pool:
            sums = pool.map(summed, [moments[start::parts] for start in range(min(parts, len(moments)))])
            first, border, *strips = reduce(lambda total, more: list(map(iadd, total, more)), sums)

    blocks, size, used = term_blocks(counts), counts.sum(), np.arange(counts[0]) < counts[:, None]
    precision = np.empty((size + constant_count, size + constant_count))
    precision[blocks[0], blocks[0]] = first
    for term, padded_strip in enumerate(strips, start=1):
        strip = padded_strip.reshape(term + 1, counts[term], counts[0]).swapaxes(1, 2)[used[: term + 1]]
        precision[: len(strip), blocks[term]], precision[blocks[term], : len(strip)] = strip, strip.T
    precision[:, size:] = border[:, :-1]
    precision[size:] = border[:, :-1].T
    return precision, border[:, -1]


def _sums_over_moments(
    constraints: PlaneConstraints,
    time_terms: FloatArray,
    scale: FloatArray,
    counts: IntArray,
    moments: list[tuple[int, IntArray]],
) -> list[FloatArray]:
    """The parts of the normal equations that some of `PlaneConstraints.rows_by_time` give, each row times its `scale`.

    They are the first term's own block; the constants' columns and the information; and for each later term, its
    products with the terms up to itself, (terms, its modes * all modes).
    """
    rows = np.concatenate([np.empty(0, int), *(own for _, own in moments)])
    modes = constraints.modes[rows, : counts[0]]
    modes *= scale[rows, None]
    others = np.column_stack([constraints.constants[rows], constraints.distance_mm[rows]]) * scale[rows, None]
    terms = time_terms[[time for time, _ in moments]]
    grams = np.empty((len(terms), counts[1:].max(initial=0), counts[0]))
    crosses = np.empty((len(terms), counts[0], others.shape[1]))
    for gram, cross, own in zip(grams, crosses, term_blocks([len(own) for _, own in moments]), strict=True):
        np.matmul(modes[own, : len(gram)].T, modes[own], out=gram)
        np.matmul(modes[own].T, others[own], out=cross)

    flat_grams = grams.reshape(len(terms), grams.shape[1] * counts[0])
    strips = [
        (terms[:, : term + 1] * terms[:, term, None]).T @ flat_grams[:, : counts[term] * counts[0]]
        for term in range(1, len(counts))
    ]
    used = np.arange(counts[0]) < counts[:, None]
    border = np.vstack([np.tensordot(terms, crosses, (0, 0))[used], others[:, :-1].T @ others])
    modes *= time_terms[constraints.time_index[rows], :1]
    return [modes.T @ modes, border, *strips]


def term_blocks(mode_counts: IntArray | list[int]) -> list[slice]:
    """Where each time term's unknowns lie."""
    return [slice(end - count, end) for count, end in zip(mode_counts, np.cumsum(mode_counts), strict=True)]
