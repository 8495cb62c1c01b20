"""Drives the real application as a person would: by what the controls say, with mouse and keyboard events."""

import contextlib
import time
import unittest
from pathlib import Path

import numpy as np
import qt
import slicer
from PIL import Image

from Testing.desktop.dialogs import Dialogs
from Testing.desktop.log import Log

WINDOW_SIZE = (1280, 720)
PANEL_WIDTH = 520
DRAG_STEPS = 3
LEFT, RIGHT, NONE = qt.Qt.LeftButton, qt.Qt.RightButton, qt.Qt.NoButton


def send_mouse(widget, kind, position, button, held):
    slicer.app.sendEvent(widget, qt.QMouseEvent(kind, qt.QPointF(*position), button, held, qt.Qt.NoModifier))


def click_at(widget, position, button=LEFT):
    send_mouse(widget, qt.QEvent.MouseButtonPress, position, button, button)
    send_mouse(widget, qt.QEvent.MouseButtonRelease, position, button, NONE)


def press_key(widget, key, text=""):
    for kind in (qt.QEvent.KeyPress, qt.QEvent.KeyRelease):
        slicer.app.sendEvent(widget, qt.QKeyEvent(kind, key, qt.Qt.NoModifier, text))


def descendants(widget, class_name):
    return list(widget.findChildren(class_name))


class User:
    """In a ``with`` block, which starts on an empty scene and fails on a logged error or a message that was not read.

    `folder` is for the part's own files. Pictures go to `out`, and those that the manual has also to `manual`.
    """

    def __init__(self, folder, out, manual, data):
        self.folder, self._out, self._manual, self._data = folder, out, manual, data
        self.window = slicer.util.mainWindow()
        self.panel = None

    def __enter__(self):
        self.folder.mkdir()
        self.dialogs, self.log = Dialogs(), Log()
        slicer.mrmlScene.Clear(False)
        slicer.app.layoutManager().setLayout(slicer.vtkMRMLLayoutNode.SlicerLayoutFourUpView)
        for visible in (True, False):  # This clears the log's icon, which Slicer's own start may have lit.
            slicer.util.setErrorLogVisible(visible)
        self.window.showNormal()
        self.window.resize(*WINDOW_SIZE)
        self.wait()
        return self

    def __exit__(self, kind, error, trace):
        try:
            if kind is None:
                self.close_scene()
                assert not self.dialogs.messages, self.dialogs.messages
        finally:
            self.dialogs.stop()

    def data(self, name):
        """A folder of other people's data. Without it, the part is skipped."""
        if not self._data:
            raise unittest.SkipTest("LVMOTION_DATA is not set")
        return Path(self._data) / name

    def wait(self, seconds=0.05):
        """Let timers, layouts and renders run, and fail on anything that Slicer has logged meanwhile."""
        for _ in range(5):
            slicer.app.processEvents()
            time.sleep(seconds / 5)
        slicer.app.sendPostedEvents(None, qt.QEvent.DeferredDelete)
        # Slicer also logs what its message boxes say, and those must be read.
        shown = "\n".join(self.dialogs.messages)
        problems = [text for text in self.log.take() if text.removeprefix("[Python] ") not in shown]
        assert not problems, "\n".join(problems)

    def open(self, module_name):
        """Switch to a module, and return its logic if it is scripted."""
        slicer.util.selectModule(module_name)
        self.panel = slicer.util.getModule(module_name).widgetRepresentation()
        self.wait()
        self.window.resizeDocks(
            [self.window.findChild("QDockWidget", "PanelDockWidget")], [PANEL_WIDTH], qt.Qt.Horizontal
        )
        if not module_name.startswith("LV"):
            return None
        self.window.resize(*WINDOW_SIZE)
        self.wait()
        return slicer.util.getModuleLogic(module_name)

    def close_scene(self):
        slicer.mrmlScene.Clear(False)
        self.wait()

    @contextlib.contextmanager
    def within(self, title):
        """Look only at the controls under this step's heading."""
        whole, self.panel = self.panel, self.control(title)
        yield
        self.panel = whole

    def _headings(self, widget):
        """The collapsible boxes round a control, outermost first."""
        parent = widget.parent()
        if parent == self.panel:
            return []
        is_box = parent.inherits("ctkCollapsibleButton") or parent.inherits("ctkCollapsibleGroupBox")
        return self._headings(parent) + [parent] * is_box

    def control(self, text):
        """The button or check box with this text, or the field with this label, even under a folded heading."""
        self.wait(0)
        found = [button for button in descendants(self.panel, "QAbstractButton") if button.text == text]
        found += [label.buddy() for label in descendants(self.panel, "QLabel") if label.text == f"{text}:"]
        assert found, f"No control is called {text!r}"
        return max(found, key=lambda each: each.visible)

    def reach(self, text):
        """Unfold and scroll to a control, which must be enabled."""
        control = self.control(text)
        for box in self._headings(control):
            if box.collapsed:
                box.collapsed = False
        self.wait()
        self.window.findChild("qSlicerModulePanel").findChild("QScrollArea").ensureWidgetVisible(control)
        assert control.visible, f"{text!r} is hidden"
        assert control.enabled, f"{text!r} is disabled. The panel says:\n{self.text()}"
        return control

    def text(self):
        """Everything that the panel's unfolded labels say."""
        self.wait(0)
        return "\n".join(label.text for label in descendants(self.panel, "QLabel") if label.visible)

    def sees(self, text):
        """Whether a label or button with this in its text is wholly on screen, without scrolling."""
        self.wait()
        widgets = descendants(self.panel, "QLabel") + descendants(self.panel, "QPushButton")
        return any(text in each.text and each.visibleRegion().boundingRect() == each.rect for each in widgets)

    def click(self, text, *choosing, cancel=False):
        """Click a button or check box. `choosing` answers its file dialogs, and `cancel` stops its job."""
        button = self.reach(text)
        self.dialogs.paths, self.dialogs.cancels = list(choosing), cancel
        click_at(button, (8, button.height // 2))
        self.wait()
        assert not self.dialogs.paths, f"{text!r} opened no file dialog"
        assert not self.dialogs.cancels, "There was nothing to cancel"

    def choose(self, label, item):
        """Pick the first item that contains this text from the pop-up list of a combo box or node selector."""
        field = self.reach(label)
        box = field if field.inherits("QComboBox") else field.findChild("QComboBox")
        items = [box.itemText(row) for row in range(box.count)]
        rows = [row for row, text in enumerate(items) if item == text] + [
            row for row, text in enumerate(items) if item in text
        ]
        assert rows, f"{item!r} is not among {items}"
        box.showPopup()
        box.view().setCurrentIndex(box.model().index(rows[0], 0, box.rootModelIndex()))
        slicer.app.sendEvent(box.view(), qt.QKeyEvent(qt.QEvent.ShortcutOverride, qt.Qt.Key_Return, qt.Qt.NoModifier))
        self.wait()

    def type(self, label, value):
        field = self.reach(label)
        field.selectAll()
        press_key(field, qt.Qt.Key_Delete)
        for character in str(value):
            press_key(field, ord(character.upper()), character)
        press_key(field, qt.Qt.Key_Return)
        self.wait()

    def read_message(self):
        """The text of the one message box that has appeared."""
        assert len(self.dialogs.messages) == 1, self.dialogs.messages
        return self.dialogs.messages.pop()

    def play(self, browser):
        """Press the panel's play button, and again after the frame has changed twice. Return the frames seen."""
        (player,) = [each for each in descendants(self.panel, "qMRMLSequenceBrowserPlayWidget") if each.visible]
        button, seen = player.findChild("QPushButton", "pushButton_VcrPlayPause"), set()
        click_at(button, (8, 8))
        for _ in range(50):
            self.wait()
            seen.add(browser.GetSelectedItemNumber())
            if len(seen) > 2:
                break
        click_at(button, (8, 8))
        self.wait()
        return seen

    def _point_at(self, view_name, ras, held=NONE):
        slice_widget = slicer.app.layoutManager().sliceWidget(view_name)
        view = slice_widget.sliceView().findChild("QOpenGLWidget")
        to_ras = slicer.util.arrayFromVTKMatrix(slice_widget.mrmlSliceNode().GetXYToRAS())
        x, y = np.linalg.solve(to_ras, [*ras, 1])[:2] / view.devicePixelRatioF()
        position = round(x), view.height - 1 - round(y)
        assert view.visible
        assert view.rect.contains(*position), f"{ras} is outside the {view_name} view"
        send_mouse(view, qt.QEvent.MouseMove, position, NONE, held)
        return view, position

    def click_in(self, view_name, ras, button=LEFT):
        """Click on a world point in a slice view."""
        click_at(*self._point_at(view_name, ras), button)
        self.wait()

    def right_click_in(self, view_name, ras):
        self.click_in(view_name, ras, RIGHT)

    def drag_in(self, view_name, start, end):
        """Drag from one world point (an array) to another in a slice view."""
        view, position = self._point_at(view_name, start)
        send_mouse(view, qt.QEvent.MouseButtonPress, position, LEFT, LEFT)
        for step in range(1, DRAG_STEPS + 1):
            _, position = self._point_at(view_name, start + (end - start) * step / DRAG_STEPS, LEFT)
            self.wait()
        send_mouse(view, qt.QEvent.MouseButtonRelease, position, LEFT, NONE)
        self.wait()

    def pixels(self, widget):
        """What a widget shows now, as (rows, columns, 3) bytes."""
        widget.grab().save(str(self.folder / "grab.bmp"))
        with Image.open(self.folder / "grab.bmp") as image:
            return np.array(image.convert("RGB"))

    def screenshot(self, name):
        """Save the window, which must still have its size, with nothing cut off at the side and no stale view."""
        self.wait(0.3)
        shown = self.pixels(self.window)
        Image.fromarray(shown).save(self._out / f"{name}.png")
        assert (self.window.width, self.window.height) == WINDOW_SIZE, f"The window grew to {self.window.size}"
        assert self.panel.width <= PANEL_WIDTH, f"The panel grew to {self.panel.width} pixels"
        slicer.util.forceRenderAllViews()
        assert (self.pixels(self.window) != shown).any(axis=2).mean() < 0.001, "A view showed an old picture"
        if self._manual and (self._manual / f"{name}.png").exists():
            Image.fromarray(shown).save(self._manual / f"{name}.png", optimize=True)
