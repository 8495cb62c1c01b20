"""Reduce a recording of the scanner's screen to the gray picture inside its sector."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage
from scipy.spatial import ConvexHull

from LVCommon.arrays import BoolArray, FloatArray, unit
from LVCommon.errors import InputError

# Brightness is a share of the full one, and sizes are shares of the picture's height.
OFF_TINT = 0.15
"""A pixel this far from the picture's own tint is color Doppler, an ECG trace or a label."""
LEAST_FLICKER = 0.006
"""Speckle changes from frame to frame; text and the background do not."""
STATIC_BRIGHTNESS = 0.4
WIDEST_STROKE, STROKE_CONTRAST, STROKE_STEADINESS = 0.015, 0.25, 10.0
"""Lossy compression makes text flicker a little. It is still known by its thin strokes, which never move.

Their steadiness is their contrast over their flicker.
"""
THINNEST_PART = 0.02
"""Thinner moving things, such as an ECG cursor, are not part of the sector."""
SAMPLED_FRAMES = 24


def gray_sector(pixels: NDArray[np.number], palette: NDArray[np.number] | None = None) -> NDArray[np.uint8]:
    """`EchoLoop.frames` from (T, rows, columns) or RGB (T, rows, columns, 3); or from indices into an RGB `palette`."""
    if len(pixels) < 2:
        raise InputError("The echo file holds a single picture. Export the whole loop, as multi-frame DICOM.")
    sampled = pixels[:: -(-len(pixels) // SAMPLED_FRAMES)]
    colors = sampled if palette is None else palette[sampled.astype(np.uint16)]
    brightest = np.maximum.reduce(np.moveaxis(colors, -1, 0)) if colors.ndim == 4 else colors
    full = np.float32(brightest.max() or 1)
    tint = _tint(colors[len(colors) // 2, ::2, ::2] / full) if colors.ndim == 4 else None
    sector = _sector(brightest / full)
    box = ndimage.find_objects(sector.astype(np.uint8))[0]
    table = None if palette is None else _gray(palette / full, tint)
    frames = np.zeros(pixels.shape[:3], np.uint8)
    for frame, picture in zip(frames, pixels[:, *box], strict=True):
        frame[box] = sector[box] * (_gray(picture / full, tint) if table is None else table[picture])
    return frames


def _tint(frame: FloatArray) -> FloatArray:
    lit = frame[frame.max(axis=-1) > 0.1]
    return unit(np.median(unit(lit), axis=0) if len(lit) else np.ones(3)).astype(np.float32)


def _gray(colors: FloatArray, tint: FloatArray | None) -> NDArray[np.uint8]:
    """From 1 to 255. What is off the `tint` is black."""
    if tint is not None:
        channels = np.moveaxis(colors, -1, 0).copy()
        along, total = np.tensordot(tint, channels, 1), channels.sum(axis=0)
        # Tinted maps fade to white at the top, so gray is allowed too.
        off_squared = np.einsum("c...,c...->...", channels, channels) - np.maximum(along**2, total**2 / 3)
        colors = (off_squared <= OFF_TINT**2) * along * tint.max()
    return np.rint(255 * colors).clip(1, 255).astype(np.uint8)


def _sector(frames: FloatArray) -> BoolArray:
    """The convex hull of the largest flickering area, less text, which is blanked so widely that no letter is left."""
    flicker, darkest = frames.std(axis=0), frames.min(axis=0)
    width, stroke = (2 * round(share * frames.shape[1] / 2) + 1 for share in (THINNEST_PART, WIDEST_STROKE))
    parts, count = ndimage.label(ndimage.minimum_filter(ndimage.maximum_filter(flicker > LEAST_FLICKER, 3), width + 2))
    largest = ndimage.maximum_filter(parts == np.bincount(parts[parts > 0], minlength=2).argmax(), width)
    strokes = ndimage.white_tophat(darkest, stroke) > np.maximum(STROKE_CONTRAST, STROKE_STEADINESS * flicker)
    still = (flicker <= LEAST_FLICKER) & (darkest > STATIC_BRIGHTNESS)
    text = still | strokes
    text &= ndimage.convolve(text.astype(np.uint8), np.ones((3, 3), np.uint8)) > 2  # Lone pixels are still by chance.
    sector = _convex_hull(largest) & ~ndimage.maximum_filter(text, width + 2)
    if not count or not sector.any():
        raise InputError("Nothing moves in the echo loop. Export a cine loop, not a frozen picture.")
    return sector


def _convex_hull(mask: BoolArray) -> BoolArray:
    rim = np.argwhere(mask & ~ndimage.binary_erosion(mask))
    if len(rim) < 4:
        return mask
    hull = np.ones(mask.shape, bool)
    rows, columns = np.ogrid[: mask.shape[0], : mask.shape[1]]
    for along_rows, along_columns, offset in ConvexHull(rim, qhull_options="QJ").equations:
        hull &= along_rows * rows + offset < 0.5 - along_columns * columns
    return hull
