"""The views of a sweep, rectified, weighted and ramp-filtered for back-projection (Feldkamp, Davis and Kress).

Each view is first resampled onto a virtual detector that stands on the rotation axis and faces the source. That is
exact for any calibrated matrix, and makes a voxel's column and depth independent of its height.
"""

import numpy as np

from LVAngioModelLib.sweep.projection import project, rays, sources
from LVAngioModelLib.sweep.sweep import WATER_PER_MM, Sweep
from LVCommon.arrays import FloatArray, unit
from LVCommon.sampling import interpolate

SAMPLES_PER_VOXEL = 1.5
"""Views are binned, and filtered views sampled, so that at least this many pixels fit into a voxel."""
ROW_SUBDIVISIONS = 4
"""Heights are rounded to this fraction of a pixel."""
MAX_EXTENSION_MM = 120.0
EXTENSION_NODES = 32
"""Beyond each side of the detector, a row is linear between this many places."""
KERNEL_SUBDIVISIONS = 32
PIXELS_AT_ONCE = 2**15
"""Few enough that the temporary arrays stay in the processor's cache."""
SAME_PLACE_PIXELS = 0.01
PROBES = 24


class FilteredViews:
    """Computes each filtered view on request, so that they never all lie in memory.

    The reconstruction at a point is the sum over views of ``image(view)`` at its place, over its depth squared.
    An image is read linearly between its columns, and at the row whose number is the whole part of the place.

    Attributes
    ----------
    matrices : (views, 3, 4) array
        Normalized, from LPS mm to (column, row) of the filtered images. Rows are counted along ``up``.
    shape : (columns, rows)
    principal_row : float
        The row that is level with the source.
    """

    def __init__(self, sweep: Sweep, up: FloatArray, resolution_mm: float, sharpen: bool) -> None:
        """``up`` is a unit vector near the rotation axis; ``resolution_mm`` the filter's width at half maximum."""
        self._sweep, self._sharpen = sweep, sharpen
        self._distances, upright = _virtual_detectors(sweep, up)
        corners = np.array([[0, 0], [0, 1], [1, 0], [1, 1]]) * (np.array(sweep.shape[::-1]) - 1.0)
        seen = project(upright, sources(sweep.matrices)[:, None] + rays(sweep.matrices, corners))
        first, last = np.median(seen.min(axis=1), axis=0), np.median(seen.max(axis=1), axis=0)
        upright[:, :2] -= first[:, None] * upright[:, 2:]
        self._to_recorded = sweep.matrices[:, :, :3] @ np.linalg.inv(upright[:, :, :3])
        columns, rows = (int(size) for size in np.rint(last - first) + 1)
        self._upright_shape = rows, columns

        edges = max(float(sweep.projections[:, ::8, [0, -1]].max()), float(sweep.projections[:, [0, -1], ::8].max()), 0)
        extension = int(min(edges / WATER_PER_MM, MAX_EXTENSION_MM) / sweep.pixel_mm) + 1
        beyond = np.unique(np.rint(np.linspace(1, np.sqrt(extension), EXTENSION_NODES) ** 2))
        nodes = np.r_[-beyond[::-1], np.arange(columns), columns - 1 + beyond]
        self._beyond_mm = (beyond * sweep.pixel_mm).astype(np.float32)
        self._across_mm = (nodes + first[0]) * sweep.pixel_mm
        self._along_mm = ((np.arange(rows) + first[1]) * sweep.pixel_mm).astype(np.float32)
        self._spacings = view_spacings(sweep.orbit.angles)

        step = max(resolution_mm / (SAMPLES_PER_VOXEL * sweep.pixel_mm), 1)
        places = np.linspace(0, columns - 1, int(np.ceil((columns - 1) / step)) + 1)
        self._filter = _SymmetricFilter(_ramp_matrix(nodes, places, resolution_mm / sweep.pixel_mm) / sweep.pixel_mm)
        self.matrices = upright * np.array([1 / places[1], ROW_SUBDIVISIONS, 1])[:, None]
        self.shape = len(places), (rows - 1) * ROW_SUBDIVISIONS
        self.principal_row = float(-first[1]) * ROW_SUBDIVISIONS

    def image(self, view: int, out: FloatArray) -> FloatArray:
        """Fill `out`, float32 (columns, rows), with one filtered view, and return it."""
        distance = self._distances[view]
        weights = redundancy_weights(self._sweep.orbit.angles, view, np.arctan(self._across_mm / distance))
        upright = rectified(self._sweep.projections[view], self._to_recorded[view], self._upright_shape, self._sharpen)
        extended = self._extended(upright)
        extended *= (weights * self._spacings[view] * distance**3).astype(np.float32)
        lengths = (self._across_mm**2 + distance**2).astype(np.float32) + self._along_mm[:, None] ** 2
        extended /= np.sqrt(lengths, out=lengths)
        _subdivide(self._filter(extended), out)
        return out

    def _extended(self, rows: FloatArray) -> FloatArray:
        """Rows continued beyond the detector as if they crossed a cylinder of water that stands on the axis."""
        pixel_mm, beyond_mm = self._sweep.pixel_mm, self._beyond_mm
        settled = max(rows.shape[1] // 100, 1)
        sides = []
        for edge, edge_mm in (
            (rows[:, :settled].mean(axis=1), -float(self._across_mm[len(beyond_mm)])),
            (rows[:, -settled:].mean(axis=1), float(self._across_mm[-len(beyond_mm) - 1])),
        ):
            radius_mm = np.hypot(edge_mm, edge / (2 * WATER_PER_MM)).clip(edge_mm + pixel_mm, edge_mm + beyond_mm[-1])
            squared = radius_mm[:, None] ** 2 - (edge_mm + beyond_mm) ** 2
            sides.append(np.sqrt(squared.clip(0)) * (edge / np.sqrt(radius_mm**2 - edge_mm**2))[:, None])
        return np.concatenate([sides[0][:, ::-1], rows, sides[1]], axis=1)


class _SymmetricFilter:
    """A matrix (M, N) that filters mirrored rows to mirrored results. Their even and odd parts take half the work."""

    def __init__(self, matrix: FloatArray) -> None:
        self._count, half = len(matrix), (matrix.shape[1] + 1) // 2
        upper = matrix[: (len(matrix) + 1) // 2] / 2
        upper[:, matrix.shape[1] // 2 : half] /= 2  # A middle node is its own mirror image.
        left, right = upper[:, :half], upper[:, ::-1][:, :half]
        self._even, self._odd = (left + right).astype(np.float32), (left - right).astype(np.float32)

    def __call__(self, rows: FloatArray) -> FloatArray:
        """Return (M, n) for float32 `rows` (n, N)."""
        left, right = rows[:, : self._even.shape[1]], rows[:, ::-1][:, : self._even.shape[1]].copy()
        even, odd = self._even @ (left + right).T, self._odd @ np.subtract(left, right, out=right).T
        filtered = np.empty((self._count, len(rows)), np.float32)
        np.add(even, odd, out=filtered[: len(even)])
        np.subtract(even, odd, out=filtered[::-1][: len(even)])
        return filtered


def _virtual_detectors(sweep: Sweep, up: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Each source's distance (views,) from the axis, and the matrices (views, 3, 4) to pixels from the central ray."""
    positions = sources(sweep.matrices)
    inward = sweep.orbit.center - positions
    inward -= np.outer(inward @ up, up)
    distances, forward = np.linalg.norm(inward, axis=1), unit(inward)
    travel = np.cross(forward, up) * np.sign(sweep.orbit.axis @ up)
    axes = np.stack([travel, np.broadcast_to(up, travel.shape), forward], axis=1)
    axes[:, :2] *= distances[:, None, None] / sweep.pixel_mm
    return distances, np.concatenate([axes, -axes @ positions[:, :, None]], axis=2)


def _ramp_matrix(nodes: FloatArray, places: FloatArray, resolution: float) -> FloatArray:
    """The ramp filter under a Hann window, from a row's values at whole `nodes` (N,) to even `places` (M,): (M, N).

    Lengths are in pixels. The ramp is sampled in space, so that its mean is right.
    """
    pixels = np.arange(nodes[0], nodes[-1] + 1)
    length = 2 ** (2 * len(pixels)).bit_length()
    offsets = np.minimum(np.arange(length), length - np.arange(length))
    ramp = -(offsets % 2) / (np.pi * offsets.clip(1)) ** 2
    ramp[0] = 1 / 4
    frequencies = np.fft.rfftfreq(length)
    window = np.cos(np.pi / 2 * np.minimum(frequencies * resolution, 1)) ** 2
    # Reading between places blurs more than reading between pixels would.
    window *= (np.sinc(frequencies) / np.sinc(np.minimum(frequencies * places[1], 0.5))) ** 2
    window[-1] /= 2  # Once padded, the highest frequency counts twice.
    kernel = np.fft.irfft(np.fft.rfft(ramp).real * window, length * KERNEL_SUBDIVISIONS) * KERNEL_SUBDIVISIONS
    by_pixel = np.interp(np.abs(places[:, None] - pixels) * KERNEL_SUBDIVISIONS, np.arange(len(kernel)), kernel)
    lower, fraction = np.divmod(np.interp(pixels, nodes, np.arange(len(nodes))), 1)
    starts = np.searchsorted(lower, np.arange(len(nodes)))
    matrix = np.add.reduceat(by_pixel * (1 - fraction), starts, axis=1)
    matrix[:, 1:] += np.add.reduceat(by_pixel * fraction, starts, axis=1)[:, :-1]
    return matrix


def _subdivide(lines: FloatArray, out: FloatArray) -> None:
    """Fill `out` with the values of `lines` (n, m) in the middle of the `ROW_SUBDIVISIONS` parts of each step."""
    fractions = (np.arange(ROW_SUBDIVISIONS, dtype=np.float32) + 0.5) / ROW_SUBDIVISIONS
    ends = np.stack([lines[:, :-1], lines[:, 1:]], axis=1)
    np.matmul(ends.swapaxes(1, 2), np.stack([1 - fractions, fractions]), out.reshape(len(lines), -1, ROW_SUBDIVISIONS))


def _mean_step(angles: FloatArray) -> float:
    return float(np.ptp(angles)) / (len(angles) - 1)


def _is_full_turn(angles: FloatArray) -> bool:
    return bool(np.ptp(angles) + 2 * _mean_step(angles) >= 2 * np.pi)


def view_spacings(angles: FloatArray) -> FloatArray:
    """The angle in radians (views,) that each view stands for."""
    full_turn = _is_full_turn(angles)
    places = angles % (2 * np.pi) if full_turn else angles
    order = np.argsort(places)
    closing = 2 * np.pi - np.ptp(places) if full_turn else _mean_step(angles)
    gaps = np.r_[closing, np.diff(places[order]), closing]
    return ((gaps[:-1] + gaps[1:]) / 2)[np.argsort(order)]


def redundancy_weights(angles: FloatArray, view: int, fan_angles: FloatArray) -> FloatArray:
    """Parker's weights for one view's rays; fan angles are positive in the direction in which the source travels.

    The arc is taken to begin half a step before the first view and to end half a step after the last, so both count.
    """
    if _is_full_turn(angles):
        return np.full(len(fan_angles), 0.5)
    step = _mean_step(angles)
    arc = np.ptp(angles) + step
    done = angles[view] - angles.min() + step / 2
    rising = done / np.maximum(arc - np.pi + 2 * fan_angles, step / 2)
    falling = (arc - done) / np.maximum(arc - np.pi - 2 * fan_angles, step / 2)
    return (np.sin(np.pi / 2 * np.minimum(rising, 1)) * np.sin(np.pi / 2 * np.minimum(falling, 1))) ** 2


def row_bands(shape: tuple[int, int]) -> list[slice]:
    """The rows of an image, in parts that fit into the cache."""
    height = max(PIXELS_AT_ONCE // shape[1], 1)
    return [slice(start, start + height) for start in range(0, shape[0], height)]


def rectified(image: FloatArray, new_to_old: FloatArray, shape: tuple[int, int], sharpen: bool = True) -> FloatArray:
    """A float32 image through a (3, 3) homography from new (column, row) to old; with `sharpen`, no blurrier."""
    columns, rows = (np.linspace(0, size - 1, PROBES).round() for size in shape[::-1])
    probes = np.array(np.broadcast_arrays(columns, rows[:, None], 1)).reshape(3, -1)
    scaled = new_to_old @ probes
    places = scaled[:2] / scaled[2]

    # On an ideal circle the pixels already lie where they should, but for a flip.
    is_flipped = places[:, -1:] < places[:, :1]
    unmoved = np.where(is_flipped, probes[:2, -1:] - probes[:2], probes[:2])
    if image.shape == shape and np.abs(places - unmoved).max() < SAME_PLACE_PIXELS:
        return np.flip(image, tuple(np.flatnonzero(is_flipped[::-1])))

    if sharpen:
        image = _sharpened(image, np.mean(places % 1 * (1 - places % 1), axis=1))
    by_column = (np.outer(new_to_old[:, 0], np.arange(shape[1])) + new_to_old[:, 2:]).astype(np.float32)
    by_row = np.outer(new_to_old[:, 1], np.arange(shape[0])).astype(np.float32)
    resampled = np.empty(shape, np.float32)
    for band in row_bands(shape):
        scaled = by_column[:, None, :] + by_row[:, band, None]
        resampled[band] = interpolate(image, scaled[1::-1] / scaled[2])
    return resampled


def _sharpened(image: FloatArray, variances: FloatArray) -> FloatArray:
    """Undo beforehand a blur with these (across, down) variances in pixels².

    Linear interpolation at a fraction f between two pixels blurs with a variance of f (1 - f).
    """
    sharp = image.astype(np.float32, order="C")
    for lines, variance in zip((sharp.T, sharp), variances.tolist(), strict=True):
        bends = lines[:-2] + lines[2:]
        bends *= 0.5
        bends -= lines[1:-1]
        bends *= variance
        lines[1:-1] -= bends
    return sharp
