"""Views as a file or a scene holds them, and their way to a checked `Sweep`."""

from dataclasses import dataclass, field, replace

import numpy as np

from LVAngioModelLib.sweep import checks
from LVAngioModelLib.sweep.intensity import Encoding, dense_is_high, guess_intensity, line_integrals
from LVAngioModelLib.sweep.orbit import fit_orbit
from LVAngioModelLib.sweep.projection import resampled
from LVAngioModelLib.sweep.shutters import burned_in_text, exposed_box, exposed_pixels, fill_behind_shutters
from LVAngioModelLib.sweep.sweep import Sweep
from LVCommon.arrays import BoolArray, FloatArray
from LVCommon.errors import InputError

LARGEST_VALUE = 1e15


@dataclass(frozen=True, eq=False)
class Recording:
    """Stored values and whatever came with them."""

    pixels: FloatArray
    """(views, rows, columns)"""
    matrices: FloatArray
    """(views, 3, 4) normalized, from LPS mm to (column, row)."""
    times_ms: FloatArray | None = None
    r_peaks_ms: FloatArray | None = None
    exposed: BoolArray | None = None
    encoding: Encoding = field(default_factory=Encoding)
    warnings: tuple[str, ...] = ()
    declares_text: bool = False
    """The file says that text which identifies the patient is burned in."""


def develop(recording: Recording, chosen: Encoding) -> Sweep:
    """The sweep of a recording whose orbit has been checked, cropped to its shutters; ``chosen`` is the user's word."""
    if not max(-float(recording.pixels.min()), float(recording.pixels.max())) < LARGEST_VALUE:
        raise InputError("The views hold NaN or infinite values. Replace them, or export the raw intensities.")
    exposed = exposed_pixels(recording.pixels, recording.exposed)
    text = burned_in_text(recording.pixels, exposed)
    exposed &= ~text
    box = exposed_box(exposed)
    pixels, exposed = recording.pixels[:, *box], exposed[box]
    if min(exposed.shape) < checks.FEWEST_PIXELS_A_SIDE:
        raise InputError("The shutters hide nearly all of the image. Export the run again without them.")
    if not exposed.all():
        pixels = pixels.copy()
        fill_behind_shutters(pixels, exposed)
    encoding, warnings = _encoding(replace(recording, pixels=pixels), chosen)
    return Sweep(
        projections=line_integrals(pixels, encoding),
        matrices=resampled(recording.matrices, (box[1].start, box[0].start)),
        times_ms=recording.times_ms,
        r_peaks_ms=recording.r_peaks_ms,
        exposed=None if exposed.all() else exposed,
        intensity=str(encoding),
        warnings=recording.warnings + warnings,
        first_pixel=(box[1].start, box[0].start),
        may_show_text=recording.declares_text and not text.any(),
    )


def _encoding(recording: Recording, chosen: Encoding) -> tuple[Encoding, tuple[str, ...]]:
    """The user's word goes first; for polarity, clear images go before the header."""
    declared = recording.encoding
    warnings: tuple[str, ...] = ()
    high = chosen.dense_is_high
    if high is None:
        first = recording.matrices[0]
        along_axis = np.abs(np.cross(first[:2, :3], first[2, :3]) @ fit_orbit(recording.matrices).axis)
        high = dense_is_high(recording.pixels, across_columns=along_axis[0] > along_axis[1])
        if high is None:
            high = declared.dense_is_high
        if high is None:
            warnings = ("The polarity is unclear; contrast agent was taken to be dark. If not, give --polarity.",)
    encoding = replace(declared, dense_is_high=bool(high), intensity=chosen.intensity or declared.intensity)
    if encoding.intensity in (None, "display"):
        encoding = replace(encoding, intensity=guess_intensity(recording.pixels, encoding))
    return encoding, warnings
