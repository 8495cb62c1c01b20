"""One linear step of the posterior method: gather constraints, then solve under the mixture prior."""

from dataclasses import dataclass

import numpy as np

from LVCommon.arrays import FloatArray
from LVCommon.solver.posterior import Gaussian, normal_equations
from LVDeformationLib.motion.model import Model
from LVDeformationLib.motion.planes import Planes
from LVDeformationLib.motion.scars import ScarBelief

UNEVENNESS_RANGE = (0.15, 30.0)
UNEVENNESS_WEIGHT = 2.0
"""The expected unevenness counts as this many well-determined unknowns."""


@dataclass(frozen=True, eq=False)
class Solution:
    """The posterior of Z unknowns: the model's, then the constants.

    Attributes
    ----------
    base
        The posterior were there no scar.
    response : (Z, K) array
        What a scar's amplitudes add to its mean.
    unevenness : (3,) array
        The factors on the adjustable `Model.variance_parts` that these observations favor.
    """

    model: Model
    base: Gaussian
    scars: ScarBelief
    response: FloatArray
    unevenness: FloatArray

    @property
    def mean(self) -> FloatArray:
        """Shape (Z,)."""
        return self.base.mean + self.response @ self.scars.expected

    def samples(self, count: int) -> FloatArray:
        """Draws (count, Z), the same on every run, in mirrored pairs so that their mean is right."""
        rng = np.random.default_rng(0)
        half = self.base.samples(count // 2, rng)
        return np.vstack([half, 2 * self.base.mean - half]) + self.scars.samples(count, rng) @ self.response.T


class Equations:
    """Normal equations of a model's unknowns, and of constants with these prior means and standard deviations."""

    def __init__(self, model: Model, constant_mean: FloatArray, constant_sd: FloatArray) -> None:
        self.model, self.constant_mean, self.constant_sd = model, constant_mean, constant_sd
        self.size = len(model.prior_mean)
        total = self.size + len(constant_mean)
        self.precision, self.information = np.zeros((total, total)), np.zeros(total)

    def add(self, precision: FloatArray, information: FloatArray, first_constant: int = 0) -> None:
        """Add equations of the model's unknowns and of any run of constants."""
        constants = slice(self.size + first_constant, len(information) + first_constant)
        places = ((slice(self.size), slice(self.size)), (constants, slice(self.size, None)))
        for rows, own_rows in places:
            self.information[rows] += information[own_rows]
            for columns, own_columns in places:
                self.precision[rows, columns] += precision[own_rows, own_columns]

    def add_planes(self, planes: Planes, weight: FloatArray | float = 1.0, first_constant: int = 0) -> None:
        """Add `planes`, each with this `weight`."""
        weights = np.broadcast_to(weight, len(planes.time_ms))
        self.add(
            *normal_equations(*planes.constraints(self.model.curves), weights, self.model.mode_counts), first_constant
        )

    def solve(self, unevenness: FloatArray) -> Solution:
        """Add the prior, with these factors (3,) on its adjustable parts, and solve. Call it once."""
        model, count = self.model, self.model.mode_counts[0]
        parts = model.variance_parts * np.append(1, unevenness)[:, None]
        variance = np.append(parts.sum(axis=0), self.constant_sd**2)
        mean = np.append(model.prior_mean, self.constant_mean)
        self.precision[np.diag_indices_from(self.precision)] += 1 / variance
        base = Gaussian.from_precision(self.precision, self.information + mean / variance)

        covariance = base.covariance()
        response = covariance[:, :count] / variance[:count]
        firmness = (np.eye(count) - response[:count]) / variance[:count, None]
        scars = ScarBelief.weigh(model.spatial.scars[:, :count], ((base.mean - mean) / variance)[:count], firmness)

        # MacKay's fixed point for the evidence, on what a scar does not explain, drawn towards the expected level.
        departure = base.mean + response @ scars.expected - mean
        departure[:count] -= scars.expected
        found, determined = (np.stack([departure**2, variance - covariance.diagonal()]) / variance**2)[
            :, : self.size
        ] @ parts[1:].T
        favored = (unevenness * found + UNEVENNESS_WEIGHT) / (determined + UNEVENNESS_WEIGHT)
        return Solution(model, base, scars, response, np.clip(favored, *UNEVENNESS_RANGE))
