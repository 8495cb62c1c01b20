"""Labelled apical pictures, for ``lvdeformation segmenter train --echo``."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from LVCommon.errors import InputError
from LVCommon.files.images import read_image, voxels_of
from LVDeformationLib.echo.training import LabelledPicture

CAVITY, WALL, ATRIUM = 1, 2, 3
"""CAMUS's labels."""


def read_labelled_pictures(image_path: Path, label_path: Path) -> Iterator[LabelledPicture]:
    """Yield each frame that has a cavity, of a 2D or 2D + time image and its labels."""
    image = read_image(image_path)
    pixels, labels = voxels_of(image), voxels_of(read_image(label_path))
    if pixels.shape != labels.shape or not (labels == CAVITY).any():
        raise InputError(
            f"{label_path} does not label {image_path.name}. Give the same pixels in both, with 1 for the cavity, 2 "
            "for the wall and 3 for the atrium."
        )
    spacing_mm, shape = np.array(image.GetSpacing()[1::-1]), (-1, *pixels.shape[-2:])
    for frame, own in zip(pixels.reshape(shape), labels.reshape(shape), strict=True):
        if (own == CAVITY).any():
            try:
                yield LabelledPicture.of(frame, own == CAVITY, own == WALL, own == ATRIUM, spacing_mm)
            except InputError as error:
                raise InputError(f"{label_path}: {error}") from None
