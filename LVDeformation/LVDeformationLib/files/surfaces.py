"""Surface models, in the formats that Slicer saves them in."""

from pathlib import Path

import numpy as np
from vtkmodules.vtkCommonCore import vtkOutputWindow, vtkStringOutputWindow
from vtkmodules.vtkCommonDataModel import vtkPolyData
from vtkmodules.vtkIOGeometry import vtkOBJReader, vtkSTLReader
from vtkmodules.vtkIOLegacy import vtkPolyDataReader
from vtkmodules.vtkIOPLY import vtkPLYReader
from vtkmodules.vtkIOXML import vtkXMLPolyDataReader

from LVCommon.errors import InputError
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
HEADER_BYTES = 1000


def read_surface(path: Path) -> Surface:
    """A surface model. As in Slicer, it is in LPS unless the file says RAS."""
    if path.stat().st_size > MOST_BYTES:
        raise InputError(f"{path.name} is over the limit of {MOST_BYTES // 10**6} MB. Decimate it.")
    with path.open("rb") as stream:
        header = stream.read(HEADER_BYTES)
    surface = _read_whole(path)
    if surface is None or not surface.GetNumberOfPoints():
        raise InputError(f"{path.name} is truncated or is not a surface model. Export it again as .vtp or .stl.")
    vertices, faces = from_polydata(surface)
    if not (np.abs(vertices) < LARGEST_NUMBER).all():
        raise InputError(f"{path.name} has a point that is NaN or infinite. Export it again.")
    if not faces.size or not 0 <= faces.min() <= faces.max() < len(vertices):
        raise InputError(f"{path.name} is truncated, or has no triangles between its points. Export it again.")
    space = surface.GetFieldData().GetAbstractArray("SPACE")
    is_ras = b"SPACE=RAS" in header or (space is not None and space.GetVariantValue(0).ToString() == "RAS")
    return flip_lps_ras(vertices) if is_ras else vertices, faces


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
