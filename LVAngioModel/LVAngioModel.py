"""The LVAngioModel module, as Slicer finds it. Everything heavy is imported on first use, to keep start-up short."""

import sys
from pathlib import Path
from typing import Any

from slicer.i18n import tr as _
from slicer.i18n import translate
from slicer.ScriptedLoadableModule import ScriptedLoadableModule, ScriptedLoadableModuleTest

# Installed, LVCommon lies beside this file; in the source tree it is one folder up.
_REPOSITORY = Path(__file__).resolve().parents[1]
if (_REPOSITORY / "LVCommon").is_dir() and str(_REPOSITORY) not in sys.path:
    sys.path.append(str(_REPOSITORY))

from LVCommon.panel.widget import CONTRIBUTORS, PanelWidget, registerSampleData  # noqa: E402
from LVCommon.scene.opening import watch_opening  # noqa: E402


class LVAngioModel(ScriptedLoadableModule):
    def __init__(self, parent: Any) -> None:
        ScriptedLoadableModule.__init__(self, parent)
        parent.title = _("LV Angio Model")
        parent.categories = [translate("qSlicerAbstractCoreModule", "Cardiac")]
        parent.dependencies = ["Markups", "Plots", "SampleData", "Segmentations", "Sequences"]
        parent.contributors = CONTRIBUTORS
        parent.helpText = _(
            "A beating 3D model of the left ventricle, its volume curve and ejection fraction from one C-arm rotation."
            " Follow the numbered steps, or press <b>Load sample data</b> to try it. For research use."
        )
        parent.acknowledgementText = _(
            "Builds on Chen et al., Automatic Extraction of 3D Dynamic Left Ventricle Model from 2D Rotational"
            " Angiocardiogram, MICCAI 2011."
        )
        watch_opening(self.moduleName)
        registerSampleData(self.moduleName, "sweep", self.resourcePath("Icons/LVAngioModel.png"), _loadSampleData)


class LVAngioModelWidget(PanelWidget):
    def createPanel(self) -> Any:
        from LVAngioModelLib.panel.panel import LVAngioModelPanel

        return LVAngioModelPanel(self.layout)


class LVAngioModelTest(ScriptedLoadableModuleTest):
    def runTest(self) -> None:
        from LVAngioModelLib.logic.self_test import run_self_test

        run_self_test(self.delayDisplay)


def _loadSampleData() -> None:
    from LVAngioModelLib.panel.panel import loadSampleData

    loadSampleData()


def __getattr__(name: str) -> Any:
    """Offer ``LVAngioModel.LVAngioModelLogic`` to the Python console without importing it at start-up."""
    if name != "LVAngioModelLogic":
        raise AttributeError(name)
    from LVAngioModelLib.logic.logic import LVAngioModelLogic

    return LVAngioModelLogic
