"""The user's description of the ventricle: border points and landmarks, at one time or several."""

from dataclasses import dataclass, field

import numpy as np

from LVCommon.arrays import FloatArray

KINDS = ("endo", "epi", "rv", "apex", "base")


def _no_points() -> FloatArray:
    return np.empty((0, 3))


@dataclass(frozen=True, eq=False)
class Borders:
    """The points of one moment, each kind (n, 3) in LPS mm, in any order.

    Attributes
    ----------
    endo, epi
        On the two surfaces. Points that share a slice are recognised by lying in one plane.
    rv
        Average to mid-septum: both RV insertions, say, or the whole RV.
    apex, base
        The apex, and the mitral ring or its centre. Both are estimated if absent.
    time_ms
        Since the R wave. With neither this nor ``frame``, the points are at ED.
    frame
        Index of the cine frame, for sources that count frames and know no times.
    """

    endo: FloatArray = field(default_factory=_no_points)
    epi: FloatArray = field(default_factory=_no_points)
    rv: FloatArray = field(default_factory=_no_points)
    apex: FloatArray = field(default_factory=_no_points)
    base: FloatArray = field(default_factory=_no_points)
    time_ms: float | None = None
    frame: int | None = None


@dataclass(frozen=True, eq=False)
class Geometry:
    """Borders at one or more moments. Those at ED give the mesh; the others are observations of its motion."""

    moments: tuple[Borders, ...]
