"""How each vendor says what an MR or CT image shows, and at which part of the beat. Call these inside `reading`."""

import re
from collections.abc import Iterable

from pydicom import Dataset

from LVCommon.files.dicom import private_value

# Phase, real and imaginary images share their plane and times with the magnitude image. Philips adds the sequence.
NOT_ANATOMY = re.compile(
    r"(P|R|I|PHASE|REAL|IMAGINARY|VELOCITY)([ _](MAP|IMAGE|FFE|SE|IR|PCA))?"
    r"|T[12]([ _]?STAR|\*)?[ _]MAP|FLOW_ENCODED|PERFUSION|LOCALIZER"
)
# Their magnitude images pass for cine, but carry stripes or modulation that plain tracking would misread.
ENCODED_MOTION = re.compile(r"(?<![a-z])(dense|f?senc)(?![a-z])", re.IGNORECASE)
GE_COMPONENT = ("GEMS_PARM_01", 0x0043, 0x2F)
"""0 is the magnitude; 1 to 3 are the phase, real and imaginary parts."""
CANON_RR, CANON_PERCENT = ("TOSHIBA_MEC_CT3", 0x7005, 0x03), ("TOSHIBA_MEC_CT3", 0x7005, 0x04)
_NUMBER = r"[0-9]{1,4}(?:\.[0-9]+)?"


def shows_anatomy(header: Dataset, words: Iterable[object]) -> bool:
    """Whether a frame, with these `words` in its image or frame type, can be part of a cine loop."""
    if any(NOT_ANATOMY.fullmatch(str(word)) for word in words):
        return False
    if header.get("Modality") == "CT":
        return True
    is_encoded = ENCODED_MOTION.search(f"{header.get('SequenceName')} {header.get('SeriesDescription')}")
    return not is_encoded and private_value(header, *GE_COMPONENT) not in (1, 2, 3)


def ct_percentages(header: Dataset) -> dict[str, float]:
    """Each number in a CT header that may be the percentage of the beat, by where it stands.

    Siemens puts it in the scan options, Canon in a private attribute, Philips and others in a comment or description.
    Those hold other percentages too, so only a loop shows which one counts.
    """
    found = {
        "options": re.findall(rf"\bTP({_NUMBER})PC", str(header.get("ScanOptions"))),
        "Canon": re.findall(_NUMBER, str(private_value(header, *CANON_PERCENT))),
        **{
            name: re.findall(rf"({_NUMBER}) ?%", str(header.get(name)))
            for name in ("ImageComments", "SeriesDescription")
        },
    }
    return {f"{name} {place}": float(each) for name, numbers in found.items() for place, each in enumerate(numbers)}


def ct_clock_ms(header: Dataset) -> tuple[float | None, float | None]:
    """The time since the R wave and the RR interval, where a vendor states them in its own way."""
    options = str(header.get("ScanOptions"))
    delay, rate = re.search(rf"\bTP({_NUMBER})MS", options), re.search(r"OSCRATEAVG0*([1-9][0-9]*)BPM", options)
    canon = re.search(_NUMBER, str(private_value(header, *CANON_RR)))
    return float(delay[1]) if delay else None, 60_000 / int(rate[1]) if rate else float(canon[0]) if canon else None
