"""The model's outline over an image, as SVG."""

import base64
import io
from collections.abc import Sequence

import numpy as np
from PIL import Image

from LVCommon.arrays import FloatArray
from LVCommon.files.report.markup import Markup, drawing, element, figure, path_data

SIZE = 220
MARGIN = 1.2
OUTLINE_COLORS = ("#ff4d4d", "#3ddc97")
WINDOW_PERCENTILES = (1, 99.5)


def picture(
    caption: str,
    image: FloatArray,
    outlines: Sequence[FloatArray],
    around: FloatArray,
    row_over_column_spacing: float = 1.0,
) -> Markup:
    """Draw up to two outlines over an image, cropped to the heart because text may be burned in elsewhere.

    Parameters
    ----------
    image : (rows, columns) array
    outlines : arrays of shape (L, N, 2)
        Each is L lines in (column, row) pixels; the first is red, the second green.
    around : (..., 2) array
        Pixels that the crop must hold. Pass the same for ED and ES, so that they can be compared.
    """
    points = around.reshape(-1, 2)
    stretch = np.array([1.0, row_over_column_spacing])
    middle = (points.min(axis=0) + points.max(axis=0)) / 2
    half = MARGIN / 2 * (np.ptp(points, axis=0) * stretch).max() / stretch
    scale = SIZE / (2 * half)
    size = np.array(image.shape[::-1])
    start = np.clip(np.floor(middle - half), 0, size - 1).astype(int)
    stop = np.clip(np.ceil(middle + half) + 1, start + 1, size).astype(int)

    def place(pixels: FloatArray) -> FloatArray:
        return (pixels - middle) * scale + SIZE / 2

    (x, y), (width, height) = place(start - 0.5), (stop - start) * scale
    address = _jpeg_address(image[start[1] : stop[1], start[0] : stop[0]])
    shapes = [
        element("rect", width=SIZE, height=SIZE, fill="#000"),
        element("image", href=address, x=x, y=y, width=width, height=height, preserveAspectRatio="none"),
    ]
    for lines, color in zip(outlines, OUTLINE_COLORS, strict=False):
        shapes.append(
            element(
                "path", d=path_data(place(lines)), stroke=color, stroke_width=1.2, stroke_linecap="round", fill="none"
            )
        )
    return figure(caption, drawing(SIZE, SIZE, *shapes), kind="picture")


def _jpeg_address(image: FloatArray) -> str:
    black, white = np.percentile(image, WINDOW_PERCENTILES)
    gray = np.interp(image, [black, white], [0, 255]).astype(np.uint8)
    stream = io.BytesIO()
    Image.fromarray(gray).save(stream, "JPEG", quality=90)
    return "data:image/jpeg;base64," + base64.b64encode(stream.getvalue()).decode("ascii")
