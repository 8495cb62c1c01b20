"""A record of the inputs, by which to tell whether what the scene shows still belongs to them."""

from dataclasses import dataclass

import numpy as np

from LVCommon.arrays import FloatArray

SAME_MM = 0.01


@dataclass(frozen=True, eq=False)
class Inputs:
    """Tracks are good while `points`, `places` and `timing` stay the same, and results while `rest` does too."""

    places: list[float]
    timing: str
    rest: str
    points: FloatArray | None
    """The geometry's own (n, 3), LPS mm. Scenes of earlier releases kept only their sums, which are in `places`."""

    def tracks_like(self, other: "Inputs | None") -> bool:
        """Whether tracks made for `other` serve these inputs."""
        return (
            other is not None
            and (self.timing, len(self.places)) == (other.timing, len(other.places))
            and np.allclose(self.places, other.places, rtol=0, atol=SAME_MM)
            and (self.points is None or other.points is None or _same_points(self.points, other.points))
        )

    def same_as(self, other: "Inputs | None") -> bool:
        """Whether a result made for `other` serves these inputs."""
        return other is not None and self.tracks_like(other) and self.rest == other.rest


def _same_points(first: FloatArray, second: FloatArray) -> bool:
    return first.shape == second.shape and np.allclose(first, second, rtol=0, atol=SAME_MM)
