"""Views that come without a DICOM header."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from LVAngioModelLib.sweep import checks
from LVCommon.arrays import FloatArray, unit
from LVCommon.errors import InputError

COLOR_CHANNELS = range(2, 5)


@dataclass(frozen=True, eq=False)
class Stack:
    """Stored values, and where the image says that they lie."""

    pixels: FloatArray
    """(views, rows, columns)"""
    pixel_to_mm: FloatArray
    """(3, 3) from (column, row, 1) to the detector, as RTK understands an image's origin, spacing and direction."""
    times_ms: FloatArray | None = None

    def detector(self, pixel_mm: float | None) -> FloatArray | None:
        """`pixel_to_mm` with the user's pixel size, if given; None if it is but the default of a size not stored."""
        steps = self.pixel_to_mm[:2, :2]
        if pixel_mm is None:
            return None if np.array_equal(np.abs(self.pixel_to_mm), np.eye(3)) else self.pixel_to_mm
        if np.allclose(np.linalg.norm(steps, axis=0), pixel_mm):
            return self.pixel_to_mm
        # An origin belongs to the spacing that was stored with it.
        detector = np.eye(3)
        detector[:2, :2] = pixel_mm * unit(steps.T).T
        return detector


def read_stack(path: Path) -> Stack:
    """Read a 3D image with a view in each slice, or a Slicer sequence file."""
    # SimpleITK takes a while to import, and DICOM input does not need it.
    from LVCommon.files.images import index_to_lps, read_image, read_shape, voxels_of

    shape = read_shape(path)
    is_color = len(shape) > 3 and shape[0] in COLOR_CHANNELS
    shape = tuple(size for size in shape[is_color:] if size > 1)
    if len(shape) != 3:
        raise InputError(f"{path.name} is not a stack of views. Save the run as one 3D image, a view to each slice.")
    checks.check_size(*shape)
    image = read_image(path)
    pixels = (voxels_of(image)[0] if is_color else voxels_of(image)).reshape(shape)
    # The resolution of a TIFF file is meant for print.
    if image.GetDimension() == 2 or path.suffix.lower() in (".tif", ".tiff"):
        return Stack(pixels, np.eye(3))
    return Stack(pixels, index_to_lps(image)[np.ix_((0, 1, 3), (0, 1, 3))])
