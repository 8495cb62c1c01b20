"""Projection matrices from the header of a classic or enhanced X-ray angiography file."""

from typing import Any

import numpy as np
from pydicom import Dataset

from LVAngioModelLib.files.sweep_options import SweepOptions
from LVAngioModelLib.sweep.patient import DIRECTIONS
from LVAngioModelLib.sweep.projection import c_arm_matrices
from LVCommon.arrays import FloatArray, unit
from LVCommon.errors import InputError
from LVCommon.files.dicom import frame_count, frame_value

ALIGNED = 0.7
"""The cosine above which an image axis counts as running in a named direction of the patient."""


def numbers(value: Any) -> FloatArray:
    """An attribute's values as a flat array; empty if it is absent or empty."""
    values = np.array([] if value is None or value == "" else value, dtype=float).ravel()
    if not np.isfinite(values).all():
        raise ValueError("a number is not finite")
    return values


def by_frame(header: Dataset, group: str, keyword: str) -> FloatArray | None:
    """An attribute (frames, values) from the functional groups or the top level; None if any frame lacks it."""
    frames = frame_count(header)
    differing = frames if "PerFrameFunctionalGroupsSequence" in header else 1
    values = [numbers(frame_value(header, frame, group, keyword)) for frame in range(differing)]
    return np.broadcast_to(values, (frames, len(values[0]))) if all(map(len, values)) else None


def read_angles(header: Dataset) -> tuple[FloatArray, FloatArray]:
    """The primary and secondary angle (frames,) in degrees."""
    primary, secondary = (
        by_frame(header, "PositionerPositionSequence", f"Positioner{name}Angle") for name in ("Primary", "Secondary")
    )
    if primary is None:
        raise InputError("The file does not give the C-arm's angles. Give its projection matrices (--geometry).")
    starts = primary[:, 0], np.zeros(len(primary)) if secondary is None else secondary[:, 0]
    if np.ptp(starts, axis=1).any():
        return starts
    return (
        _incremented(starts[0], numbers(header.get("PositionerPrimaryAngleIncrement"))),
        _incremented(starts[1], numbers(header.get("PositionerSecondaryAngleIncrement"))),
    )


def _incremented(start: FloatArray, increments: FloatArray) -> FloatArray:
    """PS3.3 C.8.7.5.1.3: one value is the mean step; a value for each frame is its offset from the start."""
    if len(increments) <= 1:
        return start + np.arange(len(start)) * increments.sum()
    if len(increments) != len(start):
        raise InputError(
            f"The file has {len(increments)} angle increments for {len(start)} frames. "
            "Export it again, or give its projection matrices (--geometry)."
        )
    if np.ptp(increments) < 10 and abs(increments.sum()) > 90 and np.ptp(increments[1:]) < abs(np.median(increments)):
        raise InputError(
            "The angle increments are all nearly equal, so by the DICOM standard the C-arm does not rotate; they may "
            "be steps rather than offsets from the first angle. Give the run's projection matrices (--geometry)."
        )
    # The first frame has no offset from itself, so a list that begins with the start angle holds the angles.
    return increments if np.isclose(increments[0], start[0], atol=0.05) else start + increments


def pixel_spacing_mm(header: Dataset, options: SweepOptions) -> tuple[float, float] | None:
    """The spacing of rows and of columns at the detector. PixelSpacing is not used: it may be at the patient."""
    if options.pixel_mm is not None:
        return options.pixel_mm, options.pixel_mm
    spacing = numbers(frame_value(header, 0, "FramePixelDataPropertiesSequence", "ImagerPixelSpacing"))
    return (float(spacing[0]), float(spacing[-1])) if len(spacing) and spacing.min() > 0 else None


def read_c_arm(header: Dataset, options: SweepOptions) -> FloatArray:
    """Normalized matrices (frames, 3, 4) of an ideal C-arm, from LPS with its origin at the isocenter."""
    primary, secondary = read_angles(header)
    isocenter = _distance(header, options.source_isocenter_mm, "DistanceSourceToIsocenter", "DistanceSourceToPatient")
    detector = _distance(header, options.source_detector_mm, "DistanceSourceToDetector")
    spacing = pixel_spacing_mm(header, options)
    if isocenter is None or detector is None or spacing is None:
        needs = (
            ("the distance from source to isocenter (--source-isocenter-mm)", isocenter),
            ("the distance from source to detector (--source-detector-mm)", detector),
            ("the pixel size at the detector (--pixel-mm)", spacing),
        )
        missing = " and ".join(what for what, value in needs if value is None)
        raise InputError(f"The file lacks part of its geometry. Give {missing}.")
    if (detector <= isocenter).any():
        raise InputError(
            "The detector would be nearer to the source than the isocenter is. "
            "Give both distances in mm (--source-isocenter-mm, --source-detector-mm)."
        )
    shape = header.Rows, header.Columns
    matrices = c_arm_matrices(primary, secondary, isocenter, detector, spacing, shape)
    turn = _stored_orientation(header, primary[0], secondary[0])
    if turn[0, 0] == 0:
        matrices = c_arm_matrices(primary, secondary, isocenter, detector, spacing[::-1], shape[::-1])
    change = np.eye(3)
    change[:2, :2] = turn
    change[:2, 2] = (turn.sum(axis=1) < 0) * (np.array(shape[::-1]) - 1)
    return change @ matrices


def _distance(header: Dataset, given: float | None, *keywords: str) -> FloatArray | None:
    if given is not None:
        return np.array([given])
    found = (by_frame(header, "XRayGeometrySequence", keyword) for keyword in keywords)
    return next((values[:, 0] for values in found if values is not None and values.min() > 0), None)


def _stored_orientation(header: Dataset, primary_deg: float, secondary_deg: float) -> FloatArray:
    """The (2, 2) signed permutation from the (column, row) axes of a head-up image to the stored ones."""
    named = frame_value(header, 0, "PatientOrientationInFrameSequence", "PatientOrientation") or ()
    if len(named) == 2 and all(direction[:1] in DIRECTIONS for direction in named):
        head_up = unit(c_arm_matrices(primary_deg, secondary_deg, 1, 1, 1, (1, 1))[:2, :3])
        cosines = np.array([DIRECTIONS[direction[0]] for direction in named]) @ head_up.T
        turn = np.sign(cosines) * (np.abs(cosines) > ALIGNED)
        if np.linalg.det(turn) != 0:
            return turn
    if "PerFrameFunctionalGroupsSequence" not in header:
        return np.eye(2)
    rotation_deg = numbers(frame_value(header, 0, "FieldOfViewSequence", "FieldOfViewRotation")).sum()
    clockwise = np.linalg.matrix_power([[0, -1], [1, 0]], round(rotation_deg / 90) % 4)
    flipped = frame_value(header, 0, "FieldOfViewSequence", "FieldOfViewHorizontalFlip") == "YES"
    return np.diag([-1 if flipped else 1, 1]) @ clockwise
