"""Surface models, in the formats that Slicer saves them in."""

import re
from pathlib import Path

import numpy as np
from vtkmodules.util.numpy_support import vtk_to_numpy
from vtkmodules.vtkCommonCore import vtkOutputWindow, vtkStringOutputWindow
from vtkmodules.vtkCommonDataModel import vtkPolyData
from vtkmodules.vtkIOGeometry import vtkOBJReader, vtkSTLReader
from vtkmodules.vtkIOLegacy import vtkPolyDataReader
from vtkmodules.vtkIOPLY import vtkPLYReader
from vtkmodules.vtkIOXML import vtkXMLPolyDataReader

from LVCommon.errors import InputError
from LVCommon.files.inputs import note_input
from LVCommon.files.native import native_complaints
from LVCommon.files.tables import LARGEST_NUMBER
from LVCommon.frames import flip_lps_ras
from LVCommon.surfaces import from_polydata
from LVDeformationLib.ventricle.extraction import Surface

READERS = {
    ".vtp": vtkXMLPolyDataReader,
    ".vtk": vtkPolyDataReader,
    ".stl": vtkSTLReader,
    ".ply": vtkPLYReader,
    ".obj": vtkOBJReader,
}
MOST_BYTES = 500_000_000
HEADER_BYTES = 4000
STL_HEADER_BYTES, STL_TRIANGLE_BYTES = 84, 50
PLY_TYPE_BYTES = {1: rb"u?(char|int8)", 2: rb"u?(short|int16)", 4: rb"u?int(32)?|float(32)?", 8: rb"double|float64"}


def read_surface(path: Path) -> Surface:
    """A surface model. As in Slicer, it is in LPS unless the file says RAS."""
    note_input(path)
    if path.stat().st_size > MOST_BYTES:
        raise InputError(f"{path.name} is over the limit of {MOST_BYTES // 10**6} MB. Decimate it.")
    content = path.read_bytes()
    surface = None if _is_cut_short(path.suffix.lower(), content) else _read_whole(path)
    if surface is None or not _has_sound_faces(surface):
        raise InputError(f"{path.name} is truncated or is not a surface model. Export it again as .vtp or .stl.")
    vertices, faces = from_polydata(surface)
    if not (np.abs(vertices) < LARGEST_NUMBER).all():
        raise InputError(f"{path.name} has a point that is NaN or infinite. Export it again.")
    space = surface.GetFieldData().GetAbstractArray("SPACE")
    is_ras = b"SPACE=RAS" in content[:HEADER_BYTES] or (
        space is not None and space.GetVariantValue(0).ToString() == "RAS"
    )
    return flip_lps_ras(vertices) if is_ras else vertices, faces


def _is_cut_short(suffix: str, content: bytes) -> bool:
    """VTK takes a truncated STL or OBJ file for a smaller surface, and a truncated PLY file crashes it."""
    if suffix == ".stl" and b"facet" not in content[:HEADER_BYTES].lower():
        triangles = int.from_bytes(content[STL_HEADER_BYTES - 4 : STL_HEADER_BYTES], "little")
        return len(content) < STL_HEADER_BYTES + STL_TRIANGLE_BYTES * triangles
    if suffix == ".ply":
        header, end, body = content.partition(b"end_header")
        elements = re.findall(rb"(?ms)^element \S+ ([0-9]{1,18})(.*?)(?=^element|\Z)", header)
        if b"format ascii" in header:
            return not end or body.count(b"\n") < sum(int(count) for count, _ in elements)
        return not end or len(body) <= sum(int(count) * _least_ply_bytes(properties) for count, properties in elements)
    if suffix == ".obj" and not content[-1:].isspace():
        corners = re.findall(rb"\s(-?[0-9]+)", b"".join(re.findall(rb"(?m)^f(\s.*)", content)))
        return len(set(corners)) < len(re.findall(rb"(?m)^v\s", content))
    return False


def _least_ply_bytes(properties: bytes) -> int:
    """Of one element, whose lists hold at least a triangle."""
    types = re.sub(rb"list (\w+) (\w+)", rb"\1 \2 \2 \2", b" ".join(re.findall(rb"property (.*) \S+", properties)))
    return sum(size for word in types.split() for size, names in PLY_TYPE_BYTES.items() if re.fullmatch(names, word))


def _has_sound_faces(surface: vtkPolyData) -> bool:
    """Whether there are faces, each between three or more points that exist. VTK's filters trust that."""
    arrays = [cells for cells in (surface.GetPolys(), surface.GetStrips()) if cells.GetNumberOfCells()]
    for cells in arrays:
        corners, sizes = vtk_to_numpy(cells.GetConnectivityArray()), np.diff(vtk_to_numpy(cells.GetOffsetsArray()))
        if sizes.min() < 3 or sizes.sum() != len(corners) or corners.min() < 0:
            return False
        if corners.max() >= surface.GetNumberOfPoints():
            return False
    return bool(arrays)


def _read_whole(path: Path) -> vtkPolyData | None:
    """None if the reader reports an error, since it then still gives the part that it could read."""
    reader, console, messages = READERS[path.suffix.lower()](), vtkOutputWindow.GetInstance(), vtkStringOutputWindow()
    reader.SetFileName(str(path))
    vtkOutputWindow.SetInstance(messages)
    try:
        with native_complaints():
            reader.Update()
    finally:
        vtkOutputWindow.SetInstance(console)
    return None if "error" in str(messages.GetOutput()).lower() else reader.GetOutput()
