"""Slicer's own slice and 3D views, rendered off screen on demand and shown in Qt widgets that forward the mouse."""

import numpy as np
import slicer
import vtk
from PyQt5 import QtCore, QtGui, QtWidgets
from vtk.util.numpy_support import vtk_to_numpy

SLICE_MANAGERS = (
    "vtkMRMLCrosshairDisplayableManager",
    "vtkMRMLModelSliceDisplayableManager",
    "vtkMRMLSegmentationsDisplayableManager2D",
    "vtkMRMLMarkupsDisplayableManager",
    "vtkMRMLColorLegendDisplayableManager",
)
THREE_D_MANAGERS = (
    "vtkMRMLCameraDisplayableManager",
    "vtkMRMLViewDisplayableManager",
    "vtkMRMLModelDisplayableManager",
    "vtkMRMLSegmentationsDisplayableManager3D",
    "vtkMRMLMarkupsDisplayableManager",
    "vtkMRMLColorLegendDisplayableManager",
)


def _pixmap(rgb):
    height, width, _ = rgb.shape
    return QtGui.QPixmap(QtGui.QImage(rgb.tobytes(), width, height, 3 * width, QtGui.QImage.Format_RGB888).copy())


class Picture(QtWidgets.QLabel):
    """A view that takes whatever room the layout gives it and is drawn only when asked."""

    def __init__(self):
        super().__init__()
        self.setSizePolicy(QtWidgets.QSizePolicy.Ignored, QtWidgets.QSizePolicy.Ignored)


class View(Picture):
    def __init__(self, core, factory, managers):
        super().__init__()
        self.setMouseTracking(True)
        self.renderer, self.render_window = vtk.vtkRenderer(), vtk.vtkRenderWindow()
        self.render_window.SetOffScreenRendering(True)
        self.render_window.SetMultiSamples(0)
        self.render_window.AddRenderer(self.renderer)
        self.interactor = vtk.vtkGenericRenderWindowInteractor()
        self.interactor.SetRenderWindow(self.render_window)
        self.interactor.SetInteractorStyle(vtk.vtkInteractorStyleUser())
        self.interactor.EnableRenderOff()
        self.interactor.Initialize()
        factory.SetMRMLApplicationLogic(core.logic)
        for name in managers:
            if not factory.IsDisplayableManagerRegistered(name):
                factory.RegisterDisplayableManager(name)
        self.managers = slicer.vtkMRMLDisplayableManagerGroup()
        self.managers.Initialize(factory, self.renderer)

    def connect_interactor(self, style):
        self.interactor_style = style
        self.managers.SetMRMLDisplayableNode(self.node)
        style.SetDisplayableManagers(self.managers)
        style.SetInteractor(self.interactor)

    def resizeEvent(self, event):
        self.render_window.SetSize(self.width(), self.height())
        self.interactor.SetSize(self.width(), self.height())

    def redraw(self):
        self.setPixmap(_pixmap(self.pixels()))

    def pixels(self):
        """The rendered view as (rows, columns, 3) bytes, top row first."""
        self.render_window.Render()
        grabber = vtk.vtkWindowToImageFilter()
        grabber.SetInput(self.render_window)
        grabber.ReadFrontBufferOff()
        grabber.ShouldRerenderOff()
        grabber.Update()
        width, height = self.render_window.GetSize()
        return vtk_to_numpy(grabber.GetOutput().GetPointData().GetScalars()).reshape(height, width, 3)[::-1].copy()

    def _forward(self, name, event):
        self.interactor.SetEventInformation(event.x(), self.height() - 1 - event.y())
        self.interactor.InvokeEvent(f"{name}Event")

    def mouseMoveEvent(self, event):
        self._forward("MouseMove", event)

    def mousePressEvent(self, event):
        self._forward("RightButtonPress" if event.button() == QtCore.Qt.RightButton else "LeftButtonPress", event)

    def mouseReleaseEvent(self, event):
        self._forward("RightButtonRelease" if event.button() == QtCore.Qt.RightButton else "LeftButtonRelease", event)


class SliceView(View):
    def __init__(self, core, name):
        super().__init__(core, slicer.vtkMRMLSliceViewDisplayableManagerFactory.GetInstance(), SLICE_MANAGERS)
        self.renderer.GetActiveCamera().ParallelProjectionOn()
        self.logic = slicer.vtkMRMLSliceLogic()
        self.logic.SetMRMLApplicationLogic(core.logic)
        self.logic.SetMRMLScene(core.scene)
        core.logic.GetSliceLogics().AddItem(self.logic)
        self.node = core.scene.GetSingletonNode(name, "vtkMRMLSliceNode")
        self.logic.SetSliceNode(self.node)
        style = slicer.vtkMRMLSliceViewInteractorStyle()
        style.SetSliceLogic(self.logic)
        self.connect_interactor(style)
        self._image = vtk.vtkActor2D(mapper=vtk.vtkImageMapper(color_window=255, color_level=127.5))
        self._image.GetProperty().SetDisplayLocationToBackground()
        self.renderer.AddViewProp(self._image)
        self.logic.AddObserver("ModifiedEvent", lambda *_: self._connect_image())
        self._connect_image()

    def _connect_image(self):
        port = self.logic.GetImageDataConnection()
        self._image.GetMapper().SetInputConnection(port)
        self._image.SetVisibility(port is not None)

    def resizeEvent(self, event):
        super().resizeEvent(event)
        self.logic.ResizeSliceNode(self.width(), self.height())

    def position_of(self, ras):
        """Where a world point shows in this widget."""
        x, y, _, _ = np.linalg.solve(slicer.util.arrayFromVTKMatrix(self.node.GetXYToRAS()), [*ras, 1])
        return QtCore.QPoint(round(x), self.height() - 1 - round(y))


class ThreeDView(View):
    def __init__(self, core, name):
        super().__init__(core, slicer.vtkMRMLThreeDViewDisplayableManagerFactory.GetInstance(), THREE_D_MANAGERS)
        self.node = core.scene.GetSingletonNode(name, "vtkMRMLViewNode")
        self.connect_interactor(slicer.vtkMRMLThreeDViewInteractorStyle())


class PlotView(Picture):
    """Slicer's plot view is Qt code that the core libraries lack, so this one only takes up its room."""

    def __init__(self, core, name):
        super().__init__()
        self.node = core.scene.GetSingletonNode(name, "vtkMRMLPlotViewNode")
