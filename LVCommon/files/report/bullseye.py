"""The AHA bullseye as SVG."""

import numpy as np

from LVCommon.aha import SEGMENT_NAMES
from LVCommon.arrays import FloatArray
from LVCommon.bullseye import diverging_colors, segment_center, segment_outline
from LVCommon.files.report.markup import NOTE_GRAY, Markup, drawing, element, path_data

WIDTH, HEIGHT, RADIUS = 260, 290, 112
CENTER = np.array([130.0, 130.0])
SCALE_STEPS = 20
DARKEST_UNDER_BLACK_TEXT = 0.5


def bullseye(values: FloatArray, low: float, high: float) -> Markup:
    """Draw `values` of segments 1 to 16 or 17 on a scale from `low` (blue) to `high` (red). NaN is left gray."""
    values = np.concatenate([values, [np.nan]])[: len(SEGMENT_NAMES)]
    segments = [_segment(index + 1, value, (value - low) / (high - low)) for index, value in enumerate(values)]
    sides = [
        element("text", name, x=CENTER[0], y=12, fill=NOTE_GRAY, transform=f"rotate({turn} {CENTER[0]} {CENTER[1]})")
        for name, turn in (("anterior", 0), ("lateral", 90), ("septal", -90))
    ]
    inferior = element("text", "inferior", x=CENTER[0], y=CENTER[1] + RADIUS + 13, fill=NOTE_GRAY)
    return drawing(WIDTH, HEIGHT, *segments, *sides, inferior, *_scale(low, high))


def _segment(segment: int, value: float, fraction: float) -> Markup:
    outline, (x, y) = (
        CENTER + RADIUS * points * [1, -1] for points in (segment_outline(segment), segment_center(segment))
    )
    known = np.isfinite(value)
    color = diverging_colors(fraction) if known else np.full(3, 0.8)
    ink = "#000" if color.mean() > DARKEST_UNDER_BLACK_TEXT else "#fff"
    return element(
        "g",
        element("title", f"{segment}: {SEGMENT_NAMES[segment - 1]}"),
        element("path", d=path_data([outline]) + "Z", fill=_hex(color), stroke="#444"),
        element("text", str(round(value)) if known else "", x=x, y=y + 4, fill=ink),
    )


def _scale(low: float, high: float) -> list[Markup]:
    colors = diverging_colors(np.linspace(0, 1, SCALE_STEPS))
    bar = [
        element("rect", x=60 + 7 * step, y=270, width=8, height=10, fill=_hex(rgb)) for step, rgb in enumerate(colors)
    ]
    return [*bar, element("text", f"{low:g}", x=42, y=279), element("text", f"{high:g}", x=218, y=279)]


def _hex(color: FloatArray) -> str:
    return "#" + bytes((255 * color).round().astype(np.uint8)).hex()
