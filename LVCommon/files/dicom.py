"""DICOM headers and pixels, for any modality."""

import struct
import tempfile
import warnings
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pydicom
from PIL import Image
from pydicom import uid
from pydicom.datadict import tag_for_keyword
from pydicom.dataelem import RawDataElement, convert_raw_data_element
from pydicom.errors import BytesLengthException, InvalidDicomError
from pydicom.pixels import get_decoder, pixel_array

from LVCommon.arrays import FloatArray
from LVCommon.errors import InputError
from LVCommon.files.inputs import note_input
from LVCommon.files.native import native_complaints

SIGNATURE_END = 132
"""A DICOM file says that it is one in the four bytes before this offset."""

_LARGEST_VALUE_BYTES = 2048  # Longer values are read when they are used.
_PIXEL_TAGS = frozenset([*range(0x00280002, 0x00280012), *range(0x00280100, 0x00280104), 0x7FE00010])
# Classic files that were converted to an enhanced one keep what has no functional group in one for the unassigned.
_GROUPS = (
    ("PerFrameFunctionalGroupsSequence", "UnassignedPerFrameConvertedAttributesSequence"),
    ("SharedFunctionalGroupsSequence", "UnassignedSharedConvertedAttributesSequence"),
)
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


def read_header(path: Path) -> pydicom.FileDataset | None:
    """The file's attributes, with its pixels left on the disk; or None if it is not DICOM."""
    note_input(path)
    if path.exists() and not path.is_file():
        return None
    with path.open("rb") as stream:
        start = stream.read(SIGNATURE_END)
    if not start.startswith(_BARE_STARTS) and start[SIGNATURE_END - 4 :] != b"DICM":
        return None
    with reading(path):
        header = pydicom.dcmread(path, defer_size=_LARGEST_VALUE_BYTES, force=True)
        if not header:  # pydicom gives up all that it has read if the file ends inside compressed pixels.
            raise EOFError
        return header


def read_pixels(path: Path, header: pydicom.FileDataset | None = None) -> FloatArray:
    """Stored values, not rescaled or inverted: shape (frames, rows, columns), and a last axis of RGB if color.

    Pass the file's `header`, if you have it, to save parsing it again.
    """
    header = header or read_header(path)
    with reading(path):
        if header is None or "PixelData" not in header:
            raise InputError(f"{path.name} holds no image, or is truncated. Export it again.")
        dataset = pixel_header(header)  # A copy, so that the caller's does not keep the bytes.
        syntax = dataset.file_meta.setdefault("TransferSyntaxUID", uid.ImplicitVRLittleEndian).value
        if syntax not in (*_GDCM_SYNTAXES, *_PYDICOM_SYNTAXES):
            name = syntax.name if syntax in uid.AllTransferSyntaxes else "an unknown format"
            raise InputError(f"{path.name} is compressed as {name}, which is not read. Export it uncompressed.")
        color_axis = (3,) if dataset.SamplesPerPixel == 3 else ()
        if syntax in _GDCM_SYNTAXES:
            pixels = _decode_with_gdcm(dataset)
        elif color_axis and syntax.is_compressed:
            pixels = np.stack([_rgb(*frame) for frame in get_decoder(syntax).iter_array(dataset, raw=True)])
        else:
            pixels = pixel_array(dataset)
        return pixels.reshape(frame_count(dataset), dataset.Rows, dataset.Columns, *color_axis)


def pixel_header(header: pydicom.FileDataset) -> pydicom.FileDataset:
    """A copy with only what `read_pixels` needs, which is small enough to keep for each file of a study."""
    kept = {tag: element for tag, element in header.items() if int(tag) in _PIXEL_TAGS}
    source = header.buffer or str(header.filename)  # Only a deflated file has a buffer.
    return pydicom.FileDataset(source, kept, None, header.file_meta, *header.original_encoding)


def stored_value(header: pydicom.Dataset, keyword: str) -> Any:
    """As ``header.get``, for a short number or code. Faster, since the files of a study repeat most of their values."""
    element = header.get_item(tag_for_keyword(keyword) or 0)
    if isinstance(element, RawDataElement):
        element = _converted(element._replace(value_tell=0))
    return None if element is None else element.value


_converted = lru_cache(maxsize=1000)(convert_raw_data_element)


def frame_count(header: pydicom.Dataset) -> int:
    """The number of frames in the file."""
    return int(header.get("NumberOfFrames") or 1)


def frame_value(header: pydicom.Dataset, frame: int, group: str, keyword: str) -> Any:
    """One frame's attribute: from its own functional `group`, else the shared one, else the top level, else None."""
    for groups, converted in _GROUPS:
        items, index = header.get(groups) or (), frame if groups.startswith("PerFrame") else 0
        for name in (group, converted) if index < len(items) else ():
            for item in items[index].get(name) or ():
                if item.get(keyword) is not None:
                    return item.get(keyword)
    return header.get(keyword)


def _rgb(frame: FloatArray, description: dict[str, Any]) -> FloatArray:
    """pydicom would convert a whole loop of YBR at once, in floats, which takes seconds and gigabytes."""
    if description["photometric_interpretation"] not in ("YBR_FULL", "YBR_FULL_422"):
        return frame
    return np.asarray(Image.frombytes("YCbCr", frame.shape[1::-1], frame.tobytes()).convert("RGB"))


def _decode_with_gdcm(dataset: pydicom.Dataset) -> FloatArray:
    """ITK would rescale, invert and apply palettes, so `dataset` must hold nothing but pixels and their description."""
    import SimpleITK

    dataset.SOPClassUID, dataset.SOPInstanceUID = uid.XRayAngiographicImageStorage, uid.generate_uid()
    if dataset.SamplesPerPixel == 1:
        dataset.add_new("PhotometricInterpretation", "CS", "MONOCHROME2")  # The old element is the caller's too.
    with tempfile.TemporaryDirectory() as folder, native_complaints():
        copy = Path(folder) / "pixels.dcm"
        dataset.save_as(copy, enforce_file_format=True)
        return SimpleITK.GetArrayFromImage(SimpleITK.ReadImage(str(copy), imageIO="GDCMImageIO"))
