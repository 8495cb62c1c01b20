"""The user's description of the ventricle: border points and landmarks, at one time or several."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from LVCommon.arrays import FloatArray

KINDS = ("endo", "epi", "rv", "apex", "base")
_KIND_WORDS = {
    "rv": r"\brv\b|\bright vent|\binsert",
    "endo": r"\bendo|\bcavity\b|\bblood",
    "epi": r"\bepi|\bmyo",
    "apex": r"\bapex\b",
    "base": r"\bbase\b|\bmitral\b|\bmv\b",
}


def _no_points() -> FloatArray:
    return np.empty((0, 3))


@dataclass(frozen=True, eq=False)
class Borders:
    """The points of one moment, each kind (n, 3) in LPS mm, in any order.

    Attributes
    ----------
    endo, epi
        On the two surfaces. Points that share a slice are recognized by lying in one plane.
    rv
        Average to mid-septum: both RV insertions, say, or the whole RV.
    apex, base
        The apex, and the mitral ring or its center. Both are estimated if absent.
    time_ms
        Since the R wave. With neither this nor ``frame``, the points are at ED.
    frame
        Index of the cine frame, for sources that count frames and know no times.
    rr_ms
        Of the beat that ``time_ms`` belongs to, if that is not the study's.
    """

    endo: FloatArray = field(default_factory=_no_points)
    epi: FloatArray = field(default_factory=_no_points)
    rv: FloatArray = field(default_factory=_no_points)
    apex: FloatArray = field(default_factory=_no_points)
    base: FloatArray = field(default_factory=_no_points)
    time_ms: float | None = None
    frame: int | None = None
    rr_ms: float | None = None

    @classmethod
    def of_kind(cls, kind: str, points: FloatArray, time_ms: float | None = None, rr_ms: float | None = None) -> Self:
        """Points of one of the ``KINDS`` alone."""
        return replace(cls(time_ms=time_ms, rr_ms=rr_ms), **{kind: points})  # type: ignore[arg-type]


@dataclass(frozen=True, eq=False)
class Geometry:
    """Borders at one or more moments. Those at ED give the mesh; the others are observations of its motion."""

    moments: tuple[Borders, ...]

    @classmethod
    def of(cls, parts: Iterable[Borders]) -> Self:
        """Gather parts, such as one for each kind or file, into one moment for each time."""
        moments = defaultdict(list)
        for part in parts:
            moments[part.time_ms, part.frame, part.rr_ms].append(part)
        return cls(tuple(map(pooled, moments.values())))


def pooled(parts: Sequence[Borders]) -> Borders:
    """The points of all parts, at the time of the first."""
    points: dict[str, Any] = {kind: np.vstack([getattr(part, kind) for part in parts]) for kind in KINDS}
    return replace(parts[0], **points)


def kind_in(name: str) -> str | None:
    """The kind that a label or file name such as ``LV_endo-3`` or ``RV insertion`` stands for, if it says."""
    words = " ".join(re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=LV|RV)", " ", name).lower()))
    return next((kind for kind, pattern in _KIND_WORDS.items() if re.search(pattern, words)), None)
