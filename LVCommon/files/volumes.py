"""Writing a volume, in the format that its file name implies."""

from pathlib import Path

import numpy as np

from LVCommon.errors import InputError
from LVCommon.files.folders import check_file_destination, new_file
from LVCommon.volume import Volume

VOLUME_SUFFIXES = (".nrrd", ".nii", ".nii.gz", ".mha")
NRRD_TYPES = {"float32": "float", "float64": "double"}
"""Integer types have the same names in NumPy and NRRD."""


def check_volume_destination(path: Path) -> None:
    """Refuse an input's place, and a name that does not end as a single-file volume format does."""
    if not path.name.endswith(VOLUME_SUFFIXES):
        raise InputError(f"{path.name} must end in .nrrd, .nii, .nii.gz or .mha.")
    check_file_destination(path)


def write_volume(path: Path, volume: Volume) -> None:
    """Write a volume, whole or not at all."""
    check_volume_destination(path)
    with new_file(path.absolute()) as staging:
        try:
            if path.suffix == ".nrrd":
                _write_nrrd(staging, volume)
            else:
                from LVCommon.files.images import write_image

                write_image(staging, volume, next(filter(path.name.endswith, VOLUME_SUFFIXES)))
        except (RuntimeError, InputError, OSError) as error:
            raise OSError(f"Could not write {path}. Check that the disk has room and may be written to.") from error


def _write_nrrd(path: Path, volume: Volume) -> None:
    """Straight from the voxels. Through ITK they are copied four times, which takes a fifth of a reconstruction."""
    voxels = np.ascontiguousarray(volume.voxels, volume.voxels.dtype.newbyteorder("<"))
    *directions, origin = ("({!r},{!r},{!r})".format(*vector) for vector in volume.index_to_lps[:3].T.tolist())
    fields = {
        "type": NRRD_TYPES.get(voxels.dtype.name, voxels.dtype.name),
        "dimension": 3,
        "space": "left-posterior-superior",
        "sizes": " ".join(map(str, voxels.shape[::-1])),
        "space directions": " ".join(directions),
        "kinds": "domain domain domain",
        "endian": "little",
        "encoding": "raw",
        "space origin": origin,
    }
    header = "NRRD0004\n" + "".join(f"{name}: {value}\n" for name, value in fields.items()) + "\n"
    with path.open("wb") as stream:
        stream.writelines([header.encode("ascii"), voxels.data])
