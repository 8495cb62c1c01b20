"""NRRD, NIfTI and the other image files that ITK reads."""

import gzip
import math
import os
import re
import shutil
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import SimpleITK

from LVCommon.arrays import FloatArray
from LVCommon.errors import InputError, quoted
from LVCommon.files.foreign import refuse_foreign
from LVCommon.files.inputs import note_input
from LVCommon.files.native import native_complaints, plain_folder
from LVCommon.frames import LPS_RAS_MATRIX
from LVCommon.units import MM_PER_UNIT
from LVCommon.volume import Volume

MAX_VOXELS = 2**31
MAX_DISTANCE_MM = 1e9
MAX_LABELS = 255
LABEL_ROUNDING = 0.1
# ITK turns a NRRD's space into LPS only if that space has no time axis.
SIGNS_TO_LPS = {"right-anterior-superior-time": (-1, -1, 1), "left-anterior-superior-time": (1, -1, 1)}
NIFTI_UNITS = {1: "m", 3: "um"}
_NIFTI_KEYS = ("ITK_sform_corrected", "srow_x", "srow_y", "srow_z", "xyzt_units")
MIN_VOXEL_SQUARENESS = 0.1
"""A voxel's volume over the product of its edges."""


HEADER_BYTES = 1_000_000
MAX_DATA_FILES = 100_000
_DATA_LINE = re.compile(r"^(data ?file: |ElementDataFile *= *)(?!LOCAL\b)(.*)\n?", re.IGNORECASE | re.MULTILINE)
_NUMBERED = re.compile(r"(.*%\d*d\S*) +(-?\d+) +(-?\d+) +(-?[1-9]\d*)( +\d+)?")


def read_shape(path: Path) -> tuple[int, ...]:
    """From the header alone, the shape that `voxels_of` will give."""
    with _opened(path) as reader:
        components = reader.GetNumberOfComponents()
        return (*([components] if components > 1 else []), *reader.GetSize()[::-1])


def read_image(path: Path, most_voxels: int = MAX_VOXELS) -> SimpleITK.Image:
    """Read an image of any dimension, in LPS mm. Its size is checked from the header, before memory is taken."""
    path = path.absolute()  # The reader may work in another folder.
    with _opened(path) as reader:
        voxels = math.prod(reader.GetSize()) * reader.GetNumberOfComponents()
        if voxels > most_voxels:
            raise InputError(f"{path.name} has {voxels:,} voxels; the limit is {most_voxels:,}. Crop it to the heart.")
        if reader.HasMetaDataKey("vox_offset") and path.name.lower().endswith((".nii", ".nii.gz")):
            _check_nifti_length(path, reader)
        image = reader.Execute()
    if "complex" in image.GetPixelIDTypeAsString():
        raise InputError(f"{path.name} holds complex numbers. Save their magnitude.")
    if image.HasMetaDataKey("scl_slope") and float(image.GetMetaData("scl_slope")) not in (0, 1):
        image = _with_whole_labels(image)
    if image.GetDimension() >= 3:
        _place(image, _stated_grid(path, image))
    return image


def voxels_of(image: SimpleITK.Image) -> FloatArray:
    """The array (k, j, i), after an axis for any frames or layers, which ITK may hold as components."""
    voxels = SimpleITK.GetArrayFromImage(image)
    return np.moveaxis(voxels, -1, 0) if image.GetNumberOfComponentsPerPixel() > 1 else voxels


@contextmanager
def _opened(path: Path) -> Iterator[SimpleITK.ImageFileReader]:
    """A reader that has read the header. Its failures, in the block too, become one `InputError`."""
    if not path.is_file():
        raise InputError(f"There is no image file {path}. Check the path.")
    refuse_foreign(path)
    damaged = InputError(f"{path.name} is truncated, damaged or not an image. Save it again as NRRD or NIfTI.")
    # Otherwise ITK refuses a sheared NIfTI grid, or silently takes the unsheared one. It has no call for this.
    os.environ["ITK_NIFTI_SFORM_PERMISSIVE"] = "ON"
    try:
        with readable_by_itk(path) as readable, native_complaints() as complaints:
            reader = SimpleITK.ImageFileReader()
            reader.SetFileName(str(readable))
            reader.ReadImageInformation()
            placement = np.abs([*reader.GetOrigin()[:3], *reader.GetSpacing()[:3], *reader.GetDirection()])
            if (
                not all(reader.GetSize()) or not placement.max() < MAX_DISTANCE_MM
            ):  # On some such values ITK never returns.
                raise damaged
            yield reader
            if b"Uncompress failed" in complaints():  # MetaImage says so, and carries on.
                raise damaged
    except (RuntimeError, EOFError, zlib.error, gzip.BadGzipFile) as error:
        if re.search("Failed to allocate memory|bad.alloc", str(error)):
            raise MemoryError from error
        raise damaged from error
    finally:
        del os.environ["ITK_NIFTI_SFORM_PERMISSIVE"]


def _check_nifti_length(path: Path, reader: SimpleITK.ImageFileReader) -> None:
    """ITK reads a truncated NIfTI file without complaint, and ignores gzip's checksum."""
    sizes = [int(reader.GetMetaData(f"dim[{axis + 1}]")) for axis in range(int(reader.GetMetaData("dim[0]")))]
    end = int(float(reader.GetMetaData("vox_offset"))) + math.prod(sizes) * int(reader.GetMetaData("bitpix")) // 8
    with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as stream:
        stream.seek(max(end - 1, 0))
        if not stream.read(2):
            raise EOFError


def _with_whole_labels(image: SimpleITK.Image) -> SimpleITK.Image:
    """nibabel spreads labels that it is given as floats over an integer type, so that 2 comes back as 2.00002."""
    values = SimpleITK.GetArrayViewFromImage(image)
    if not (np.abs(values).max() < MAX_LABELS + 1 and np.abs(values - values.round()).max() < LABEL_ROUNDING):
        return image
    whole = SimpleITK.GetImageFromArray(values.round(), isVector=image.GetNumberOfComponentsPerPixel() > 1)
    whole.CopyInformation(image)
    for key in image.GetMetaDataKeys():
        whole.SetMetaData(key, image.GetMetaData(key))
    return whole


def _stated_grid(path: Path, image: SimpleITK.Image) -> FloatArray:
    """The first three rows of `index_to_lps`, with what ITK leaves out: a NRRD's units and space, a NIfTI's shear."""
    about = {key: image.GetMetaData(key) for key in ("NRRD_space", *_NIFTI_KEYS) if image.HasMetaDataKey(key)}
    grid = index_to_lps(image)[:3] * np.array(SIGNS_TO_LPS.get(about.get("NRRD_space", ""), (1, 1, 1)))[:, None]
    if about.get("ITK_sform_corrected") == "YES" and "srow_x" in about:
        ras = np.array([about[f"srow_{axis}"].split() for axis in "xyz"], dtype=float)
        grid = LPS_RAS_MATRIX[:3, :3] @ ras * MM_PER_UNIT[NIFTI_UNITS.get(int(about["xyzt_units"]) % 8, "mm")]
    header = nrrd_header(path)
    stated = header_field(header, "space units" if header_field(header, "space directions") else "units")
    factors = {MM_PER_UNIT.get(unit.lower() or "mm") for unit in re.findall('"([^"]*)"', stated)[:3]} or {1.0}
    factor = factors.pop()
    if factor is None or factors:
        raise InputError(f"{path.name} states its lengths in {quoted(stated)}. Save it in millimeters.")
    edges = grid[:, :3]
    if not np.isfinite(grid).all() or not (
        abs(np.linalg.det(edges)) > MIN_VOXEL_SQUARENESS * np.linalg.norm(edges, axis=0).prod()
    ):
        raise InputError(f"{path.name} has an impossible origin, spacing or direction. Save it again.")
    return grid * factor


def _place(image: SimpleITK.Image, grid: FloatArray) -> None:
    spacing, direction = np.linalg.norm(grid[:, :3], axis=0), np.eye(image.GetDimension())
    direction[:3, :3] = grid[:, :3] / spacing
    image.SetSpacing([*spacing, *image.GetSpacing()[3:]])
    image.SetOrigin([*grid[:, 3], *image.GetOrigin()[3:]])
    image.SetDirection(direction.ravel().tolist())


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


def write_image(path: Path, volume: Volume, suffix: str) -> None:
    """Write a volume in the format of `suffix`. `write_volume` makes that safe."""
    image = SimpleITK.GetImageFromArray(volume.voxels)
    _place(image, volume.index_to_lps[:3])
    with plain_folder():
        plain = Path("volume" + suffix)
        with native_complaints():
            SimpleITK.WriteImage(image, str(plain))
        read_image(plain)  # ITK's writers do not all notice a full disk.
        shutil.copyfile(plain, path)


def nrrd_header(path: Path) -> str:
    """The lines before the data, or nothing for another format."""
    with path.open("rb") as stream:
        start = stream.read(HEADER_BYTES) if stream.peek(4).startswith(b"NRRD") else b""
    return start.replace(b"\r\n", b"\n").partition(b"\n\n")[0].decode("latin-1")


def header_field(header: str, name: str) -> str:
    """The value of the NRRD field that matches the pattern `name`; empty if there is none."""
    found = re.search(rf"^{name}: (.*)", header, re.IGNORECASE | re.MULTILINE)
    return found[1] if found else ""


@contextmanager
def readable_by_itk(path: Path) -> Iterator[Path]:
    """The image file; or a copy in a `plain_folder` if its path or its header would defeat ITK."""
    path = path.absolute()
    header = nrrd_header(path) or _metaimage_header(path)
    fields, data_files = _detached(header)
    data_files = {name: path.parent / file for name, file in data_files.items()}
    suffix = "".join(path.suffixes[-2 if path.suffix.lower() == ".gz" else -1 :]).lower()
    if suffix in (".hdr", ".img"):
        data_files = {f"image{other}": path.with_suffix(other) for other in {".hdr", ".img"} - {suffix}}
    files = [path, *data_files.values()]
    for file in files:
        note_input(file)
    listed = _with_time_as_list(fields)
    if listed == fields and all(map(_is_plain, files)):
        yield path
        return
    with plain_folder():
        stand_in = Path("image" + suffix if _is_plain(Path(suffix)) else "image")
        for name, file in data_files.items():
            shutil.copyfile(file, name)
        with path.open("rb") as source, stand_in.open("wb") as copy:
            if header and data_files:
                copy.write(listed.encode("latin-1") + b"\n")
            else:
                if listed != fields:
                    copy.write(listed.encode("latin-1") + b"\n\n")
                    while source.readline().strip(b"\r\n"):  # A blank line ends the header that was replaced.
                        pass
                shutil.copyfileobj(source, copy)
        yield stand_in


def _is_plain(path: Path) -> bool:
    """NRRD's library takes a percent sign for a number format."""
    return str(path).isascii() and "%" not in str(path) and not path.drive.startswith("\\\\")


def _metaimage_header(path: Path) -> str:
    if path.suffix.lower() != ".mhd":
        return ""
    with path.open("rb") as stream:
        return stream.read(HEADER_BYTES).replace(b"\r\n", b"\n").decode("latin-1")


def _detached(header: str) -> tuple[str, dict[str, Path]]:
    """The header with plain names for its data files, and the file that each name stands for.

    Both formats give one file, a ``LIST`` of them, or a number format with its range.
    """
    line = _DATA_LINE.search(header)
    if line is None:
        return header, {}
    value, before, after = line[2].strip(), header[: line.start()], header[line.end() :]
    if numbered := _NUMBERED.fullmatch(value):
        first, last, step = map(int, numbered.group(2, 3, 4))
        start, number_format, end = re.split(r"(%\d*d)", numbered[1], maxsplit=1)
        numbers = range(first, last + (1 if step > 0 else -1), step)[:MAX_DATA_FILES]
        names, listing = [start + number_format % number + end for number in numbers], f"LIST{numbered[5] or ''}\n"
    elif value.split()[:1] == ["LIST"]:
        names, listing, after = after.strip().splitlines(), f"{value}\n", ""
    else:
        names, listing = [value], ""
    files = {f"data-{number}": Path(os.fsdecode(name.encode("latin-1"))) for number, name in enumerate(names)}
    return "\n".join([(before + after).rstrip("\n"), line[1] + listing + "\n".join(files)]), files


def _with_time_as_list(header: str) -> str:
    """ITK reads a 4D NRRD only if its axis without a direction is called a list."""
    axes = re.findall(r"none|\(", header_field(header, "space directions"))
    is_domain = set(header_field(header, "kinds").split()) <= {"domain", "space", "time", "???", "none"}
    if axes.count("none") != 1 or not is_domain:
        return header
    kinds = " ".join("list" if axis == "none" else "domain" for axis in axes)
    return re.sub(r"(?im)^(?=space directions: )", f"kinds: {kinds}\n", re.sub(r"(?im)^kinds:.*\n?", "", header))
