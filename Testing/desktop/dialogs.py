"""Answers Slicer's real modal dialogs, from inside their own event loops."""

import qt
import slicer

POLL_MS = 30


class Dialogs:
    """Message boxes are read and accepted. File dialogs get the next of `paths`, or are cancelled and reported."""

    def __init__(self):
        self.messages, self.paths, self.cancels = [], [], False
        # The system's own file dialogs cannot be reached from here.
        qt.QCoreApplication.setAttribute(qt.Qt.AA_DontUseNativeDialogs, True)
        self._timer = qt.QTimer()
        self._timer.connect("timeout()", self._answer)
        self._timer.start(POLL_MS)

    def stop(self):
        self._timer.stop()

    def _answer(self):
        dialog = slicer.app.activeModalWidget()
        if not dialog:
            return
        if dialog.inherits("QMessageBox"):
            self.messages.append(f"{dialog.text}\n{dialog.detailedText}".strip())
            (dialog.button(qt.QMessageBox.Ok) or dialog.buttons()[0]).click()
        elif dialog.inherits("QFileDialog"):
            self._choose_path(dialog)
        elif dialog.inherits("QProgressDialog") and self.cancels:
            self.cancels = False
            dialog.findChild("QPushButton").click()

    def _choose_path(self, dialog):
        if not self.paths:
            self.messages.append(f"A file dialog that got no answer: {dialog.windowTitle}")
            dialog.reject()
            return
        dialog.findChild("QLineEdit", "fileNameEdit").text = str(self.paths.pop(0))
        dialog.accept()
