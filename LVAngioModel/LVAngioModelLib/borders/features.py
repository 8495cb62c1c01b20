"""Steerable features (Zheng 2008, as used in Chen 2011, section 2.2).

A pattern of sample points is turned to the outline's normal at each candidate, and simple measures of the image are
taken at each of them. Candidates 1 mm apart on one profile share most of their samples. So each measure is computed
once along the whole profile, and a feature is a measure together with an offset along the profile.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy.ndimage import gaussian_filter1d

from LVAngioModelLib.borders.views import BorderViews
from LVCommon.arrays import FloatArray, IntArray
from LVCommon.sampling import interpolate

STEP_MM = 1.0
OFFSETS = np.array([-7, -5, -3, -2, -1, 0, 1, 2, 3, 5, 7])
"""Of the pattern's points along the normal, in steps outwards."""
MARGIN = 10
"""Samples beyond the last candidate, for the pattern and the filters."""
SIDEWAYS_MM = (-0.9, 0.9)
RIM_ORDER = 1.5
"""The thickness of a round body grows as the square root of the distance from its outline. This derivative turns that
into a symmetric peak on the outline, whatever the contrast, the curvature and the blur."""
RIM_MEMORY = 6.0
"""Steps after which the fractional derivative forgets what lies farther out."""
MEASURE_COUNT = 26
FEATURE_COUNT = MEASURE_COUNT * len(OFFSETS)


@dataclass(frozen=True, eq=False)
class Features:
    """The features of K candidates on each of the N profiles of B views. Candidates are numbered in (K, B, N) order."""

    measures: FloatArray
    """(MEASURE_COUNT, K + 2 * MARGIN, B, N) float32."""

    @property
    def shape(self) -> tuple[int, int, int]:
        """(K, B, N)"""
        _, length, views, points = self.measures.shape
        return length - 2 * MARGIN, views, points

    @property
    def rim(self) -> FloatArray:
        """(K, B, N) the sharpest rim measure in the raw view."""
        return self.measures[0, MARGIN:-MARGIN]

    def values(self, feature: int, candidates: IntArray | None = None) -> FloatArray:
        """One feature of the numbered candidates, or of all."""
        measure, offset = divmod(feature, len(OFFSETS))
        start = MARGIN + OFFSETS[offset]
        values = self.measures[measure, start : start + self.shape[0]].ravel()
        return values if candidates is None else values.take(candidates)


def steerable_features(
    views: BorderViews, indices: IntArray, pixels: FloatArray, normals: FloatArray, reach: int
) -> Features:
    """Features up to `reach` steps either side of closed outlines: (B, N, 2) sweep pixels, in the views `indices`."""
    distances = (STEP_MM * np.arange(-reach - MARGIN, reach + MARGIN + 1)).astype(np.float32)[:, None, None]
    x, y = np.moveaxis((pixels - views.first_pixels[indices, None]) / views.step, -1, 0).astype(np.float32)
    pixels_per_mm = views.coarseness / (views.mm_per_pixel[indices, None] * views.step)
    across, down = (np.moveaxis(normals, -1, 0) * pixels_per_mm).astype(np.float32)
    sides = [(x - aside * down + distances * across, y + aside * across + distances * down) for aside in SIDEWAYS_MM]
    measures = []
    for images in (views.raw, views.subtracted):
        measures += _measures(*(interpolate(images, side[::-1], indices[:, None]) for side in sides))
    return Features(np.stack(measures))


def _measures(left: FloatArray, right: FloatArray) -> list[FloatArray]:
    """Measures of one image, from its (L, B, N) samples on either side of the profiles."""
    along = (left + right) / 2
    along -= along[len(along) // 2]
    near = _round_outline(along, 1.0)
    far = _round_outline(along, 3.0)
    slope = _filtered(near, 1.0, 1)
    tangential = np.abs(_filtered(right - left, 1.2, 0)) / np.float32(np.ptp(SIDEWAYS_MM))
    magnitude = np.sqrt(slope**2 + tangential**2)
    steeper = [_filtered(lines, 0.6, 1) - _filtered(lines, 4.0, 1) for lines in (along, near, far)]
    bends = [_filtered(lines, sigma, 2) for lines, sigma in ((near, 0.9), (near, 1.8), (far, 2.5))]
    rims = [_filtered(lines, sigma, RIM_ORDER) for lines, sigma in ((near, 0.7), (along, 1.3), (far, 1.0))]
    return [*rims, slope, tangential, slope / (magnitude + np.float32(0.3)), _filtered(far, 2.0, 1), *steeper, *bends]


def _filtered(lines: FloatArray, sigma: float, order: float) -> FloatArray:
    return (_derivative(len(lines), sigma, order) @ lines.reshape(len(lines), -1)).reshape(lines.shape)


@cache
def _derivative(length: int, sigma: float, order: float) -> FloatArray:
    """The matrix of a Gaussian derivative inwards along a profile, of whole or fractional order."""
    padded = 4 * length
    inwards = -2j * np.pi * np.fft.rfftfreq(padded)
    whole = np.ceil(order)
    response = np.exp((sigma * inwards) ** 2 / 2) * inwards**whole * (inwards + 1 / RIM_MEMORY) ** (order - whole)
    continued = np.pad(np.eye(length), ((length, 2 * length), (0, 0)), mode="edge")
    filtered = np.fft.irfft(np.fft.rfft(continued, axis=0) * response[:, None], axis=0)
    return filtered[length : 2 * length].astype(np.float32)


def _round_outline(lines: FloatArray, sigma: float) -> FloatArray:
    """The mean over neighboring profiles, which bends the pattern to the outline."""
    count = lines.shape[-1]
    matrix = gaussian_filter1d(np.eye(count, dtype=np.float32), sigma, mode="wrap")
    return (lines.reshape(-1, count) @ matrix).reshape(lines.shape)
