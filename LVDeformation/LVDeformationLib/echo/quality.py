"""How well the apical views show the wall, and the errors to expect of what is measured on them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from LVCommon.aha import APEX_SEGMENT, segment_of
from LVCommon.arrays import BoolArray, IntArray
from LVDeformationLib.echo.outline import APEX, POINTS
from LVDeformationLib.echo.tracing import EchoSeries, Tracing
from LVDeformationLib.echo.views import PRESETS

USUAL_BLUR, MIN_BLUR = 0.0125, 0.0105
EF_SD, EDV_FRACTION_SD, GLS_SD = 6.0, 0.11, 2.75
"""At the usual blur. Fitted to errors against CAMUS's experts, in both views of patients kept out of training."""
FAIR_BLUR, POOR_BLUR = 0.015, 0.02
"""Of one segment. A good one's border lies about 1 mm from the expert's, and a fair one's 2.5 mm."""
POOR_VIEW_BLUR = 0.016
MIN_IN_SECTOR = 0.5
CAP_POINTS = 2
VERDICTS = ("good", "fair", "poor")


@dataclass(frozen=True)
class Errors:
    """Standard deviations: of EF and GLS in points, and of EDV as a fraction of it."""

    ef: float
    edv_fraction: float
    gls: float

    @classmethod
    def of(cls, tracings: Iterable[Tracing]) -> Self:
        """Return those of measures over these views. More views do not lessen them, since they err alike."""
        ratio = max(float(np.mean([each.blur for each in tracings])), MIN_BLUR) / USUAL_BLUR
        return cls(ratio**2 * EF_SD, ratio**2 * EDV_FRACTION_SD, max(ratio, 1) * GLS_SD)


def segments_along(preset: str) -> IntArray:
    """Return the AHA segment (POINTS,) of each point of an apical view's border."""
    from_apex = np.abs(np.arange(POINTS) - APEX)
    angles = np.radians(PRESETS[preset].angle_deg + 180 * (np.arange(POINTS) > APEX))
    return segment_of((APEX - from_apex) / (APEX - CAP_POINTS + 0.5), angles)


def shown_segments(presets: Iterable[str]) -> BoolArray:
    """Return whether any of these views shows each of the 17 segments."""
    round_wall = np.linspace(0, 2 * np.pi, 24, endpoint=False)
    shown = [
        segments_along(name) if (level := PRESETS[name].level) is None else segment_of(level, round_wall)
        for name in presets
    ]
    return np.isin(np.arange(1, APEX_SEGMENT + 1), np.concatenate(shown))


def segment_verdicts(views: Sequence[tuple[EchoSeries, Tracing]]) -> tuple[str, ...]:
    """Return for each of the 17 segments one of ``VERDICTS``, in its best view; empty if none outlines it."""
    ranks = np.full(APEX_SEGMENT, len(VERDICTS))
    for series, tracing in views:
        pixels = np.rint(tracing.borders[0].mean(axis=0) / series.plane.spacing_mm).astype(int)
        in_sector = np.pad(series.frames[0] > 0, 1)[*(pixels.clip(-1, series.frames.shape[1:]) + 1).T]
        segments = segments_along(series.preset)
        for segment in np.unique(segments):
            own = segments == segment
            blur = tracing.blur[own].mean() if in_sector[own].mean() >= MIN_IN_SECTOR else np.inf
            ranks[segment - 1] = min(ranks[segment - 1], np.digitize(blur, [FAIR_BLUR, POOR_BLUR]))
    return tuple((*VERDICTS, "")[rank] for rank in ranks)
