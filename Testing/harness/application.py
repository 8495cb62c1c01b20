"""The application around the modules: `slicer.app`, module loading, and a main window that follows the layout node."""

import functools
import importlib.util
import os
import sys
from pathlib import Path
from xml.etree import ElementTree

import slicer
from PyQt5 import QtCore, QtGui, QtWidgets, sip

from Testing.harness import dialogs, pythonqt, scripted, views, widgets
from Testing.harness.core import core
from Testing.harness.processes import REPOSITORY

WINDOW_SIZE = (1280, 800)
PANEL_WIDTH = 440
VIEW_CLASSES = {
    "vtkMRMLSliceNode": views.SliceView,
    "vtkMRMLViewNode": views.ThreeDView,
    "vtkMRMLPlotViewNode": views.PlotView,
}


@pythonqt.stand_in
class qSlicerApplication(QtWidgets.QApplication):
    def __init__(self):
        super().__init__(["Slicer"])
        self.setStyle("Fusion")
        self.setFont(QtGui.QFont("DejaVu Sans", 9))

    def testingEnabled(self):
        return False

    def layoutManager(self):
        return self.layout_manager

    def topLevelWidgets(self):
        return [widget for widget in super().topLevelWidgets() if widget.isVisible()]


@pythonqt.stand_in
class qMRMLLayoutManager(QtCore.QObject):
    def sliceWidget(self, name):
        return self.parent().views.get(name)


@pythonqt.stand_in
@widgets.stored(title="", categories=(), dependencies=(), contributors=(), helpText="", acknowledgementText="", path="")
class qSlicerScriptedLoadableModule(QtCore.QObject):
    pass


@pythonqt.stand_in
@widgets.stored(isEntered=False)
class qSlicerScriptedLoadableModuleWidget(QtWidgets.QWidget):
    def __init__(self):
        super().__init__()
        QtWidgets.QVBoxLayout(self)


class MainWindow(QtWidgets.QWidget):
    """The module panel beside the views of the current layout."""

    def __init__(self):
        super().__init__(objectName="qSlicerMainWindow")
        self.panel = QtWidgets.QScrollArea(widgetResizable=True)
        self.panel.setFixedWidth(PANEL_WIDTH)
        self.views, self._description, self._area = {}, None, QtWidgets.QWidget()
        # In Slicer, a view that a new layout shows keeps its last picture until it is forced to render.
        self.stale_views = set()
        row = QtWidgets.QHBoxLayout(self)
        row.setContentsMargins(0, 0, 0, 0)
        row.addWidget(self.panel)
        row.addWidget(self._area, 1)
        self.setFixedSize(*WINDOW_SIZE)
        self.show()
        layout_node = core().layout.GetLayoutNode()
        layout_node.SetViewArrangement(layout_node.SlicerLayoutFourUpView)
        layout_node.AddObserver("ModifiedEvent", lambda *_: self._follow_layout())
        core().scene.AddObserver(core().scene.EndBatchProcessEvent, lambda *_: self._follow_layout())
        self._follow_layout()

    def _follow_layout(self):
        description = core().layout.GetLayoutNode().GetCurrentLayoutDescription()
        if not description or description == self._description or core().scene.IsBatchProcessing():
            return
        self._description = description
        for view in self.views.values():
            view.setParent(None)
        area = QtWidgets.QWidget()
        area.setLayout(self._arrange(ElementTree.fromstring(description)))
        self.layout().replaceWidget(self._area, area)
        sip.delete(self._area)
        self._area = area
        area.show()
        self.layout().activate()

    def _arrange(self, element):
        box = QtWidgets.QHBoxLayout() if element.get("type") == "horizontal" else QtWidgets.QVBoxLayout()
        box.setContentsMargins(0, 0, 0, 0)
        box.setSpacing(2)
        for child in element.findall("item/*"):
            if child.tag == "layout":
                box.addLayout(self._arrange(child), 1)
                continue
            name = child.get("singletontag")
            if name not in self.views:
                self.views[name] = VIEW_CLASSES[child.get("class")](core(), name)
            box.addWidget(self.views[name], 1)
            self.stale_views.add(name)
        return box


class Application:
    def __init__(self):
        core()
        pythonqt.install(slicer)
        sys.modules["qt"].QDesktopServices = dialogs.QDesktopServices
        scripted.install()
        self.qt = qSlicerApplication()
        slicer.app = pythonqt.wrap(self.qt)
        self.window = MainWindow()
        self.qt.layout_manager = qMRMLLayoutManager(self.window)
        self.modules = {}
        self.widget = self.toolbar_browser = None
        slicer.util.selectModule = self.open_module
        slicer.modules.sequences.showSequenceBrowser = functools.partial(setattr, self, "toolbar_browser")
        slicer.modules.sequences.setToolBarVisible = self._set_toolbar_visible
        slicer.util.forceRenderAllViews = self.window.stale_views.clear

    def _set_toolbar_visible(self, visible):
        self.toolbar_browser = self.toolbar_browser if visible else None

    def load_module(self, name):
        """Execute a module's entry file as start-up does, from `LVMOTION_MODULES` if set, else from the source tree."""
        if name not in self.modules:
            path = Path(os.environ.get("LVMOTION_MODULES", REPOSITORY / name)) / f"{name}.py"
            sys.path.append(str(path.parent))
            specification = importlib.util.spec_from_file_location(name, path)
            sys.modules[name] = importlib.util.module_from_spec(specification)
            specification.loader.exec_module(sys.modules[name])
            parent = qSlicerScriptedLoadableModule()
            parent.setPath(str(path))
            self.modules[name] = getattr(sys.modules[name], name)(pythonqt.wrap(parent))
            self.qt.processEvents()
        return self.modules[name]

    def open_module(self, name):
        """Build the module's widget and switch to it."""
        self.close_module()
        self.load_module(name)
        parent = qSlicerScriptedLoadableModuleWidget()
        self.window.panel.setWidget(parent)
        self._build_widget(name, parent)
        parent.setIsEntered(True)
        self.widget.enter()
        return self.widget

    def reload_module(self):
        """As the Reload button does: a new widget in the same parent, with no call of `exit` or `enter`."""
        parent = self.window.panel.widget()
        for child in parent.findChildren(QtWidgets.QWidget, options=QtCore.Qt.FindDirectChildrenOnly):
            child.hide()
        self.widget.cleanup()
        while parent.layout().count():
            parent.layout().takeAt(0)
        self._build_widget(self.widget.moduleName, parent)
        return self.widget

    def _build_widget(self, name, parent):
        self.widget = getattr(sys.modules[name], f"{name}Widget")(pythonqt.wrap(parent))
        self.widget.setup()

    def close_module(self):
        if self.widget:
            self.widget.exit()
            self.widget.cleanup()
            sip.delete(self.window.panel.takeWidget())
            self.widget = None


@functools.cache
def application():
    return Application()
