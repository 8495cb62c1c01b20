"""DICOM headers and pixels, for any modality."""

import struct
import tempfile
import warnings
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pydicom
from pydicom import uid
from pydicom.errors import BytesLengthException, InvalidDicomError
from pydicom.misc import is_dicom

from LVCommon.arrays import FloatArray
from LVCommon.errors import InputError

# Pillow decodes none of these; the GDCM inside SimpleITK does.
_GDCM_SYNTAXES = (uid.JPEGLossless, uid.JPEGLosslessSV1, uid.JPEGExtended12Bit, *uid.JPEGLSTransferSyntaxes)
_PYDICOM_SYNTAXES = (
    *uid.UncompressedTransferSyntaxes,
    uid.RLELossless,
    uid.JPEGBaseline8Bit,
    uid.JPEG2000Lossless,
    uid.JPEG2000,
)
# Older archives store the data set alone. It begins with the character set, the image type or their group's length.
_BARE_STARTS = (b"\x08\0\0\0", b"\x08\0\x05\0", b"\x08\0\x08\0")
_DAMAGE = (
    BytesLengthException,
    InvalidDicomError,
    struct.error,
    zlib.error,
    ArithmeticError,
    AttributeError,
    EOFError,
    LookupError,
    OSError,
    RuntimeError,
    TypeError,
    ValueError,
)


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn pydicom's failures into `InputError`, and keep its own words, which may quote identifiers, quiet.

    pydicom parses values on first use, so the block must cover the use of a header too.
    """
    try:
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            yield
    except InputError:
        raise
    except _DAMAGE as error:
        raise InputError(f"{path.name} is truncated or damaged DICOM. Export it again.") from error


def read_header(path: Path) -> pydicom.Dataset | None:
    """Everything before the pixels, or None if the file is not DICOM."""
    with path.open("rb") as stream:
        if stream.read(4) not in _BARE_STARTS and not is_dicom(path):
            return None
    with reading(path):
        return pydicom.dcmread(path, stop_before_pixels=True, force=True)


def read_pixels(path: Path) -> FloatArray:
    """Stored values, not rescaled or inverted: shape (frames, rows, columns), and a last axis of RGB if color."""
    with reading(path):
        dataset = pydicom.dcmread(path, force=True)
        if "PixelData" not in dataset:
            raise InputError(f"{path.name} holds no image, or is truncated. Export it again.")
        syntax = dataset.file_meta.setdefault("TransferSyntaxUID", uid.ImplicitVRLittleEndian).value
        if syntax not in (*_GDCM_SYNTAXES, *_PYDICOM_SYNTAXES):
            raise InputError(f"{path.name} is compressed as {syntax.name}, which is not read. Export it uncompressed.")
        pixels = _decode_with_gdcm(dataset) if syntax in _GDCM_SYNTAXES else dataset.pixel_array
        color_axis = (3,) if dataset.SamplesPerPixel == 3 else ()
        return pixels.reshape(frame_count(dataset), dataset.Rows, dataset.Columns, *color_axis)


def frame_count(header: pydicom.Dataset) -> int:
    """The number of frames in the file."""
    return int(header.get("NumberOfFrames") or 1)


def frame_value(header: pydicom.Dataset, frame: int, group: str, keyword: str) -> Any:
    """One frame's attribute: from its own functional `group`, else the shared one, else the top level, else None."""
    for groups, index in (("PerFrameFunctionalGroupsSequence", frame), ("SharedFunctionalGroupsSequence", 0)):
        items = header.get(groups) or ()
        for item in (items[index].get(group) or ()) if index < len(items) else ():
            if item.get(keyword) is not None:
                return item.get(keyword)
    return header.get(keyword)


def _decode_with_gdcm(dataset: pydicom.Dataset) -> FloatArray:
    import SimpleITK

    # ITK would rescale, invert and apply palettes, so it gets a copy with nothing but the pixel description.
    bare = dataset.group_dataset(0x0028)[:0x00280200]
    bare.file_meta = dataset.file_meta
    bare.SOPClassUID = uid.XRayAngiographicImageStorage
    bare.SOPInstanceUID = uid.generate_uid()
    bare["PixelData"] = dataset["PixelData"]
    if bare.SamplesPerPixel == 1:
        bare.PhotometricInterpretation = "MONOCHROME2"
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder) / "pixels.dcm"
        bare.save_as(copy, enforce_file_format=True)
        return SimpleITK.GetArrayFromImage(SimpleITK.ReadImage(str(copy), imageIO="GDCMImageIO"))
