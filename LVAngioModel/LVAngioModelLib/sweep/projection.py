"""Projection matrices: 3 x 4, from patient LPS (mm) to pixels (column, row), pixel centers at whole numbers.

A matrix is *normalized* when its third row gives the depth in mm in front of the source.
Every function takes one matrix (3, 4) or a stack (views, 3, 4), unless it says otherwise.
"""

import numpy as np
from numpy.typing import ArrayLike

from LVCommon.arrays import FloatArray, unit


def homogeneous(matrices: FloatArray, points: FloatArray) -> FloatArray:
    """(column x depth, row x depth, depth), shape (..., n, 3), of points (n, 3) or (views, n, 3)."""
    return points @ np.swapaxes(matrices[..., :3], -1, -2) + matrices[..., None, :, 3]


def project(matrices: FloatArray, points: FloatArray) -> FloatArray:
    """Pixels (..., n, 2) of points (n, 3) or (views, n, 3)."""
    scaled = homogeneous(matrices, points)
    return scaled[..., :2] / scaled[..., 2:]


def sources(matrices: FloatArray) -> FloatArray:
    """Positions (..., 3) of the X-ray source."""
    return -np.linalg.solve(matrices[..., :3], matrices[..., 3:])[..., 0]


def rays(matrices: FloatArray, pixels: FloatArray) -> FloatArray:
    """Unit directions (..., n, 3) from the source through pixels (n, 2) or (views, n, 2), for normalized matrices."""
    inverse = np.linalg.inv(matrices[..., :3])
    return unit(pixels @ np.swapaxes(inverse[..., :2], -1, -2) + inverse[..., None, :, 2])


def focal_lengths(matrices: FloatArray) -> FloatArray:
    """Source-to-detector distance (..., 2) in column widths and in row heights, for normalized matrices."""
    return np.linalg.norm(np.cross(matrices[..., :2, :3], matrices[..., 2:, :3]), axis=-1)


def pixel_size_at(matrices: FloatArray, point: FloatArray) -> FloatArray:
    """Size (...) in mm that one pixel covers at the depth of a point (3,), for normalized matrices."""
    depth = matrices[..., 2, :3] @ point + matrices[..., 2, 3]
    return depth / np.sqrt(focal_lengths(matrices).prod(axis=-1))


def normalize(matrices: FloatArray) -> FloatArray:
    """Normalized form of a sweep's matrices (views, 3, 4), each of any sign and scale."""
    scaled = matrices / np.linalg.norm(matrices[:, 2, :3], axis=-1)[:, None, None]
    # The principal axes of an orbit meet near its center, which lies in front of every source.
    meeting_point = nearest_point(sources(scaled), scaled[:, 2, :3])
    return scaled * np.sign(homogeneous(scaled, meeting_point[None])[:, :, 2:])


def nearest_point(origins: FloatArray, directions: FloatArray) -> FloatArray:
    """The point (3,) closest to all lines, given by origins (n, 3) and unit directions (n, 3)."""
    across = np.eye(3) - directions[:, :, None] * directions[:, None, :]
    return np.linalg.lstsq(across.sum(axis=0), np.einsum("nij,nj->i", across, origins), rcond=None)[0]


def resampled(matrices: FloatArray, first_pixel: ArrayLike, step: float = 1.0) -> FloatArray:
    """Matrices of images whose pixel (0, 0) is the old ``first_pixel`` (column, row), ``step`` old pixels apart."""
    change = np.diag([1 / step, 1 / step, 1.0])
    change[:2, 2] = -np.asarray(first_pixel) / step
    return change @ matrices


def c_arm_matrices(
    primary_deg: ArrayLike,
    secondary_deg: ArrayLike,
    source_isocenter_mm: ArrayLike,
    source_detector_mm: ArrayLike,
    pixel_mm: float | tuple[float, float],
    shape: tuple[int, int],
) -> FloatArray:
    """Normalized matrices (..., 3, 4) of an ideal C-arm whose isocenter is the origin.

    Angles are DICOM's: primary is positive towards LAO, secondary towards cranial. Images are head-up and seen from the
    detector. ``pixel_mm`` (at the detector) and ``shape`` are in the order (rows, columns).
    """
    primary, secondary, isocenter, detector = np.broadcast_arrays(
        np.radians(primary_deg), np.radians(secondary_deg), source_isocenter_mm, source_detector_mm
    )
    sine, cosine = np.sin(primary), np.cos(primary)
    forward = np.stack([sine * np.cos(secondary), -cosine * np.cos(secondary), np.sin(secondary)], axis=-1)
    right = np.stack([cosine, sine, np.zeros_like(sine)], axis=-1)
    down = np.cross(right, forward)
    row_mm, column_mm = np.broadcast_to(pixel_mm, 2)
    matrices = np.zeros((*primary.shape, 3, 4))
    matrices[..., 0, :3] = right * (detector / column_mm)[..., None]
    matrices[..., 1, :3] = down * (detector / row_mm)[..., None]
    matrices[..., 2, :3] = forward
    matrices[..., 2, 3] = isocenter
    return resampled(matrices, (-(shape[1] - 1) / 2, -(shape[0] - 1) / 2))


def c_arm_angles(matrices: FloatArray) -> tuple[FloatArray, FloatArray]:
    """DICOM's primary and secondary angles (...) in degrees of the principal axis of normalized matrices."""
    left, posterior, superior = np.moveaxis(matrices[..., 2, :3], -1, 0)
    return np.degrees(np.arctan2(left, -posterior)), np.degrees(np.arcsin(np.clip(superior, -1, 1)))
