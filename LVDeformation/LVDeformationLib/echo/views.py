"""Standard 2D views, and the three clicks that put each in the heart frame."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from LVCommon.arrays import FloatArray
from LVDeformationLib.echo.loop import EchoLoop


@dataclass(frozen=True)
class Preset:
    """A view and the names of its clicks, which say which wall is which however the picture is flipped.

    Apical clicks are the two mitral hinges and the endocardial apex; the first hinge lies ``angle_deg`` from
    mid-septum towards the inferior wall. Short-axis clicks are the two RV insertions and the cavity's center; the plane
    lies at ``level``, from 0 at the base to 1 at the apex.
    """

    title: str
    clicks: tuple[str, str, str]
    angle_deg: float = 0.0
    level: float | None = None


_SHORT_AXIS_CLICKS = ("anterior", "inferior", "center")
PRESETS = {
    "a4c": Preset("Apical 4-chamber", ("septal", "lateral", "apex"), 30),
    "a2c": Preset("Apical 2-chamber", ("inferior", "anterior", "apex"), 90),
    "a3c": Preset("Apical 3-chamber", ("inferolateral", "anteroseptal", "apex"), 150),
    "psax-basal": Preset("Short axis, mitral valve", _SHORT_AXIS_CLICKS, level=1 / 6),
    "psax-mid": Preset("Short axis, papillary muscles", _SHORT_AXIS_CLICKS, level=1 / 2),
    "psax-apical": Preset("Short axis, apical", _SHORT_AXIS_CLICKS, level=5 / 6),
}


@dataclass(frozen=True, eq=False)
class EchoView:
    """One loop as the user describes it. Points are ``(row, column)`` in its pixels.

    Attributes
    ----------
    preset
        A key of ``PRESETS``.
    clicks : (3, 2) array
        In the preset's order, on ``ed_frame``, which thereby chooses the beat.
    next_ed_frame
        Found from the R waves or the pictures if None.
    mm_per_pixel
        Between rows, in place of the loop's own scale. The pixels keep their shape.
    endo, epi : (n, 2) arrays or None
        ED borders, in place of those that would be found.
    markers
        For each label, its position on one or more frames.
    """

    loop: EchoLoop
    preset: str
    clicks: FloatArray
    ed_frame: int = 0
    next_ed_frame: int | None = None
    mm_per_pixel: float | None = None
    endo: FloatArray | None = None
    epi: FloatArray | None = None
    markers: Mapping[str, Mapping[int, FloatArray]] = field(default_factory=dict)
