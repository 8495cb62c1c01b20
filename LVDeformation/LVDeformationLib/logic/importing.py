"""Makes cine loops of volume and sequence nodes, however Slicer's importers delivered them."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import slicer

from LVCommon.arrays import FloatArray
from LVCommon.errors import InputError
from LVCommon.progress import Progress
from LVCommon.scene.world import dicom_files, parent_matrix, sequence_items, sequence_of, volume_of
from LVCommon.volume import Volume
from LVDeformationLib.files.cine_dicom import read_cine_dicom
from LVDeformationLib.images.assembly import frame_times_ms, study_of, time_as_depth
from LVDeformationLib.images.grouping import SAME_PLANE_MM, LooseFrame, group_frames
from LVDeformationLib.images.plane import ImagePlane
from LVDeformationLib.images.series import CineSeries, CineStudy, VolumeSequence

TRIGGER_TIME = "DICOM.triggerTime"
UNREADABLE = "The DICOM files could not be read for their timing, so it is taken from the scene. Check the RR interval."


def study_of_node(node: Any, progress: Progress) -> CineStudy:
    """The loops in a sequence, its proxy, or a volume with time as depth, before the node's parent transform.

    Pixels and geometry come from the scene, where the user may have changed them. The importers drop the RR interval
    and each slice's own times, so those come from the DICOM files if they are still there.
    """
    if node.IsA("vtkMRMLMultiVolumeNode"):
        raise InputError(
            f"{node.GetName()} was loaded as a multi-volume. In Application Settings > DICOM, set the preferred "
            "multi-volume import format to volume sequence and load it again; or load its DICOM folder here."
        )
    items = items_of(node)
    if node.IsA("vtkMRMLTransformableNode"):
        parent_matrix(node)  # This refuses a warping transform before anything is copied.
    volumes = [_in_own_frame(item) for item in items]
    sequence = sequence_of(node)
    if is_unplaced(node):
        raise InputError(
            f"{node.GetName()} has no position in the patient. If it is echo, choose 2D echo as the kind of images."
        )
    if sequence is None:
        study = study_of([time_as_depth("slice", volumes[0])])
    elif sequence.GetIndexName() == "instance number" or not _on_one_grid(volumes):
        study = group_frames(_loose_frame(*entry) for entry in zip(range(len(items)), items, volumes, strict=True))
    else:
        frames = np.stack([volume.voxels for volume in volumes])
        loop = VolumeSequence(
            name="loop", frames=frames, index_to_lps=volumes[0].index_to_lps, time_ms=frame_times(sequence)
        )
        study = study_of([loop])
    files = source_files(node)
    try:
        return _with_clocks_of(read_cine_dicom(files, progress), study) if files else study
    except InputError:  # Slicer decodes more than pydicom does, and the scene already has the pixels.
        return replace(study, warnings=(*study.warnings, UNREADABLE))


def items_of(node: Any) -> list[Any]:
    """The volume nodes of the node's sequence, or the node alone if it has none."""
    sequence = sequence_of(node)
    items = sequence_items(sequence) if sequence else [node]
    if not items or not items[0].IsA("vtkMRMLScalarVolumeNode"):
        raise InputError(f"{node.GetName()} holds no images. Choose the volume that shows the heart beating.")
    return items


def is_unplaced(node: Any) -> bool:
    """Whether this is multi-frame DICOM, which Slicer's importer puts at the origin for want of a position."""
    first, sequence = items_of(node)[0], sequence_of(node)
    from_dicom = sequence and sequence.GetIndexName() in ("time", "frame") and first.GetAttribute("DICOM.instanceUIDs")
    return bool(from_dicom) and first.GetImageData().GetDimensions()[2] == 1 and not any(first.GetOrigin())


def source_files(node: Any) -> list[Path]:
    """The DICOM files behind a node; empty unless they can all be found."""
    sequence = sequence_of(node)
    listed = sequence.GetAttribute("MultiVolume.FrameFileList") if sequence else None
    names = listed.split(",") if listed else [name for item in items_of(node) for name in dicom_files(item)]
    files = [Path(name) for name in dict.fromkeys(names)]
    return files if all(file.is_file() for file in files) else []


def loaded_loops() -> list[Any]:
    """The proxy of each sequence of grey or color volumes in the scene."""
    volumes = slicer.util.getNodesByClass("vtkMRMLScalarVolumeNode")
    return [volume for volume in volumes if sequence_of(volume) and not volume.IsA("vtkMRMLLabelMapVolumeNode")]


def _in_own_frame(node: Any) -> Volume:
    volume = volume_of(node, in_world=False)
    voxels = volume.voxels if volume.voxels.ndim == 3 else volume.voxels[..., :3].mean(axis=-1, dtype=np.float32)
    return Volume(voxels, volume.index_to_lps)


def _on_one_grid(volumes: list[Volume]) -> bool:
    first = volumes[0]
    return all(
        volume.voxels.shape == first.voxels.shape and np.allclose(volume.index_to_lps, first.index_to_lps, atol=0.01)
        for volume in volumes
    )


def _loose_frame(order: int, item: Any, volume: Volume) -> LooseFrame:
    if len(volume.voxels) > 1:
        raise InputError("The volumes of this sequence lie on different grids. Resample them onto one.")
    trigger = item.GetAttribute(TRIGGER_TIME)
    return LooseFrame(
        plane=ImagePlane(volume.index_to_lps[:3, 3], volume.index_to_lps[:3, 1::-1].T),
        shape=volume.voxels.shape[1:],
        read_pixels=lambda: volume.voxels[0],
        trigger_ms=float(trigger) if trigger else None,
        order=(order,),
    )


def frame_times(sequence: Any) -> FloatArray | None:
    """Frame times in ms, if the sequence's labels are times at all."""
    count = sequence.GetNumberOfDataNodes()
    labels = [sequence.GetNthIndexValue(index) for index in range(count)]
    if "Time" in (sequence.GetAttribute("MultiVolume.FrameIdentifyingDICOMTagName") or ""):
        labels = (sequence.GetAttribute("MultiVolume.FrameLabels") or "").split(",")
    try:
        return frame_times_ms(np.array(labels, dtype=float)) if len(labels) == count > 1 else None
    except ValueError:
        return None


def _with_clocks_of(dicom: CineStudy | None, study: CineStudy) -> CineStudy:
    """The study, with the times and thickness of each DICOM loop that lies where one of its own does."""

    def timed(own: CineSeries) -> CineSeries:
        middle = own.plane.to_lps(np.array(own.frames.shape[1:]) / 2)
        for other in dicom.series if dicom else ():
            parallel = abs(other.plane.normal @ own.plane.normal) > 0.999
            if parallel and abs(other.plane.distance(middle)) < SAME_PLANE_MM and len(other.frames) == len(own.frames):
                plane = replace(own.plane, thickness_mm=other.plane.thickness_mm)
                return replace(own, plane=plane, time_ms=other.time_ms, rr_ms=other.rr_ms)
        return own

    def timed_volume(own: VolumeSequence) -> VolumeSequence:
        alike = [other for other in (dicom.volumes if dicom else ()) if len(other.frames) == len(own.frames)]
        return replace(own, time_ms=alike[0].time_ms, rr_ms=alike[0].rr_ms) if alike else own

    series, volumes = tuple(map(timed, study.series)), tuple(map(timed_volume, study.volumes))
    has_times = all(one.time_ms is not None for one in series) and all(one.time_ms is not None for one in volumes)
    warnings = [warning for warning in study.warnings if not (has_times and "evenly spaced" in warning)]
    return CineStudy(series, volumes, tuple(warnings))
