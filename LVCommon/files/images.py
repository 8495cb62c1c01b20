"""NRRD, NIfTI and the other image files that ITK reads."""

import gzip
import math
import re
import shutil
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import SimpleITK

from LVCommon.arrays import FloatArray
from LVCommon.errors import InputError
from LVCommon.files.folders import new_file
from LVCommon.volume import Volume

MOST_VOXELS = 2**31
NRRD_HEADER_BYTES = 100_000
# ITK turns a NRRD's space into LPS only if that space has no time axis.
SIGNS_TO_LPS = {"right-anterior-superior-time": (-1, -1, 1, 1), "left-anterior-superior-time": (1, -1, 1, 1)}


def read_image(path: Path, most_voxels: int = MOST_VOXELS) -> SimpleITK.Image:
    """Read an image of any dimension, in LPS. Its size is checked from the header, before memory is taken."""
    if not path.is_file():
        raise InputError(f"There is no image file {path}. Check the path.")
    reader = SimpleITK.ImageFileReader()
    with _with_time_as_list(path) as readable:
        reader.SetFileName(str(readable))
        try:
            reader.ReadImageInformation()
            _check_length(path, reader, most_voxels)
            image = reader.Execute()
        except (RuntimeError, EOFError, zlib.error, gzip.BadGzipFile) as error:
            if "orthonormal" in str(error):
                raise InputError(f"{path.name} has sheared axes. Save it as NRRD, which can hold them.") from error
            raise InputError(f"{path.name} is truncated or is not an image. Save it again as NRRD or NIfTI.") from error
    if "complex" in image.GetPixelIDTypeAsString():
        raise InputError(f"{path.name} holds complex numbers. Save their magnitude.")
    if image.HasMetaDataKey("NRRD_space") and (signs := SIGNS_TO_LPS.get(image.GetMetaData("NRRD_space"))):
        image.SetOrigin(np.multiply(signs, image.GetOrigin()).tolist())
        image.SetDirection((np.repeat(signs, len(signs)) * image.GetDirection()).tolist())
    return image


def _check_length(path: Path, reader: SimpleITK.ImageFileReader, most_voxels: int) -> None:
    voxels = math.prod(reader.GetSize()) * reader.GetNumberOfComponents()
    if voxels > most_voxels:
        raise InputError(f"{path.name} has {voxels:,} voxels; the limit is {most_voxels:,}. Crop it to the heart.")
    name = path.name.lower()
    if name.endswith((".nii", ".nii.gz")) and reader.HasMetaDataKey("vox_offset"):
        # ITK reads a truncated NIfTI file without complaint.
        sizes = [int(reader.GetMetaData(f"dim[{axis + 1}]")) for axis in range(int(reader.GetMetaData("dim[0]")))]
        end = int(float(reader.GetMetaData("vox_offset"))) + math.prod(sizes) * int(reader.GetMetaData("bitpix")) // 8
        with gzip.open(path) if name.endswith(".gz") else path.open("rb") as stream:
            stream.seek(max(end - 1, 0))
            if not stream.read(1):
                raise EOFError


@contextmanager
def _with_time_as_list(path: Path) -> Iterator[Path]:
    """The file, or a copy of a 4D NRRD whose axis without a direction is called a list: ITK reads no other."""
    with path.open("rb") as stream:
        start = stream.read(NRRD_HEADER_BYTES)
        header = re.split(rb"\r?\n\r?\n", start)[0] if start.startswith(b"NRRD") else b""
        fields = dict(re.findall(rb"(?m)^([a-z ]+): (.*)", header))
        axes = re.findall(rb"none|\(", fields.get(b"space directions", b""))
        is_domain = set(fields.get(b"kinds", b"").split()) <= {b"domain", b"space", b"time", b"???", b"none"}
        if axes.count(b"none") != 1 or not is_domain or b"data file" in fields:
            yield path
            return
        kinds = b" ".join(b"list" if axis == b"none" else b"domain" for axis in axes)
        with tempfile.TemporaryDirectory() as folder:
            copy = Path(folder) / "image.nrrd"
            with copy.open("wb") as target:
                target.write(re.sub(rb"\r?\nkinds: .*", b"", header) + b"\nkinds: " + kinds + start[len(header) :])
                shutil.copyfileobj(stream, target)
            yield copy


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
