"""NRRD, NIfTI and the other image files that ITK reads."""

import math
from pathlib import Path

import numpy as np
import SimpleITK

from LVCommon.arrays import FloatArray
from LVCommon.errors import InputError
from LVCommon.files.folders import new_file
from LVCommon.volume import Volume

MOST_VOXELS = 2**31


def read_image(path: Path, most_voxels: int = MOST_VOXELS) -> SimpleITK.Image:
    """Read an image of any dimension. Its size is checked from the header, before memory is taken."""
    if not path.is_file():
        raise InputError(f"There is no image file {path}. Check the path.")
    reader = SimpleITK.ImageFileReader()
    reader.SetFileName(str(path))
    try:
        reader.ReadImageInformation()
        voxels = math.prod(reader.GetSize()) * reader.GetNumberOfComponents()
        if voxels > most_voxels:
            raise InputError(f"{path.name} has {voxels:,} voxels; the limit is {most_voxels:,}. Crop it to the heart.")
        return reader.Execute()
    except RuntimeError as error:
        raise InputError(f"{path.name} is truncated or is not an image. Save it again as NRRD or NIfTI.") from error


def index_to_lps(image: SimpleITK.Image) -> FloatArray:
    """The (4, 4) matrix from (i, j, k, 1) to LPS mm, for an image with three axes or more."""
    direction = np.reshape(image.GetDirection(), (image.GetDimension(), -1))
    matrix = np.eye(4)
    matrix[:3, :3] = direction[:3, :3] * image.GetSpacing()[:3]
    matrix[:3, 3] = image.GetOrigin()[:3]
    return matrix


def read_volume(path: Path) -> Volume:
    """Read a 3D image with one value a voxel."""
    image = read_image(path)
    if image.GetDimension() != 3 or image.GetNumberOfComponentsPerPixel() != 1:
        raise InputError(f"{path.name} is not a 3D volume with one value a voxel. Save a single volume.")
    return Volume(SimpleITK.GetArrayFromImage(image), index_to_lps(image))


def write_volume(path: Path, volume: Volume) -> None:
    """Write a volume in the format that the file name implies, whole or not at all."""
    image = SimpleITK.GetImageFromArray(volume.voxels)
    image.SetSpacing(volume.spacing_mm.tolist())
    image.SetOrigin(volume.index_to_lps[:3, 3].tolist())
    image.SetDirection((volume.index_to_lps[:3, :3] / volume.spacing_mm).ravel().tolist())
    check_volume_name(path)
    with new_file(path) as staging:
        try:
            SimpleITK.WriteImage(image, str(staging))
        except RuntimeError as error:
            raise OSError(f"Could not write {path}. Check that the disk has room and may be written to.") from error


def check_volume_name(path: Path) -> None:
    """Refuse a name that does not end as a single-file volume format does."""
    if not path.name.endswith((".nrrd", ".nii", ".nii.gz", ".mha")):
        raise InputError(f"{path.name} must end in .nrrd, .nii, .nii.gz or .mha.")
