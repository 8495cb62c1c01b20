"""The module classes that Slicer loads at start-up. They import nothing heavy until a panel is opened."""

from collections.abc import Callable
from typing import Any

import qt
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

    def enter(self) -> None:
        self.panel.enter()

    def exit(self) -> None:
        self.panel.exit()

    def cleanup(self) -> None:
        self.panel.cleanup()


def registerSampleData(name: str, thumbnail: str, load: Callable[[], None]) -> None:
    """List generated sample data in the Sample Data module."""

    def register() -> None:
        import SampleData

        SampleData.SampleDataLogic.registerCustomSampleDataSource(
            category="LVMotion", sampleName=name, thumbnailFileName=thumbnail, customDownloader=lambda source: load()
        )

    # Not on "startupCompleted()": that has already passed when a module is added by drag-and-drop.
    qt.QTimer.singleShot(0, register)
