"""Sweeps and fluoroscopy runs from files or from the nodes that Slicer's importers made."""

from pathlib import Path
from typing import Any

import numpy as np

from LVAngioModelLib.files.sweep import Stack, read_sweep, sweep_of_stack
from LVAngioModelLib.files.sweep_options import SweepOptions
from LVAngioModelLib.sweep.sweep import Sweep
from LVCommon.errors import InputError
from LVCommon.scene.world import dicom_files, sequence_items, sequence_of, volume_of

MS_PER_UNIT = {"s": 1000.0, "ms": 1.0}


def file_of(source: Any) -> Path | None:
    """A path itself, or the one DICOM file behind a node: Slicer's importer leaves the C-arm's geometry in there."""
    if isinstance(source, str | Path):
        return Path(source)
    files = set(dicom_files(_frames_of(source)[0]))
    return Path(files.pop()) if len(files) == 1 else None


def import_sweep(source: Any, options: SweepOptions) -> Sweep:
    """The sweep of a path, a sequence of frames, its proxy, or a volume with a view in each slice."""
    if path := file_of(source):
        return read_sweep(path, options)
    frames = _frames_of(source)
    if options.geometry is None and frames[0].GetAttribute("DICOM.instanceUIDs"):
        raise InputError(
            f"The C-arm angles of {source.GetName()} are in its DICOM file, which is not in Slicer's database. "
            "Open that file, or give the projection matrices (--geometry)."
        )
    volumes = [volume_of(frame, in_world=False) for frame in frames]
    if len({volume.voxels.shape for volume in volumes}) > 1 or (len(volumes) > 1 and len(volumes[0].voxels) > 1):
        raise InputError(f"{source.GetName()} is not a run of X-ray views of one size. Choose the rotational run.")
    pixels = np.concatenate([volume.voxels for volume in volumes])
    pixel_to_mm = volumes[0].index_to_lps[np.ix_((0, 1, 3), (0, 1, 3))]
    return sweep_of_stack(
        Stack(pixels[..., 0] if pixels.ndim == 4 else pixels, pixel_to_mm, _times_ms(source)), options
    )


def _frames_of(node: Any) -> list[Any]:
    sequence = sequence_of(node)
    frames = sequence_items(sequence) if sequence else [node]
    if not frames or not frames[0].IsA("vtkMRMLVolumeNode"):
        raise InputError(f"{node.GetName()} holds no images. Choose an X-ray run.")
    return frames


def _times_ms(node: Any) -> Any:
    sequence = sequence_of(node)
    if not sequence or sequence.GetIndexUnit() not in MS_PER_UNIT or sequence.GetIndexType() != sequence.NumericIndex:
        return None
    index = np.array([float(sequence.GetNthIndexValue(item)) for item in range(sequence.GetNumberOfDataNodes())])
    return (index - index[0]) * MS_PER_UNIT[sequence.GetIndexUnit()]
