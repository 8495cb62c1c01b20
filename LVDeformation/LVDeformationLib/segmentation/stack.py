"""Parallel slices that may be a short-axis stack, and squares cut from them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from LVCommon.arrays import FloatArray, IntArray, unit
from LVCommon.network import standardize
from LVDeformationLib.images.series import CineSeries
from LVDeformationLib.segmentation.segmenter import resample
from LVDeformationLib.ventricle.slices import PARALLEL_COSINE

MIN_SLICES = 3
MAX_SLICES = 40  # A ventricle of 120 mm in slices of 3 mm. Thinner ones are a volume.


@dataclass(frozen=True, eq=False)
class Stack:
    """Slice loops in order along the unit ``normal`` (3,), one for each position."""

    series: tuple[CineSeries, ...]
    normal: FloatArray

    @cached_property
    def heights_mm(self) -> FloatArray:
        """Each slice's position (slices,) along the normal."""
        return np.array([middle_of(series) @ self.normal for series in self.series])

    def in_slices(self, point: FloatArray) -> FloatArray:
        """Return the projections (slices, 3) of an LPS point (3,) on every slice."""
        return point + np.outer(self.heights_mm - point @ self.normal, self.normal)

    def axes(self, first: FloatArray) -> FloatArray:
        """Return perpendicular unit vectors (2, 3) in the slices, starting with the projection of ``first`` (3,)."""
        second = unit(np.cross(self.normal, first))
        return np.stack([np.cross(second, self.normal), second])

    def reversed(self) -> "Stack":
        """Return the same slices, counted from the other end."""
        return Stack(self.series[::-1], -self.normal)


def stacks_of(series: Sequence[CineSeries]) -> list[Stack]:
    """Return every group of enough parallel slices, the largest first. Of repeated slices the last is taken."""
    stacks, left = [], list(series)
    while left:
        normal = left[0].plane.normal
        group = [each for each in left if abs(each.plane.normal @ normal) > PARALLEL_COSINE]
        left = [each for each in left if each not in group]
        kept: list[CineSeries] = []
        for each in reversed(group):
            if all(abs(each.plane.distance(middle_of(other))) > each.plane.spacing_mm.min() / 2 for other in kept):
                kept.append(each)
        if MIN_SLICES <= len(kept) <= MAX_SLICES:
            stacks.append(Stack(tuple(sorted(kept, key=lambda each: middle_of(each) @ normal)), normal))
    return sorted(stacks, key=lambda stack: -len(stack.series))


def middle_of(series: CineSeries) -> FloatArray:
    """Return the LPS center (3,) of a slice's picture."""
    return series.plane.to_lps((np.array(series.frames.shape[1:]) - 1) / 2)


def crop(series: CineSeries, frames: IntArray, center: FloatArray, steps: FloatArray, size: int) -> FloatArray:
    """Return standardized squares (frames, size, size) round an LPS ``center`` (3,), with pixel ``steps`` (2, 3)."""
    offsets = np.moveaxis(np.indices((size, size)), 0, -1) - (size - 1) / 2
    indices = np.moveaxis(series.plane.to_indices(center + offsets @ steps), -1, 0)
    pixels = series.frames[frames].astype(np.float32)
    return standardize(resample(pixels - pixels.min(), indices))
