"""Puts the analysis of an edit into the scene once it has ended in the background."""

from collections.abc import Callable

import qt
from slicer.i18n import tr as _

from LVCommon.panel.panel import Panel
from LVDeformationLib.logic.session import Session

WAIT_SECONDS = 0.01
"""Slicer's idle event loop holds the interpreter lock, so the analysis runs while a timer waits for it."""


class UpdateWatcher:
    """Nothing changes in the scene while `isDragging`, since that would take the marker from under the mouse."""

    def __init__(self, panel: Panel, isDragging: Callable[[], bool]) -> None:
        self.panel, self._isDragging = panel, isDragging
        self.session: Session = panel.logic.session
        self._timer = qt.QTimer()
        self._timer.setSingleShot(True)
        self._timer.interval = 0
        self._timer.connect("timeout()", self._poll)
        panel.updaters.append(self._watch)

    def finish(self) -> None:
        """Wait for the analysis, as the panel must before it stops following the scene."""
        self._timer.stop()
        if self.session.update:
            self.panel.act(self.session.finish_update)

    def _watch(self) -> None:
        if self.session.update or self.session.state["updating"]:
            self._timer.start()

    def _poll(self) -> None:
        update = self.session.update
        if update and (not update.analysis.has_ended(WAIT_SECONDS) or self._isDragging()):
            self._timer.start()
        elif update:
            self.panel.act(self.session.finish_update)
        elif self.session.state["updating"]:
            # The console made the edit, or the scene was saved before its analysis had ended.
            self.panel.act(lambda: self.panel.withProgress(_("Updating"), self.session.finish_update))
