"""What both motion fits take and give: phased views, and the heart's drift through them."""

from dataclasses import dataclass

import numpy as np

from LVAngioModelLib.mesh.outlines import Outlines
from LVAngioModelLib.mesh.ventricle import BeatingMesh
from LVCommon.arrays import FloatArray, IntArray

PHASE_COUNT = 26
"""Chen's number of phases: about one for each view in a beat."""


SUPERIOR = np.array([0.0, 0.0, 1.0])
DRIFT_SD_MM = 3.0
MAX_TERMS = 8


@dataclass(frozen=True, eq=False)
class PhasedViews:
    """The B views of a sweep that take part in a fit."""

    indices: IntArray
    """(B,) their numbers in the sweep, rising."""
    matrices: FloatArray
    """(B, 3, 4) normalized, from LPS mm to pixels."""
    phases: FloatArray
    """(B,) from 0 at one R wave to 1 at the next."""

    @property
    def views_per_beat(self) -> float:
        return float(1 / np.median(np.diff(self.phases) % 1 / np.diff(self.indices)))

    def select(self, rows: slice) -> "PhasedViews":
        return PhasedViews(self.indices[rows], self.matrices[rows], self.phases[rows])


@dataclass(frozen=True, eq=False)
class MotionFit:
    """A beating mesh and the borders that it was last fitted to."""

    heart: BeatingMesh
    outlines: Outlines
    drift_mm: FloatArray
    """(B,) how far towards the head the whole heart lay in each view. Chen's method takes it for zero."""
    draws: FloatArray | None = None
    """(S, P, V, 3) other beats that the views allow; Chen's method has none."""


def drift_terms(views: PhasedViews) -> FloatArray:
    """(B, Q) mm towards the head for Q unknowns of unit variance: cosines in time, up to half the heart rate."""
    elapsed = views.indices - views.indices[0]
    orders = np.arange(1, min(int(elapsed[-1] / views.views_per_beat), MAX_TERMS) + 1)
    return DRIFT_SD_MM * np.cos(np.pi * np.outer(elapsed / elapsed[-1], orders)) / orders


def drifted(matrices: FloatArray, drift_mm: FloatArray) -> FloatArray:
    """(B, 3, 4) matrices that show the model where the heart was, (B,) mm nearer to the head."""
    moved = matrices.copy()
    moved[..., 3] += drift_mm[:, None] * (matrices[..., :3] @ SUPERIOR)
    return moved
