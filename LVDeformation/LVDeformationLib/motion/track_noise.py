"""How marker positions err: learned from the residuals, since trackers and people err in different ways.

Errors that drift do not average out over frames, and taking them for independent would make intervals far too narrow.
"""

import numpy as np
from scipy.optimize import nnls

from LVCommon.arrays import FloatArray
from LVDeformationLib.motion.clock import NORMALIZED_ES, Clock

KINDS = ("independent", "slip", "walk", "closed walk", "hover", "sway", "ramp")
"""Slip follows the contraction, as when a marker is not quite one piece of tissue. A closed walk returns at ED.

To hover is to stray and keep coming back; sway is its smooth form.
"""
EXPECTED_LEVELS = np.array([0.6, 0.1, 0.1, 0.1, 0.1, 0.05, 0.05])
"""Variance of each kind before residuals are seen, as a multiple of the stated variance."""
LEAST_LEVELS = np.array([0.01, 0.02, 0, 0, 0, 0, 0])
EXPECTATION_WEIGHT = 1.0
HOVER_BEATS, SWAY_BEATS = 0.3, 0.2


def noise_shapes(clock: Clock, time_ms: FloatArray, course: FloatArray, sd_mm: FloatArray) -> FloatArray:
    """Covariances (R, kinds, T, T), mm², of R rows of T frames. All the arguments but `clock` are (R, T)."""
    beats = clock.since_ed(time_ms) / clock.beat_ms
    now, then = beats[:, :, None], beats[:, None]
    walk = np.maximum(np.minimum(now * np.sign(then), then * np.sign(now)), 0)
    closed = walk - np.maximum(now * then, 0) / np.abs(beats).max(initial=1)
    drifts = [
        course[:, :, None] * course[:, None],
        walk / NORMALIZED_ES,
        closed / (NORMALIZED_ES * (1 - NORMALIZED_ES)),
        np.exp(-np.abs(now - then) / HOVER_BEATS),
        np.exp(-((np.sin(np.pi * (now - then)) / (np.pi * SWAY_BEATS)) ** 2) / 2),
        now * then / NORMALIZED_ES**2,
    ]
    typical = np.median(sd_mm, axis=1)[:, None, None] ** 2
    return np.stack([sd_mm[:, None] ** 2 * np.eye(beats.shape[1]), *(typical * drift for drift in drifts)], axis=1)


def learned_levels(levels: FloatArray, shapes: FloatArray, precision: FloatArray, errors: FloatArray) -> FloatArray:
    """One Fisher-scoring step towards the likeliest `levels` (kinds,).

    `precision` (R, T, T) is that of the rows under the present levels. `errors` (R, T, S) are their residuals from S
    draws of the motion, which allows for the noise that the fit has absorbed.
    """
    scaled = precision[:, None] @ shapes
    pulled = precision @ errors
    scatter = pulled @ pulled.swapaxes(1, 2) / errors.shape[2]
    gradient = np.einsum("rkab,rab->k", shapes, scatter - precision) / 2
    information = np.tensordot(scaled, scaled, ([0, 2, 3], [0, 3, 2])) / 2
    target = information @ (levels - LEAST_LEVELS) + gradient + EXPECTATION_WEIGHT * (EXPECTED_LEVELS - LEAST_LEVELS)
    root = np.linalg.cholesky(information + EXPECTATION_WEIGHT * np.eye(len(KINDS)))
    return LEAST_LEVELS + nnls(root.T, np.linalg.solve(root, target))[0]
