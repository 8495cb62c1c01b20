"""Segmentations (``.seg.nrrd``, label maps) and surface models, as border points."""

import re
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import SimpleITK

from LVCommon.errors import InputError
from LVCommon.files.images import index_to_lps, read_image
from LVCommon.frames import flip_lps_ras
from LVCommon.surfaces import from_polydata
from LVCommon.volume import Volume
from LVDeformationLib.ventricle.extraction import Surface, borders_of_masks
from LVDeformationLib.ventricle.geometry import Borders

MOST_LABELS = 255
MOST_LISTED = 20
MOST_SURFACE_BYTES = 500_000_000
HEADER_BYTES = 1000


def read_segmentation(path: Path, chosen: Mapping[str, str | None]) -> Borders:
    """Borders of the segments ``chosen`` for ``cavity``, ``wall`` and perhaps ``rv``, by name or label number."""
    image = read_image(path)
    if image.GetDimension() != 3:
        raise InputError(f"{path.name} is not a 3D segmentation. Save the segmentation of the ED frame alone.")
    layers = SimpleITK.GetArrayViewFromImage(image).reshape(*image.GetSize()[::-1], -1)
    segments = _named_segments(path, image) or _numbered_segments(path, layers[..., 0])
    masks = {}
    for role, name in chosen.items():
        if name is not None or role != "rv":
            layer, value = _find(path, segments, role, name)
            masks[role] = Volume(layers[..., layer] == value, index_to_lps(image))
    return borders_of_masks(**masks)


def _named_segments(path: Path, image: SimpleITK.Image) -> list[tuple[str, int, int]]:
    """Name, layer and label value. Before Slicer 4.11 each segment had a layer of its own, and value 1."""
    header = {key: image.GetMetaData(key) for key in image.GetMetaDataKeys()}
    numbers = sorted(int(match[1]) for key in header if (match := re.fullmatch(r"Segment([0-9]+)_Name", key)))
    try:
        segments = [
            (
                header[f"Segment{number}_Name"],
                int(header.get(f"Segment{number}_Layer", number)),
                int(header.get(f"Segment{number}_LabelValue", 1)),
            )
            for number in numbers
        ]
        if all(0 <= layer < image.GetNumberOfComponentsPerPixel() for _, layer, _ in segments):
            return segments
    except ValueError:
        pass
    raise InputError(f"The list of segments in {path.name} is damaged. Save it again from Slicer.")


def _numbered_segments(path: Path, labels: np.ndarray) -> list[tuple[str, int, int]]:
    values = np.unique(labels[labels != 0])
    if len(values) > MOST_LABELS or not np.all(np.isfinite(values) & (values == np.round(values))):
        raise InputError(f"{path.name} holds grey values, not labels. Give it as the images, and a label map here.")
    return [(str(int(value)), 0, int(value)) for value in values]


def _find(path: Path, segments: list[tuple[str, int, int]], role: str, name: str | None) -> tuple[int, int]:
    wanted = (name or "").strip().casefold()
    found = [segment for segment in segments if segment[0].strip().casefold() == wanted]
    found = found or [segment for segment in segments if str(segment[2]) == wanted]
    if name is not None and len(found) == 1:
        return found[0][1:]
    listed = ", ".join(repr(segment[0]) for segment in segments[:MOST_LISTED]) or "none"
    cause = f"Say which segment is the {role}" if name is None else f"'{name}' does not name exactly one segment"
    raise InputError(f"{cause}: {path.name} has {listed}. Choose one with --{role}-segment.")


def read_surface(path: Path) -> Surface:
    """A surface model. As in Slicer, it is in LPS unless the file says RAS."""
    from vtkmodules.vtkCommonCore import vtkObject
    from vtkmodules.vtkIOGeometry import vtkOBJReader, vtkSTLReader
    from vtkmodules.vtkIOLegacy import vtkPolyDataReader
    from vtkmodules.vtkIOPLY import vtkPLYReader
    from vtkmodules.vtkIOXML import vtkXMLPolyDataReader

    readers = {".vtp": vtkXMLPolyDataReader, ".vtk": vtkPolyDataReader, ".stl": vtkSTLReader}
    reader = (readers | {".ply": vtkPLYReader, ".obj": vtkOBJReader})[path.suffix.lower()]()
    if path.stat().st_size > MOST_SURFACE_BYTES:
        raise InputError(f"{path.name} is over the limit of {MOST_SURFACE_BYTES // 10**6} MB. Decimate it.")
    reader.SetFileName(str(path))
    talkative = vtkObject.GetGlobalWarningDisplay()
    vtkObject.GlobalWarningDisplayOff()
    try:
        reader.Update()
    finally:
        vtkObject.SetGlobalWarningDisplay(talkative)
    surface = reader.GetOutput()
    if not surface.GetNumberOfPoints() or not surface.GetNumberOfPolys() + surface.GetNumberOfStrips():
        raise InputError(f"{path.name} is truncated or is not a surface model. Export it again as .vtp or .stl.")
    vertices, faces = from_polydata(surface)
    if not np.isfinite(vertices).all():
        raise InputError(f"{path.name} has a point that is NaN or infinite. Export it again.")
    if faces.size and not 0 <= faces.min() <= faces.max() < len(vertices):
        raise InputError(f"{path.name} is damaged: its triangles name points that it lacks. Export it again.")
    space = surface.GetFieldData().GetAbstractArray("SPACE")
    with path.open("rb") as stream:
        is_ras = b"SPACE=RAS" in stream.read(HEADER_BYTES) or (space is not None and space.GetValue(0) == "RAS")
    return flip_lps_ras(vertices) if is_ras else vertices, faces
