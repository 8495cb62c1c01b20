"""A fluoroscopy run from XA DICOM."""

from pathlib import Path

import numpy as np

from LVAngioModelLib.files.sweep import NO_OPTIONS, chosen_encoding, read_clock, read_xa_header
from LVAngioModelLib.files.sweep_options import SweepOptions
from LVAngioModelLib.files.xa_geometry import read_c_arm
from LVAngioModelLib.files.xa_pixels import read_values
from LVAngioModelLib.overlay.outline import Fluoroscopy
from LVAngioModelLib.sweep.patient import to_patient
from LVCommon.errors import InputError
from LVCommon.files.dicom import reading


def read_fluoroscopy(path: Path, options: SweepOptions = NO_OPTIONS) -> Fluoroscopy:
    """Read a run of any length, with the C-arm still or moving."""
    header = read_xa_header(path) if path.is_file() else None
    if header is None:
        raise InputError(f"{path.name} is not an XA DICOM file. The overlay needs the C-arm angles in such a file.")
    if options.geometry is not None:
        raise InputError("A fluoroscopy run is posed by its own C-arm angles. Leave out the matrices (--geometry).")
    with reading(path):
        matrices = to_patient(read_c_arm(header, options), options.patient_axes or "LPS")
        times_ms, r_peaks_ms = read_clock(header, options)
        pixels, encoding = read_values([path], header)
    chosen, frames = chosen_encoding(options), pixels.astype(np.float32)
    if encoding.dense_is_high if chosen.dense_is_high is None else chosen.dense_is_high:
        frames = frames.max() - frames
    if (chosen.intensity or encoding.intensity) == "linear":
        # Linear values leave the heart black beside the lungs.
        frames = np.log1p(frames.clip(0))
    return Fluoroscopy(frames, matrices, times_ms, r_peaks_ms)
