"""Standard 2D views, and the three clicks that put each in the heart frame."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from LVCommon.arrays import FloatArray
from LVCommon.errors import InputError
from LVDeformationLib.echo.loop import EchoLoop
from LVDeformationLib.echo.tracing import Drawn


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

    @property
    def is_apical(self) -> bool:
        """Whether its plane contains the long axis."""
        return self.level is None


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
    clicks : (3, 2) array or None
        In the preset's order, on ``ed_frame``, which thereby chooses the beat. An apical view needs none.
    next_ed_frame
        Found from the R waves or the pictures if None.
    mm_per_pixel
        Between rows, in place of the loop's own scale. The pixels keep their shape.
    endo, epi : (n, 2) arrays or None
        ED borders, in place of those that would be found.
    markers
        For each label, its position on one or more frames.
    drawn
        Borders of an apical view on other frames than the clicked one, by frame and then 0 for endo or 1 for epi.
    """

    loop: EchoLoop
    preset: str
    clicks: FloatArray | None = None
    ed_frame: int = 0
    next_ed_frame: int | None = None
    mm_per_pixel: float | None = None
    endo: FloatArray | None = None
    epi: FloatArray | None = None
    markers: Mapping[str, Mapping[int, FloatArray]] = field(default_factory=dict)
    drawn: Drawn = field(default_factory=dict)

    @property
    def is_apical(self) -> bool:
        """Whether its plane contains the long axis."""
        return PRESETS[self.preset].is_apical

    @property
    def spacing_mm(self) -> FloatArray:
        """Between rows, then between columns."""
        if self.mm_per_pixel is not None:
            if not 0 < self.mm_per_pixel < np.inf:
                raise InputError(f"View {self.preset}: the scale must be a positive number of mm per pixel.")
            stated = np.ones(2) if self.loop.spacing_mm is None else self.loop.spacing_mm
            return self.mm_per_pixel * stated / stated[0]
        if self.loop.spacing_mm is None:
            raise InputError(
                f"View {self.preset} states no scale, or one for another picture size. Give mm per pixel: 10 mm over "
                "the number of pixels between two centimeter marks at the side of the sector."
            )
        return self.loop.spacing_mm

    def end_frame(self) -> int | None:
        """Return the frame that starts the beat after the clicked one, or None if the loop ends before it."""
        if self.next_ed_frame is not None or len(self.loop.frames) == 2:
            return self.next_ed_frame
        return self.loop.next_ed(self.ed_frame)
