"""Cine MR and gated CT from DICOM files, classic or enhanced."""

import math
from collections.abc import Callable, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import pydicom
from pydicom import uid

from LVCommon.arrays import FloatArray
from LVCommon.errors import InputError
from LVCommon.files.dicom import (
    SIGNATURE_END,
    frame_count,
    frame_value,
    pixel_header,
    read_header,
    read_pixels,
    reading,
    stored_value,
)
from LVCommon.progress import Progress, silent
from LVDeformationLib.images.assembly import check_pixel_size, with_volumes
from LVDeformationLib.images.grouping import LooseFrame, group_frames
from LVDeformationLib.images.plane import ImagePlane
from LVDeformationLib.images.series import CineStudy

MOST_IMAGES = 100_000
SLICE_CLASSES = (
    uid.MRImageStorage,
    uid.EnhancedMRImageStorage,
    uid.LegacyConvertedEnhancedMRImageStorage,
    uid.CTImageStorage,
    uid.EnhancedCTImageStorage,
    uid.LegacyConvertedEnhancedCTImageStorage,
)
# Words for phase and velocity maps, which share their plane and times with a magnitude image, and for localizers.
NOT_ANATOMY = frozenset(
    {"P", "PHASE", "PHASE MAP", "VELOCITY", "VELOCITY MAP", "FLOW_ENCODED", "IMAGINARY", "LOCALIZER"}
)
# These tell a tagged from a plain loop. Descriptions do not serve: operators rename a slice when they repeat it.
PROTOCOL = ("SequenceName", "PulseSequenceName", "ScanningSequence", "SequenceVariant", "ScanOptions", "Tagging")
SYNCHRONIZATION, MR_TYPE = "CardiacSynchronizationSequence", "MRImageFrameTypeSequence"

FrameValue = Callable[[str, str], Any]
"""One frame's attribute, by its functional group and keyword."""


def read_cine_dicom(paths: Sequence[Path], progress: Progress = silent) -> CineStudy | None:
    """The cine loops among these files, or None if none of them is an MR or CT slice placed in the patient."""
    frames: list[LooseFrame] = []
    patients, visits, slice_names, strangers = set(), set(), set(), []
    for number, path in enumerate(paths):
        progress(number / len(paths), "Reading DICOM headers")
        if (header := read_header(path)) is None:
            strangers.append(path)
            continue
        with reading(path):
            if not _is_slice(path, header):
                continue
            if len(frames) + frame_count(header) > MOST_IMAGES:
                raise InputError(f"There are more than {MOST_IMAGES:,} images. Give only the cine series.")
            pixels = cache(partial(read_pixels, path, pixel_header(header)))  # Decoded once, for all its frames.
            frames += filter(None, (_frame(path, header, index, pixels) for index in range(frame_count(header))))
            patients.add((str(header.get("PatientID") or ""), str(header.get("PatientName") or "")))
            visits.add((str(header.get("StudyInstanceUID")), str(header.get("StudyDate"))))
        slice_names.add(_name_pattern(path))
    for path in strangers:
        if _name_pattern(path) in slice_names and path.is_file() and _lacks_signature(path):
            raise InputError(
                f"{path.name} is named like the DICOM files, but is empty or truncated. Export it again, or remove it."
            )
    if len(patients) > 1:
        raise InputError(f"The images are of {len(patients)} different patients. Give one patient's folder.")
    if visits and all(len(set(values)) > 1 for values in zip(*visits, strict=True)):
        raise InputError("The images come from examinations on different days. Give one examination's folder.")
    return with_volumes(group_frames(frames)) if frames else None


def _name_pattern(path: Path) -> tuple[bool, str]:
    """What tells a lost slice from the lock files and notes that exports also hold: a number, and the extension."""
    return any(map(str.isdigit, path.name)), "".join(filter(str.isalpha, path.suffix.lower()))


def _lacks_signature(path: Path) -> bool:
    """Whether the file ends before DICOM's signature, or is blank up to there as an interrupted copy leaves it."""
    with path.open("rb") as stream:
        start = stream.read(SIGNATURE_END)
    return len(start) < SIGNATURE_END or not any(start)


def _is_slice(path: Path, header: pydicom.Dataset) -> bool:
    storage_class = header.get("SOPClassUID") or header.file_meta.get("MediaStorageSOPClassUID")
    if "PixelData" not in header:
        if any(each.startswith(storage_class or "") for each in SLICE_CLASSES):
            raise InputError(f"{path.name} is truncated: it stops before the image. Export it again.")
        return False
    is_mr_or_ct = storage_class in SLICE_CLASSES or header.get("Modality") in ("MR", "CT")
    return is_mr_or_ct and header.get("SamplesPerPixel", 1) == 1


def _frame(path: Path, header: pydicom.Dataset, index: int, pixels: Callable[[], FloatArray]) -> LooseFrame | None:
    is_enhanced = "PerFrameFunctionalGroupsSequence" in header
    stored = partial(stored_value, header)
    value: FrameValue = partial(frame_value, header, index) if is_enhanced else lambda _, keyword: stored(keyword)
    kind = value(MR_TYPE, "FrameType") or value("CTImageFrameTypeSequence", "FrameType") or stored("ImageType")
    words = {*np.ravel(kind or ()), value(MR_TYPE, "ComplexImageComponent"), value(MR_TYPE, "AcquisitionContrast")}
    plane = _plane(path, value)
    if plane is None or words & NOT_ANATOMY:
        return None
    trigger_ms, rr_ms = _timing(value)
    slope = _number(value("PixelValueTransformationSequence", "RescaleSlope")) or 1.0
    intercept = _number(value("PixelValueTransformationSequence", "RescaleIntercept")) or 0.0
    sign = -1.0 if stored("PhotometricInterpretation") == "MONOCHROME1" else 1.0
    counters = (
        stored("SeriesNumber"),
        stored("InstanceNumber"),
        value("FrameContentSequence", "TemporalPositionIndex" if is_enhanced else "TemporalPositionIdentifier"),
    )
    return LooseFrame(
        plane=plane,
        shape=(int(header.Rows), int(header.Columns)),
        read_pixels=lambda: pixels()[index].astype(np.float32) * (sign * slope) + sign * intercept,
        trigger_ms=trigger_ms,
        rr_ms=rr_ms,
        frames_per_beat=int(_number(value(SYNCHRONIZATION, "CardiacNumberOfImages")) or 0),
        source=str(stored("SeriesInstanceUID")),
        order=(*(_number(counter) or 0.0 for counter in counters), index),
        is_derived="DERIVED" in words,
        protocol=tuple(str(value("MRImagingModifierSequence", keyword)) for keyword in PROTOCOL),
    )


def _plane(path: Path, value: FrameValue) -> ImagePlane | None:
    position = value("PlanePositionSequence", "ImagePositionPatient")
    orientation = value("PlaneOrientationSequence", "ImageOrientationPatient")
    spacing = value("PixelMeasuresSequence", "PixelSpacing")
    if not (position and orientation and spacing):
        return None
    # The orientation gives the direction along a row first, but the spacing gives the distance between rows first.
    directions = np.array(orientation, dtype=float).reshape(2, 3)[::-1]
    origin = np.array(position, dtype=float).reshape(3)
    if not (np.abs(directions @ directions.T - np.eye(2)).max() < 0.01 and np.isfinite(origin).all()):
        raise InputError(f"{path.name} has an impossible image position or orientation. Export it again.")
    spacing_mm = np.array(spacing, dtype=float).reshape(2)
    check_pixel_size(spacing_mm)
    thickness_mm = _number(value("PixelMeasuresSequence", "SliceThickness")) or 0.0
    return ImagePlane(origin, directions * spacing_mm[:, None], thickness_mm)


def _timing(value: FrameValue) -> tuple[float | None, float | None]:
    """The frame's time since the R wave, and the RR interval."""
    trigger_ms = _number(value(SYNCHRONIZATION, "NominalCardiacTriggerDelayTime"))
    if trigger_ms is None:
        trigger_ms = _number(value(SYNCHRONIZATION, "TriggerTime"))
    rr_ms = (
        _number(value(SYNCHRONIZATION, "RRIntervalTimeNominal"))
        or _number(value(SYNCHRONIZATION, "NominalInterval"))
        or _number(value(SYNCHRONIZATION, "CardiacRRIntervalSpecified"))
    )
    if trigger_ms is not None:
        return trigger_ms, rr_ms
    # The heart rate may be only what the operator typed, so it is the last resort.
    heart_rate = _number(value(SYNCHRONIZATION, "HeartRate"))
    rr_ms = rr_ms or (60_000 / heart_rate if heart_rate else None)
    percent = _number(value(SYNCHRONIZATION, "NominalPercentageOfCardiacPhase"))
    return (percent / 100 * rr_ms if percent is not None and rr_ms else None), rr_ms


def _number(value: Any) -> float | None:
    """An attribute's value, or None if it is absent, empty or not finite."""
    number = math.nan if value in (None, "") else float(value)
    return number if math.isfinite(number) else None
