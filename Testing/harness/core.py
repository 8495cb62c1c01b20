"""A real MRML scene with Slicer's application logic and module logics. No Qt and no OpenGL."""

import functools
import tempfile
from types import SimpleNamespace

import slicer
import slicer.util
import vtk

from Testing.harness import problems

MODULE_LOGICS = {
    "Colors": "vtkSlicerColorLogic",
    "Units": "vtkSlicerUnitsLogic",
    "Cameras": "vtkSlicerCamerasModuleLogic",
    "SubjectHierarchy": "vtkSlicerSubjectHierarchyModuleLogic",
    "Volumes": "vtkSlicerVolumesLogic",
    "Models": "vtkSlicerModelsLogic",
    "Transforms": "vtkSlicerTransformLogic",
    "Markups": "vtkSlicerMarkupsLogic",
    "Segmentations": "vtkSlicerSegmentationsModuleLogic",
    "Sequences": "vtkSlicerSequencesLogic",
    "Tables": "vtkSlicerTablesLogic",
    "Plots": "vtkSlicerPlotsLogic",
    "Texts": "vtkSlicerTextsLogic",
}


class DicomDatabase:
    """The one thing that the modules ask of Slicer's DICOM database."""

    def __init__(self):
        self.files = {}

    def fileForInstance(self, uid):
        return self.files.get(uid, "")


class Core:
    """Provides `slicer.mrmlScene`, `slicer.modules` and `slicer.dicomDatabase`."""

    def __init__(self):
        self._folder = tempfile.TemporaryDirectory()
        self.scene = slicer.mrmlScene = slicer.vtkMRMLScene()
        crosshair = slicer.vtkMRMLCrosshairNode()
        crosshair.SetCrosshairName("default")
        self.scene.AddNode(crosshair)
        self.logic = self._application_logic()
        self._allow_reading_bundles()
        slicer.vtkMRMLSliceNode.AddDefaultSliceOrientationPresets(self.scene, True)
        slicer.modules = SimpleNamespace()
        slicer.dicomDatabase = DicomDatabase()
        for name, class_name in MODULE_LOGICS.items():
            self._add_module(name, getattr(slicer, class_name)())
        self.logic.SetColorLogic(slicer.modules.colors.logic())
        self.layout = slicer.vtkMRMLLayoutLogic()
        self.layout.SetMRMLScene(self.scene)
        self._drop_hierarchy_items_with_their_nodes()

    def _application_logic(self):
        logic = slicer.vtkSlicerApplicationLogic()
        logic.SetMRMLScene(self.scene)
        logic.SetTemporaryPath(self._folder.name)
        logic.SetHomeDirectory(self._folder.name)
        logic.SetShareDirectory("share")
        logic.SetSliceLogics(vtk.vtkCollection())
        logic.SetViewLogics(vtk.vtkCollection())
        return logic

    def _allow_reading_bundles(self):
        self._cache, self._transfers = slicer.vtkCacheManager(), slicer.vtkDataIOManager()
        self._cache.SetRemoteCacheDirectory(f"{self._folder.name}/cache")
        self._transfers.SetCacheManager(self._cache)
        self.scene.SetCacheManager(self._cache)
        self.scene.SetDataIOManager(self._transfers)

    def _add_module(self, name, logic):
        logic.SetMRMLApplicationLogic(self.logic)
        self.logic.SetModuleLogic(name, logic)
        logic.SetMRMLScene(self.scene)
        setattr(slicer.modules, name.lower(), SimpleNamespace(logic=lambda: logic))

    def _drop_hierarchy_items_with_their_nodes(self):
        """In the application, a Qt plugin handler does this."""

        @vtk.calldata_type(vtk.VTK_OBJECT)
        def on_removal(scene, event, node):
            if not scene.IsClosing() and not node.IsA("vtkMRMLSubjectHierarchyNode"):
                hierarchy = scene.GetSubjectHierarchyNode()
                if item := hierarchy.GetItemByDataNode(node):
                    hierarchy.RemoveItem(item, False, False)

        self.scene.AddObserver(self.scene.NodeAboutToBeRemovedEvent, on_removal)

    def close_scene(self):
        self.scene.Clear(False)

    def save_scene(self, path):
        assert self.scene.WriteToMRB(str(path))

    def open_scene(self, path, clear=True):
        """The application does not clear the scene first unless the user asks."""
        assert self.scene.ReadFromMRB(str(path), clear)


@functools.cache
def core():
    """The one scene of this process, as in the application."""
    started = Core()
    problems.watch()
    return started
