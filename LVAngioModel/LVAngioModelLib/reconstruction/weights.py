"""How much each ray counts: short scans measure some lines twice, and views are not evenly spaced."""

import numpy as np

from LVCommon.arrays import FloatArray


def _mean_step(angles: FloatArray) -> float:
    return float(np.ptp(angles)) / (len(angles) - 1)


def _is_full_turn(angles: FloatArray) -> bool:
    return bool(np.ptp(angles) + 2 * _mean_step(angles) >= 2 * np.pi)


def view_spacings(angles: FloatArray) -> FloatArray:
    """The angle in radians (views,) that each view stands for."""
    full_turn = _is_full_turn(angles)
    places = angles % (2 * np.pi) if full_turn else angles
    order = np.argsort(places)
    closing = 2 * np.pi - np.ptp(places) if full_turn else _mean_step(angles)
    gaps = np.r_[closing, np.diff(places[order]), closing]
    return ((gaps[:-1] + gaps[1:]) / 2)[np.argsort(order)]


def redundancy_weights(angles: FloatArray, view: int, fan_angles: FloatArray) -> FloatArray:
    """Parker's weights for one view's rays; fan angles are positive in the direction in which the source travels.

    The arc is taken to begin half a step before the first view and to end half a step after the last, so both count.
    """
    if _is_full_turn(angles):
        return np.full(len(fan_angles), 0.5)
    step = _mean_step(angles)
    arc = np.ptp(angles) + step
    done = angles[view] - angles.min() + step / 2
    rising = done / np.maximum(arc - np.pi + 2 * fan_angles, step / 2)
    falling = (arc - done) / np.maximum(arc - np.pi - 2 * fan_angles, step / 2)
    return (np.sin(np.pi / 2 * np.minimum(rising, 1)) * np.sin(np.pi / 2 * np.minimum(falling, 1))) ** 2
