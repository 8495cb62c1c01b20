"""The views of a sweep, rectified, weighted and ramp-filtered for back-projection (Feldkamp, Davis and Kress).

Each view is first resampled onto a virtual detector that stands on the rotation axis and faces the source. That is
exact for any calibrated matrix, and makes a voxel's column and depth independent of its height.
"""

import numpy as np
from scipy import fft

from LVAngioModelLib.reconstruction.rectification import rectified, row_bands
from LVAngioModelLib.reconstruction.weights import redundancy_weights, view_spacings
from LVAngioModelLib.sweep.projection import project, rays, sources
from LVAngioModelLib.sweep.sweep import WATER_PER_MM, Sweep
from LVCommon.arrays import FloatArray, unit

LONGEST_EXTENSION_MM = 120.0


class FilteredViews:
    """Computes each filtered view on request, so that they never all lie in memory.

    The reconstruction at a point is the sum over views of ``image(view)`` at its pixel, over its depth squared.

    Attributes
    ----------
    matrices : (views, 3, 4) array
        Normalized, from LPS mm to the pixels of the filtered images. Rows are counted along ``up``.
    shape : (rows, columns)
    """

    def __init__(self, sweep: Sweep, up: FloatArray, resolution_mm: float, sharpen: bool) -> None:
        """``up`` is a unit vector near the rotation axis; ``resolution_mm`` the filter's width at half maximum."""
        self._sweep, self._sharpen = sweep, sharpen
        positions = sources(sweep.matrices)
        inward = sweep.orbit.center - positions
        inward -= np.outer(inward @ up, up)
        self._distances = np.linalg.norm(inward, axis=1)
        forward = unit(inward)
        travel = np.cross(forward, up) * np.sign(sweep.orbit.axis @ up)
        axes = np.stack([travel, np.broadcast_to(up, travel.shape), forward], axis=1)
        axes[:, :2] *= self._distances[:, None, None] / sweep.pixel_mm
        matrices = np.concatenate([axes, -axes @ positions[:, :, None]], axis=2)

        corners = np.array([[0, 0], [0, 1], [1, 0], [1, 1]]) * (np.array(sweep.shape[::-1]) - 1.0)
        seen = project(matrices, positions[:, None] + rays(sweep.matrices, corners))
        first, last = np.median(seen.min(axis=1), axis=0), np.median(seen.max(axis=1), axis=0)
        matrices[:, :2] -= first[:, None] * matrices[:, 2:]
        self.matrices = matrices
        columns, rows = np.rint(last - first).astype(int) + 1
        self.shape = int(rows), int(columns)
        self.principal_row = float(-first[1])

        edges = max(float(sweep.projections[:, ::8, [0, -1]].max()), float(sweep.projections[:, [0, -1], ::8].max()), 0)
        self._extension = int(min(edges / WATER_PER_MM, LONGEST_EXTENSION_MM) / sweep.pixel_mm) + 1
        self._across_mm = (np.arange(-self._extension, columns + self._extension) + first[0]) * sweep.pixel_mm
        self._along_mm = (np.arange(rows) + first[1]) * sweep.pixel_mm
        self._length = fft.next_fast_len(2 * (columns + self._extension), real=True)
        self._ramp = _ramp(self._length, sweep.pixel_mm, resolution_mm)
        self._spacings = view_spacings(sweep.orbit.angles)

    def image(self, view: int) -> FloatArray:
        """One filtered view, float32 (rows, columns)."""
        distance = self._distances[view]
        weights = redundancy_weights(self._sweep.orbit.angles, view, np.arctan(self._across_mm / distance))
        weights = (weights * self._spacings[view] * distance**3).astype(np.float32)
        in_plane = (self._across_mm**2 + distance**2).astype(np.float32)
        to_recorded = self._sweep.matrices[view, :, :3] @ np.linalg.inv(self.matrices[view, :, :3])
        upright = rectified(self._sweep.projections[view], to_recorded, self.shape, self._sharpen)

        filtered = np.empty(self.shape, np.float32)
        for band in row_bands(self.shape):
            extended = self._extended(upright[band])
            extended *= weights / np.sqrt(in_plane + self._along_mm[band, None].astype(np.float32) ** 2)
            spectrum = fft.rfft(extended, self._length)
            spectrum *= self._ramp
            filtered[band] = fft.irfft(spectrum, self._length)[:, self._extension : self._extension + self.shape[1]]
        return filtered

    def _extended(self, rows: FloatArray) -> FloatArray:
        """Rows continued beyond the detector as if they crossed a cylinder of water that stands on the axis."""
        pixel_mm, count = self._sweep.pixel_mm, self._extension
        beyond_mm = np.arange(1, count + 1, dtype=np.float32) * np.float32(pixel_mm)
        settled = max(rows.shape[1] // 100, 1)
        sides = []
        for edge, edge_mm in (
            (rows[:, :settled].mean(axis=1), -float(self._across_mm[count])),
            (rows[:, -settled:].mean(axis=1), float(self._across_mm[-count - 1])),
        ):
            radius_mm = np.hypot(edge_mm, edge / (2 * WATER_PER_MM)).clip(edge_mm + pixel_mm, edge_mm + beyond_mm[-1])
            squared = radius_mm[:, None] ** 2 - (edge_mm + beyond_mm) ** 2
            sides.append(np.sqrt(squared.clip(0)) * (edge / np.sqrt(radius_mm**2 - edge_mm**2))[:, None])
        return np.concatenate([sides[0][:, ::-1], rows, sides[1]], axis=1)


def _ramp(length: int, pixel_mm: float, resolution_mm: float) -> FloatArray:
    """The ramp filter's spectrum under a Hann window. Sampled in space, so that its mean is right."""
    offsets = np.minimum(np.arange(length), length - np.arange(length))
    kernel = -(offsets % 2) / (np.pi * offsets.clip(1)) ** 2
    kernel[0] = 1 / 4
    window = np.cos(np.pi / 2 * np.minimum(fft.rfftfreq(length, pixel_mm) * resolution_mm, 1)) ** 2
    return (fft.rfft(kernel).real * window / pixel_mm).astype(np.float32)
