"""Numbers, frame times and identity from a DICOM header. Call these inside `dicom.reading`."""

import re
from typing import Any

import numpy as np
from pydicom import Dataset
from pydicom.tag import Tag

from LVCommon.arrays import FloatArray
from LVCommon.files.dicom import frame_count
from LVCommon.identity import Identity
from LVCommon.units import MS_PER_S


def numbers(value: Any) -> FloatArray:
    """An attribute's values as a flat array; empty if it is absent or empty."""
    values = np.array([] if value is None or value == "" else value, dtype=float).ravel()
    if not np.isfinite(values).all():
        raise ValueError("a number is not finite")
    return values


def identity_of(header: Dataset) -> Identity:
    """Whose image this is, in a form that is the same however a name is padded (PS3.5, 6.2) or capitalized."""

    def text(keyword: str) -> str:
        return " ".join(re.findall(r"[^\s^]+", str(header.get(keyword) or "").strip("=^ ").upper()))

    # A workstation signs its copies with its own name.
    scanner = "" if "DERIVED" in text("ImageType") else text("ManufacturerModelName")
    keywords = ("PatientID", "PatientName", "StudyDate", "StudyInstanceUID", "FrameOfReferenceUID")
    return Identity(*[*map(text, keywords), scanner])


def cine_times_ms(header: Dataset) -> FloatArray | None:
    """Times, shape (frames,), from the first frame, by the Cine module (PS3.3, C.7.6.5); None if it has none that rise.

    The attribute that the frame increment pointer names comes first.
    """
    gaps, rates = frame_count(header) - 1, numbers(header.get("CineRate"))
    vector, nominal = numbers(header.get("FrameTimeVector"))[1:], numbers(header.get("FrameTime")).repeat(gaps)
    stated = (nominal, vector) if header.get("FrameIncrementPointer") == Tag("FrameTime") else (vector, nominal)
    for steps in (*stated, (MS_PER_S / rates[rates > 0]).repeat(gaps)):
        if len(steps) == gaps and (steps > 0).all():
            return np.append(0, steps.cumsum())
    return None
