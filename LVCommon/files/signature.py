"""How a DICOM file begins. Apart from `dicom`, so that asking costs no import of pydicom."""

import re
from pathlib import Path

SIGNATURE_END = 132
"""A DICOM file says that it is one in the four bytes before this offset."""

# Older archives leave out the preamble. The file then begins with its meta group, or with an early tag of group 8.
_BARE_START = re.compile(rb"\x02\0[\0-\x10]\0(UL|OB|UI)|\x08\0[\0\x01\x05\x08\x12\x16]\0")


def has_dicom_signature(path: Path) -> bool:
    """Whether the file begins as DICOM does."""
    start = _start(path)
    return bool(_BARE_START.match(start)) or start[SIGNATURE_END - 4 :] == b"DICM"


def ends_before_signature(path: Path) -> bool:
    """Whether the file is too short for the signature, or is blank up to there as an interrupted copy leaves it."""
    start = _start(path)
    return len(start) < SIGNATURE_END or not any(start)


def _start(path: Path) -> bytes:
    with path.open("rb") as stream:
        return stream.read(SIGNATURE_END)
