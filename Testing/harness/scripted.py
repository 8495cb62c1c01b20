"""Stand-ins for the Python modules that only the desktop application has."""

import sys
import unittest
from pathlib import Path
from types import ModuleType

import slicer

sample_data = {}
"""The function behind each registered button of the Sample Data module, by sample name."""


class ScriptedLoadableModule:
    def __init__(self, parent):
        super().__init__()
        self.parent = parent
        self.moduleName = type(self).__name__

    def resourcePath(self, filename):
        return str(Path(self.parent.path).parent / "Resources" / filename)

    def runTest(self, msec=100, **kwargs):
        getattr(sys.modules[self.__module__], f"{self.moduleName}Test")().runTest(**kwargs)


class ScriptedLoadableModuleWidget:
    def __init__(self, parent=None):
        super().__init__()
        self.moduleName = type(self).__name__.removesuffix("Widget")
        self.developerMode = False
        self.parent = parent
        self.layout = parent.layout()

    def setup(self):
        pass

    def cleanup(self):
        pass


class ScriptedLoadableModuleTest(unittest.TestCase):
    def delayDisplay(self, message, requestedDelay=None, msec=None):
        slicer.app.processEvents()


class SampleDataLogic:
    @staticmethod
    def registerCustomSampleDataSource(
        category="Custom", sampleName=None, *, uris=None, fileNames=None, customDownloader=None, thumbnailFileName=None
    ):
        assert len(uris) == len(fileNames)
        assert Path(thumbnailFileName).is_file()
        sample_data[sampleName] = customDownloader


def tr(text):
    return text


def translate(context, text):
    return text


MODULES = {
    "slicer.ScriptedLoadableModule": (ScriptedLoadableModule, ScriptedLoadableModuleWidget, ScriptedLoadableModuleTest),
    "slicer.i18n": (tr, translate),
    "SampleData": (SampleDataLogic,),
}


def install():
    for name, members in MODULES.items():
        sys.modules[name] = ModuleType(name)
        vars(sys.modules[name]).update({member.__name__: member for member in members})
