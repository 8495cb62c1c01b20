"""Collects what Slicer would only print, so that tests can fail on it."""

import sys
import traceback

import vtk

HARMLESS = (
    # Whenever Slicer saves a sequence of markups. It writes them in mm, as it should.
    "GetUnitNode failed: selection node not found",
    # Whenever Slicer opens a scene with an oblique slice view. It restores the plane all the same.
    "invalid orientation preset name: Reformat",
)
_problems = []


def report(text):
    _problems.append(text)


def take():
    """Return the problems seen since the last call."""
    taken = list(_problems)
    _problems.clear()
    return taken


def watch():
    """Start collecting VTK's errors and warnings, and exceptions raised in observers."""

    @vtk.calldata_type(vtk.VTK_STRING)
    def on_message(caller, event, text):
        if not any(message in text for message in HARMLESS):
            report(text)

    window = vtk.vtkStringOutputWindow()
    vtk.vtkOutputWindow.SetInstance(window)
    window.AddObserver(vtk.vtkCommand.ErrorEvent, on_message)
    window.AddObserver(vtk.vtkCommand.WarningEvent, on_message)
    # VTK and PyQt both hand an exception from a callback to this hook, and carry on.
    sys.excepthook = lambda *error: report("".join(traceback.format_exception(*error)))
