"""Keeps the series of different patients or visits out of one analysis."""

import zlib
from collections.abc import Iterable
from dataclasses import astuple
from pathlib import Path
from typing import Any

from LVCommon.errors import InputError
from LVCommon.files.dicom import read_header, reading
from LVCommon.files.dicom_values import identity_of
from LVCommon.files.folders import files_under
from LVCommon.identity import Identity, check_one_examination
from LVCommon.scene.sequences import dicom_files, sequence_of

SAMPLE, UNKNOWN = "sample", ""
EXAMINATION = "LVDeformation.Examination"
"""The attribute of a sequence that this module read from a file."""


def examination_of(paths: Iterable[Path]) -> str:
    """Checksums of the `Identity` of the first DICOM image in these files and folders, or `UNKNOWN`."""
    for file in (file for path in paths for file in (files_under(path) if path.is_dir() else [path]) if file.is_file()):
        header = read_header(file)
        with reading(file):
            if header is not None and header.get("Columns"):
                return ",".join(text and str(zlib.crc32(text.encode())) for text in astuple(identity_of(header)))
    return UNKNOWN


def examination_of_node(node: Any) -> str:
    """As `examination_of`, for the files that a volume or sequence came from."""
    sequence = sequence_of(node)
    try:
        return (sequence and sequence.GetAttribute(EXAMINATION)) or examination_of(dicom_files(node)[:1])
    except InputError:  # Whatever is wrong with the node or its files is reported when its images are read.
        return UNKNOWN


def belong_together(*examinations: str) -> bool:
    """Whether nothing says that these are several. Each is of one series, or of some with spaces between them."""
    identities = [Identity(*each.split(",")) for each in " ".join(examinations).split()]
    try:
        # No pictures are compared here, so each counts twice: then no difference passes for scrambling.
        check_one_examination(2 * identities)
    except InputError:
        return False
    return True


def one_examination(present: str, added: Iterable[str]) -> str:
    """The examination that the present series and the added ones all belong to, as far as is known."""
    if present == SAMPLE:
        raise InputError("The sample data is still loaded. Press Start over, then add your own images.")
    joined = " ".join(dict.fromkeys([*present.split(), *added])).strip()
    if belong_together(joined):
        return joined
    if present:
        raise InputError("These images are of another patient or day than the present ones. Press Start over first.")
    raise InputError(
        "These series are of different patients or days. Add one series of the examination that you want; "
        "Add all loaded then takes the rest of it."
    )
