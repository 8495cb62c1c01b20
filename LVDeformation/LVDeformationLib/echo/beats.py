"""ED, ES and the beats of a loop, from its cavity's volume."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from LVCommon.arrays import FloatArray

TURN = 0.45
"""Of the volume's range. A smaller rise or fall, such as the atrium's beat, is no new phase."""
WHOLE = 0.85
"""A stroke that touches an end of the loop may be cut short. It counts if it is this fraction of the largest."""
FULLER = 1.03
"""Scanners start a loop at the R wave, so the first frame is ED unless another is this much fuller."""


class Stroke(NamedTuple):
    """Frames of a fullest and an emptiest cavity. ES comes first if the loop shows only the filling."""

    ed: int
    es: int


def strokes_of(volume_ml: FloatArray) -> list[Stroke]:
    """Return each whole contraction of a volume curve (T,); if there is none, its largest filling."""
    turns = _turning_points(volume_ml)
    moves = [Stroke(*pair) if volume_ml[pair[0]] >= volume_ml[pair[1]] else Stroke(*pair[::-1]) for pair in turns]
    sizes = [volume_ml[move.ed] - volume_ml[move.es] for move in moves]
    whole = [
        move
        for number, move in enumerate(moves)
        if move.ed < move.es and (0 < number < len(moves) - 1 or sizes[number] >= WHOLE * max(sizes))
    ]
    if whole and whole[0] is moves[0] and volume_ml[whole[0].ed] < FULLER * volume_ml[0]:
        whole[0] = Stroke(0, whole[0].es)
    return whole or [moves[int(np.argmax(sizes))]]


def _turning_points(values: FloatArray) -> list[tuple[int, int]]:
    """Pairs of successive extremes."""
    least = TURN * np.ptp(values)
    swung = int(np.argmax(np.maximum.accumulate(values) - np.minimum.accumulate(values) > least))
    if not swung:
        return [(0, len(values) - 1)]
    sign = np.sign(values[swung] - values[:swung].mean())
    turns = [int(np.argmin(sign * values[:swung])), swung]
    for frame in range(swung + 1, len(values)):
        change = sign * (values[frame] - values[turns[-1]])
        if change > 0:
            turns[-1] = frame
        elif change < -least:
            turns, sign = [*turns, frame], -sign
    return list(pairwise(turns))
