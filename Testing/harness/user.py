"""Drives a panel as a person would: by what the controls say, with mouse and keyboard."""

import contextlib

from PyQt5 import QtCore, QtGui, QtWidgets
from PyQt5.QtCore import Qt
from PyQt5.QtTest import QTest

from Testing.harness import dialogs, problems, widgets

DRAG_STEPS = 3
LAYOUT_WAITS = 4


class User:
    def __init__(self, application):
        self.application = application
        self.window = application.window
        self._scope = self.window.panel

    def open(self, module_name):
        """Switch to a module and return its widget."""
        widget = self.application.open_module(module_name)
        self.wait()
        return widget

    def wait(self):
        """Let timers and layouts settle, and fail on anything that Slicer would have swallowed."""
        for _ in range(3):
            self.application.qt.processEvents()
        self.application.qt.sendPostedEvents(None, QtCore.QEvent.DeferredDelete)
        assert not (swallowed := problems.take()), "\n".join(swallowed)

    def _all(self, cls):
        return [widget for widget in self._scope.findChildren(cls) if widget.isVisible()]

    @contextlib.contextmanager
    def within(self, title):
        """Look only at the controls under this heading."""
        self.wait()
        (self._scope,) = [box for box in self._all(widgets.Collapsible) if box.text() == title]
        yield
        self._scope = self.window.panel

    def control(self, text):
        """The visible button or check box with this text, or the field with this label."""
        self.wait()
        found = [button for button in self._all(QtWidgets.QAbstractButton) if button.text() == text]
        found += [
            label.buddy() for label in self._all(QtWidgets.QLabel) if label.text() == f"{text}:" and label.buddy()
        ]
        assert len(found) == 1, f"{len(found)} controls are called {text!r}"
        return found[0]

    def _reach(self, text):
        """Unfold and scroll to a control, which must be enabled."""
        control = parent = self.control(text)
        while parent := parent.parentWidget():
            if isinstance(parent, widgets.Collapsible) and parent.collapsed():
                QTest.mouseClick(parent.header, Qt.LeftButton)
        # A change of size passes through nested layouts one level with each turn of the event loop.
        for _ in range(LAYOUT_WAITS):
            self.wait()
        assert control.height() > 0, f"{text!r} has no room"
        self.window.panel.ensureWidgetVisible(control)
        assert control.isEnabled(), f"{text!r} is disabled. The panel says:\n{self.text()}"
        return control

    def can_use(self, text):
        return self.control(text).isEnabled()

    def text(self):
        """Everything that the panel's labels say."""
        self.wait()
        return "\n".join(label.text() for label in self._all(QtWidgets.QLabel))

    def sees(self, text):
        """Whether a label or button with this in its text is wholly on screen, without scrolling."""
        self.wait()
        controls = self._all(QtWidgets.QLabel) + self._all(QtWidgets.QPushButton)
        return any(text in each.text() and each.visibleRegion().boundingRect() == each.rect() for each in controls)

    def click(self, text, choosing=None):
        """Click a button or check box; `choosing` answers the file dialog that it opens."""
        if choosing is not None:
            dialogs.chosen_paths.append(choosing)
        button = self._reach(text)
        QTest.mouseClick(button, Qt.LeftButton, pos=QtCore.QPoint(8, button.height() // 2))
        self.wait()
        assert not dialogs.chosen_paths, f"{text!r} opened no file dialog"

    def choose(self, label, item):
        """Pick an item of a combo box or node selector from its pop-up list."""
        box = self._reach(label)
        if isinstance(box, widgets.qMRMLNodeComboBox):
            box.list_nodes()
        row = box.findText(item)
        assert row >= 0, f"{item!r} is not among {[box.itemText(row) for row in range(box.count())]}"
        box.showPopup()
        box.view().setCurrentIndex(box.model().index(row, 0))
        QTest.keyClick(box.view(), Qt.Key_Return)
        self.wait()

    def type(self, label, value):
        field = self._reach(label)
        field.selectAll()
        QTest.keyClick(field, Qt.Key_Delete)
        QTest.keyClicks(field, str(value))
        QTest.keyClick(field, Qt.Key_Return)
        self.wait()

    def go_to_frame(self, item):
        """Move the first frame slider with the arrow keys."""
        slider = self._all(widgets.qMRMLSequenceBrowserSeekWidget)[0].frames
        steps = item - slider.value()
        for _ in range(abs(steps)):
            QTest.keyClick(slider, Qt.Key_Right if steps > 0 else Qt.Key_Left)
        self.wait()

    def _point_at(self, view, ras, buttons=Qt.NoButton):
        position = view.position_of(ras)
        assert view.isVisible()
        assert view.rect().contains(position), f"{ras} is outside the view"
        move = QtGui.QMouseEvent(QtCore.QEvent.MouseMove, position, Qt.NoButton, buttons, Qt.NoModifier)
        self.application.qt.sendEvent(view, move)
        return position

    def click_in(self, view_name, ras, button=Qt.LeftButton):
        """Click on a world point in a slice view."""
        view = self.window.views[view_name]
        if view.render_window.GetNeverRendered():
            view.redraw()
        QTest.mouseClick(view, button, pos=self._point_at(view, ras))
        self.wait()

    def right_click_in(self, view_name, ras):
        self.click_in(view_name, ras, Qt.RightButton)

    def drag_in(self, view_name, start, end, before_release=lambda: None):
        """Drag from one world point (an array) to another in a slice view."""
        view = self.window.views[view_name]
        view.redraw()
        QTest.mousePress(view, Qt.LeftButton, pos=self._point_at(view, start))
        for step in range(1, DRAG_STEPS + 1):
            position = self._point_at(view, start + (end - start) * step / DRAG_STEPS, Qt.LeftButton)
            self.wait()
        before_release()
        QTest.mouseRelease(view, Qt.LeftButton, pos=position)
        self.wait()

    @contextlib.contextmanager
    def cancelling(self, after_percent=0):
        """Press Cancel in the progress dialog once it has come this far."""
        pressed = []

        def press_cancel():
            for dialog in self.window.findChildren(QtWidgets.QProgressDialog):
                if dialog.isVisible() and dialog.value() >= after_percent:
                    QTest.mouseClick(dialog.findChild(QtWidgets.QPushButton), Qt.LeftButton)
                    pressed.append(True)

        timer = QtCore.QTimer(interval=0, timeout=press_cancel)
        timer.start()
        try:
            yield
        finally:
            timer.stop()
        assert pressed, "There was nothing to cancel"

    def read_message(self):
        """The text of the one message box that has appeared. A message that no test reads fails the test."""
        assert len(dialogs.messages) == 1, dialogs.messages
        return dialogs.messages.pop()
