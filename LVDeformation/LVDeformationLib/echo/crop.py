"""The part of an apical picture that the network looks at: upright, and scaled to the ventricle."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from PIL import Image

from LVCommon.arrays import FloatArray, unit
from LVDeformationLib.segmentation.segmenter import resample

BACKGROUND, CAVITY, FIRST_WALL, SECOND_WALL, ATRIUM = range(5)
"""The network's classes. The first wall is the septum or the inferior wall, on the left of the usual display."""
CLASSES = 5
SHAPE = (112, 80)
CAVITY_PIXELS = 68
"""The cavity's length at ED in the crop."""
CENTER = 0.4
"""The crop's center, from 0 at the mitral ring to 1 at the apex. It leaves room for the top of the atrium."""
OVERSAMPLING = 1.4
"""Pictures are shrunk to pixels this much finer than the crop's, so that speckle does not alias."""


@dataclass(frozen=True, eq=False)
class Crop:
    """A grid on a picture. Lengths are in mm along the picture's rows and columns, from its first pixel.

    Attributes
    ----------
    center : (2,) array
    steps : (2, 2) array
        To the crop's next row, and to its next column.
    """

    center: FloatArray
    steps: FloatArray

    @classmethod
    def round(cls, base: FloatArray, apex: FloatArray) -> Self:
        """Return the crop of a cavity from the mitral ring's center to the apex, each (2,), with the apex up."""
        down = (base - apex) / CAVITY_PIXELS
        return cls(base + CENTER * (apex - base), np.array([down, [-down[1], down[0]]]))

    @property
    def pixel_mm(self) -> float:
        """The side of a pixel."""
        return float(np.sqrt(abs(np.linalg.det(self.steps))))

    def varied(self, angle: float, scale: float = 1.0, mirrored: bool = False) -> "Crop":
        """Return the crop turned by ``angle`` radians about its center, with pixels ``scale`` times as large."""
        turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
        return Crop(self.center, scale * np.diag([1, -1 if mirrored else 1]) @ turn @ self.steps)

    def to_mm(self, indices: FloatArray) -> FloatArray:
        """Return the places (..., 2) in the picture of the crop's ``(row, column)`` indices (..., 2)."""
        return self.center + (indices - (np.array(SHAPE) - 1) / 2) @ self.steps

    def places(self) -> FloatArray:
        """Return the place in the picture of each pixel, (rows, columns, 2)."""
        return self.to_mm(np.moveaxis(np.indices(SHAPE), 0, -1))


@dataclass(frozen=True, eq=False)
class Pictures:
    """Float ``frames`` (n, rows, columns), with the spacing (2,) and the first pixel's place (2,) in mm."""

    frames: FloatArray
    spacing_mm: FloatArray
    origin_mm: FloatArray

    @classmethod
    def shrunk(cls, frames: FloatArray, spacing_mm: FloatArray, pixel_mm: float) -> Self:
        """Return ``frames`` (n, rows, columns) smoothed and thinned out for a crop with pixels of ``pixel_mm``."""
        size = np.array(frames.shape[1:])
        smaller = np.rint(size * np.minimum(spacing_mm * OVERSAMPLING / pixel_mm, 1)).astype(int).clip(2)
        pictures = (Image.fromarray(frame if frame.dtype == np.uint8 else frame.astype(np.float32)) for frame in frames)
        small = [np.asarray(each.resize(tuple(smaller[::-1]), Image.Resampling.BILINEAR)) for each in pictures]
        spacing = spacing_mm * size / smaller
        return cls(np.array(small, np.float32), spacing, (spacing - spacing_mm) / 2)

    def at(self, places: FloatArray) -> FloatArray:
        """Return the values (n, ...) at ``places`` (..., 2) in mm, with 0 beyond the picture."""
        return resample(self.frames, np.moveaxis((places - self.origin_mm) / self.spacing_mm, -1, 0))


def leftward(base: FloatArray, apex: FloatArray) -> FloatArray:
    """Return the unit vector (2,) that points left in a picture that is turned to have the apex up."""
    down = unit(base - apex)
    return np.array([down[1], -down[0]])
