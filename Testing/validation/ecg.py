"""R peaks and ectopic beats against the annotations of MIT-BIH record 100."""

import os
from pathlib import Path

import numpy as np

from LVAngioModelLib.beats.ecg import find_r_peaks
from LVAngioModelLib.beats.rhythm import beats_from_peaks
from Testing.validation.markdown import heading, row

SAMPLE_MS = 1000 / 360
NORMAL, VENTRICULAR, ATRIAL, SKIP, TEXT = 1, 5, 8, 59, 63
MATCH_MS = 75.0


def read_mitbih(data: Path):
    """Sample times, both leads, and the annotated beats' times and kinds (WFDB formats 212 and MIT)."""
    first, middle, last = np.fromfile(data / "ecg-mitbih" / "100.dat", np.uint8).reshape(-1, 3).T.astype(int)
    leads = np.array([first + (middle & 15) * 256, last + (middle >> 4) * 256])
    words = iter(np.fromfile(data / "ecg-mitbih" / "100.atr", "<u2").tolist())
    sample, beats = 0, []
    for word in words:
        kind, number = word >> 10, word & 1023
        if kind == TEXT:
            for _ in range((number + 1) // 2):
                next(words)
        elif kind < SKIP:
            sample += number
            beats += [(sample * SAMPLE_MS, kind)] * (kind in (NORMAL, VENTRICULAR, ATRIAL))
    return np.arange(leads.shape[1]) * SAMPLE_MS, leads, *np.transpose(beats)


def score(found_ms, true_ms):
    """Missed beats, false beats, and the mean error in ms of the rest."""
    apart = np.abs(found_ms[:, None] - true_ms)
    errors = apart.min(axis=0)
    return int((errors > MATCH_MS).sum()), int((apart.min(axis=1) > MATCH_MS).sum()), errors[errors <= MATCH_MS].mean()


def is_left_out(peaks_ms, beat_ms):
    """Whether a sweep of 5 s round a beat leaves out the view 200 ms into it."""
    return 52 in beats_from_peaks(np.arange(125) * 40.0, peaks_ms - (beat_ms - 1880)).left_out


def main():
    times_ms, leads, beats_ms, kinds = read_mitbih(Path(os.environ["LVMOTION_DATA"]))
    undisturbed = np.convolve(kinds != NORMAL, np.ones(3), "same") == 0
    heading("Lead", "Beats", "Missed", "False", "Error (ms)", "Ectopic beats left out", "Undisturbed beats left out")
    for name, lead in zip(("MLII", "V5"), leads, strict=True):
        peaks_ms = find_r_peaks(times_ms, lead)
        missed, false, error_ms = score(peaks_ms, beats_ms)
        out = np.array([is_left_out(peaks_ms, beat_ms) for beat_ms in beats_ms])
        shares = (f"{out[part].sum()} of {part.sum()}" for part in (kinds != NORMAL, undisturbed))
        row(name, len(beats_ms), missed, false, f"{error_ms:.1f}", *shares)


if __name__ == "__main__":
    main()
