"""Cine MR and gated CT from DICOM files, classic or enhanced."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import pydicom
from pydicom import uid

from LVCommon.arrays import FloatArray
from LVCommon.errors import InputError
from LVCommon.files.dicom import frame_count, frame_value, read_header, read_pixels, reading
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
# Words of ImageType for phase and velocity maps, which share their plane and times with a magnitude image.
NOT_ANATOMY = frozenset(
    {"P", "PHASE", "PHASE MAP", "VELOCITY", "VELOCITY MAP", "FLOW_ENCODED", "IMAGINARY", "LOCALIZER"}
)
# These tell a tagged from a plain loop. Descriptions do not serve: operators rename a slice when they repeat it.
PROTOCOL = ("SequenceName", "PulseSequenceName", "ScanningSequence", "SequenceVariant", "ScanOptions", "Tagging")
SYNCHRONIZATION = "CardiacSynchronizationSequence"

PixelReader = Callable[[Path], FloatArray]


def read_cine_dicom(paths: Sequence[Path], progress: Progress = silent) -> CineStudy | None:
    """The cine loops among these files, or None if none of them is an MR or CT slice placed in the patient."""
    pixels_of = cache(read_pixels)  # An enhanced file holds frames of many loops, and is decoded once.
    frames: list[LooseFrame] = []
    patients, visits = set(), set()
    for number, path in enumerate(paths):
        progress(number / len(paths), "Reading DICOM headers")
        header = read_header(path)
        with reading(path):
            if header is None or not _is_slice(path, header):
                continue
            if len(frames) + frame_count(header) > MOST_IMAGES:
                raise InputError(f"There are more than {MOST_IMAGES:,} images. Give only the cine series.")
            found = (_frame(path, header, index, pixels_of) for index in range(frame_count(header)))
            frames += [frame for frame in found if frame]
            patients.add((str(header.get("PatientID") or ""), str(header.get("PatientName") or "")))
            visits.add((str(header.get("StudyInstanceUID")), str(header.get("StudyDate"))))
    if len(patients) > 1:
        raise InputError(f"The images are of {len(patients)} different patients. Give one patient's folder.")
    if all(len(set(values)) > 1 for values in zip(*visits, strict=True)) and visits:
        raise InputError("The images come from examinations on different days. Give one examination's folder.")
    if not frames:
        return None
    study, empty = with_volumes(group_frames(frames)), sum(not path.stat().st_size for path in paths)
    note = f"{empty} files among the images are empty. If their export was interrupted, export them again."
    return replace(study, warnings=(*study.warnings, note)) if empty else study


def _is_slice(path: Path, header: pydicom.Dataset) -> bool:
    storage_class = header.get("SOPClassUID") or header.file_meta.get("MediaStorageSOPClassUID")
    if (storage_class in SLICE_CLASSES or not storage_class) and not header.get("Columns"):
        raise InputError(f"{path.name} is truncated: its header stops before the image. Export it again.")
    return bool(header.get("Columns")) and header.get("SamplesPerPixel", 1) == 1


def _frame(path: Path, header: pydicom.Dataset, index: int, pixels_of: PixelReader) -> LooseFrame | None:
    value = partial(frame_value, header, index)
    kind = np.ravel(value("MRImageFrameTypeSequence", "FrameType") or header.get("ImageType") or ()).tolist()
    component = value("MRImageFrameTypeSequence", "ComplexImageComponent")
    plane = _plane(path, value)
    if plane is None or not NOT_ANATOMY.isdisjoint([*kind, component]):
        return None
    trigger_ms, rr_ms = _timing(header, value)
    slope = _number(value("PixelValueTransformationSequence", "RescaleSlope")) or 1.0
    intercept = _number(value("PixelValueTransformationSequence", "RescaleIntercept")) or 0.0
    sign = -1.0 if header.get("PhotometricInterpretation") == "MONOCHROME1" else 1.0
    counters = (header.get("SeriesNumber"), header.get("InstanceNumber"))
    phase_index = value("FrameContentSequence", "TemporalPositionIndex") if frame_count(header) > 1 else None
    return LooseFrame(
        plane=plane,
        shape=(int(header.Rows), int(header.Columns)),
        read_pixels=lambda: sign * (pixels_of(path)[index].astype(np.float32) * slope + intercept),
        trigger_ms=trigger_ms,
        rr_ms=rr_ms,
        source=str(header.get("SeriesInstanceUID")),
        order=(*(_number(counter) or 0.0 for counter in (*counters, phase_index)), index),
        is_derived="DERIVED" in kind,
        protocol=tuple(str(header.get(keyword)) for keyword in PROTOCOL),
    )


def _plane(path: Path, value: Callable[[str, str], Any]) -> ImagePlane | None:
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


def _timing(header: pydicom.Dataset, value: Callable[[str, str], Any]) -> tuple[float | None, float | None]:
    """The frame's time since the R wave, and the RR interval."""
    trigger_ms = _number(value(SYNCHRONIZATION, "NominalCardiacTriggerDelayTime"))
    if trigger_ms is None:
        trigger_ms = _number(header.get("TriggerTime"))
    rr_ms = (
        _number(value(SYNCHRONIZATION, "RRIntervalTimeNominal"))
        or _number(header.get("NominalInterval"))
        or _number(header.get("CardiacRRIntervalSpecified"))
    )
    if trigger_ms is not None:
        return trigger_ms, rr_ms
    # The heart rate may be only what the operator typed, so it is the last resort.
    heart_rate = _number(header.get("HeartRate"))
    rr_ms = rr_ms or (60_000 / heart_rate if heart_rate else None)
    percent = _number(value(SYNCHRONIZATION, "NominalPercentageOfCardiacPhase"))
    return (percent / 100 * rr_ms if percent is not None and rr_ms else None), rr_ms


def _number(value: Any) -> float | None:
    """An attribute's value, or None if it is absent, empty or not finite."""
    return float(value) if value not in (None, "") and np.isfinite(float(value)) else None
