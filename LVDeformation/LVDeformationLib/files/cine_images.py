"""Cine loops from NRRD, NIfTI and MetaImage files."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import SimpleITK

from LVCommon.arrays import FloatArray
from LVCommon.errors import InputError
from LVCommon.files.images import index_to_lps, read_image
from LVCommon.volume import Volume
from LVDeformationLib.images.assembly import frame_times_ms, study_of, time_as_depth
from LVDeformationLib.images.grouping import MOST_PIXELS
from LVDeformationLib.images.series import CineStudy, VolumeSequence

# Where Slicer keeps frame labels: sequences with time first, sequences with time last, and multi-volumes.
LABEL_KEYS = ("axis 0 index values", "axis 3 index values", "MultiVolume.FrameLabels")


def read_cine_images(paths: Sequence[Path]) -> CineStudy:
    """Read 4D images, and 3D ones: those on one grid are frames in the order given; a lone one has time as depth."""
    sequences: list[VolumeSequence] = []
    by_grid: dict[tuple[float, ...], list[Volume]] = defaultdict(list)
    pixels_left = MOST_PIXELS
    for path in paths:
        image = read_image(path, pixels_left)
        if image.GetDimension() < 3:
            raise InputError(f"{path.name} is a single 2D image, with no place in the patient. Give a 3D or 4D image.")
        voxels, matrix = SimpleITK.GetArrayFromImage(image), index_to_lps(image)
        pixels_left -= voxels.size
        if image.GetNumberOfComponentsPerPixel() > 1:
            voxels = np.moveaxis(voxels, -1, 0)
        if voxels.ndim == 3:
            by_grid[*voxels.shape, *matrix.round(2).ravel()].append(Volume(voxels, matrix))
        elif voxels.ndim == 4:
            name, time_ms = f"image-{len(sequences) + 1}", _times(image, len(voxels))
            sequences.append(VolumeSequence(name=name, frames=voxels, index_to_lps=matrix, time_ms=time_ms))
        else:
            raise InputError(f"{path.name} has {voxels.ndim} axes. Save three of space and one of time, in grey.")
    for volumes in by_grid.values():
        sequences.append(_from_volumes(f"image-{len(sequences) + 1}", volumes))
    return study_of(sequences)


def _from_volumes(name: str, volumes: list[Volume]) -> VolumeSequence:
    if len(volumes) == 1:
        return time_as_depth(name, volumes[0])
    frames = np.stack([volume.voxels for volume in volumes])
    return VolumeSequence(name=name, frames=frames, index_to_lps=volumes[0].index_to_lps)


def _times(image: SimpleITK.Image, count: int) -> FloatArray | None:
    for key in filter(image.HasMetaDataKey, LABEL_KEYS):
        try:
            labels = np.array(image.GetMetaData(key).replace(",", " ").split(), dtype=float)
        except ValueError:  # A sequence may be indexed by text.
            return None
        return frame_times_ms(labels) if len(labels) == count else None
    if image.GetDimension() == 4:
        return frame_times_ms(np.arange(count) * image.GetSpacing()[3])
    return None
