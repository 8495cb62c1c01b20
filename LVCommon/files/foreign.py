"""Files that users often give and that are not read: what each is, and what to do with it."""

import zipfile
from pathlib import Path

from LVCommon.errors import InputError
from LVCommon.files.signature import has_dicom_signature

_SAVE_AS_CSV = "is a spreadsheet workbook, which is not read. Save the sheet as CSV."
_OLD_OFFICE = b"\xd0\xcf\x11\xe0"
_CONTOURS = {"RTSTRUCT": "an RT structure set", "SEG": "a DICOM segmentation"}


def refuse_foreign(path: Path) -> None:
    """Refuse an archive, a workbook or DICOM contours, whatever the file is called."""
    with path.open("rb") as stream:
        start = stream.read(len(_OLD_OFFICE))
    if start == _OLD_OFFICE:
        raise InputError(f"{path.name} {_SAVE_AS_CSV}")
    if start == b"PK\x03\x04":
        if _is_workbook(path):
            raise InputError(f"{path.name} {_SAVE_AS_CSV}")
        raise InputError(f"{path.name} is a zip archive. Unpack it, and give what it holds.")
    if (modality := dicom_modality(path)) in _CONTOURS:
        raise InputError(
            f"{path.name} is {_CONTOURS[modality]}, and DICOM contours are not read. Load it in Slicer, with the "
            "SlicerRT extension or for SEG with QuantitativeReporting, and save it as .seg.nrrd."
        )


def dicom_modality(path: Path) -> str | None:
    """The modality of a DICOM file, which may be empty; None for any other file."""
    if not has_dicom_signature(path):
        return None
    from LVCommon.files.dicom import read_header, reading  # pydicom is slow to import.

    with reading(path):
        return str(getattr(read_header(path), "Modality", None) or "")


def _is_workbook(path: Path) -> bool:
    try:
        with zipfile.ZipFile(path) as archive:
            return bool({"xl/workbook.xml", "content.xml"} & set(archive.namelist()))
    except zipfile.BadZipFile:
        return False
