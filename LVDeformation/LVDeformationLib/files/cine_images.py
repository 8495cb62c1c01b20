"""Cine loops from NRRD, NIfTI and MetaImage files."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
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
MOST_LABELS = 16
SAMPLED_VOXELS = 100_000


def read_cine_images(paths: Sequence[Path]) -> CineStudy:
    """Read 4D images, and 3D ones: those on one grid are frames in the order given; a lone one has time as depth."""
    sequences: list[VolumeSequence] = []
    by_grid: dict[tuple[float, ...], list[Volume]] = defaultdict(list)
    beats = set()
    pictures = _without_label_maps(paths)
    for path, image in pictures:
        voxels, matrix = SimpleITK.GetArrayFromImage(image), index_to_lps(image)
        if image.GetNumberOfComponentsPerPixel() > 1:
            voxels = np.moveaxis(voxels, -1, 0)
        grid = (*voxels.shape[-3:], *matrix.round(2).ravel())
        if voxels.ndim == 3:
            by_grid[grid].append(Volume(voxels, matrix))
        elif voxels.ndim == 4:
            beats.add(grid)
            name, time_ms = f"image-{len(sequences) + 1}", _times(image, len(voxels))
            sequences.append(VolumeSequence(name=name, frames=voxels, index_to_lps=matrix, time_ms=time_ms))
        else:
            raise InputError(f"{path.name} has {voxels.ndim} axes. Save three of space and one of time, in grey.")
    for grid, volumes in by_grid.items():
        if grid not in beats:  # Otherwise they are frames copied out of the 4D image.
            sequences.append(_from_volumes(f"image-{len(sequences) + 1}", volumes))
    study, left_out = study_of(sequences), len(paths) - len(pictures)
    note = f"{left_out} of the image files are blank or hold labels, and were left out."
    return replace(study, warnings=(*study.warnings, note)) if left_out else study


def _without_label_maps(paths: Sequence[Path]) -> list[tuple[Path, SimpleITK.Image]]:
    """The images, less the segmentations that are stored beside them and would pass for frames."""
    pictures: list[tuple[Path, SimpleITK.Image]] = []
    label_maps: list[tuple[Path, SimpleITK.Image]] = []
    pixels_left = MOST_PIXELS
    for path in paths:
        image = read_image(path, pixels_left)
        values = SimpleITK.GetArrayViewFromImage(image).ravel()
        pixels_left -= values.size
        found = np.unique(values[:: values.size // SAMPLED_VOXELS + 1])
        is_labels = len(found) <= 2 or np.isin(found, range(MOST_LABELS)).all()
        if image.GetDimension() < 3:
            raise InputError(f"{path.name} is a single 2D image, with no place in the patient. Give a 3D or 4D image.")
        is_color = image.GetNumberOfComponentsPerPixel() in (3, 4) and values.dtype == np.uint8
        if is_color and not is_labels and not any(map(image.HasMetaDataKey, LABEL_KEYS)):
            raise InputError(f"{path.name} is in color. Save it in grayscale.")
        (label_maps if is_labels else pictures).append((path, image))
    return pictures or label_maps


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
