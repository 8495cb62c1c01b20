"""Keeps the series of different patients or visits out of one analysis."""

import zlib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from LVCommon.errors import InputError
from LVCommon.files.dicom import read_header, reading
from LVCommon.files.folders import files_under
from LVCommon.scene.sequences import dicom_files, sequence_of

SAMPLE, UNKNOWN = "sample", ""
EXAMINATION = "LVDeformation.Examination"
"""The attribute of a sequence that this module read from a file."""


def examination_of(paths: Iterable[Path]) -> str:
    """A checksum of the patient and day of the first DICOM image among these files and folders, or `UNKNOWN`."""
    for file in (file for path in paths for file in (files_under(path) if path.is_dir() else [path]) if file.is_file()):
        header = read_header(file)
        with reading(file):
            if header is not None and header.get("Columns"):
                stated = [str(header.get(keyword) or "") for keyword in ("PatientID", "PatientName", "StudyDate")]
                return str(zlib.crc32(repr(stated).encode()))
    return UNKNOWN


def examination_of_node(node: Any) -> str:
    """As `examination_of`, for the files that a volume or sequence came from."""
    sequence = sequence_of(node)
    try:
        return (sequence and sequence.GetAttribute(EXAMINATION)) or examination_of(dicom_files(node)[:1])
    except InputError:  # Whatever is wrong with the node or its files is reported when its images are read.
        return UNKNOWN


def one_examination(present: str, added: Iterable[str]) -> str:
    """The examination that the present series and the added ones all belong to, as far as is known."""
    if present == SAMPLE:
        raise InputError("The sample data is still loaded. Press Start over, then add your own images.")
    known = {present, *added} - {UNKNOWN}
    if len(known) > 1 and present:
        raise InputError("These images are of another patient or day than the present ones. Press Start over first.")
    if len(known) > 1:
        raise InputError(
            "These series are of different patients or days. Add one series of the examination that you want; "
            "Add all loaded then takes the rest of it."
        )
    return known.pop() if known else UNKNOWN
