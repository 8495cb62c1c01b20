"""The standard views of a ventricle, and volume sequences cut along them."""

from collections.abc import Iterable, Iterator

import numpy as np
from scipy.ndimage import uniform_filter

from LVCommon.sampling import interpolate
from LVDeformationLib.images.plane import ImagePlane
from LVDeformationLib.images.series import CineSeries, VolumeSequence
from LVDeformationLib.tracking.sections import WallLattice
from LVDeformationLib.ventricle.model import Ventricle

SHORT_AXIS_LEVELS = (0.2, 0.35, 0.5, 0.65, 0.8)
LONG_AXIS_DEGREES = (0.0, 45.0, 90.0, 135.0)
# Lengths in mm, for an adult.
PIXEL_MM = 1.2
FIELD_OF_VIEW_MM = 150.0
TOWARDS_RV = 0.11  # Of the ventricle's length: short-axis views are centered between the ventricles.


def standard_planes(
    ventricle: Ventricle, levels_mm: Iterable[float], degrees: Iterable[float], pixel_mm: float, field_mm: float
) -> Iterator[tuple[str, ImagePlane]]:
    """Named planes: across the axis at `levels_mm` from the base, and through it at `degrees` from the septum."""
    frame, length = ventricle.frame, ventricle.length_mm

    def plane(middle: list[float], down: list[float], across: list[float]) -> ImagePlane:
        axes = np.array([down, across]) @ frame.axes
        return ImagePlane(frame.to_patient(middle) - field_mm / 2 * axes.sum(axis=0), pixel_mm * axes)

    for number, level in enumerate(levels_mm, 1):
        yield f"short-axis-{number}", plane([level, TOWARDS_RV * length, 0], [0, 0, 1], [0, -1, 0])
    for number, angle in enumerate(np.radians(list(degrees)), 1):
        yield f"long-axis-{number}", plane([0.4 * length, 0, 0], [1, 0, 0], [0, np.cos(angle), np.sin(angle)])


def resliced(volume: VolumeSequence, wall: WallLattice) -> list[CineSeries]:
    """Short- and long-axis loops through `volume`, or none if the ventricle's middle lies outside it."""
    ventricle, pixel_mm = wall.ventricle, PIXEL_MM * wall.scale
    origin, to_indices = volume.index_to_lps[:3, 3], np.linalg.inv(volume.steps)
    middle = (wall.surfaces.mean(axis=(0, 1, 2)) - origin) @ to_indices
    if not ((middle >= 0) & (middle < volume.frames.shape[1:])).all():
        return []
    levels_mm = ventricle.length_mm * np.array(SHORT_AXIS_LEVELS)
    planes = dict(standard_planes(ventricle, levels_mm, LONG_AXIS_DEGREES, pixel_mm, FIELD_OF_VIEW_MM * wall.scale))
    pixels = np.moveaxis(np.indices((round(FIELD_OF_VIEW_MM / PIXEL_MM),) * 2), 0, -1)
    indices = np.moveaxis((np.stack([plane.to_lps(pixels) for plane in planes.values()]) - origin) @ to_indices, -1, 0)
    # Voxels much finer than the pixels are averaged, or their noise would come through whole.
    window = 2 * (pixel_mm / np.linalg.norm(volume.steps, axis=1) / 2).astype(int) + 1
    cuts = [interpolate(uniform_filter(frame, window, np.float32), indices) for frame in volume.frames]
    return [
        CineSeries(name=f"{volume.name} {name}", frames=frames, plane=plane, time_ms=volume.time_ms, rr_ms=volume.rr_ms)
        for (name, plane), frames in zip(planes.items(), np.stack(cuts, axis=1), strict=True)
    ]
