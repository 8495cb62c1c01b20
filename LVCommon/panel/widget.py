"""The module classes that Slicer loads at start-up. They import nothing heavy until a panel is opened."""

from collections.abc import Callable
from typing import Any

import qt
import slicer
from slicer.ScriptedLoadableModule import ScriptedLoadableModuleWidget

CONTRIBUTORS = ["LVMotion developers"]


class PanelWidget(ScriptedLoadableModuleWidget):
    """Passes Slicer's life cycle on to a `Panel`. Its `logic` is what ``slicer.util.getModuleLogic`` returns."""

    def createPanel(self) -> Any:
        """Import and build the module's `Panel` in `self.layout`."""
        raise NotImplementedError

    def setup(self) -> None:
        ScriptedLoadableModuleWidget.setup(self)
        self.panel = self.createPanel()
        self.logic = self.panel.logic
        # Slicer does not call `enter` after a reload, nor for a widget in a window of its own.
        if getattr(self.parent, "isEntered", True):
            self.enter()

    def enter(self) -> None:
        self.panel.enter()

    def exit(self) -> None:
        self.panel.exit()

    def cleanup(self) -> None:
        self.panel.cleanup()


def registerSampleData(moduleName: str, title: str, thumbnail: str, load: Callable[[], None]) -> None:
    """List generated sample data in the Sample Data module. Its button also opens the module."""

    def loadAndOpen(source: Any) -> None:
        load()
        slicer.util.selectModule(moduleName)

    def register() -> None:
        import SampleData

        SampleData.SampleDataLogic.registerCustomSampleDataSource(
            category="LVMotion",
            sampleName=f"{moduleName} {title}",
            uris=[],  # Nothing is downloaded, but Slicer iterates over both lists.
            fileNames=[],
            thumbnailFileName=thumbnail,
            customDownloader=loadAndOpen,
        )

    # Not on "startupCompleted()": that has already passed when a module is added by drag-and-drop.
    qt.QTimer.singleShot(0, register)
