"""The LVDeformation module, as Slicer finds it. Everything heavy is imported on first use, to keep start-up short."""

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


class LVDeformation(ScriptedLoadableModule):
    def __init__(self, parent: Any) -> None:
        ScriptedLoadableModule.__init__(self, parent)
        parent.title = _("LV Deformation")
        parent.categories = [translate("qSlicerAbstractCoreModule", "Cardiac")]
        parent.dependencies = ["Markups", "Plots", "SampleData", "Segmentations", "Sequences"]
        parent.contributors = CONTRIBUTORS
        parent.helpText = _(
            "Strain and twist of the left ventricle in 3D, from cine MR, tagged MR or echo. Follow the numbered steps,"
            " or press <b>Load sample data</b> to try it on a generated heart. For research use."
        )
        parent.acknowledgementText = _(
            "Builds on Remme et al., IEEE Transactions on Medical Imaging 24 (2005), doi:10.1109/TMI.2004.842458."
            " The networks that find borders were trained on ACDC (Bernard et al., IEEE Transactions on Medical Imaging"
            " 37, 2018) and CAMUS (Leclerc et al., the same journal, 38, 2019). Their weights are CC BY-NC-SA 4.0, and"
            " not for commercial use."
        )
        watch_opening(self.moduleName)
        registerSampleData(self.moduleName, "cine MR", self.resourcePath("Icons/LVDeformation.png"), _loadSampleData)


class LVDeformationWidget(PanelWidget):
    def createPanel(self) -> Any:
        from LVDeformationLib.panel.panel import LVDeformationPanel

        return LVDeformationPanel(self.layout)


class LVDeformationTest(ScriptedLoadableModuleTest):
    def runTest(self) -> None:
        from LVDeformationLib.logic.self_test import run_self_test

        run_self_test(self.delayDisplay)


def _loadSampleData() -> None:
    from LVDeformationLib.panel.panel import loadSampleData

    loadSampleData()


def __getattr__(name: str) -> Any:
    """Offer ``LVDeformation.LVDeformationLogic`` to the Python console without importing it at start-up."""
    if name != "LVDeformationLogic":
        raise AttributeError(name)
    from LVDeformationLib.logic.logic import LVDeformationLogic

    return LVDeformationLogic
