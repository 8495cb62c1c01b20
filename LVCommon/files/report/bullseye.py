"""The AHA bullseye as SVG."""

import numpy as np

from LVCommon.aha import SEGMENT_NAMES
from LVCommon.arrays import FloatArray
from LVCommon.bullseye import diverging_colours, segment_centre, segment_outline
from LVCommon.files.report.markup import NOTE_GREY, Markup, drawing, element, path_data

WIDTH, HEIGHT, RADIUS = 260, 290, 112
CENTRE = np.array([130.0, 130.0])
SCALE_STEPS = 20
DARKEST_UNDER_BLACK_TEXT = 0.5


def bullseye(values: FloatArray, low: float, high: float) -> Markup:
    """Draw `values` of segments 1 to 16 or 17 on a scale from `low` (blue) to `high` (red). NaN is left grey."""
    values = np.append(values, np.nan)[: len(SEGMENT_NAMES)]
    segments = [_segment(index + 1, value, (value - low) / (high - low)) for index, value in enumerate(values)]
    sides = [
        element("text", name, x=CENTRE[0], y=12, fill=NOTE_GREY, transform=f"rotate({turn} {CENTRE[0]} {CENTRE[1]})")
        for name, turn in (("anterior", 0), ("lateral", 90), ("septal", -90))
    ]
    inferior = element("text", "inferior", x=CENTRE[0], y=CENTRE[1] + RADIUS + 13, fill=NOTE_GREY)
    return drawing(WIDTH, HEIGHT, *segments, *sides, inferior, *_scale(low, high))


def _segment(segment: int, value: float, fraction: float) -> Markup:
    outline, (x, y) = (
        CENTRE + RADIUS * points * [1, -1] for points in (segment_outline(segment), segment_centre(segment))
    )
    known = np.isfinite(value)
    colour = diverging_colours(fraction) if known else np.full(3, 0.8)
    ink = "#000" if colour.mean() > DARKEST_UNDER_BLACK_TEXT else "#fff"
    return element(
        "g",
        element("title", f"{segment}: {SEGMENT_NAMES[segment - 1]}"),
        element("path", d=path_data([outline]) + "Z", fill=_hex(colour), stroke="#444"),
        element("text", str(round(value)) if known else "", x=x, y=y + 4, fill=ink),
    )


def _scale(low: float, high: float) -> list[Markup]:
    colours = diverging_colours(np.linspace(0, 1, SCALE_STEPS))
    bar = [
        element("rect", x=60 + 7 * step, y=270, width=8, height=10, fill=_hex(rgb)) for step, rgb in enumerate(colours)
    ]
    return [*bar, element("text", f"{low:g}", x=42, y=279), element("text", f"{high:g}", x=218, y=279)]


def _hex(colour: FloatArray) -> str:
    return "#" + bytes((255 * colour).round().astype(np.uint8)).hex()
