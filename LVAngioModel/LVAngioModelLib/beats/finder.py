"""The beats of a sweep, from its ECG or else from its images, and the views that must be left out."""

from dataclasses import replace

import numpy as np
from scipy import ndimage

from LVAngioModelLib.beats.beats import Beats
from LVAngioModelLib.beats.image_beats import NO_BEATS, peaks_from_size
from LVAngioModelLib.beats.rhythm import FEWEST_BEATS, beats_from_peaks
from LVAngioModelLib.beats.wall_signal import WallSignal, follow_wall
from LVAngioModelLib.borders.views import BorderViews
from LVAngioModelLib.mesh.ventricle import VentricleMesh
from LVAngioModelLib.sweep.checks import RR_RANGE_MS
from LVAngioModelLib.sweep.sweep import Sweep
from LVCommon.arrays import FloatArray
from LVCommon.errors import InputError

FAINTEST = 0.4
"""Before wash-in and after wash-out, the edge is weaker than this part of its usual strength."""
BLANK = 0.12
DOUBTFUL_REGULARITY = 0.7
LEAST_AGREEMENT = 0.5
"""What the ECG's beats explain of the wall's motion, over what the best beats do."""
NO_CONTRAST = "no contrast in the ventricle"


def find_beats(sweep: Sweep, views: BorderViews, static: VentricleMesh) -> Beats:
    """Phase every view. Raises `InputError` if too few beats are opacified, or none can be seen without an ECG."""
    return beats_of_wall(follow_wall(views, static), sweep.times_ms, sweep.r_peaks_ms)


def beats_of_wall(wall: WallSignal, times_ms: FloatArray | None, r_peaks_ms: FloatArray | None) -> Beats:
    """As `find_beats`, from the wall's signal in each view."""
    times = np.arange(len(wall.strength), dtype=float) if times_ms is None else times_ms
    usual = np.percentile(wall.strength, 80)
    clear = np.flatnonzero(ndimage.median_filter(wall.strength, len(times) // 24 * 2 + 1) >= FAINTEST * usual)
    opacified = slice(clear[0], clear[-1] + 1) if len(clear) else slice(0)
    is_empty = np.ones(len(times), bool)
    is_empty[opacified] = wall.strength[opacified] < BLANK * usual
    empty = dict.fromkeys(np.flatnonzero(is_empty).tolist(), NO_CONTRAST)

    if r_peaks_ms is None:
        peaks, regularity = peaks_from_size(times[opacified], wall.offset_mm[opacified])
        beats = beats_from_peaks(times, peaks, empty)
        if times_ms is not None and not RR_RANGE_MS[0] <= np.median(np.diff(peaks)) <= RR_RANGE_MS[1]:
            raise InputError(f"{NO_BEATS} Also check the time between views (--frame-ms).")
        doubt = ("The beats are hard to see in the images. Give the R peaks, or check the outlines on the views.",)
        warnings = beats.warnings + doubt * (regularity < DOUBTFUL_REGULARITY)
        beats = replace(beats, source="images", rr_ms=None if times_ms is None else beats.rr_ms, warnings=warnings)
    else:
        beats = beats_from_peaks(times, r_peaks_ms, empty)
        _check_agreement(beats, times[opacified], wall.offset_mm[opacified], opacified)
    return _with_enough_views(beats)


def _check_agreement(beats: Beats, times: FloatArray, size_mm: FloatArray, opacified: slice) -> None:
    """Refuse R peaks that belong to another run or clock: they would average the beat away and lower the EF."""
    used = np.isin(np.arange(len(beats.phases)), beats.used)[opacified][1:]
    angles = 2 * np.pi * np.outer(beats.phases[opacified][1:][used], [0, 1, 2, 3])
    basis, speeds = np.c_[np.cos(angles), np.sin(angles)], (np.diff(size_mm) / np.diff(times))[used]
    if len(speeds) <= basis.shape[1] or speeds.var() == 0:
        return
    explained = 1 - np.var(speeds - basis @ np.linalg.lstsq(basis, speeds, rcond=None)[0]) / speeds.var()
    if explained >= LEAST_AGREEMENT:  # No beats explain more than all, so the search for them can be spared.
        return
    try:
        regularity = peaks_from_size(times, size_mm)[1]
    except InputError:
        return
    if regularity > DOUBTFUL_REGULARITY and explained < LEAST_AGREEMENT * regularity:
        raise InputError(
            "The R peaks do not keep time with the beats seen in the views. Check that they belong to this run "
            "and that the time between views is right, or take the beats from the images (--no-ecg)."
        )


def _with_enough_views(beats: Beats) -> Beats:
    steps = np.diff(beats.numbers + beats.phases)
    seen = float(np.r_[steps, steps[-1]][beats.used].sum())
    if seen < FEWEST_BEATS * 0.9:
        raise InputError(
            f"Only {seen:.1f} beats have both contrast and a phase; {FEWEST_BEATS:g} are needed to see the ventricle "
            "from more than one side. Use a sweep with a longer injection, and R peaks that cover it."
        )
    if seen < FEWEST_BEATS + 1:
        few = f"Only {seen:.1f} beats could be used, so each phase is seen from few directions."
        return replace(beats, warnings=(*beats.warnings, few))
    return beats
