import numpy as np
from vtkmodules.vtkIOXML import vtkXMLPolyDataReader, vtkXMLPolyDataWriter

from LVCommon.surfaces import from_polydata, to_polydata


def test_a_surface_survives_being_saved_as_text(tmp_path):
    vertices, faces = np.vstack([np.zeros(3), np.eye(3)]), np.array([[0, 2, 1], [0, 1, 3], [0, 3, 2], [1, 2, 3]])
    writer, reader = vtkXMLPolyDataWriter(), vtkXMLPolyDataReader()
    for each in (writer, reader):
        each.SetFileName(str(tmp_path / "surface.vtp"))
    writer.SetDataModeToAscii()
    writer.SetInputData(to_polydata(vertices, faces))
    writer.Write()
    reader.Update()
    for read, written in zip(from_polydata(reader.GetOutput()), (vertices, faces), strict=True):
        np.testing.assert_array_equal(read, written)
