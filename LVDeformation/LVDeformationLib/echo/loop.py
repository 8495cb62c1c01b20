"""A 2D echo loop, reduced to the grey picture inside its sector, and the beats in it."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage
from scipy.spatial import ConvexHull

from LVCommon.arrays import BoolArray, FloatArray, unit
from LVCommon.errors import InputError
from LVDeformationLib.images.series import thumbnails

OFF_TINT = 0.15
"""Of full brightness. A pixel this far from the picture's own tint is color Doppler, an ECG trace or a label."""
LEAST_FLICKER = 0.006
"""Of full brightness. Speckle changes from frame to frame; text and the background do not."""
STATIC_BRIGHTNESS = 0.4
THINNEST_PART = 0.02
"""Of the image's height. Thinner moving things, such as an ECG cursor, are not part of the sector."""
BEAT_RANGE_MS = (300.0, 2000.0)
RETURNED = 0.7
"""The heart is back at ED when the picture differs from ED's by less than this share of the most it has differed."""
LIKE_ED = 0.2
"""Likenesses to ED that differ by less than this share of ES's unlikeness are equally good."""
SAME_R_WAVE_MS = 120.0


@dataclass(frozen=True, eq=False)
class EchoLoop:
    """Grey ``frames`` (T, rows, columns), from 1 to 255 inside the sector and 0 outside it and under text.

    Attributes
    ----------
    time_ms : (T,) array or None
        From the first frame.
    spacing_mm : (2,) array or None
        Between rows, then between columns; None if the source states no believable scale.
    r_waves_ms
        On the clock of ``time_ms``, if the source marks them.
    """

    frames: NDArray[np.uint8]
    time_ms: FloatArray | None = None
    spacing_mm: FloatArray | None = None
    r_waves_ms: tuple[float, ...] = ()

    def next_ed(self, ed_frame: int) -> int | None:
        """The frame that starts the next beat, which may be one past the last; None if the loop ends before it."""
        if self.time_ms is None:
            return None
        times = np.append(self.time_ms, 2 * self.time_ms[-1] - self.time_ms[-2]) - self.time_ms[ed_frame]
        waves = np.array(self.r_waves_ms) - self.time_ms[ed_frame]
        if (
            len(waves) > 1
            and (own := int(np.abs(waves).argmin())) + 1 < len(waves)
            and abs(waves[own]) < SAME_R_WAVE_MS
        ):
            following = waves[own + 1] - waves[own]
            return int(np.abs(times - following).argmin()) if following < times[-1] + SAME_R_WAVE_MS / 4 else None
        return self._first_return(ed_frame, times[ed_frame:])

    def _first_return(self, ed_frame: int, times: FloatArray) -> int | None:
        """Diastasis looks much like ED, so the next beat is known by its systole following as this one's did."""
        small = thumbnails(ndimage.uniform_filter(self.frames[ed_frame:], (1, *[self.frames.shape[1] // 30 + 1] * 2)))
        unlike = np.linalg.norm(small - small[0], axis=1)
        unlike = (unlike - unlike[1]).clip(0)  # Noise alone makes the very next frame differ.
        back = (unlike < RETURNED * np.maximum.accumulate(unlike)) & (times[:-1] >= BEAT_RANGE_MS[0])
        if not back.any() or times[back.argmax()] > BEAT_RANGE_MS[1]:
            return None
        parts, _ = ndimage.label(back)
        depths = ndimage.minimum(unlike, parts, np.arange(1, parts.max() + 1))
        dip = np.flatnonzero(parts == 1 + np.argmax(depths <= depths.min() + LIKE_ED * unlike.max()))
        if dip[-1] == len(unlike) - 1 and unlike[-1] <= unlike[dip].min() + LIKE_ED * unlike.max():
            return len(self.frames)  # Scanners cut a stored beat just before the next R wave.
        systole = int(unlike[: dip[0]].argmax())
        runs = (small[lag : lag + systole + 1] for lag in dip)
        return ed_frame + int(dip[np.argmin([np.linalg.norm(run - small[: len(run)], axis=1).mean() for run in runs])])


def grey_sector(pixels: NDArray[np.number]) -> NDArray[np.uint8]:
    """``EchoLoop.frames`` from a screen recording (T, rows, columns), or (T, rows, columns, 3) in RGB."""
    if len(pixels) < 2:
        raise InputError("The echo file holds a single picture. Export the whole loop, as multi-frame DICOM.")
    full = max(float(pixels.max()), np.finfo(np.float32).tiny)
    tint = _tint(pixels[len(pixels) // 2] / full) if pixels.ndim == 4 else None
    grey = np.stack([(255 * _grey(frame.astype(np.float32) / full, tint)).round().astype(np.uint8) for frame in pixels])
    return np.maximum(grey, 1) * _sector(grey[:: -(-len(grey) // 40)] / np.float32(255))


def _tint(frame: FloatArray) -> FloatArray:
    lit = frame[frame.max(axis=-1) > 0.1]
    return unit(np.median(unit(lit), axis=0) if len(lit) else np.ones(3)).astype(np.float32)


def _grey(frame: FloatArray, tint: FloatArray | None) -> FloatArray:
    if tint is None:
        return frame.clip(0, 1)
    along = frame @ tint
    # Tinted maps fade to white at the top, so that much is allowed for.
    off_tint, off_grey = (np.vecdot(frame, frame) - part**2 for part in (along, frame.sum(axis=-1) / np.sqrt(3)))
    return np.where(np.minimum(off_tint, off_grey) > OFF_TINT**2, 0, along / tint.sum()).clip(0, 1)


def _sector(frames: FloatArray) -> BoolArray:
    """The convex hull of the largest flickering area, less anything bright that never changes."""
    flickers = frames.std(axis=0) > LEAST_FLICKER
    width = 2 * round(THINNEST_PART * frames.shape[1] / 2) + 1
    parts, count = ndimage.label(ndimage.minimum_filter(ndimage.maximum_filter(flickers, 3), width + 2))
    if not count:
        raise InputError("Nothing moves in the echo loop. Export a cine loop, not a frozen picture.")
    largest = ndimage.maximum_filter(parts == np.bincount(parts[parts > 0]).argmax(), width)
    return convex_hull(largest) & ~ndimage.binary_dilation(~flickers & (frames.min(axis=0) > STATIC_BRIGHTNESS))


def convex_hull(mask: BoolArray) -> BoolArray:
    """The pixels inside the convex hull of a 2D mask."""
    rim = np.argwhere(mask & ~ndimage.binary_erosion(mask))
    if len(rim) < 4:
        return mask
    hull = np.ones(mask.shape, bool)
    rows, columns = np.ogrid[: mask.shape[0], : mask.shape[1]]
    for along_rows, along_columns, offset in ConvexHull(rim, qhull_options="QJ").equations:
        hull &= along_rows * rows + along_columns * columns + offset < 0.5
    return hull
