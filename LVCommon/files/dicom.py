"""DICOM headers and pixels, for any modality. Call what reads a header's values inside `reading`."""

import re
import struct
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
from pydicom import Dataset, uid
from pydicom.datadict import tag_for_keyword
from pydicom.dataelem import RawDataElement, convert_raw_data_element
from pydicom.encaps import encapsulate, generate_frames
from pydicom.errors import BytesLengthException, InvalidDicomError
from pydicom.pixels import pixel_array
from pydicom.tag import Tag

from LVCommon.arrays import FloatArray
from LVCommon.errors import InputError
from LVCommon.files.inputs import note_input
from LVCommon.files.native import native_complaints, plain_folder
from LVCommon.files.signature import has_dicom_signature
from LVCommon.identity import Identity
from LVCommon.units import MS_PER_S

_LARGEST_VALUE_BYTES = 2048  # Longer values are read when they are used.
_PIXEL_TAGS = frozenset([*range(0x00280002, 0x00280012), *range(0x00280100, 0x00280104), 0x7FE00010])
_FREE_TEXT = ("PatientID", "PatientName", "ManufacturerModelName")  # These depend on the file's character set.
# Classic files that were converted to an enhanced one keep what has no functional group in one for the unassigned.
_GROUPS = (
    ("PerFrameFunctionalGroupsSequence", "UnassignedPerFrameConvertedAttributesSequence"),
    ("SharedFunctionalGroupsSequence", "UnassignedSharedConvertedAttributesSequence"),
)
# Pillow decodes none of these; the GDCM inside SimpleITK does.
_GDCM_SYNTAXES = (uid.JPEGLossless, uid.JPEGLosslessSV1, uid.JPEGExtended12Bit)
_PYDICOM_SYNTAXES = (
    *uid.UncompressedTransferSyntaxes,
    *uid.JPEGLSTransferSyntaxes,
    uid.RLELossless,
    uid.JPEGBaseline8Bit,
    uid.JPEG2000Lossless,
    uid.JPEG2000,
)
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
    if (path.exists() and not path.is_file()) or not has_dicom_signature(path):
        return None
    with reading(path):
        header = pydicom.dcmread(path, defer_size=_LARGEST_VALUE_BYTES, force=True)
        if not header:  # pydicom gives up all that it has read if the file ends inside compressed pixels.
            raise EOFError
        return header


def folder_of_index(path: Path) -> Path:
    """The folder that a DICOMDIR file lists; any other path as it is."""
    return path.parent if path.stem.upper() == "DICOMDIR" and path.is_file() else path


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
        stored: Any = dataset.get_item("PixelData", keep_deferred=True)
        is_plain = stored.value is None and not (syntax.is_compressed or syntax.is_deflated)
        if is_plain and header.timestamp == (status := path.stat()).st_mtime:
            # pydicom would read bytes, which it has to copy before they can be written to.
            values = np.fromfile(path, np.uint8, min(stored.length, status.st_size), offset=stored.value_tell)
            dataset["PixelData"] = stored._replace(value=values.data)
        color_axis = (3,) if dataset.SamplesPerPixel == 3 else ()
        if syntax in _GDCM_SYNTAXES:
            pixels = _decode_with_gdcm(dataset)
        elif color_axis:
            pixels = _stored_colors(dataset)
        else:
            pixels = pixel_array(dataset)
        pixels = pixels.reshape(frame_count(dataset), dataset.Rows, dataset.Columns, *color_axis)
        return _as_rgb(pixels) if color_axis else pixels


def pixel_header(header: pydicom.FileDataset) -> pydicom.FileDataset:
    """A copy with only what `read_pixels` needs, which is small enough to keep for each file of a study."""
    kept = {tag: element for tag, element in header.items() if int(tag) in _PIXEL_TAGS}
    source = header.buffer or str(header.filename)  # Only a deflated file has a buffer.
    copy = pydicom.FileDataset(source, kept, None, header.file_meta, *header.original_encoding)
    copy.timestamp = header.timestamp
    return copy


def stored_value(header: pydicom.Dataset, keyword: str) -> Any:
    """As ``header.get``, for a short number or code. Faster, since the files of a study repeat most of their values."""
    element = header.get_item(tag_for_keyword(keyword) or 0)
    if isinstance(element, RawDataElement):
        element = _converted(element._replace(value_tell=0))
    return None if element is None else element.value


_converted = lru_cache(maxsize=1000)(convert_raw_data_element)


def private_value(header: pydicom.Dataset, creator: str, group: int, element: int) -> Any:
    """A vendor's own attribute, by the last byte of its `element` number; None if it is absent."""
    try:
        return header.get_private_item(group, element, creator).value
    except KeyError:
        return None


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


def _stored_colors(dataset: pydicom.Dataset) -> FloatArray:
    """The three samples as stored. pydicom would convert a loop of YBR in floats, which takes gigabytes."""
    syntax, full_bytes = dataset.file_meta.TransferSyntaxUID, 3 * frame_count(dataset) * dataset.Rows * dataset.Columns
    if not syntax.is_compressed and len(dataset.PixelData) >= full_bytes:
        dataset.add_new("PhotometricInterpretation", "CS", "RGB")  # Decompressors often leave the label YBR_FULL_422.
    return pixel_array(dataset, raw=True)


def _as_rgb(pixels: FloatArray) -> FloatArray:
    """RGB or YBR, whichever makes the picture grayer: ours are mostly gray, and their label is often wrong."""
    first, second, third = np.moveaxis(pixels[len(pixels) // 2, ::2, ::2].astype(int), -1, 0)
    as_rgb, as_ybr = np.abs([first - second, third - second]).sum(), np.abs([second - 128, third - 128]).sum()
    if pixels.dtype == np.uint8 and as_ybr < as_rgb:
        for frame in pixels:
            frame[...] = Image.frombytes("YCbCr", frame.shape[1::-1], frame.tobytes()).convert("RGB")
    return pixels


def _decode_with_gdcm(dataset: pydicom.Dataset) -> FloatArray:
    """ITK would rescale, invert and apply palettes, so `dataset` must hold nothing but pixels and their description."""
    import SimpleITK

    dataset.SOPClassUID, dataset.SOPInstanceUID = uid.XRayAngiographicImageStorage, uid.generate_uid()
    if dataset.SamplesPerPixel == 1:
        dataset.add_new("PhotometricInterpretation", "CS", "MONOCHROME2")  # The old element is the caller's too.
    frames = generate_frames(dataset.PixelData, number_of_frames=frame_count(dataset))
    dataset.add_new("PixelData", "OB", encapsulate(list(frames)))  # GDCM needs each frame in one fragment.
    with plain_folder(), native_complaints():
        dataset.save_as("pixels.dcm", enforce_file_format=True)
        return SimpleITK.GetArrayFromImage(SimpleITK.ReadImage("pixels.dcm", imageIO="GDCMImageIO"))


def numbers(value: Any) -> FloatArray:
    """An attribute's values as a flat array; empty if it is absent or empty."""
    values = np.array([] if value is None or value == "" else value, dtype=float).ravel()
    if not np.isfinite(values).all():
        raise ValueError("a number is not finite")
    return values


def identity_of(header: Dataset) -> Identity:
    """Whose image this is, in a form that is the same however a name is padded (PS3.5, 6.2) or capitalized."""

    def text(keyword: str) -> str:
        value = header.get(keyword) if keyword in _FREE_TEXT else stored_value(header, keyword)
        return " ".join(re.findall(r"[^\s^]+", str(value or "").strip("=^ ").upper()))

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
