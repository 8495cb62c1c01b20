"""Stand-ins for the CTK and qMRML widgets in use, with their C++ accessor names, acting on the real scene."""

import slicer
from PyQt5 import QtCore, QtWidgets

from Testing.harness.pythonqt import stand_in


def stored(**defaults):
    """Give a class a C++-style getter and setter for each of these plain values."""

    def add_accessors(cls):
        for name, default in defaults.items():
            setattr(cls, name, lambda self, name=name, default=default: self.__dict__.get(f"_{name}", default))
            setter = f"set{name[0].upper()}{name[1:]}"
            setattr(cls, setter, lambda self, value, name=name: setattr(self, f"_{name}", value))
        return cls

    return add_accessors


class Observing:
    """Observes VTK objects for as long as the widget lives."""

    def observe(self, subject, event, callback):
        tag = subject.AddObserver(event, lambda *_: callback())
        self.destroyed.connect(lambda: subject.RemoveObserver(tag))
        return tag


class Collapsible(QtWidgets.QWidget):
    """A header that hides and shows whatever the layout holds."""

    HEADER_HEIGHT = 26
    contentsCollapsed = QtCore.pyqtSignal(bool)

    def __init__(self, style, parent=None):
        super().__init__(parent)
        self.header = QtWidgets.QPushButton(self)
        self.header.setStyleSheet(f"text-align: left; padding-left: 6px; {style}")
        self.header.clicked.connect(lambda: self.setCollapsed(not self._collapsed))
        self.setContentsMargins(0, self.HEADER_HEIGHT, 0, 0)
        self._text, self._collapsed = "", False

    def resizeEvent(self, event):
        self.header.setGeometry(0, 0, self.width(), self.HEADER_HEIGHT)

    def text(self):
        return self._text

    def setText(self, text):
        self._text = text
        self.setCollapsed(self._collapsed)

    def collapsed(self):
        return self._collapsed

    def setCollapsed(self, collapsed):
        changed, self._collapsed = collapsed != self._collapsed, collapsed
        self.header.setText(f"{'▸' if collapsed else '▾'} {self._text}")
        self.setMinimumHeight(self.HEADER_HEIGHT if collapsed else 0)
        self.setMaximumHeight(self.HEADER_HEIGHT if collapsed else QtWidgets.QWIDGETSIZE_MAX)
        if changed:
            self.contentsCollapsed.emit(collapsed)


@stand_in
class ctkCollapsibleButton(Collapsible):
    def __init__(self, parent=None):
        super().__init__("font-weight: bold", parent)


@stand_in
class ctkCollapsibleGroupBox(Collapsible):
    title, setTitle = Collapsible.text, Collapsible.setText

    def __init__(self, parent=None):
        super().__init__("border: none", parent)


@stand_in
@stored(scrollWheelEffect=1)
class ctkComboBox(QtWidgets.QComboBox):
    NeverScroll = 0


@stand_in
@stored(hiddenNodeIDs=())
class qMRMLSortFilterProxyModel(QtCore.QObject):
    pass


@stand_in
@stored(
    nodeTypes=(),
    noneEnabled=False,
    noneDisplay="None",
    addEnabled=True,
    removeEnabled=True,
)
class qMRMLNodeComboBox(Observing, QtWidgets.QComboBox):
    """Like the real one, it moves to a neighbor when the current node is removed."""

    currentNodeChanged = QtCore.pyqtSignal(object)
    nodeActivated = QtCore.pyqtSignal(object)

    def __init__(self, parent=None):
        super().__init__(parent)
        self._scene = self._announced = None
        self._filter = qMRMLSortFilterProxyModel(self)
        self.setEnabled(False)
        self.setSizeAdjustPolicy(self.AdjustToContents)
        self.activated.connect(self._on_activated)

    def setMRMLScene(self, scene):
        self._scene = scene
        self.setEnabled(True)
        for event in (scene.NodeAddedEvent, scene.NodeRemovedEvent, scene.EndBatchProcessEvent):
            self.observe(scene, event, self.list_nodes)
        self.list_nodes()

    def findChild(self, class_name):
        """The real one holds the combo box that this one is."""
        return self if class_name == "QComboBox" else None

    def sortFilterProxyModel(self):
        return self._filter

    def list_nodes(self):
        if self._scene.IsBatchProcessing():
            return
        node_id, index = self.currentData(), self.currentIndex()
        self.clear()
        if self.noneEnabled():
            self.addItem(self.noneDisplay(), "")
        for class_name in self.nodeTypes():
            for node in slicer.util.getNodesByClass(class_name):
                if not node.GetHideFromEditors() and node.GetID() not in self._filter.hiddenNodeIDs():
                    self.addItem(node.GetName(), node.GetID())
        found = self.findData(node_id)
        self.setCurrentIndex(found if found >= 0 else min(max(index, 0), self.count() - 1))
        self._announce()

    def currentNode(self):
        return self._scene.GetNodeByID(self.currentData()) if self.currentData() else None

    def setCurrentNode(self, node):
        self.list_nodes()
        self.setCurrentIndex(self.findData(node.GetID() if node else ""))
        self._announce()

    def _on_activated(self):
        self._announce()
        self.nodeActivated.emit(self.currentNode())

    def _announce(self):
        if self.currentNode() is not self._announced:
            self._announced = self.currentNode()
            self.currentNodeChanged.emit(self._announced)


@stored(mRMLScene=None)
class BrowserWidget(Observing, QtWidgets.QWidget):
    def __init__(self, *children):
        super().__init__()
        self.browser = self._tag = None
        row = QtWidgets.QHBoxLayout(self)
        row.setContentsMargins(0, 0, 0, 0)
        for child in children:
            row.addWidget(child)

    def setMRMLSequenceBrowserNode(self, browser):
        if self.browser:
            self.browser.RemoveObserver(self._tag)
        self.browser = browser
        self.setEnabled(browser is not None)
        if browser:
            self._tag = self.observe(browser, "ModifiedEvent", self.show_browser)
            self.show_browser()


@stand_in
@stored(recordingControlsVisible=True)
class qMRMLSequenceBrowserPlayWidget(BrowserWidget):
    def __init__(self):
        self.play = QtWidgets.QPushButton("▶", checkable=True)
        self.play.clicked.connect(lambda playing: self.browser.SetPlaybackActive(playing))
        super().__init__(self.play)

    def show_browser(self):
        self.play.setChecked(self.browser.GetPlaybackActive())


@stand_in
class qMRMLSequenceBrowserSeekWidget(BrowserWidget):
    def __init__(self):
        self.frames, self.index = QtWidgets.QSlider(QtCore.Qt.Horizontal), QtWidgets.QLabel()
        self.frames.valueChanged.connect(lambda item: self.browser.SetSelectedItemNumber(item))
        super().__init__(self.frames, self.index)

    def show_browser(self):
        item, count = self.browser.GetSelectedItemNumber(), self.browser.GetNumberOfItems()
        with QtCore.QSignalBlocker(self.frames):
            self.frames.setRange(0, max(count - 1, 0))
            self.frames.setValue(item)
        master = self.browser.GetMasterSequenceNode()
        self.index.setText(f"{master.GetNthIndexValue(item)} {master.GetIndexUnit()}" if 0 <= item < count else "")
