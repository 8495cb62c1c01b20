"""Builds scenes as Slicer's DICOM importers do. Each function returns the volume that a user would select."""

import numpy as np
import pydicom
import slicer

LPS_TO_RAS = np.diag([-1.0, -1.0, 1.0, 1.0])
CINE_TR_MS = 35.0


def _read(paths):
    """Read files and enter them in the DICOM database."""
    datasets = [pydicom.dcmread(path) for path in paths]
    slicer.dicomDatabase.files.update({str(d.SOPInstanceUID): str(d.filename) for d in datasets})
    return datasets


def _index_to_ras(dataset, slice_step=None):
    row, column = np.reshape(np.array(dataset.ImageOrientationPatient, float), (2, 3))
    matrix = np.eye(4)
    matrix[:3, 0] = row * float(dataset.PixelSpacing[1])
    matrix[:3, 1] = column * float(dataset.PixelSpacing[0])
    matrix[:3, 2] = np.cross(row, column) if slice_step is None else slice_step
    matrix[:3, 3] = dataset.ImagePositionPatient
    return LPS_TO_RAS @ matrix


def _volume(voxels, index_to_ras, datasets):
    node = slicer.vtkMRMLVectorVolumeNode() if voxels.ndim == 4 else slicer.vtkMRMLScalarVolumeNode()
    slicer.util.updateVolumeFromArray(node, voxels)
    node.SetIJKToRASMatrix(slicer.util.vtkMatrixFromArray(index_to_ras))
    if datasets:
        node.SetAttribute("DICOM.instanceUIDs", _uids(datasets))
    return node


def _uids(datasets):
    return " ".join(dataset.SOPInstanceUID for dataset in datasets)


def _as_series(node, datasets):
    """Every importer ends by marking the node's item in the subject hierarchy."""
    hierarchy = slicer.mrmlScene.GetSubjectHierarchyNode()
    hierarchy.SetItemUID(hierarchy.CreateItem(hierarchy.GetSceneItemID(), node), "DICOMInstanceUID", _uids(datasets))
    return node


def _sequence(name, index_name, index_unit, items):
    sequence = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSequenceNode", name)
    sequence.SetIndexName(index_name)
    sequence.SetIndexUnit(index_unit)
    for index, volume in items.items():
        sequence.SetDataNodeAtValue(volume, index)
    browser = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSequenceBrowserNode", f"{name} browser")
    browser.AddSynchronizedSequenceNode(sequence)
    slicer.modules.sequences.logic().UpdateProxyNodesFromSequences(browser)
    return sequence, browser


def load_multi_frame(path, name="Multi-frame"):
    """XA or ultrasound: one item a frame, outside patient space, with no attributes, timed only by `FrameTime`."""
    (dataset,) = _read([path])
    row_mm, column_mm = map(float, dataset.get("ImagerPixelSpacing", (1, 1)))
    regions = dataset.get("SequenceOfUltrasoundRegions", ())
    if len(regions) == 1:
        column_mm, row_mm = 10 * regions[0].PhysicalDeltaX, 10 * regions[0].PhysicalDeltaY
    frame_ms = dataset.get("FrameTime") if dataset.Modality != "US" else None
    items = {
        f"{number * frame_ms / 1000:.3f}" if frame_ms else str(number): _volume(
            frame[None], np.diag([-column_mm, -row_mm, 1, 1]), []
        )
        for number, frame in enumerate(dataset.pixel_array)
    }
    sequence, browser = _sequence(name, *(("time", "s") if frame_ms else ("frame", "")), items)
    return _as_series(browser.GetProxyNode(sequence), [dataset])


def load_image_sequence(paths, name="Image sequence"):
    """Cine MR through "Image sequence": one item a file, slices and phases interleaved."""
    items, datasets = {}, _read(paths)
    for number, dataset in enumerate(datasets, start=1):
        items[str(number)] = _volume(dataset.pixel_array[None], _index_to_ras(dataset), [dataset])
        if "TriggerTime" in dataset:
            items[str(number)].SetAttribute("DICOM.triggerTime", str(dataset.TriggerTime))
    sequence, browser = _sequence(name, "instance number", "", items)
    return _as_series(browser.GetProxyNode(sequence), datasets)


def _phases(paths):
    """The data sets of each phase, their evenly spaced grid, and the attributes that the multi-volume importer sets."""
    datasets = _read(paths)
    normal = (LPS_TO_RAS @ _index_to_ras(datasets[0]))[:3, 2]
    slices = {}
    for dataset in sorted(datasets, key=lambda dataset: float(dataset.TriggerTime)):
        slices.setdefault(round(normal @ np.array(dataset.ImagePositionPatient, float), 2), []).append(dataset)
    phases = list(zip(*(slices[height] for height in sorted(slices)), strict=True))
    positions = np.array([dataset.ImagePositionPatient for dataset in phases[0]], float)
    index_to_ras = _index_to_ras(phases[0][0], np.diff(positions, axis=0).mean(axis=0) if len(positions) > 1 else None)
    by_trigger = all(len({dataset.TriggerTime for dataset in phase}) == 1 for phase in phases)
    labels = [phase[0].TriggerTime if by_trigger else number * CINE_TR_MS for number, phase in enumerate(phases)]
    attributes = {
        "FrameLabels": ",".join(map(str, labels)),
        "FrameIdentifyingDICOMTagName": "TriggerTime" if by_trigger else "Time",
        "FrameIdentifyingDICOMTagUnits": "ms",
        "NumberOfFrames": str(len(phases)),
    }
    return phases, index_to_ras, {f"MultiVolume.{key}": value for key, value in attributes.items()}


def _stacked(datasets):
    return np.stack([dataset.pixel_array for dataset in datasets])


def _add_series(volume, name, datasets):
    volume.SetName(name)
    slicer.mrmlScene.AddNode(volume)
    return _as_series(volume, datasets)


def load_multi_volume(paths, name="Multi-volume"):
    """Cine MR as Slicer 5.10 loads it: a sequence with one item a phase, holding all the slices."""
    phases, index_to_ras, attributes = _phases(paths)
    items = {str(number): _volume(_stacked(phase), index_to_ras, phase) for number, phase in enumerate(phases)}
    sequence, browser = _sequence(name, "", "", items)
    datasets = [dataset for phase in phases for dataset in phase]
    for key, value in attributes.items():
        sequence.SetAttribute(key, value)
    sequence.SetAttribute("MultiVolume.FrameFileList", ",".join(str(dataset.filename) for dataset in datasets))
    browser.SetSaveChanges(sequence, True)
    return _as_series(browser.GetProxyNode(sequence), datasets)


def load_multi_volume_node(paths, name="Multi-volume"):
    """Cine MR as Slicer 5.12 loads it: one volume with a component for each phase, and no list of its files.

    The core libraries lack vtkMRMLMultiVolumeNode, so this is a vector volume with the same image and attributes.
    """
    phases, index_to_ras, attributes = _phases(paths)
    datasets = [dataset for phase in phases for dataset in phase]
    volume = _volume(np.stack(list(map(_stacked, phases)), axis=-1), index_to_ras, datasets)
    for key, value in attributes.items():
        volume.SetAttribute(key, value)
    return _add_series(volume, name, datasets)


def load_enhanced(path, name="Enhanced"):
    """Enhanced MR: a plain volume of all its frames in the file's order, rescaled, placed as the first frame is."""
    (dataset,) = _read([path])
    first = pydicom.Dataset()
    for groups in (dataset.SharedFunctionalGroupsSequence[0], dataset.PerFrameFunctionalGroupsSequence[0]):
        for group in groups:
            first.update(group.value[0])
    voxels = dataset.pixel_array * float(first.get("RescaleSlope", 1)) + float(first.get("RescaleIntercept", 0))
    return _add_series(_volume(voxels, _index_to_ras(first), [dataset]), name, [dataset])


def load_time_as_depth(paths, name="Scalar volume"):
    """A single-slice cine through the scalar volume importer: time as the third axis, under a grid transform."""
    datasets = sorted(_read(paths), key=lambda dataset: float(dataset.TriggerTime))
    volume = _add_series(_volume(_stacked(datasets), _index_to_ras(datasets[0]), datasets), name, datasets)
    folding = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLGridTransformNode", f"{name} acquisition transform")
    volume.SetAndObserveTransformNodeID(folding.GetID())
    return volume
