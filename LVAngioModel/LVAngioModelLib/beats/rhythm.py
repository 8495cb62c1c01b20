"""Phases from R peaks, and the beats that are not the patient's own regular ones."""

from collections.abc import Mapping

import numpy as np

from LVAngioModelLib.beats.beats import Beats
from LVCommon.arrays import BoolArray, FloatArray

PREMATURE = 0.82
LATE = 1.25
"""Beats shorter or longer than these parts of the median are irregular."""
FEWEST_BEATS = 2.0
"""With less than this, each phase is seen from one direction only."""
SPARE_BEATS = 0.5
CONTEXT_BEATS = 10

CUT_SHORT = "beat cut short by an ectopic beat"
ECTOPIC = "ectopic beat"
POST_ECTOPIC = "beat after an ectopic beat"
PAUSE = "unusually long beat"
NO_ECG = "no R peak near this view"


def beats_from_peaks(times: FloatArray, peaks: FloatArray, unusable: Mapping[int, str] | None = None) -> Beats:
    """Phase each view within its own beat. ``times`` and two or more sorted ``peaks`` share a unit, ms as a rule.

    Beyond the first and last peak, the median beat is repeated. ``unusable`` views are left out in any case.
    """
    first, last = np.searchsorted(peaks, times[[0, -1]])
    peaks = peaks[max(first - CONTEXT_BEATS, 0) : last + CONTEXT_BEATS]
    lengths = np.diff(peaks)
    usual = float(np.median(lengths))
    beyond = (times - times.clip(peaks[0], peaks[-1])) / usual
    count = np.interp(times, peaks, np.arange(len(peaks))) + beyond
    numbers = np.floor(count).astype(int)

    left_out = dict.fromkeys(np.flatnonzero(np.abs(beyond) > LATE).tolist(), NO_ECG) | dict(unusable or {})
    views_needed = (FEWEST_BEATS + SPARE_BEATS) * usual / np.median(np.diff(times))
    short = lengths < PREMATURE * usual
    irregular = {
        int(beat): reason
        for flagged, delay, reason in ((lengths > LATE * usual, 0, PAUSE), (short, 0, CUT_SHORT), (short, 1, ECTOPIC))
        for beat in np.flatnonzero(flagged) + delay
    }
    # The beat after the pause contracts harder than the patient's usual one.
    potentiated = dict.fromkeys((np.flatnonzero(short) + 2).tolist(), POST_ECTOPIC) | irregular
    warnings: tuple[str, ...] = ()
    for reasons, warning in (
        (irregular, "The rhythm is too irregular to leave its odd beats out, so the model averages unlike beats."),
        (potentiated, "The beat after an ectopic beat had to be kept; it may raise the ejection fraction."),
    ):
        more = {view: reasons[beat] for view, beat in enumerate(numbers.tolist()) if beat in reasons} | left_out
        if len(more) > len(left_out) and len(times) - len(more) < views_needed:
            warnings = (warning,)
            break
        left_out = more
    rr = _regular_length(lengths, numbers, ~np.isin(np.arange(len(times)), list(left_out))) or usual
    phases = np.minimum(count - numbers, np.nextafter(1, 0))
    return Beats(phases, numbers - numbers[0], rr, "ECG", dict(sorted(left_out.items())), warnings)


def _regular_length(lengths: FloatArray, numbers: FloatArray, used: BoolArray) -> float | None:
    beats = np.intersect1d(numbers[used], np.arange(len(lengths)))
    return float(np.median(lengths[beats])) if len(beats) else None
