"""Loads files through Slicer's DICOM module, with the plugins and choices that it makes by default."""

import slicer
from DICOMLib import DICOMUtils


def load(user, folder):
    """Import a folder into a database of its own, select all its series and press Load. Return the new volumes."""
    before = set(slicer.util.getNodesByClass("vtkMRMLVolumeNode"))
    database = user.folder / "database"
    # Before the module opens, or it would complain that there is none.
    DICOMUtils.openTemporaryDatabase(str(database))
    user.open("DICOM")
    widget = slicer.util.getModuleWidget("DICOM").browserWidget
    widget.pluginInstances.clear()  # Slicer 5.12 cannot load a multi-volume twice from its plugin's cache.
    browser = widget.dicomBrowser
    widget.setDatabaseDirectory(str(database))
    known = set(_series())
    browser.importDirectory(str(folder), browser.ImportDirectoryAddLink)
    browser.waitForImportFinished()
    user.wait()
    tables = browser.dicomTableManager()
    for table in (tables.patientsTable(), tables.studiesTable()):
        table.selectAll()
    tables.seriesTable().setCurrentSelection([series for series in _series() if series not in known])
    user.wait()
    widget.loadButton.click()
    user.wait()
    return [node for node in slicer.util.getNodesByClass("vtkMRMLVolumeNode") if node not in before]


def _series():
    database = slicer.dicomDatabase
    studies = [study for patient in database.patients() for study in database.studiesForPatient(patient)]
    return [series for study in studies for series in database.seriesForStudy(study)]
